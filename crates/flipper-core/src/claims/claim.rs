//! One row of the scorecard, and the figures in it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use super::{Claim, ClaimStatus, Statement};

/// A value with its interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl ClaimStatus {
    pub fn of(holds: bool) -> ClaimStatus {
        if holds {
            ClaimStatus::Holds
        } else {
            ClaimStatus::Differs
        }
    }

    /// Holds if every interval lies in the range, and differs if one lies outside it.
    pub fn within(estimates: &[Estimate], range: RangeInclusive<f64>) -> ClaimStatus {
        let outside = |ours: &Estimate| ours.high < *range.start() || ours.low > *range.end();
        let inside = |ours: &Estimate| range.contains(&ours.low) && range.contains(&ours.high);
        match () {
            () if estimates.iter().any(outside) => ClaimStatus::Differs,
            () if estimates.iter().all(inside) => ClaimStatus::Holds,
            () => ClaimStatus::NotTestable,
        }
    }
}

impl Claim {
    /// A claim that nothing has been found out about.
    pub fn open(statement: &Statement) -> Claim {
        Claim {
            id: statement.id.into(),
            author: statement.author(),
            claim: statement.text.into(),
            study: statement.study.unwrap_or("not tested").into(),
            experiments: Vec::new(),
            excludes: None,
            by: Vec::new(),
            outputs_and_masks: None,
            ours: "not measured".into(),
            status: ClaimStatus::NotTestable,
            note: String::new(),
            figures: BTreeMap::new(),
        }
    }

    pub(super) fn refute(&mut self) {
        (self.status, self.outputs_and_masks) = (ClaimStatus::Differs, Some(ClaimStatus::Differs));
    }

    pub fn found(self, status: ClaimStatus, ours: String) -> Claim {
        Claim {
            status,
            ours,
            ..self
        }
    }

    pub fn note(self, note: impl Into<String>) -> Claim {
        Claim {
            note: note.into(),
            ..self
        }
    }

    pub fn figure(mut self, name: &str, value: f64) -> Claim {
        self.figures.insert(name.into(), Some(value));
        self
    }

    pub fn estimate(self, name: &str, estimate: Estimate) -> Claim {
        self.figure(name, estimate.value)
            .figure(&format!("{name}_low"), estimate.low)
            .figure(&format!("{name}_high"), estimate.high)
    }
}

impl Estimate {
    /// The ratio of two positive quantities, with an interval that holds wherever both of theirs do.
    pub fn over(self, other: Estimate) -> Estimate {
        Estimate {
            value: self.value / other.value,
            low: self.low / other.high,
            high: self.high / other.low,
        }
    }

    pub fn times(self, factor: f64) -> Estimate {
        Estimate {
            value: self.value * factor,
            low: self.low * factor,
            high: self.high * factor,
        }
    }
}

/// Such as `32.19 [32.17, 32.20]`.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Estimate { value, low, high }, digits) = (self, f.precision().unwrap_or(2));
        write!(f, "{value:.digits$} [{low:.digits$}, {high:.digits$}]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_across_the_limit_settles_nothing() {
        let around = |value: f64| Estimate {
            value,
            low: value - 1.0,
            high: value + 1.0,
        };
        let status = |values: [f64; 2]| ClaimStatus::within(&values.map(around), 0.0..=10.0);
        assert_eq!(status([1.0, 9.0]), ClaimStatus::Holds);
        assert_eq!(status([5.0, 9.5]), ClaimStatus::NotTestable);
        assert_eq!(status([9.5, 12.0]), ClaimStatus::Differs);
    }
}
