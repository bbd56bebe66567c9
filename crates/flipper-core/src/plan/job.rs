//! From an experiment's arguments and globals to the memory of a launch.

use flipper_base::error::{Result, nearest};
use flipper_gpu::{Argument, Buffer, Job, TimeSource, Variable};

use super::{Binary, Filling, Global};
use crate::buffer::Fill;
use crate::spec::{self, ArgumentPlace, Data, Observe, Spec};

/// The most bytes of variables that are reset before a launch.
const MAX_GLOBAL_BYTES: usize = 2 << 30;

/// Whether an argument lives in the GPU's memory, and not among the parameters.
pub fn has_buffer(argument: &spec::Argument) -> bool {
    !matches!(
        (argument.place, &argument.data),
        (ArgumentPlace::Parameter { .. }, Data::Scalar(_))
    )
}

pub fn build(
    spec: &Spec,
    binary: &Binary,
    globals: &[Global],
    grid: [u32; 3],
    seed: u64,
) -> Result<Job> {
    let blank = |size| Argument {
        bytes: vec![0; size],
        pointers: Vec::new(),
    };
    let parameters = spec.kernel.parameters.iter();
    let mut job = Job {
        kernel: binary.kernel.clone(),
        grid,
        block: spec.kernel.block,
        is_tile: false,
        shared_bytes: spec.kernel.shared_bytes,
        cluster: spec.kernel.cluster,
        variables: Vec::new(),
        arguments: parameters.map(|parameter| blank(parameter.size)).collect(),
        buffers: Vec::new(),
        clock: TimeSource::Events,
        timeout: spec.measure.timeout,
    };
    if globals
        .iter()
        .fold(0, |all, global| global.size.saturating_add(all))
        > MAX_GLOBAL_BYTES
    {
        let limit = MAX_GLOBAL_BYTES >> 30;
        let message = format!("the module's variables are over the limit of {limit} GiB");
        return Err(spec.source.error(&spec.kernel.spans.code, message));
    }
    for argument in &spec.kernel.arguments {
        let number = job.buffers.len();
        let mut initial = match &argument.data {
            Data::Scalar(bytes) => bytes.clone(),
            Data::Buffer { len, fill } => fill.bytes(argument.element, *len, seed, &argument.name),
        };
        match (argument.place, &argument.data) {
            (ArgumentPlace::Parameter { index, offset }, Data::Scalar(bytes)) => {
                job.arguments[index].bytes[offset..][..bytes.len()].copy_from_slice(bytes);
                continue;
            }
            (ArgumentPlace::Parameter { index, offset }, _) => {
                job.arguments[index].pointers.push((offset, number))
            }
            (ArgumentPlace::Address(_) | ArgumentPlace::Elsewhere, _) => {}
            (ArgumentPlace::Global { is_set }, _) => {
                let global = find(argument, globals)
                    .map_err(|cause| spec.source.error(&argument.span, cause))?;
                if !is_set {
                    initial = global.compiled(&binary.bytes);
                }
                job.variables.push(variable(global, Some(number)));
            }
        }
        if argument.observe == Some(Observe::Cycles) {
            job.clock = TimeSource::Buffer {
                index: number,
                width: argument.element.size(),
            };
        }
        job.buffers.push(Buffer {
            name: argument.name.clone(),
            initial,
            observed: argument.observe.is_some(),
            poisoned: Filling::of(argument) == Some(Filling::Poison),
        });
    }
    let is_named = |global: &Global| job.variables.iter().any(|named| named.name == global.name);
    // A recorded launch names all that its kernel can reach.
    let others = globals.iter().filter(|global| {
        !global.is_constant && !is_named(global) && spec.kernel.recorded.is_none()
    });
    let others: Vec<Variable> = others.map(|global| variable(global, None)).collect();
    job.variables.extend(others);
    Ok(job)
}

/// Frees what an experiment read from its files, once its job holds that.
pub fn drop_patterns(spec: &mut Spec) {
    for argument in &mut spec.kernel.arguments {
        if let Data::Buffer {
            fill: Fill::Pattern(bytes),
            ..
        } = &mut argument.data
        {
            *bytes = Vec::new();
        }
    }
}

fn variable(global: &Global, buffer: Option<usize>) -> Variable {
    Variable {
        name: global.name.to_owned(),
        size: global.size,
        buffer,
    }
}

fn find<'g>(argument: &spec::Argument, globals: &'g [Global]) -> Result<&'g Global, String> {
    let (name, size) = (&argument.name, argument.size());
    let Some(global) = globals.iter().find(|global| global.name == *name) else {
        return Err(
            match nearest(name, globals.iter().map(|global| global.name.as_str())) {
                Some(near) => {
                    format!("the module has no variable `{name}`; did you mean `{near}`?")
                }
                None => format!("the module has no variable `{name}`, nor any other"),
            },
        );
    };
    Err(match () {
        () if global.size != size => format!(
            "the variable `{name}` has {} bytes, but this has {size}",
            global.size
        ),
        () if global.holds_address => {
            format!("`{name}` holds an address, which changes from load to load")
        }
        () if global.is_constant && argument.observe.is_some() => {
            format!("`{name}` is `__constant__`, so there is nothing to observe")
        }
        () => return Ok(global),
    })
}
