//! Which compiler's code of flipper's own kernels to load.

use std::env;

use crate::{Device, Error};

const VARIABLE: &str = "FLIPPER_CUBINS";

/// What makes the machine code of flipper's own kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builder {
    /// CUDA 12.8, whose cubins load from driver 570 on.
    Cuda12,
    /// CUDA 13.0, whose cubins load from driver 580 on.
    #[default]
    Cuda13,
    /// The driver's compiler, from PTX.
    Driver,
}

impl Builder {
    /// The one that `FLIPPER_CUBINS` names, or else the newest toolkit that suits the driver.
    pub fn choose(device: Option<&Device>) -> Result<Builder, Error> {
        let asked = env::var_os(VARIABLE).unwrap_or_default();
        match &*asked.to_string_lossy().trim().to_ascii_lowercase() {
            "" => Ok(device.map(Builder::newest_for).unwrap_or_default()),
            "12.8" => Ok(Builder::Cuda12),
            "driver" => Ok(Builder::Driver),
            _ => Err(Error::Failed(format!(
                "{VARIABLE} is `{}`; set it to `12.8` or `driver`, or unset it",
                asked.display()
            ))),
        }
    }

    pub(crate) fn newest_for(device: &Device) -> Builder {
        match device.cuda.starts_with("12.") {
            true => Builder::Cuda12,
            false => Builder::Cuda13,
        }
    }
}
