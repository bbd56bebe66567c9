//! What the operating system says of the machine, with or without a driver.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Names a folder to read in place of `/`.
const ROOT_VARIABLE: &str = "FLIPPER_SYSROOT";
const NVIDIA_VENDOR: &str = "0x10de";
/// The PCI class of graphics and 3D controllers.
const GPU_CLASS: &str = "0x03";
/// Where Windows puts its NVIDIA driver's loader.
pub const WSL_LOADER: &str = "usr/lib/wsl/lib/libcuda.so.1";
const JETSON_GPU: &str = "dev/nvgpu/igpu0";
const MODULE_VERSION: &str = "proc/driver/nvidia/version";
/// Of each file. The whole of `/proc/cpuinfo` is slow to make on a machine with many cores.
const BYTES_READ: u64 = 2048;

/// The computer that a GPU is in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// The distribution, such as `Ubuntu 24.04.1 LTS`.
    pub os: Option<String>,
    /// The release of Linux.
    pub kernel: Option<String>,
    /// The instruction set, such as `aarch64`.
    pub arch: String,
    /// The processor's name, or on Arm its maker's and its part's numbers.
    pub cpu: Option<String>,
    /// What sets it apart from plain Linux.
    pub platform: Option<Platform>,
}

/// The platforms whose drivers differ from that of plain Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Platform {
    /// Linux inside Windows, which owns the GPU.
    Wsl2,
    /// NVIDIA's embedded boards.
    Jetson,
}

/// Which of NVIDIA's two kernel modules is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KernelModule {
    /// The one that Blackwell needs.
    Open,
    /// The closed one.
    Proprietary,
}

impl Host {
    /// This machine.
    pub fn this() -> Host {
        let cpus = read("proc/cpuinfo").unwrap_or_default();
        let of_cpu = |key| value(&cpus, key, ':');
        let arm_cpu = || {
            let (maker, part) = of_cpu("CPU implementer").zip(of_cpu("CPU part"))?;
            Some(format!("implementer {maker}, part {part}"))
        };
        Host {
            os: read("etc/os-release").and_then(|text| value(&text, "PRETTY_NAME", '=')),
            kernel: read("proc/sys/kernel/osrelease"),
            arch: env::consts::ARCH.into(),
            cpu: of_cpu("model name").or_else(arm_cpu),
            platform: platform(),
        }
    }

    /// Why CUPTI must not be started. On a Jetson it can crash a program that may not profile.
    pub fn profiling_obstacle() -> Option<String> {
        use rustix::fs::{Access, access};
        let node = path(JETSON_GPU).join("prof");
        let denied = access(node, Access::READ_OK | Access::WRITE_OK).err();
        let denied = denied.filter(|_| path(JETSON_GPU).exists())?;
        Some(format!(
            "a capture on a Jetson needs /{JETSON_GPU}/prof, which cannot be used: {denied}. Run \
             flipper as root, or join the group that owns that file"
        ))
    }
}

pub fn path(within_root: &str) -> PathBuf {
    PathBuf::from(env::var_os(ROOT_VARIABLE).unwrap_or("/".into())).join(within_root)
}

fn read(file: &str) -> Option<String> {
    let (file, mut bytes) = (File::open(path(file)).ok()?, Vec::new());
    file.take(BYTES_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// The value on the first line of `text` that has this key.
fn value(text: &str, key: &str, separator: char) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    let (_, value) = pairs.find(|(name, _)| name.trim() == key)?;
    Some(value.trim().trim_matches('"').to_owned())
}

fn platform() -> Option<Platform> {
    let says = |file, word| read(file).is_some_and(|text| text.to_lowercase().contains(word));
    if says("proc/sys/kernel/osrelease", "microsoft") || path("dev/dxg").exists() {
        Some(Platform::Wsl2)
    } else if path("etc/nv_tegra_release").exists() || says("proc/device-tree/model", "jetson") {
        Some(Platform::Jetson)
    } else {
        None
    }
}

/// What shows that the machine has an NVIDIA GPU, whatever CUDA says.
pub fn sign_of_gpu() -> Option<String> {
    let files = [
        "dev/nvidiactl",
        MODULE_VERSION,
        WSL_LOADER,
        "etc/nv_tegra_release",
    ];
    if let Some(file) = files.iter().find(|file| path(file).exists()) {
        return Some(format!("/{file} exists"));
    }
    let devices = fs::read_dir(path("sys/bus/pci/devices")).ok()?;
    devices.flatten().find_map(|device| {
        let text = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        let is_gpu = text("vendor").trim() == NVIDIA_VENDOR && text("class").starts_with(GPU_CLASS);
        is_gpu.then(|| format!("PCI device {}", device.file_name().display()))
    })
}

/// The first line of the kernel module's version, such as
/// `NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build`.
fn module_version() -> Option<String> {
    Some(read(MODULE_VERSION)?.lines().next()?.to_owned())
}

pub fn kernel_module() -> Option<KernelModule> {
    Some(match module_version()?.contains("Open Kernel Module") {
        true => KernelModule::Open,
        false => KernelModule::Proprietary,
    })
}

/// The kernel module's release.
pub fn driver_release() -> Option<String> {
    let is_release =
        |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
    Some(
        module_version()?
            .split_whitespace()
            .find(is_release)?
            .into(),
    )
}

/// The clock of a Jetson's GPU, which its NVML does not give.
pub fn devfreq_mhz() -> Option<u32> {
    let hertz: u64 = read("sys/class/devfreq/gpu-gpc-0/cur_freq")?.parse().ok()?;
    u32::try_from(hertz / 1_000_000).ok()
}
