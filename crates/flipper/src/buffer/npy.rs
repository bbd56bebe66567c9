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
pub fn encode(element: Element, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let name = format!("<{}{}", type_char(element).to_str(), element.size());
    let mut file = WriteOptions::new_header_only()
        .dtype(DType::Plain(name.parse().map_err(io::Error::other)?))
        .shape(&[(bytes.len() / element.size()) as u64])
        .writer(Vec::new())
        .write_header_only()?;
    file.extend(bytes);
    Ok(file)
}

/// The array's elements, little-endian and in C order. As `bytes`, any plain array is taken.
pub fn decode(element: Element, mut file: &[u8]) -> Result<Vec<u8>, String> {
    let header = NpyHeader::from_reader(&mut file).map_err(|e| format!("not a .npy file: {e}"))?;
    let DType::Plain(dtype) = header.dtype() else {
        return Err("it holds records; save a plain array".into());
    };
    let size = dtype
        .num_bytes()
        .filter(|&size| size > 0 && !header.uses_pickled_array());
    let size = size.ok_or("it holds Python objects; save an array of numbers")?;
    let kind = match dtype.type_char() {
        TypeChar::Bool | TypeChar::RawData => TypeChar::Uint,
        kind => kind,
    };
    if element != Element::Bytes && (kind, size) != (type_char(element), element.size()) {
        return Err(format!(
            "its dtype is `{dtype}`, but the argument's type is {element}"
        ));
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
    if dtype.endianness() == Endianness::Big {
        bytes.chunks_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file as `numpy.save` lays it out.
    fn saved(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
        [
            b"\x93NUMPY\x01\x00\x76\x00",
            format!("{header:117}\n").as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn every_type_comes_back() {
        for (_, element) in crate::buffer::ELEMENTS {
            let bytes: Vec<u8> = (0..16).collect();
            assert_eq!(
                decode(element, &encode(element, &bytes).unwrap()).unwrap(),
                bytes
            );
        }
    }

    #[test]
    fn byte_order_and_axis_order_are_undone() {
        let big = saved(">u2", "False", "(2,)", &[1, 2, 3, 4]);
        assert_eq!(decode(Element::U16, &big).unwrap(), [2, 1, 4, 3]);
        let columns = saved("|u1", "True", "(2, 3)", &[0, 3, 1, 4, 2, 5]);
        assert_eq!(decode(Element::U8, &columns).unwrap(), [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_wrong_type_or_a_short_file_is_refused() {
        let file = saved("<f8", "False", "(2,)", &[0; 15]);
        assert!(decode(Element::F32, &file).unwrap_err().contains("`<f8`"));
        assert!(
            decode(Element::F64, &file)
                .unwrap_err()
                .contains("15 bytes")
        );
    }
}
