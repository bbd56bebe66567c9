//! NumPy's `.npy` files.

use std::io;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::Element;

/// NumPy has no bf16, so its bits are kept as `uint16`.
fn type_char(element: Element) -> TypeChar {
    match element {
        Element::F16 | Element::F32 | Element::F64 => TypeChar::Float,
        _ if element.is_signed() => TypeChar::Int,
        _ => TypeChar::Uint,
    }
}

/// A one-dimensional array file of these little-endian elements.
pub fn write(element: Element, bytes: &[u8], out: &mut dyn io::Write) -> io::Result<()> {
    let name = format!("<{}{}", type_char(element).to_str(), element.size());
    let header = WriteOptions::new_header_only()
        .dtype(DType::Plain(name.parse().map_err(io::Error::other)?))
        .shape(&[(bytes.len() / element.size()) as u64])
        .writer(Vec::new())
        .write_header_only()?;
    out.write_all(&header)?;
    out.write_all(bytes)
}

/// The array's elements, little-endian and in C order. As `bytes`, any array is taken.
pub fn decode(element: Element, mut file: &[u8]) -> Result<Vec<u8>, String> {
    let header = NpyHeader::from_reader(&mut file).map_err(|e| format!("not a .npy file: {e}"))?;
    let dtype = header.dtype();
    let size = dtype
        .num_bytes()
        .filter(|&size| size > 0 && !header.uses_pickled_array());
    let size = size.ok_or("it holds Python objects; save an array of numbers")?;
    // The size of each number whose bytes must be reversed.
    let mut swapped = None;
    if let DType::Plain(dtype) = &dtype {
        let (kind, part) = match dtype.type_char() {
            TypeChar::Bool | TypeChar::RawData => (TypeChar::Uint, size),
            TypeChar::Complex => (TypeChar::Float, size / 2),
            TypeChar::UnicodeStr => (TypeChar::UnicodeStr, 4),
            kind => (kind, size),
        };
        if element != Element::Bytes && (kind, part) != (type_char(element), element.size()) {
            return Err(format!(
                "its dtype is `{dtype}`, but the argument's type is {element}"
            ));
        }
        swapped = (dtype.endianness() == Endianness::Big).then_some(part);
    } else if element != Element::Bytes || has_big_endian_part(&dtype) {
        return Err(
            "it holds records, which must be little-endian and have type = \"bytes\"".into(),
        );
    }
    if header.len().checked_mul(size as u64) != Some(file.len() as u64) {
        return Err(format!(
            "its header promises {} elements, but {} bytes follow",
            header.len(),
            file.len()
        ));
    }
    let mut bytes = match header.order() {
        Order::C => file.to_vec(),
        Order::Fortran => {
            let stored_at = |mut index: u64| {
                let axes = header.shape().iter().zip(header.strides()).rev();
                axes.fold(0, |at, (length, stride)| {
                    let position = index % length;
                    index /= length;
                    at + position * stride
                })
            };
            let element = |index| &file[stored_at(index) as usize * size..][..size];
            (0..header.len()).flat_map(element).copied().collect()
        }
    };
    if let Some(part) = swapped {
        bytes.chunks_mut(part).for_each(<[u8]>::reverse);
    }
    Ok(bytes)
}

fn has_big_endian_part(dtype: &DType) -> bool {
    match dtype {
        DType::Plain(plain) => plain.endianness() == Endianness::Big,
        DType::Array(_, inner) => has_big_endian_part(inner),
        DType::Record(fields) => fields.iter().any(|field| has_big_endian_part(&field.dtype)),
    }
}

#[cfg(test)]
mod tests {
    use super::Element::*;
    use super::*;
    use crate::buffer::Fill;

    /// A file as `numpy.save` lays it out.
    fn saved(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
        [
            b"\x93NUMPY\x01\x00\x76\x00",
            format!("{header:117}\n").as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn every_type_comes_back() {
        for &element in <Element as strum::VariantArray>::VARIANTS {
            let bytes: Vec<u8> = (0..16).collect();
            let mut file = Vec::new();
            write(element, &bytes, &mut file).unwrap();
            assert_eq!(decode(element, &file).unwrap(), bytes);
        }
    }

    #[test]
    fn files_that_numpy_wrote_are_read() {
        // NumPy 2.4.6 saved each from `arange`, cast, viewed or laid out as its name says.
        let read = |name: &str, element| {
            let path = format!("{}/tests/npy/{name}.npy", env!("CARGO_MANIFEST_DIR"));
            decode(element, &std::fs::read(path).unwrap())
        };
        let iota = |element, len, modulo| Fill::Iota(modulo).bytes(element, len, 0, "");
        for (name, element, expected) in [
            ("c-order", U32, iota(U32, 24, 24)),
            ("fortran", U32, iota(U32, 24, 24)),
            ("big-endian", I16, iota(I16, 24, 24)),
            ("half", F16, iota(F16, 24, 24)),
            ("bool", U8, iota(U8, 24, 2)),
            ("scalar", F64, iota(F64, 1, 1)),
            ("complex", F32, iota(F32, 24, 24)),
            ("void", Bf16, iota(U16, 24, 24)),
            ("records", Bytes, iota(U8, 24, 24)),
            ("version-2", I64, iota(I64, 24, 24)),
            ("version-3", I64, iota(I64, 24, 24)),
        ] {
            assert_eq!(read(name, element).unwrap(), expected, "{name}");
        }
        assert!(
            read("objects", Bytes)
                .unwrap_err()
                .contains("Python objects")
        );
        assert!(read("records", U8).unwrap_err().contains("records"));
    }

    #[test]
    fn a_wrong_type_or_a_short_file_is_refused() {
        let file = saved("<f8", "(2,)", &[0; 15]);
        assert!(decode(Element::F32, &file).unwrap_err().contains("`<f8`"));
        assert!(
            decode(Element::F64, &file)
                .unwrap_err()
                .contains("15 bytes")
        );
    }
}
