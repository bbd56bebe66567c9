//! The files of a finding, which a vendor can check without flipper.

use flipper_base::error::{Error, Result};
use flipper_code::listing;
use flipper_core::miscompile::{
    CompilerIdentity, LAUNCH, MiscompileKind, PTX, UNOPTIMISED_SASS, WRONG_CUBIN, WRONG_SASS,
    Witness,
};
use flipper_cubin::Cubin;
use flipper_programs::expressions::{Case, Mismatch, Symptom};
use flipper_sass::{Table, Target, Word};
use flipper_store::envelope::Opened;

use super::trial::WrongValue;

/// A file to write, by its path within the folder.
pub struct File {
    pub path: String,
    pub bytes: Vec<u8>,
}

/// A kind's shrunk program as an earlier audit kept it.
pub struct Kept {
    pub kind: MiscompileKind,
    pub case: Case,
    /// Its files, by their names within the kind's folder.
    pub files: Vec<File>,
}

impl Kept {
    pub fn read(folder: &Opened, kind: &MiscompileKind) -> Result<Kept> {
        let ptx = folder.read(kind.file(PTX))?;
        let ptx = String::from_utf8_lossy(&ptx);
        let program = ptx.lines().skip_while(|line| line.starts_with("//"));
        let case = Case {
            ptx: program.flat_map(|line| [line, "\n"]).collect(),
            ..folder.json(kind.file(LAUNCH))?
        };
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
        if !case.is_sound() || !kind.name.chars().all(is_plain) || kind.name.starts_with('.') {
            return Err(Error::failed("it describes no launch").within(kind.file(LAUNCH)));
        }
        let read = |name: &str| {
            let bytes = folder.read(kind.file(name))?;
            Ok(File {
                path: name.into(),
                bytes,
            })
        };
        let files = [PTX, LAUNCH, WRONG_SASS].map(read).into_iter();
        Ok(Kept {
            kind: kind.clone(),
            case,
            files: files.collect::<Result<_>>()?,
        })
    }
}

/// The files, by their names within the kind's folder.
pub fn of(
    case: &Case,
    wrong: &WrongValue,
    compiler: &CompilerIdentity,
    target: Target,
) -> Result<Vec<File>> {
    let comment = description(case, wrong, compiler, target);
    let comment = String::from_iter(comment.iter().map(|line| format!("// {line}\n")));
    let mut files = vec![
        (PTX, (comment + &case.ptx).into_bytes()),
        (LAUNCH, serde_json::to_vec(case).map_err(Error::failed)?),
        (WRONG_SASS, sass(&wrong.cubin).into_bytes()),
        (WRONG_CUBIN, wrong.cubin.clone()),
    ];
    files.extend(
        (wrong.unoptimised.as_ref()).map(|cubin| (UNOPTIMISED_SASS, sass(cubin).into_bytes())),
    );
    let files = files.into_iter();
    Ok(files
        .map(|(name, bytes)| File {
            path: name.into(),
            bytes,
        })
        .collect())
}

/// The files of a program whose outputs differ between the model, which comes first, and the GPU.
pub fn of_disagreement(case: &Case, cubin: &[u8], differing: &[[Mismatch; 2]]) -> Vec<File> {
    if differing.is_empty() {
        return Vec::new();
    }
    let lines = differing.iter().map(|[model, gpu]| {
        let (lane, offset) = (gpu.lane, case.outputs[gpu.output].offset);
        format!(
            "// Thread {lane}, [%out+{offset}]: the host has {:#x}, the model {:#x} and the GPU {:#x}.\n",
            gpu.right, model.found, gpu.found
        )
    });
    let texts = [
        (PTX, String::from_iter(lines) + &case.ptx),
        ("code.sass", sass(cubin)),
    ];
    let file = |(name, text): (&str, String)| File {
        path: name.into(),
        bytes: text.into(),
    };
    texts.map(file).into()
}

fn description(
    case: &Case,
    wrong: &WrongValue,
    compiler: &CompilerIdentity,
    target: Target,
) -> Vec<String> {
    let place = match wrong.shown_by {
        Witness::Gpu => "on a GPU",
        Witness::Model => "in flipper's CPU model, not on a GPU",
    };
    let name = flipper_base::text::printable(&compiler.name);
    let mut lines = vec![format!("Miscompiled by {name} for {target}. Seen {place}.")];
    lines.extend(
        (wrong.unoptimised.as_ref()).map(|_| "The code of -O0 is right in the model.".into()),
    );
    let (lanes, bytes) = (Case::LANES, case.input.len() / Case::LANES);
    lines.push(format!(
        "Launch 1 block of {lanes} threads. Each has {bytes} bytes of `in` and {} of `out`, in order.",
        case.record_bytes
    ));
    let lane = match wrong.symptom {
        Symptom::Value(mismatch) => mismatch.lane,
        Symptom::Ending => 0,
    };
    let records = || case.input.chunks(bytes);
    let own = records().nth(lane).unwrap_or_default();
    lines.push(match records().all(|record| record == own) {
        true => "Every thread's input, as little-endian 32-bit words:".into(),
        false => {
            format!("Thread {lane}'s input, as little-endian 32-bit words ({LAUNCH} has all):")
        }
    });
    for row in own.as_chunks::<4>().0.chunks(8) {
        let words = row
            .iter()
            .map(|&word| format!(" {:#010x}", u32::from_le_bytes(word)));
        lines.push(format!(" {}", String::from_iter(words)));
    }
    let parameters = case.parameters.iter().enumerate();
    lines.extend(parameters.map(|(index, value)| format!("value{index} = {value:#x}")));
    let (expected, found) = (&wrong.expected, flipper_base::text::printable(&wrong.found));
    lines.push(match wrong.symptom {
        Symptom::Value(mismatch) => {
            let offset = case.outputs[mismatch.output].offset;
            format!("Thread {lane} must store {expected} at [%out+{offset}], and stores {found}.")
        }
        Symptom::Ending => format!("It must end, but the outcome is: {found}."),
    });
    lines
}

/// The kernel's instructions, without the padding at their end.
fn sass(image: &[u8]) -> String {
    let lines = Cubin::parse(image).ok().and_then(|cubin| {
        let (table, kernel) = (
            Table::for_target(cubin.target())?,
            cubin.kernel(Case::KERNEL).ok()??,
        );
        let line = |(at, word): (flipper_sass::Offset, Word)| {
            format!("/*{:04x}*/  {} ;\n", at.0, listing::text(&table, word, at))
        };
        Some(Vec::from_iter(Word::all(kernel.code).map(line)))
    });
    let mut lines = lines.unwrap_or_default();
    while lines.pop_if(|line| line.ends_with(" NOP ;\n")).is_some() {}
    lines.concat()
}
