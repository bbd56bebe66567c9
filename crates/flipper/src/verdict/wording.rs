//! The phrases that reasons share.

use flipper_stats::Timing;

use super::results::{SiteResult, was_split};
use crate::buffer::Difference;

/// A number with at most one decimal, or with two significant digits if it is small.
pub fn amount(value: f64) -> String {
    let decimals = if value == 0.0 {
        0.0
    } else {
        (1.0 - value.abs().log10().floor()).clamp(1.0, 9.0)
    };
    let scale = 10f64.powf(decimals);
    ((value * scale).round() / scale + 0.0).to_string()
}

pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, amount(value))
}

/// Such as `1 site` and `2 sites`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `+200 cycles [+199.5, +201]`.
pub fn shift(timing: &Timing, unit: &str) -> String {
    let [low, high] = timing.interval.map(signed);
    let unit = if timing.estimate.abs() == 1.0 {
        unit.replace("cycles", "cycle")
    } else {
        unit.into()
    };
    format!("{} {unit} [{low}, {high}]", signed(timing.estimate))
}

pub fn differences<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let each = differences.into_iter().map(
        |Difference {
             buffer,
             count,
             first,
             original,
             found,
         }| {
            let others = if *count > 1 {
                format!(", and {} more differ", count - 1)
            } else {
                String::new()
            };
            format!("{buffer}[{first}] is {found}, not {original}{others}")
        },
    );
    each.collect::<Vec<_>>().join("; ")
}

/// The first few offsets.
pub fn offsets(offsets: &[u32]) -> String {
    const SHOWN: usize = 6;
    let shown: Vec<String> = offsets
        .iter()
        .take(SHOWN)
        .map(|offset| format!("{offset:#x}"))
        .collect();
    match offsets.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Which sites ran, and whether the warp was split there.
pub fn reach(sites: &[SiteResult]) -> String {
    let at = |keep: &dyn Fn(&SiteResult) -> bool| -> Vec<u32> {
        sites
            .iter()
            .filter(|site| keep(site))
            .map(|site| site.site.offset)
            .collect()
    };
    let ran: Vec<&SiteResult> = sites.iter().filter(|site| site.ran == Some(true)).collect();
    let mut text = match (ran.len(), sites.len()) {
        (0, _) => "no site was seen to run".to_owned(),
        (1, 1) => "the site ran".to_owned(),
        (ran, all) => format!("{ran} of {all} sites ran"),
    };
    text += match (was_split(sites), ran.iter().any(|site| site.is_join())) {
        (Some(true), _) => " with the warp split",
        (Some(false), true) => ", but never had lanes to rejoin",
        (Some(false), false) => ", entered by the whole warp",
        (None, _) => "",
    };
    for (what, offsets) in [
        ("never ran", at(&|site| site.ran == Some(false))),
        ("not known to run", at(&|site| site.ran.is_none())),
        (
            "outside the timed code",
            at(&|site| site.ran == Some(true) && !site.site.timed),
        ),
    ] {
        if !offsets.is_empty() {
            text += &format!("; {what}: {}", self::offsets(&offsets));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_amount_is_never_shown_as_zero() {
        let amounts = [17579.0, 87.895, -0.5, 0.00123, -0.0].map(super::amount);
        assert_eq!(amounts, ["17579", "87.9", "-0.5", "0.0012", "0"]);
    }
}
