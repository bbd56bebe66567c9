//! The phrases that reasons share.

use flipper_base::text::{count, offsets, signed};
use flipper_gpu::{Poison, Strain};
use flipper_stats::{Conclusion, Timing};

use super::record::Sample;
use super::results::{SiteResult, was_split};
use super::times::{OtherTiming, Times};
use crate::buffer::Difference;
use crate::plan::Rules;

pub fn with_poison(poison: Poison) -> String {
    format!("with {:#010x} in unwritten memory", poison.word())
}

/// What was unusual about the launch in which a load differed, if anything was.
pub fn circumstances(load: &Sample) -> Option<String> {
    let poison = load.differed_under.poison;
    let strain = match load.differed_under.strain {
        Strain::None => None,
        Strain::ColdCache => Some("after the cache was emptied".to_owned()),
        Strain::OtherWork => Some("beside other work".to_owned()),
    };
    let inputs = (load.inputs > 0).then(|| "on fresh inputs".to_owned());
    let poison = (poison != Poison::default()).then(|| with_poison(poison));
    let all = Vec::from_iter(inputs.into_iter().chain(strain).chain(poison));
    (!all.is_empty()).then(|| all.join(" and "))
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

/// The other measure that decides a comparison, or that moved far more than the typical time.
pub fn deciding(times: &Times) -> Option<&OtherTiming> {
    deciding_among(&times.typical, times.margin, &times.others)
}

pub fn deciding_among<'a>(
    typical: &Timing,
    margin: f64,
    others: &'a [OtherTiming],
) -> Option<&'a OtherTiming> {
    let conclusions = others
        .iter()
        .map(|other| other.timing.conclusion)
        .chain([typical.conclusion]);
    let conclusion = conclusions.max_by_key(|&conclusion| Times::gravity(conclusion));
    let conclusion = conclusion.filter(|&conclusion| conclusion != Conclusion::Equivalent)?;
    let deciding = others
        .iter()
        .filter(|other| other.timing.conclusion == conclusion);
    let margins = |other: &&OtherTiming| other.timing.estimate.abs() / other.margin;
    let most = deciding.max_by(|a, b| margins(a).total_cmp(&margins(b)))?;
    let is_larger = margins(&most) > 1.0 + 2.0 * typical.estimate.abs() / margin;
    (is_larger || typical.conclusion != conclusion).then_some(most)
}

/// The shift of the measure that decides a comparison, such as `+6 ns [+5, +7] in the whole kernel`.
pub fn deciding_shift(times: &Times, unit: &str) -> String {
    let Some(other) = deciding(times) else {
        return shift(&times.typical, unit);
    };
    format!("{} in {}", shift(&other.timing, &other.unit), other.measure)
}

/// The test that gave a timing its conclusion, or kept it from one.
pub fn deciding_test(timing: &Timing, margin: f64) -> String {
    let is_spread = timing.p_shift > timing.threshold && timing.p_tail < timing.p_shift;
    let (what, p) = match is_spread {
        true => ("how many launches lie far from the median", timing.p_tail),
        false => ("which arm is slower", timing.p_shift),
    };
    match timing.conclusion {
        Conclusion::Effect => format!("the sign test on {what} gives p = {p:.1e}"),
        Conclusion::Equivalent => "the interval lies within the margin".into(),
        Conclusion::Undecided if timing.interval.iter().any(|end| end.abs() >= margin) => {
            "the interval reaches the margin".into()
        }
        Conclusion::Undecided => format!(
            "the sign test on {what} leans one way (p = {p:.1e}), too little for an effect and too much for none"
        ),
    }
}

pub fn differences<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let each = differences.into_iter().map(
        |Difference {
             buffer,
             count,
             first,
             original,
             found,
             how,
         }| {
            if let Some(how) = how {
                return how.clone();
            }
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
pub fn reach(sites: &[SiteResult], rules: Rules) -> String {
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
        (1, 1) if !ran[0].site.timed && !ran[0].needs_split => {
            let offset = ran[0].site.offset;
            return format!("the site ran, but outside the timed code: {offset:#x}");
        }
        (1, 1) => "the site ran".to_owned(),
        (ran, all) => format!("{ran} of {all} sites ran"),
    };
    let joins = || ran.iter().filter(|site| site.is_join);
    let with = |met: Option<bool>| {
        let asks =
            |site: &SiteResult| rules.needs_split() && site.needs_split && site.ran == Some(true);
        at(&|site| asks(site) && site.met_split == met)
    };
    text += &match (was_split(sites), joins().count()) {
        (_, 0) if rules.needs_split() => match with(Some(true)).len() {
            0 => String::new(),
            1 if sites.len() == 1 => ", and its region met a split warp".into(),
            met => format!(", {met} in regions that met a split warp"),
        },
        (_, all) if rules.needs_split() => {
            let met = joins().filter(|site| site.met_split == Some(true)).count();
            format!(", and {met} of {} met a split warp", count(all, "join"))
        }
        (Some(true), _) => " with the warp split".into(),
        (Some(false), 1..) => ", but never had lanes to rejoin".into(),
        (Some(false), 0) => ", entered by the whole warp".into(),
        (None, _) => String::new(),
    };
    for (what, places) in [
        ("never ran", at(&|site| site.ran == Some(false))),
        ("not known to run", at(&|site| site.ran.is_none())),
        ("never had lanes to rejoin", with(Some(false))),
        ("not known to have lanes to rejoin", with(None)),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undecided_time_names_the_test_that_held_it_up() {
        let test = |interval: [f64; 2], p_shift: f64, p_tail: f64| {
            let timing = serde_json::json!({
                "conclusion": "undecided", "blocks": 96, "original": 900.0, "estimate": 0.0,
                "interval": interval, "p_shift": p_shift, "p_tail": p_tail, "threshold": 1e-5,
            });
            deciding_test(&serde_json::from_value(timing).unwrap(), 18.0)
        };
        assert!(
            test([0.0, 0.0], 1.0, 0.002).contains("far from the median leans one way (p = 2.0e-3)")
        );
        assert!(test([0.0, 1.0], 0.001, 1.0).contains("which arm is slower leans"));
        assert!(test([-20.0, 3.0], 0.4, 1.0).contains("the interval reaches the margin"));
    }
}
