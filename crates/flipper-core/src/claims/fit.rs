//! Least squares on T(1) to T(32).

use super::Estimate;

pub const PATHS: usize = 32;
/// Student's t for a 95% interval, with 30 and 29 degrees of freedom.
const T_95: [f64; 2] = [2.042_272_456, 2.045_229_642];

/// The slope of T = a + s k, and the last coefficient of T = a + s k + q k², with 95% intervals.
pub fn slope_and_curvature(times: &[f64; PATHS]) -> [Estimate; 2] {
    let count = PATHS as f64;
    // These are orthogonal over evenly spaced points, so each coefficient is a projection.
    let line: [f64; PATHS] = std::array::from_fn(|index| index as f64 - (count - 1.0) / 2.0);
    let parabola = line.map(|x| x * x - (count * count - 1.0) / 12.0);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mean = times.iter().sum::<f64>() / count;
    let mut residuals = times.map(|time| time - mean);
    [(0, line), (1, parabola)].map(|(step, basis)| {
        let norm = dot(&basis, &basis);
        let value = dot(&basis, &residuals) / norm;
        for (residual, x) in residuals.iter_mut().zip(basis) {
            *residual -= value * x;
        }
        let variance = dot(&residuals, &residuals) / (PATHS - 2 - step) as f64;
        let reach = T_95[step] * (variance / norm).sqrt();
        Estimate {
            value,
            low: value - reach,
            high: value + reach,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_numpy_and_scipy() {
        let times = std::array::from_fn(|index| {
            let k = index + 1;
            (100 + 50 * k + 3 * k * k + k * k * k % 17 * 10) as f64
        });
        let expected = [
            [149.1539589, 139.8250036, 158.4829143],
            [2.9725073, 2.7415599, 3.2034547],
        ];
        for (found, expected) in slope_and_curvature(&times).into_iter().zip(expected) {
            for (found, expected) in [found.value, found.low, found.high]
                .into_iter()
                .zip(expected)
            {
                assert!((found / expected - 1.0).abs() < 1e-6, "{found} {expected}");
            }
        }
    }
}
