//! The launch times of two arms on one axis: the first above it, the second below.

use flipper_base::text::{amount, count};
use flipper_stats::median;
use maud::html;

use super::{BLUE, Figure, NARROW, ORANGE, SOFT, Scale, extent, key, label, round, stroke, x_axis};

const BINS: f64 = 60.0;
/// At each end, this share of an arm's launches may lie off the axis.
const TRIMMED: f64 = 0.005;

/// Bins of equal width, centred on `first`, `first + width` and so on.
struct Bins {
    first: f64,
    width: f64,
    counts: [Vec<usize>; 2],
    outside: usize,
}

impl Bins {
    fn new(times: &[Vec<f64>; 2]) -> Option<Bins> {
        let mut kept = Vec::new();
        for mut arm in times.clone() {
            arm.sort_by(f64::total_cmp);
            let cut = (arm.len() as f64 * TRIMMED) as usize;
            kept.extend(&arm[cut..arm.len() - cut]);
        }
        kept.sort_by(f64::total_cmp);
        let (low, high): (f64, f64) = (*kept.first()?, *kept.last()?);
        // Clocks tick in steps. A width that is no multiple of the step would draw a comb.
        let gaps = kept.windows(2).map(|pair| (pair[1] - pair[0]).round());
        let step = gaps
            .filter(|&gap| gap > 0.0)
            .reduce(f64::min)
            .unwrap_or(1.0);
        let step = if high - low < 3.0 * step { 1.0 } else { step };
        let steps = ((high - low) / BINS / step).ceil().max(1.0);
        let width = steps * step;
        let needed = ((high - low) / width).min(BINS) as usize + 1;
        let spare = (12usize.saturating_sub(needed) / 2).max(1);
        let first = low + (steps - 1.0) * step / 2.0 - spare as f64 * width;
        let mut bins = Bins {
            first,
            width,
            counts: [(); 2].map(|()| vec![0; needed + 2 * spare]),
            outside: 0,
        };
        for (counts, arm) in bins.counts.iter_mut().zip(times) {
            for time in arm {
                let bin = ((time - first) / width).round();
                match counts.get_mut(bin as usize).filter(|_| bin >= 0.0) {
                    Some(count) => *count += 1,
                    None => bins.outside += 1,
                }
            }
        }
        Some(bins)
    }
}

/// `None` if there are no times.
pub fn figure(
    title: &str,
    names: [&str; 2],
    times: &[Vec<f64>; 2],
    unit: &str,
    source: &str,
) -> Option<Figure> {
    let bins = Bins::new(times)?;
    let (pixels, tall, middle) = ([24.0, NARROW - 24.0], 48.0, 104.0);
    let bottom = if times[1].is_empty() {
        middle
    } else {
        middle + tall + 4.0
    };
    let number = bins.counts[0].len() as f64;
    let x = Scale {
        values: [-0.5, number - 0.5].map(|bin| bins.first + bin * bins.width),
        pixels,
    };
    let [_, most] = extent(bins.counts.iter().flatten().map(|&count| count as f64));
    let bars = |arm: usize, direction: f64| -> String {
        let filled = bins.counts[arm].iter().enumerate().filter(|(_, n)| **n > 0);
        let bar = |(bin, &count): (usize, &usize)| {
            let x = x.at(bins.first + bin as f64 * bins.width);
            let height = round((count as f64 / most * tall).max(1.0));
            format!("M{x} {middle}v{}", direction * height)
        };
        filled.map(bar).collect()
    };
    let name = match bins.outside {
        0 => format!("launch time, {unit}"),
        outside => format!(
            "launch time, {unit} ({} off the axis)",
            count(outside, "outlier")
        ),
    };
    let body = html! {
        @for (arm, (colour, direction)) in [(BLUE, -1.0), (ORANGE, 1.0)].into_iter().enumerate() {
            @if !times[arm].is_empty() {
                (stroke(colour, round((pixels[1] - pixels[0]) / number - 1.0), &bars(arm, direction)))
                @let typical = amount(median(&times[arm]));
                @let text = format!("{}: median {typical}, n = {}", names[arm], times[arm].len());
                g font-size="11" { (key(0.0, 33.0 + 14.0 * arm as f64, colour, &text)) }
            }
        }
        (stroke(SOFT, 0.7, &format!("M{} {middle}H{}", pixels[0], pixels[1])))
        g font-size="11" fill=(SOFT) transform="rotate(-90)" {
            (label(-bottom.midpoint(middle - tall), 11.0, "middle", "launches"))
        }
        (x_axis(pixels, bottom, &x.ticks(5), &name))
    };
    Some(Figure::titled(title, source, [NARROW, bottom + 36.0], body))
}

#[cfg(test)]
mod tests {
    use super::Bins;

    #[test]
    fn each_tick_of_the_clock_gets_a_bin_and_outliers_are_counted() {
        let mut original: Vec<f64> = (0..400).map(|n| f64::from(4096 + 32 * (n % 4))).collect();
        original[0] = 1e6;
        let bins = Bins::new(&[original, vec![4224.0; 7]]).unwrap();
        assert_eq!((bins.first, bins.width, bins.outside), (4000.0, 32.0, 1));
        assert_eq!(bins.counts[0][3..8], [99, 100, 100, 100, 0]);
        assert_eq!(bins.counts[1][7], 7);
    }
}
