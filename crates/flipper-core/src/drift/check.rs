//! One thing that two bundles were compared on.

use flipper_stats::Contrast;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// What is compared.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DriftKind {
    /// Whether a kernel finishes, faults, hangs or is rejected.
    Ending,
    Output,
    Mask,
    /// A mutant's time less its original's.
    Effect,
    /// An original's time.
    Cost,
    /// The code that the driver puts on the GPU.
    Code,
    /// The control instructions that the driver's compiler chooses.
    Compiler,
    /// Whether the code that it compiled computes the right thing. That takes no baseline.
    Result,
    /// The kinds of bug that the second series of programs shows in the compiler.
    Miscompiles,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Drift,
    /// A run stopped before it, or left it to another shard.
    NotRun,
    /// It should have been compared, but the evidence falls short.
    Inconclusive,
    /// Only one bundle has it in its plan.
    Unmatched,
    /// There is no measurement of it to compare, as with time in the model.
    Unmeasured,
    Same,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub status: Status,
    pub detail: String,
    /// The test behind an `effect` or a `cost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contrast: Option<Contrast>,
    /// The unit of that test's figures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The change in a launch's overhead that was taken off a cost's later time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overhead_ns: Option<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriftCheck {
    pub subject: String,
    /// `None` where a whole experiment or mutant could not be compared.
    pub kind: Option<DriftKind>,
    #[serde(flatten)]
    pub finding: Finding,
}

impl DriftKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn because(self, detail: impl Into<String>) -> Finding {
        Finding {
            status: self,
            detail: detail.into(),
            contrast: None,
            unit: None,
            overhead_ns: None,
        }
    }
}

impl Finding {
    pub fn of(self, subject: &str, kind: impl Into<Option<DriftKind>>) -> DriftCheck {
        DriftCheck {
            subject: subject.into(),
            kind: kind.into(),
            finding: self,
        }
    }
}

impl DriftCheck {
    /// The checks that are not `same`, the gravest first.
    pub fn findings(checks: &[DriftCheck]) -> Vec<&DriftCheck> {
        let mut findings: Vec<&DriftCheck> = checks.iter().collect();
        findings.retain(|check| check.finding.status != Status::Same);
        findings.sort_by_key(|check| check.finding.status);
        findings
    }

    pub fn kind_name(&self) -> &'static str {
        self.kind.map_or("all", DriftKind::name)
    }
}
