//! What kind of contents a buffer has when a launch starts.

use serde::{Deserialize, Serialize};

use crate::buffer::{Fill, FloatRange};
use crate::spec::{Argument, ArgumentPlace, Data};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filling {
    Poison,
    RandomIntegers,
    RandomFloats(FloatRange),
    /// The same values in every launch, which may be those that the kernel stores.
    Fixed,
}

impl Filling {
    /// `None` for a scalar.
    pub fn of(argument: &Argument) -> Option<Filling> {
        let Data::Buffer { fill, .. } = &argument.data else {
            return None;
        };
        Some(match (fill, argument.place) {
            (Fill::Poison, ArgumentPlace::Parameter { .. }) => Filling::Poison,
            (&Fill::Random(range), _) if argument.element.is_float() => {
                Filling::RandomFloats(range)
            }
            (Fill::Random(_), _) => Filling::RandomIntegers,
            _ => Filling::Fixed,
        })
    }
}
