//! Finding a compiler: on the search paths, in a CUDA toolkit, or in NVIDIA's Python wheels.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::Tool;

const NVRTC: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
const SYSTEM: [&str; 3] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
];
/// Folders of Python packages that are laid out like a toolkit.
const WHEELS: [&str; 4] = [
    "nvidia/cu13",
    "nvidia/cuda_nvcc",
    "nvidia/cuda_nvrtc",
    "triton/backends/nvidia",
];

#[derive(Debug)]
pub struct Compiler {
    pub tool: Tool,
    pub path: PathBuf,
}

impl Compiler {
    /// The folders of CUDA's headers that were installed with NVRTC.
    pub fn headers(&self) -> impl Iterator<Item = PathBuf> {
        let root = self.path.ancestors().nth(2).unwrap_or(Path::new("/"));
        [
            "include",
            "include/cccl",
            "../cuda_runtime/include",
            "../cuda_cccl/include",
        ]
        .into_iter()
        .map(|folder| root.join(folder))
        .filter(|folder| folder.is_dir())
    }
}

/// The first of `tools` that is installed, or how to install one.
pub fn compiler(tools: &[Tool]) -> Result<Compiler, String> {
    let packages = LazyCell::new(python_packages);
    let has_host_compiler =
        env::var_os("NVCC_CCBIN").is_some() || first(listed("PATH"), &["gcc"]).is_some();
    let mut tools = tools.to_vec();
    // nvcc has gcc preprocess even device code, so without gcc it is the last resort.
    tools.sort_by_key(|&tool| tool == Tool::Nvcc && !has_host_compiler);
    for &tool in &tools {
        let (variable, inside, names, system): (_, &[&str], &[&str], &[&str]) = match tool {
            Tool::Nvrtc => ("LD_LIBRARY_PATH", &["lib64", "lib"], &NVRTC, &SYSTEM),
            _ => ("PATH", &["bin"], &[tool.name()], &[]),
        };
        let within = |roots: Vec<PathBuf>| {
            let folders = roots
                .iter()
                .flat_map(|root| inside.iter().map(|folder| root.join(folder)));
            first(folders, names)
        };
        let found = first(listed(variable), names)
            .or_else(|| within(toolkits()))
            .or_else(|| first(system.iter().map(PathBuf::from), names))
            .or_else(|| within(packages.clone()));
        if let Some(path) = found {
            return Ok(Compiler { tool, path });
        }
    }
    let names: Vec<&str> = tools.iter().map(|tool| tool.name()).collect();
    let wheel = if tools.contains(&Tool::Nvrtc) {
        "nvrtc"
    } else {
        "nvcc"
    };
    Err(format!(
        "compiling it takes {}, and none was found on the search paths, under CUDA_HOME or among \
         python3's packages. Run `pip install nvidia-cuda-{wheel}`, or install the CUDA toolkit, or \
         compile it elsewhere and name the cubin",
        names.join(" or ")
    ))
}

/// The absolute paths in an environment variable.
fn listed(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value)
        .filter(|path| path.is_absolute())
        .collect()
}

fn first(folders: impl IntoIterator<Item = PathBuf>, names: &[&str]) -> Option<PathBuf> {
    let mut paths = folders
        .into_iter()
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    paths.find(|path| fs::metadata(path).is_ok_and(|file| file.is_file()))
}

fn toolkits() -> Vec<PathBuf> {
    let mut roots = [listed("CUDA_HOME"), listed("CUDA_PATH")].concat();
    if roots.is_empty() {
        roots.push("/usr/local/cuda".into());
    }
    roots.extend(listed("CONDA_PREFIX"));
    roots
}

fn python_packages() -> Vec<PathBuf> {
    let asked = Command::new("python3")
        .args(["-c", "import sys; print(*sys.path, sep='\\n')"])
        .output();
    let printed = asked.map(|output| output.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let folders = printed
        .lines()
        .map(Path::new)
        .filter(|folder| folder.is_absolute());
    folders
        .flat_map(|folder| WHEELS.map(|wheel| folder.join(wheel)))
        .collect()
}
