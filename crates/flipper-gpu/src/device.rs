//! Which GPU and driver a result came from.

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use serde::{Deserialize, Serialize};

use crate::driver::{Driver, library};
use crate::{Error, KernelModule, host};

/// What the name of a MIG instance holds, as in `NVIDIA B200 MIG 1g.23gb`.
const MIG_NAME: &str = " MIG ";
const MIG_PREFIX: &str = "MIG";

/// A GPU and its driver. A field is `None` where it is not known, as in an older record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// Its number among the GPUs that CUDA shows.
    pub number: u32,
    /// How many GPUs CUDA shows.
    pub count: u32,
    /// Its product name.
    pub name: String,
    /// Its identity, as `nvidia-smi -L` prints it.
    pub uuid: String,
    /// Its architecture: 90 for `sm_90`.
    pub sm: u16,
    /// Its number of multiprocessors.
    pub multiprocessors: u32,
    /// Its rated clock.
    pub clock_khz: u32,
    /// The CUDA level of the driver, such as `13.0`.
    pub cuda: String,
    /// The driver library that the worker mapped.
    pub driver_file: String,
    /// The library that holds the driver's PTX compiler.
    pub compiler_file: Option<String>,
    /// The driver's kernel module.
    pub kernel_module: Option<KernelModule>,
    /// Whether its memory corrects errors.
    pub ecc: Option<bool>,
    /// Whether it shares its memory with the CPU.
    pub integrated: Option<bool>,
    /// Whether a watchdog ends long launches.
    pub watchdog: Option<bool>,
    /// Whether buffers are restored by a programmatic dependent launch, and not by a plain one.
    pub dependent_launch: Option<bool>,
}

impl Device {
    /// Whether it is one instance of a GPU that MIG has divided.
    pub fn is_mig(&self) -> bool {
        self.uuid.starts_with(MIG_PREFIX)
    }

    /// The release of the driver library that was mapped, where its file's name tells it.
    pub fn release(&self) -> Option<&str> {
        release_of(&self.driver_file)
    }

    /// Describes GPU `number`, which needs no context.
    pub(crate) fn find(driver: &Driver, number: u32) -> Result<Device, Error> {
        let count = driver.device_count()?;
        if count == 0 {
            return Err(library::no_device());
        }
        if number >= count {
            return Err(Error::NoSuchDevice {
                asked: number,
                count,
            });
        }
        let device = driver.device(number)?;
        let attribute = |attribute: Attribute| driver.device_attribute(device, attribute as i32);
        if attribute(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED)? != 0 {
            return Err(Error::Failed(
                "this GPU is shared through MPS, where a mutant's fault would reach other \
                 users' processes; use a GPU without MPS"
                    .into(),
            ));
        }
        let has = |key| attribute(key).ok().map(|value| value != 0);
        let watchdog = has(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT);
        driver.watchdog.set(watchdog == Some(true));
        let name = driver.device_name(device)?;
        let prefix = if name.contains(MIG_NAME) {
            MIG_PREFIX
        } else {
            "GPU"
        };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Device {
            number,
            count,
            name,
            uuid: uuid_text(prefix, driver.device_uuid(device)?),
            sm: (10 * major + minor) as u16,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            clock_khz: attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
            cuda: library::level_text(driver.version()?),
            driver_file: driver.file.clone(),
            compiler_file: library::compiler_file(&driver.file),
            kernel_module: host::kernel_module(),
            ecc: has(Attribute::CU_DEVICE_ATTRIBUTE_ECC_ENABLED),
            integrated: has(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED),
            watchdog,
            dependent_launch: None,
        })
    }

    /// Gives this process a context on it.
    pub(crate) fn enter(&self, driver: &Driver) -> Result<(), Error> {
        let entered = driver.enter(driver.device(self.number)?);
        entered.map_err(|failure| library::refusal(&driver.file, &failure))
    }

    /// The most shared memory that a block can ask for.
    pub(crate) fn most_shared_bytes(&self, driver: &Driver) -> Result<u32, Error> {
        let attribute = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        Ok(driver.device_attribute(driver.device(self.number)?, attribute as i32)?)
    }
}

/// The release in the name of a driver's library, such as `libcuda.so.595.45.04`. On Jetson and
/// under WSL the name ends in `.1.1`, which is none.
pub fn release_of(file: &str) -> Option<&str> {
    let (_, release) = file.rsplit_once(".so.")?;
    let (major, _) = release.split_once('.')?;
    let is_numeric = release.chars().all(|c| c.is_ascii_digit() || c == '.');
    (is_numeric && major.len() >= 3).then_some(release)
}

fn uuid_text(prefix: &str, bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    let groups = [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ];
    format!("{prefix}-{}", groups.join("-"))
}

#[test]
fn a_release_is_read_only_from_a_name_that_has_one() {
    assert_eq!(
        release_of("/compat/libcuda.so.595.45.04"),
        Some("595.45.04")
    );
    for file in [
        "libcuda.so",
        "libcuda.so.1",
        "libcuda.so.1.1",
        "/a.so.595.1/libcuda.so",
    ] {
        assert_eq!(release_of(file), None);
    }
}
