//! A GPU's state at one moment.

use std::sync::OnceLock;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::Clock;
use serde::{Deserialize, Serialize};

use crate::{Device, host};

/// What NVML, or failing that Linux, says of a GPU. A field is `None` where neither says anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Telemetry {
    /// The release of the driver's library, such as `595.45.04`, or if that is not known the
    /// kernel module's. Before flipper 0.2 it was always the kernel module's.
    pub driver_release: String,
    /// The kernel module's release, which under forward compatibility is older than the library's.
    pub kernel_module_release: Option<String>,
    /// The firmware version.
    pub vbios: Option<String>,
    /// The multiprocessors' clock.
    pub sm_clock_mhz: Option<u32>,
    /// The memory's clock.
    pub memory_clock_mhz: Option<u32>,
    /// Why the clocks are held down.
    pub throttling: Option<Vec<String>>,
    /// Compute processes on the GPU besides the worker.
    pub other_processes: Option<u32>,
    /// Processes that draw with the GPU, such as a desktop.
    pub graphics_processes: Option<u32>,
    /// Whether the GPU drives a display.
    pub display: Option<bool>,
    /// The version of the firmware that runs part of the driver on the GPU.
    pub gsp_firmware: Option<String>,
    /// The power limit in force.
    pub power_limit_watts: Option<u32>,
}

/// Starting NVML is slow, so a process does it once.
fn nvml() -> Option<&'static Nvml> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    let library = "libnvidia-ml.so.1".as_ref();
    let start = || Nvml::builder().lib_path(library).init().ok();
    NVML.get_or_init(start).as_ref()
}

/// The kernel module's.
pub fn driver_release() -> Option<String> {
    let told = nvml().and_then(|nvml| nvml.sys_driver_version().ok());
    told.or_else(host::driver_release)
}

impl Telemetry {
    /// The driver's release, with the kernel module's if that is another.
    pub fn releases(&self) -> String {
        match &self.kernel_module_release {
            Some(module) if *module != self.driver_release => {
                format!("{} (kernel module {module})", self.driver_release)
            }
            _ => self.driver_release.clone(),
        }
    }

    /// `None` if not even the driver's release is known.
    pub(crate) fn of(device: &Device) -> Option<Telemetry> {
        let by_uuid = nvml().map(|nvml| nvml.device_by_uuid(&device.uuid[..]));
        let own = by_uuid.and_then(Result::ok);
        // A MIG instance has its own processes, and its GPU has all the rest.
        let parent = own.as_ref().filter(|_| device.is_mig());
        let parent = parent.and_then(|device| device.mig_parent_device().ok());
        let (own, gpu) = (own.as_ref(), parent.as_ref().or(own.as_ref()));
        let clock = |clock| gpu.and_then(|gpu| gpu.clock_info(clock).ok());
        let throttling = gpu.and_then(|gpu| gpu.current_throttle_reasons().ok());
        let processes = own.and_then(|own| own.running_compute_processes_count().ok());
        let milliwatts = gpu.and_then(|gpu| gpu.enforced_power_limit().ok());
        let gsp_firmware = gpu.and_then(|gpu| gpu.gsp_firmware_version().ok());
        let module = driver_release();
        Some(Telemetry {
            driver_release: (device.release().map(String::from)).or(module.clone())?,
            kernel_module_release: module,
            vbios: gpu.and_then(|gpu| gpu.vbios_version().ok()),
            sm_clock_mhz: clock(Clock::SM).or_else(host::devfreq_mhz),
            memory_clock_mhz: clock(Clock::Memory),
            throttling: throttling.map(|reasons| {
                let names = reasons.iter_names();
                names.map(|(name, _)| name.to_lowercase()).collect()
            }),
            // A list that lacks the worker itself, as it does in some containers, shows nothing.
            other_processes: processes.and_then(|count| count.checked_sub(1)),
            graphics_processes: own.and_then(|own| own.running_graphics_processes_count().ok()),
            display: gpu.and_then(|gpu| gpu.is_display_active().ok()),
            gsp_firmware: gsp_firmware.filter(|version| !version.is_empty()),
            power_limit_watts: milliwatts.map(|power| power / 1000),
        })
    }
}
