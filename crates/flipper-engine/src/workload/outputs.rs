//! What a run printed and wrote: its times, and how its outputs differ from the original's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use flipper_core::buffer::{self, Element, npy};
use flipper_core::judge::differences;
use flipper_core::spec::workload::{Output, STDOUT, Workload};
use npyz::NpyHeader;
use strum::VariantArray;

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_TIMES: usize = 10_000;

/// The times that the program printed, and the rest of what it printed.
pub fn split_times(workload: &Workload, stdout: Vec<u8>) -> Result<(Vec<f64>, Vec<u8>), String> {
    let Some(pattern) = &workload.pattern else {
        return Ok((Vec::new(), stdout));
    };
    let mut times = Vec::new();
    for found in pattern.captures_iter(&stdout).take(MAX_TIMES + 1) {
        let text = String::from_utf8_lossy(found.get(1).map_or(&[], |found| found.as_bytes()));
        let time = text
            .trim()
            .parse()
            .ok()
            .filter(|time: &f64| time.is_finite() && *time > 0.0);
        times.push(time.ok_or_else(|| format!("it printed {text:?}, which is no time above 0"))?);
    }
    match times.len() {
        0 => Err("it printed nothing that matches the time's `pattern`".into()),
        1..=MAX_TIMES => Ok((times, pattern.replace_all(&stdout, b"").into_owned())),
        _ => Err(format!("it printed more than {MAX_TIMES} times")),
    }
}

/// The contents of all that is compared, none of which may be missing or empty.
pub fn read(workload: &Workload, stdout: &[u8], folder: &Path) -> Result<Vec<Vec<u8>>, String> {
    let read = |Output { name, .. }: &Output| {
        let path = folder.join(name);
        let bytes = match name.as_str() {
            STDOUT if stdout.trim_ascii().is_empty() => Vec::new(),
            STDOUT => stdout.to_vec(),
            _ if !path.is_file() => Vec::new(),
            _ => flipper_base::file::read_bounded(&path, MAX_FILE_BYTES)
                .map_err(|error| error.message)?,
        };
        match bytes.is_empty() {
            true => Err(format!("it wrote nothing to `{name}`")),
            false => Ok(bytes),
        }
    };
    workload.compare.iter().map(read).collect()
}

/// What the run printed or wrote into its folder that is not compared.
pub fn unobserved(workload: &Workload, stdout: &[u8], folder: &Path) -> BTreeSet<String> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names =
        BTreeSet::from_iter(files.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    // A line with a time in it is that time's label.
    let is_other = |line: &[u8]| {
        !line.trim_ascii().is_empty()
            && workload
                .pattern
                .as_ref()
                .is_none_or(|pattern| !pattern.is_match(line))
    };
    names.extend(
        stdout
            .split(|&byte| byte == b'\n')
            .any(is_other)
            .then(|| STDOUT.to_owned()),
    );
    names.retain(|name| workload.compare.iter().all(|output| output.name != *name));
    names
}

pub fn sha256(contents: &[Vec<u8>]) -> Vec<String> {
    contents
        .iter()
        .map(|bytes| flipper_base::file::sha256(bytes))
        .collect()
}

/// How an output differs. Two `.npy` arrays of one type and shape are compared by element.
pub fn difference(output: &Output, original: &[u8], found: &[u8]) -> Option<String> {
    if original == found {
        return None;
    }
    let name = &output.name;
    if let [Some((element, shape, a)), Some((other, other_shape, b))] = [original, found].map(array)
    {
        if (element, &shape) != (other, &other_shape) {
            return Some(format!(
                "{name} is {other} {other_shape:?}, not {element} {shape:?}"
            ));
        }
        let difference = buffer::difference(name, element, output.tolerance, false, [&a, &b]);
        return difference.map(|difference| differences([&difference]));
    }
    let same = original.iter().zip(found).take_while(|(a, b)| a == b);
    Some(format!("{name} differs from byte {} on", same.count()))
}

fn array(file: &[u8]) -> Option<(Element, Vec<u64>, Vec<u8>)> {
    let shape = NpyHeader::from_reader(file).ok()?.shape().to_vec();
    let mut numeric = Element::VARIANTS
        .iter()
        .filter(|&&element| element != Element::Bytes);
    let (element, bytes) =
        numeric.find_map(|&element| Some((element, npy::decode(element, file).ok()?)))?;
    Some((element, shape, bytes))
}
