//! A `[kernel]` table that names a recorded launch, which stands for all of its other keys.

use std::path::Path;
use std::sync::Arc;

use flipper_base::error::{Error, Result};

use super::argument::{self, Argument, ArgumentPlace, Data, Observe};
use super::document::Node;
use super::kernel::{CodeOrigin, Kernel, Spans};
use super::parameter::Parameter;
use crate::buffer::{Element, Fill};
use crate::recording::{Blob, Recording, cubin_name};

/// The buffer that counts what changed outside the outputs. No variable can have this name.
const ELSEWHERE: &str = "other-memory";

/// A recorded launch, with what the program's own launch left in each observed buffer.
#[derive(Debug)]
pub struct Recorded {
    pub recording: Arc<Recording>,
    /// In the order of the buffers. It is empty for a constant.
    pub expected: Vec<Vec<u8>>,
}

pub(super) fn read(
    table: Node<'_>,
    node: Node<'_>,
    folder: &Path,
    room: &mut usize,
) -> Result<Kernel> {
    if let Some(other) = table
        .entries()?
        .into_iter()
        .find(|other| other.key != node.key)
    {
        return Err(other.error(format!("`{}` comes from the recorded `launch`", other.key)));
    }
    let recording = Recording::open(&folder.join(node.text()?))?;
    let (launch, span) = (&recording.launch, node.span());
    let argument = |name: String, element, data, observe, place| Argument {
        name,
        element,
        data,
        observe,
        tolerance: None,
        place,
        span: span.clone(),
    };
    let (mut parameters, mut arguments, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for (index, text) in launch.parameters.iter().enumerate() {
        let (name, bytes) = (
            format!("parameter-{index}"),
            hex::decode(text).map_err(Error::failed)?,
        );
        parameters.push(Parameter::recorded(&name, bytes.len(), &span));
        let place = ArgumentPlace::Parameter { index, offset: 0 };
        arguments.push(argument(
            name,
            Element::Bytes,
            Data::Scalar(bytes),
            None,
            place,
        ));
    }
    let output = launch.is_checkable().then_some(Observe::Output);
    let mut buffer = |name, place, start: &Blob, after: Option<&Blob>| -> Result<()> {
        let fill = Fill::Pattern(start.read(&recording.folder)?);
        let data = Data::Buffer {
            len: start.bytes as usize,
            fill,
        };
        arguments.push(argument(name, Element::U8, data, after.and(output), place));
        expected.push(after.map_or(Ok(Vec::new()), |blob| blob.read(&recording.folder))?);
        Ok(())
    };
    for (number, recorded) in launch.outputs.iter().enumerate() {
        buffer(
            format!("output-{number}"),
            ArgumentPlace::Address(recorded.address),
            &recorded.start,
            Some(&recorded.after),
        )?;
    }
    for variable in &launch.variables {
        buffer(
            variable.name.clone(),
            ArgumentPlace::Global { is_set: true },
            &variable.before,
            variable.after.as_ref(),
        )?;
    }
    let counters = Data::Buffer {
        len: 2,
        fill: Fill::Zero,
    };
    arguments.push(argument(
        ELSEWHERE.into(),
        Element::U64,
        counters,
        output,
        ArgumentPlace::Elsewhere,
    ));
    expected.push(vec![0; 2 * Element::U64.size()]);
    argument::check_all(node.source, &arguments, room)?;
    Ok(Kernel {
        code: CodeOrigin::File {
            folder: recording.folder.clone(),
            name: cubin_name(&launch.cubin).display().to_string(),
        },
        name: launch.kernel.clone(),
        grid: launch.grid,
        per_sm: false,
        block: launch.block,
        shared_bytes: launch.shared_bytes,
        cluster: launch.cluster,
        parameters,
        arguments,
        spans: Spans::all_at(span),
        recorded: Some(Recorded {
            recording: recording.into(),
            expected,
        }),
    })
}
