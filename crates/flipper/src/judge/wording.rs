//! The phrases that reasons share.

use flipper_stats::Timing;

use super::results::{SiteResult, was_split};
use crate::types::buffer::Difference;
use crate::types::text::{offsets, signed};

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
    text += match (was_split(sites), ran.iter().any(|site| site.is_join)) {
        (Some(true), _) => " with the warp split",
        (Some(false), true) => ", but never had lanes to rejoin",
        (Some(false), false) => ", entered by the whole warp",
        (None, _) => "",
    };
    for (what, places) in [
        ("never ran", at(&|site| site.ran == Some(false))),
        ("not known to run", at(&|site| site.ran.is_none())),
        (
            "outside the timed code",
            at(&|site| site.ran == Some(true) && !site.site.timed),
        ),
    ] {
        if !places.is_empty() {
            text += &format!("; {what}: {}", offsets(&places));
        }
    }
    text
}
