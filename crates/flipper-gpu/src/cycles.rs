//! Reading a launch's `cycles` buffer, which must not hold the GPU up.

/// The largest of these unsigned numbers of `width` bytes. Each is also added to its sum, if asked.
pub fn read(bytes: &[u8], width: usize, sums: Option<&mut Vec<f64>>) -> u64 {
    match width {
        1 => read_of_width::<1>(bytes, sums),
        2 => read_of_width::<2>(bytes, sums),
        4 => read_of_width::<4>(bytes, sums),
        _ => read_of_width::<8>(bytes, sums),
    }
}

fn read_of_width<const WIDTH: usize>(bytes: &[u8], sums: Option<&mut Vec<f64>>) -> u64 {
    let elements = bytes.as_chunks::<WIDTH>().0.iter().map(|element| {
        let mut wide = [0; 8];
        wide[..WIDTH].copy_from_slice(element);
        u64::from_le_bytes(wide)
    });
    if let Some(sums) = sums {
        sums.resize(elements.len(), 0.0);
        for (sum, element) in sums.iter_mut().zip(elements.clone()) {
            *sum += element as f64;
        }
    }
    elements.max().unwrap_or(0)
}
