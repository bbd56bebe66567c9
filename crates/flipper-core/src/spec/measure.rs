//! The `[measure]` table.

use std::fmt;
use std::time::Duration;

use flipper_base::error::Result;
use serde::{Deserialize, Serialize};

use super::document::Node;

pub const TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(3600);

const RAREST: u64 = 1_000_000_000;

/// The smallest change in time that counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Margin {
    Cycles(f64),
    /// Of the original's time.
    Percent(f64),
}

impl fmt::Display for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Margin::Cycles(cycles) => write!(f, "{cycles} cycles"),
            Margin::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub margin: Margin,
    pub seed: u64,
    /// The deadline of one launch.
    pub timeout: Duration,
    /// How rare wrong results must be shown to be.
    pub wrong_one_in: Option<u64>,
    /// Whether the first launch that faults or hangs ends the whole run.
    pub stops_at_failure: bool,
    /// Whether mutants are timed, or only their outputs and masks compared. No file sets this or
    /// what follows: they are for searches and audits.
    pub timed: bool,
    /// How many loads of the original make the baseline.
    pub baseline_loads: usize,
    /// If those are not timed, how many launches each has.
    pub baseline_launches: Option<usize>,
    /// Whether the results hold the original's buffers.
    pub keeps_buffers: bool,
    /// Whether a launch that passes its deadline ends the whole run.
    pub ends_at_hang: bool,
}

impl Default for Measure {
    fn default() -> Measure {
        Measure {
            margin: Margin::Percent(0.5),
            seed: 0,
            timeout: Duration::from_secs(5),
            wrong_one_in: None,
            stops_at_failure: false,
            timed: true,
            baseline_loads: 8,
            baseline_launches: None,
            keeps_buffers: false,
            ends_at_hang: false,
        }
    }
}

impl Measure {
    /// The same, for outputs and masks alone. Two loads see most originals that vary, and a
    /// mutant's difference brings more.
    pub fn untimed(self) -> Measure {
        Measure {
            timed: false,
            baseline_loads: 2,
            ..self
        }
    }

    pub fn read(node: Node<'_>) -> Result<Measure> {
        let node = node.table(&[
            "margin",
            "seed",
            "timeout",
            "wrong_one_in",
            "stop_at_failure",
        ])?;
        let default = Measure::default();
        Ok(Measure {
            margin: node.read("margin", margin)?.unwrap_or(default.margin),
            seed: node
                .read("seed", |seed| seed.integer(0..=u64::MAX))?
                .unwrap_or(default.seed),
            timeout: node.read("timeout", timeout)?.unwrap_or(default.timeout),
            wrong_one_in: node.read("wrong_one_in", |rarity| rarity.integer(1..=RAREST))?,
            stops_at_failure: node.read("stop_at_failure", boolean)?.unwrap_or_default(),
            ..default
        })
    }
}

fn boolean(node: Node<'_>) -> Result<bool> {
    let value = node.value.get_ref().as_bool();
    value.ok_or_else(|| node.expected("true or false"))
}

fn margin(node: Node<'_>) -> Result<Margin> {
    if node.entries().is_err() {
        return Err(node.expected("like { cycles = 5 } or { percent = 0.5 }"));
    }
    let size = node
        .table(&["cycles", "percent"])?
        .one_of(&["cycles", "percent"])?;
    Ok(match size.key {
        "cycles" => Margin::Cycles(size.positive()?),
        _ => Margin::Percent(size.positive()?),
    })
}

fn timeout(node: Node<'_>) -> Result<Duration> {
    let duration = match node.text() {
        Ok(text) => humantime::parse_duration(&text.to_lowercase()).ok(),
        Err(_) => node
            .positive()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
    };
    duration
        .filter(|duration| TIMEOUTS.contains(duration))
        .ok_or_else(|| node.expected("from 10 ms to 1 h, in seconds or like \"500ms\""))
}
