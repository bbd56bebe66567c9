//! The elements in a data file: a NumPy array or raw bytes, but never a file that is plainly
//! something else.

use super::{Element, npy};

const NPY: &[u8] = b"\x93NUMPY";

const UNPACK: &str = "unpack it, and name the array's own file";
const FETCH: &str = "fetch the file that it stands for";
const CONVERT: &str = "load the array and write it with `numpy.save`";

/// What a file is if these bytes stand at this place, and what to do about it. Each is long enough
/// that raw numbers do not start so by chance.
#[rustfmt::skip]
const SIGNATURES: [(usize, &[u8], &str, &str); 21] = [
    (0, b"PK\x03\x04", "a zip archive, as NumPy's .npz and PyTorch's .pt files are", CONVERT),
    (0, b"PK\x05\x06\0\0\0\0", "an empty zip archive", CONVERT),
    (0, b"\x1f\x8b\x08\x00", "a gzip file", UNPACK),
    (0, b"\x1f\x8b\x08\x08", "a gzip file", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "a zstd file", UNPACK),
    (0, b"\x04\x22\x4d\x18", "an LZ4 file", UNPACK),
    (0, b"\xfd7zXZ\0", "an xz file", UNPACK),
    (4, b"1AY&SY", "a bzip2 file", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"!<arch>\n", "an ar archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"version https://git-lfs", "a Git LFS pointer", "`git lfs pull` fetches the data"),
    (0, b"/annex/objects/", "a git-annex pointer", FETCH),
    (0, b"<!DOCTYPE html", "a web page", FETCH),
    (0, b"<!doctype html", "a web page", FETCH),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 file", CONVERT),
    (0, b"MATLAB ", "a MATLAB file", CONVERT),
    (0, b"GGUF\x03\0\0\0", "a GGUF file", CONVERT),
    (0, b"\x80\x02\x8a\x0a\x6c\xfc", "a PyTorch file", CONVERT),
    (0, b"\x89PNG\r\n\x1a\n", "a PNG image", CONVERT),
];

/// A file's elements, little-endian. What it holds decides, and its name only if that ends in `.npy`.
pub fn elements(element: Element, file: Vec<u8>, is_named_npy: bool) -> Result<Vec<u8>, String> {
    if file.starts_with(NPY) {
        return npy::decode(element, &file);
    }
    if let Some((what, advice)) = other_format(element, &file) {
        return Err(format!(
            "it is {what}, not an array of {element}; {advice}. To give a kernel these very bytes, \
             save them as a .npy array"
        ));
    }
    match is_named_npy {
        true => npy::decode(element, &file),
        false => Ok(file),
    }
}

fn other_format(element: Element, file: &[u8]) -> Option<(&'static str, &'static str)> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let has = |at: usize, bytes: &[u8]| file.get(at..).is_some_and(|rest| rest.starts_with(bytes));
    let signed = SIGNATURES.iter().find(|(at, bytes, ..)| has(*at, bytes));
    let what = match signed {
        Some(&(.., what, advice)) => return Some((what, advice)),
        None if is_safetensors(file) => "a safetensors file",
        None if is_pickle(file) => "a Python pickle",
        // A kernel may well take text as bytes.
        None if element.size() > 1 && is_numbers_as_text(file) => "a text file of numbers",
        None => return None,
    };
    Some((what, CONVERT))
}

/// A length, and then that much JSON.
fn is_safetensors(file: &[u8]) -> bool {
    let header = file.split_first_chunk();
    let header = header.and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length) as usize));
    header.is_some_and(|json| json.starts_with(b"{\"") && json.trim_ascii_end().ends_with(b"}"))
}

/// From protocol 4 on, a frame with a 64-bit length comes first.
fn is_pickle(file: &[u8]) -> bool {
    matches!(file, [0x80, 4 | 5, 0x95, _, _, _, _, 0, 0, 0, 0, .., b'.'])
}

/// Such as CSV, with or without a heading.
fn is_numbers_as_text(file: &[u8]) -> bool {
    let numbers = |text: &str| {
        let words = text.split([',', ';', ' ', '\t', '\r', '\n', '[', ']']);
        let mut words = words.filter(|word| !word.is_empty());
        words.clone().nth(1).is_some() && words.all(|word| word.parse::<f64>().is_ok())
    };
    let text = str::from_utf8(file).ok().filter(|text| text.len() >= 8);
    let text = text.filter(|text| !text.contains('\0')).unwrap_or_default();
    numbers(text) || text.split_once('\n').is_some_and(|(_, rest)| numbers(rest))
}

#[cfg(test)]
mod tests {
    use super::Element::{F32, U8};
    use super::*;
    use crate::buffer::{Fill, FloatRange};

    #[test]
    fn what_a_file_holds_decides() {
        let raw = Fill::Random(FloatRange::UNIT).bytes(F32, 100, 1, "");
        let array = include_bytes!("../../tests/npy/complex.npy");
        assert_eq!(elements(F32, array.into(), false).unwrap().len(), 24 * 4);
        assert_eq!(elements(F32, raw.clone(), false).unwrap(), raw);
        assert!(elements(F32, raw, true).unwrap_err().contains("not a .npy"));
        assert!(elements(F32, vec![0; 512], false).is_ok());
        assert!(elements(U8, b"1, 2, 3, 4".into(), false).is_ok());
        for (file, what) in [
            (
                &b"version https://git-lfs.github.com/spec/v1\r\n"[..],
                "LFS",
            ),
            (b"\x08\0\0\0\0\0\0\0{\"a\":1} \0\0\0\0", "safetensors"),
            (b"\x80\x04\x95\x05\0\0\0\0\0\0\0K\x01\x85\x94.", "pickle"),
            (b"\xef\xbb\xbf1.5,2,3e4,4", "text"),
            (b"x;y\r\n1;2\r\n3;4\r\n", "text"),
        ] {
            for is_named_npy in [false, true] {
                let error = elements(F32, file.into(), is_named_npy).unwrap_err();
                assert!(error.contains(what), "{error}");
            }
        }
    }
}
