//! What a result was measured on, and the one way in which that is worded.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::judge::record::{Environment, STAND_IN};

/// What results rest on. Only hardware can show that a change has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ground {
    Hardware,
    StandIn,
    Model,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Machine {
    Model,
    Gpu {
        name: String,
        sm: u16,
        /// The driver's release, if it told.
        driver: Option<String>,
    },
}

const UNKNOWN_RELEASE: &str = "of unknown release";

impl Machine {
    pub fn of(environment: Option<&Environment>) -> Machine {
        environment.map_or(Machine::Model, |environment| Machine::Gpu {
            name: environment.device.name.clone(),
            sm: environment.device.sm,
            driver: environment
                .telemetry
                .as_ref()
                .map(|told| told.driver_release.clone()),
        })
    }

    /// Reads back what [`fmt::Display`] writes, which is how a search stores its machine.
    pub fn from_stored_words(words: &str) -> Machine {
        let gpu = || {
            let (name, rest) = words.rsplit_once(" (sm_")?;
            let (sm, driver) = rest.split_once("), driver ")?;
            Some(Machine::Gpu {
                name: name.into(),
                sm: sm.parse().ok()?,
                driver: (driver != UNKNOWN_RELEASE).then(|| driver.into()),
            })
        };
        gpu().unwrap_or(Machine::Model)
    }

    pub fn ground(&self) -> Ground {
        match self {
            Machine::Model => Ground::Model,
            Machine::Gpu { name, .. } if name.starts_with(STAND_IN) => Ground::StandIn,
            Machine::Gpu { .. } => Ground::Hardware,
        }
    }
}

/// Such as `NVIDIA H200 (sm_90), driver 580.178.04`.
impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Machine::Model => f.write_str("the CPU model"),
            Machine::Gpu { name, sm, driver } => {
                let driver = driver.as_deref().unwrap_or(UNKNOWN_RELEASE);
                write!(f, "{name} (sm_{sm}), driver {driver}")
            }
        }
    }
}
