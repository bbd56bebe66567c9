//! How one launch's buffer differs from the original's.

use serde::{Deserialize, Serialize};

use super::{Element, Number};

/// Elements agree when they differ by at most `absolute + relative * |original|`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    pub(super) fn allows(self, element: Element, original: &[u8], found: &[u8]) -> bool {
        let (a, b) = (element.decode(original), element.decode(found));
        let distance = match (a, b) {
            (Number::Integer(a), Number::Integer(b)) => a.abs_diff(b) as f64,
            _ => (a.to_float() - b.to_float()).abs(),
        };
        distance.is_finite() && distance <= self.absolute + self.relative * a.to_float().abs()
    }
}

/// The elements of one buffer that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub buffer: String,
    /// How many there are.
    pub count: usize,
    /// The index of the first, and its two values.
    pub first: usize,
    pub original: String,
    pub found: String,
    /// The whole of it in words, where the buffer is not compared element by element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub how: Option<String>,
}

impl Difference {
    /// The same, with nothing of the buffer's contents.
    pub fn without_values(self) -> Difference {
        let (buffer, first) = (&self.buffer, self.first);
        let elements = flipper_base::text::count(self.count, "element");
        Difference {
            how: Some(format!("{buffer} differs in {elements}, from [{first}] on")),
            original: String::new(),
            found: String::new(),
            ..self
        }
    }
}

/// Compares bit for bit, or within the tolerance. `hex` writes the values as masks.
pub fn difference(
    buffer: &str,
    element: Element,
    tolerance: Option<Tolerance>,
    hex: bool,
    [original, found]: [&[u8]; 2],
) -> Option<Difference> {
    if original == found {
        return None;
    }
    let close =
        |a: &[u8], b: &[u8]| tolerance.is_some_and(|tolerance| tolerance.allows(element, a, b));
    let pairs = original
        .chunks(element.size())
        .zip(found.chunks(element.size()));
    let mut differing = pairs
        .enumerate()
        .filter(|(_, (a, b))| a != b && !close(a, b));
    let (first, (a, b)) = differing.next()?;
    let text = |bytes: &[u8]| match hex {
        true => bytes
            .iter()
            .rev()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        false => element.decode(bytes).to_string(),
    };
    Some(Difference {
        buffer: buffer.to_owned(),
        count: 1 + differing.count(),
        first,
        original: text(a),
        found: text(b),
        how: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differing(tolerance: Option<Tolerance>, a: &[f32], b: &[f32]) -> Option<(usize, usize)> {
        let [a, b] = [a, b].map(|v| v.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<u8>>());
        difference("x", Element::F32, tolerance, false, [&a, &b]).map(|d| (d.first, d.count))
    }

    #[test]
    fn without_a_tolerance_every_bit_counts() {
        assert_eq!(
            differing(None, &[1.0, 0.0, f32::NAN], &[1.0, -0.0, f32::NAN]),
            Some((1, 1))
        );
    }

    #[test]
    fn a_tolerance_never_hides_a_nan_or_an_infinity() {
        let loose = Some(Tolerance {
            absolute: 0.1,
            relative: 0.1,
        });
        assert_eq!(differing(loose, &[10.0, 0.0], &[11.0, 0.05]), None);
        assert_eq!(differing(loose, &[10.0, 0.0], &[11.2, 0.2]), Some((0, 2)));
        assert_eq!(
            differing(loose, &[0.0, f32::INFINITY], &[f32::NAN, 1.0]),
            Some((0, 2))
        );
    }
}
