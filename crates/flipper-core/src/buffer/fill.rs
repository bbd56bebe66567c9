//! What a buffer holds when a launch starts.

use flipper_gpu::Poison;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Element, Number, edges};

/// The values that random floats lie between.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FloatRange {
    pub low: f64,
    pub high: f64,
}

impl FloatRange {
    pub const UNIT: FloatRange = FloatRange {
        low: 0.0,
        high: 1.0,
    };

    /// The value at a place from 0 to 1.
    fn at(self, place: f64) -> f64 {
        self.low * (1.0 - place) + self.high * place
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    Zero,
    /// Each element's index, modulo this.
    Iota(usize),
    /// Integers have any value.
    Random(FloatRange),
    /// Zeros, subnormals, infinities, the largest values and so on, in an order that follows the seed.
    Edges,
    /// A value that a missing write cannot pass for.
    Poison,
    /// These bytes, repeated as far as needed.
    Pattern(Vec<u8>),
}

impl Fill {
    /// The contents of `len` elements. Random ones depend on the seed and the buffer's name alone.
    pub fn bytes(&self, element: Element, len: usize, seed: u64, name: &str) -> Vec<u8> {
        let size = element.size();
        let each = |bits: &mut dyn FnMut(usize) -> u64| {
            let mut bytes = Vec::with_capacity(len * size);
            (0..len).for_each(|index| bytes.extend(&bits(index).to_le_bytes()[..size]));
            bytes
        };
        let repeated = |pattern: &[u8]| {
            let mut bytes = pattern.repeat((len * size).div_ceil(pattern.len()));
            bytes.truncate(len * size);
            bytes
        };
        let generator = || {
            let key = Sha256::new_with_prefix(seed.to_le_bytes()).chain_update(name);
            ChaCha8Rng::from_seed(key.finalize().into())
        };
        match self {
            Fill::Edges => {
                let mut sequence = edges::sequence(element, generator());
                each(&mut |_| sequence.next().unwrap_or_default())
            }
            Fill::Zero => vec![0; len * size],
            Fill::Poison => repeated(&Poison::default().word().to_le_bytes()),
            Fill::Pattern(pattern) => repeated(pattern),
            Fill::Iota(modulo) => {
                each(&mut |index| element.bits(Number::Integer((index % modulo) as i128)))
            }
            Fill::Random(range) => {
                let mut random = generator();
                each(&mut |_| match (element.is_float(), random.next_u64()) {
                    (true, bits) => {
                        element.bits(Number::Float(range.at((bits >> 11) as f64 / 2f64.powi(53))))
                    }
                    (false, bits) => bits,
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poison_is_a_nan_in_every_float_type() {
        for element in [Element::F16, Element::Bf16, Element::F32, Element::F64] {
            assert!(
                element
                    .decode(&Fill::Poison.bytes(element, 1, 0, ""))
                    .to_float()
                    .is_nan()
            );
        }
    }

    #[test]
    fn random_contents_follow_the_seed_and_the_name() {
        let random =
            |seed, name| Fill::Random(FloatRange::UNIT).bytes(Element::F32, 64, seed, name);
        assert_eq!(random(1, "a"), random(1, "a"));
        assert_ne!(random(1, "a"), random(2, "a"));
        assert_ne!(random(1, "a"), random(1, "b"));
        let unit = |bytes| (0.0..=1.0).contains(&Element::F32.decode(bytes).to_float());
        assert!(random(1, "a").chunks(4).all(unit));
    }

    #[test]
    fn random_floats_fill_their_range() {
        let range = FloatRange {
            low: -3.0,
            high: 1.0,
        };
        let bytes = Fill::Random(range).bytes(Element::F32, 1000, 1, "a");
        let values = bytes
            .chunks(4)
            .map(|bytes| Element::F32.decode(bytes).to_float());
        let (least, most) = values.fold((0.0, 0.0), |(least, most), value| {
            (value.min(least), value.max(most))
        });
        assert!((-3.0..-2.9).contains(&least) && (0.9..=1.0).contains(&most));
    }

    #[test]
    fn a_list_repeats() {
        assert_eq!(
            Fill::Pattern(vec![1, 2, 3]).bytes(Element::U8, 5, 0, ""),
            [1, 2, 3, 1, 2]
        );
    }
}
