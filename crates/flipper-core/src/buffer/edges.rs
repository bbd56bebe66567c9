//! The values of each type on which rounding, saturation, flushing, signs and carries show.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::{Element, Number};

/// The bits of edge values, without end. At even indices every buffer goes through the list in the same
/// order, so that two inputs meet as equals: two subnormals, or two values whose sum overflows. At
/// odd indices each buffer has its own order, so that they meet in other pairs too.
pub fn sequence(element: Element, mut random: ChaCha8Rng) -> impl Iterator<Item = u64> {
    let values = match element.is_float() {
        true => floats(element),
        false => integers(element),
    };
    std::iter::repeat(values).flat_map(move |values| {
        let mut shuffled = values.clone();
        shuffled.shuffle(&mut random);
        values.into_iter().zip(shuffled).flat_map(<[u64; 2]>::from)
    })
}

/// The most telling come first, for a launch of one warp.
fn floats(element: Element) -> Vec<u64> {
    let of = |value: f64| element.bits(Number::Float(value));
    let (one, infinity, minus) = (of(1.0), of(f64::INFINITY), of(-0.0));
    let (largest, least_normal) = (infinity - 1, 1 << infinity.trailing_zeros());
    // Its square is subnormal.
    let root_of_tiny = one / 2 - least_normal;
    let signed = [
        1,
        largest,
        one + 1,
        of(1.0 / 3.0),
        root_of_tiny,
        of(2.5),
        least_normal,
        0,
    ];
    let further = [
        least_normal - 1,
        infinity,
        one,
        one - 1,
        of(0.5),
        of(1.5),
        of(255.5),
        of(32768.0),
    ];
    // Half a unit in the last place of 1, and the ends of the integer types where they fit.
    let scaled = [
        of(0.5 / least_normal as f64),
        of(2f64.powi(31)),
        of(2f64.powi(32)),
        of(2f64.powi(63)),
    ];
    let magnitudes = signed.into_iter().chain(further).chain(scaled);
    let nans = [infinity | least_normal >> 1, minus | infinity | 1];
    magnitudes
        .flat_map(|bits| [bits, bits | minus])
        .chain(nans)
        .collect()
}

fn integers(element: Element) -> Vec<u64> {
    let width = 8 * element.size() as u32;
    let (ones, top) = (u64::MAX >> (64 - width), 1 << (width - 1));
    let half = 1 << (width / 2);
    let ends = [0, ones, top, top - 1, 1, ones - 1, top + 1, 2];
    let patterns = [
        ones / 3,
        ones / 3 * 2,
        half - 1,
        half,
        half / 2,
        ones - half + 1,
    ];
    // Shifts at the width, the ends of a byte, and the first integer that an f32 cannot hold.
    let others = [
        u64::from(width) - 1,
        width.into(),
        width as u64 + 1,
        0x7f,
        0x80,
        0xff,
        0x100,
        (1 << 24) + 1,
    ];
    ends.into_iter()
        .chain(patterns)
        .chain(others.map(|value| value & ones))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};

    use rand::SeedableRng;

    use super::*;

    fn sequence(element: Element, len: usize, seed: u64) -> Vec<u64> {
        super::sequence(element, ChaCha8Rng::seed_from_u64(seed))
            .take(len)
            .collect()
    }

    #[test]
    fn floats_have_every_class_with_both_signs() {
        let values = sequence(Element::F32, 128, 1).into_iter();
        let values = Vec::from_iter(values.map(|bits| f32::from_bits(bits as u32)));
        for class in [Zero, Subnormal, Normal, Infinite, Nan] {
            for is_negative in [false, true] {
                let fits = |value: &f32| {
                    value.classify() == class && value.is_sign_negative() == is_negative
                };
                assert!(values.iter().any(fits), "{class:?}");
            }
        }
        assert!(values.contains(&f32::MAX) && values.contains(&(f32::EPSILON / 2.0)));
    }

    #[test]
    fn every_float_type_has_its_own_ends() {
        for (element, largest, least) in [
            (Element::F16, 65504.0, 2f64.powi(-24)),
            (Element::Bf16, f64::from(half::bf16::MAX), 2f64.powi(-133)),
            (Element::F64, f64::MAX, f64::from_bits(1)),
        ] {
            let decode = |bits: u64| {
                element
                    .decode(&bits.to_le_bytes()[..element.size()])
                    .to_float()
            };
            let values = Vec::from_iter(sequence(element, 32, 1).into_iter().map(decode));
            assert!(
                values.contains(&largest) && values.contains(&-least),
                "{element}"
            );
        }
    }

    #[test]
    fn one_warp_meets_what_flushing_and_each_rounding_need() {
        for seed in 0..20 {
            let floats = |seed| {
                sequence(Element::F32, 32, seed)
                    .into_iter()
                    .map(|bits| f32::from_bits(bits as u32))
            };
            let pairs = Vec::from_iter(floats(seed).zip(floats(seed + 100)));
            let sums = pairs
                .iter()
                .map(|&(x, y)| (x + y, f64::from(x) + f64::from(y)));
            let products = pairs
                .iter()
                .map(|&(x, y)| (x * y, f64::from(x) * f64::from(y)));
            for results in [Vec::from_iter(sums), Vec::from_iter(products)] {
                assert!(results.iter().any(|(rounded, _)| rounded.is_subnormal()));
                assert!(
                    results
                        .iter()
                        .any(|&(rounded, exact)| f64::from(rounded) > exact)
                );
                assert!(
                    results
                        .iter()
                        .any(|&(rounded, exact)| f64::from(rounded) < exact)
                );
            }
            assert!(pairs.iter().any(|(x, y)| x.to_bits() != y.to_bits()));
        }
    }

    #[test]
    fn integers_have_their_ends() {
        let values = sequence(Element::I16, 8, 1);
        assert_eq!(
            [values[0], values[2], values[4], values[6]],
            [0, 0xffff, 0x8000, 0x7fff]
        );
        assert!(sequence(Element::U64, 64, 1).contains(&u64::MAX));
    }
}
