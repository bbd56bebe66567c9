//! The two ways to find loaded code, so that it can be read back.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    /// Every load is read where a copy that only reports its address had been.
    #[default]
    Locator,
    /// A copy of the image that also reports its address is read while it is loaded.
    Reporter,
}
