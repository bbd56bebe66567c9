//! What sets a machine apart from an idle GPU under plain Linux, and what its owner can do about it.

use flipper_base::text::count;
use flipper_gpu::{Host, Platform, Telemetry};

use super::record::Environment;

/// The reasons for throttling that are no sign of trouble.
const HARMLESS_THROTTLING: [&str; 3] = ["gpu_idle", "applications_clocks_setting", "none"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    OtherPrograms(u32),
    Desktop,
    Watchdog,
    Wsl2,
    Jetson,
    Mig,
    SharedMemory,
    Throttled(String),
}

impl Condition {
    /// Those that held at any time in a run.
    pub fn all(host: Option<&Host>, environments: &[Environment]) -> Vec<Condition> {
        let states = || {
            environments
                .iter()
                .filter_map(|environment| environment.telemetry.as_ref())
        };
        let devices = || environments.iter().map(|environment| &environment.device);
        let platform = host.and_then(|host| host.platform);
        let others = states()
            .filter_map(|telemetry| telemetry.other_processes)
            .max();
        let draws = |telemetry: &Telemetry| {
            telemetry.display == Some(true) || telemetry.graphics_processes > Some(0)
        };
        let mut reasons = states().flat_map(|telemetry| telemetry.throttling.iter().flatten());
        let throttled = reasons.find(|reason| !HARMLESS_THROTTLING.contains(&reason.as_str()));
        let found = [
            others
                .filter(|&count| count > 0)
                .map(Condition::OtherPrograms),
            states().any(draws).then_some(Condition::Desktop),
            (devices().any(|device| device.watchdog == Some(true))).then_some(Condition::Watchdog),
            (platform == Some(Platform::Wsl2)).then_some(Condition::Wsl2),
            (platform == Some(Platform::Jetson)).then_some(Condition::Jetson),
            devices()
                .any(|device| device.is_mig())
                .then_some(Condition::Mig),
            (devices().any(|device| device.integrated == Some(true)))
                .then_some(Condition::SharedMemory),
            throttled.cloned().map(Condition::Throttled),
        ];
        found.into_iter().flatten().collect()
    }

    /// What a reader of the result should know.
    pub fn note(&self) -> String {
        match self {
            Condition::OtherPrograms(others) => {
                let others = count(*others as usize, "other program");
                format!("{others} used this GPU too.")
            }
            Condition::Desktop => "A desktop used this GPU too.".into(),
            Condition::Watchdog => {
                "This GPU has a watchdog, which may end a launch after 2 s, before its `timeout`. That counts as a hang.".into()
            }
            Condition::Wsl2 => {
                "This is WSL2, where Windows programs may use the GPU unseen.".into()
            }
            Condition::Jetson => {
                "This is a Jetson, which may not tell of throttling or of other programs.".into()
            }
            Condition::Mig => {
                "This is a MIG instance, whose clocks and power are shared with the GPU's other instances.".into()
            }
            Condition::SharedMemory => "This GPU shares its memory with the CPU.".into(),
            Condition::Throttled(reason) => format!("The GPU's clocks were held down: {reason}."),
        }
    }

    /// How to have less noise from it.
    pub fn cure(&self) -> Option<&'static str> {
        Some(match self {
            Condition::OtherPrograms(_) => "stop the other programs that `nvidia-smi` lists",
            Condition::Desktop => {
                "log out of the desktop and run over SSH, or move the display to another GPU"
            }
            Condition::Wsl2 => "close Windows programs that draw, such as browsers and games",
            Condition::Jetson => "fix the clocks with `sudo jetson_clocks`",
            Condition::Mig => "leave the GPU's other instances idle",
            Condition::SharedMemory => "leave the CPU idle",
            Condition::Throttled(_) => {
                "let the GPU cool, or fix a lower clock with `sudo nvidia-smi --lock-gpu-clocks`"
            }
            Condition::Watchdog => return None,
        })
    }
}
