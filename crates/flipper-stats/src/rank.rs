//! Statistics that use only order and sign, and so assume no distribution.

/// The median of the finite values, or 0 if there are none.
pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    match sorted.len() {
        0 => 0.0,
        len => sorted[(len - 1) / 2].midpoint(sorted[len / 2]),
    }
}

/// The finite values, in ascending order.
pub(crate) fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.retain(|value| value.is_finite());
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The p-value of the exact two-sided sign test, with zeros dropped.
pub(crate) fn sign_test(values: &[f64]) -> f64 {
    let above = values.iter().filter(|value| **value > 0.0).count();
    let below = values.iter().filter(|value| **value < 0.0).count();
    (2.0 * at_most_heads(above.min(below), above + below)).min(1.0)
}

/// The chance of at most `heads` heads in `tosses` tosses of a fair coin, for up to 1,000 tosses.
pub(crate) fn at_most_heads(heads: usize, tosses: usize) -> f64 {
    let mut exactly = (0..tosses).fold(1.0, |chance, _| chance / 2.0);
    let mut total = exactly;
    for count in 1..=heads {
        exactly = exactly * (tosses + 1 - count) as f64 / count as f64;
        total += exactly;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 3.0]), 2.5);
        assert_eq!(median(&[f64::MAX, f64::MAX]), f64::MAX);
        assert_eq!(median(&[f64::NAN, 4.0, f64::INFINITY]), 4.0);
        assert_eq!(median(&[]), 0.0);
    }

    /// The values are `scipy.stats.binomtest(above, above + below).pvalue`, from SciPy 1.17.1.
    #[test]
    fn sign_test_agrees_with_scipy() {
        let cases = [
            (1, 0, 1.0),
            (7, 0, 0.015625),
            (12, 12, 1.0),
            (24, 0, 1.1920928955078125e-07),
            (3, 18, 0.0014896392822265625),
            (17, 31, 0.05946337525377034),
            (47, 48, 1.0),
            (70, 26, 8.049550377189253e-06),
            (0, 96, 2.524354896707238e-29),
        ];
        for (above, below, expected) in cases {
            let values = [vec![0.5; above], vec![0.0, -0.0], vec![-90.0; below]].concat();
            let p = sign_test(&values);
            assert!((p / expected - 1.0).abs() < 1e-12, "{above} {below}: {p}");
        }
    }

    #[test]
    fn ties_alone_are_no_evidence() {
        assert_eq!(sign_test(&[0.0; 96]), 1.0);
    }
}
