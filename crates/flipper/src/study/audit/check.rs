//! One thing that two bundles were compared on.

use flipper_stats::Contrast;
use serde::{Serialize, Serializer};

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Drift,
    /// It should have been compared, but the evidence falls short.
    Inconclusive,
    /// Only one bundle has it in its plan.
    Unmatched,
    /// There is no measurement of it to compare, as with time in the model.
    Unmeasured,
    Same,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub status: Status,
    pub detail: String,
    /// The test behind an `effect` or a `cost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contrast: Option<Contrast>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub subject: String,
    /// `None` where a whole experiment or mutant could not be compared.
    pub kind: Option<Kind>,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Kind {
    pub const fn name(self) -> &'static str {
        match self {
            Kind::Ending => "ending",
            Kind::Output => "output",
            Kind::Mask => "mask",
            Kind::Effect => "effect",
            Kind::Cost => "cost",
            Kind::Code => "code",
            Kind::Compiler => "compiler",
        }
    }
}

impl Status {
    pub const ALL: [Status; 5] = [
        Status::Drift,
        Status::Inconclusive,
        Status::Unmatched,
        Status::Unmeasured,
        Status::Same,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Status::Drift => "drift",
            Status::Inconclusive => "inconclusive",
            Status::Unmatched => "unmatched",
            Status::Unmeasured => "unmeasured",
            Status::Same => "same",
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Finding {
        Finding {
            status: self,
            detail: detail.into(),
            contrast: None,
        }
    }
}

impl Finding {
    pub fn of(self, subject: &str, kind: impl Into<Option<Kind>>) -> Check {
        Check {
            subject: subject.into(),
            kind: kind.into(),
            finding: self,
        }
    }
}

impl Check {
    pub fn kind_name(&self) -> &'static str {
        self.kind.map_or("all", Kind::name)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
