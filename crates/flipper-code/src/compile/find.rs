//! Finding a compiler: on the search paths, in a CUDA toolkit, or in NVIDIA's Python wheels.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use flipper_sass::Target;

use super::Tool;
use super::nvrtc::Nvrtc;

const NVRTC: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
/// Triton has a second ptxas for the chips that its first is too old for.
const PTXAS: [&str; 2] = ["ptxas", "ptxas-blackwell"];
const SYSTEM: [&str; 3] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
];
/// Folders of Python packages that are laid out like a toolkit.
const WHEELS: [&str; 5] = [
    "nvidia/cu13",
    "nvidia/cuda_cupti",
    "nvidia/cuda_nvcc",
    "nvidia/cuda_nvrtc",
    "triton/backends/nvidia",
];

#[derive(Debug)]
pub struct SourceCompiler {
    pub tool: Tool,
    pub path: PathBuf,
}

impl SourceCompiler {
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

    /// Whether its own list of targets lacks this one. One that gives no list is left to try.
    fn lacks(&self, target: Target) -> bool {
        if self.tool == Tool::Nvrtc {
            let listed = Nvrtc::open(&self.path)
                .ok()
                .and_then(|nvrtc| nvrtc.targets());
            return listed.is_some_and(|listed| !listed.contains(&target.sm.into()));
        }
        let help = Command::new(&self.path).arg("--help").output();
        let help = help.map(|output| output.stdout).unwrap_or_default();
        let help = String::from_utf8_lossy(&help);
        help.contains("'sm_") && !help.contains(&format!("'{target}'"))
    }
}

/// The first of `tools` that is installed and can build `target`, or how to install one.
pub fn compiler(tools: &[Tool], target: Option<Target>) -> Result<SourceCompiler, String> {
    let packages = LazyCell::new(python_packages);
    let has_host_compiler =
        env::var_os("NVCC_CCBIN").is_some() || files(listed("PATH"), &["gcc"]).next().is_some();
    let mut tools = tools.to_vec();
    // nvcc has gcc preprocess even device code, so without gcc it is the last resort.
    tools.sort_by_key(|&tool| tool == Tool::Nvcc && !has_host_compiler);
    let mut unable = BTreeSet::new();
    for &tool in &tools {
        let (variable, inside, names, system): (_, &[&str], &[&str], &[&str]) = match tool {
            Tool::Nvrtc => ("LD_LIBRARY_PATH", &["lib64", "lib"], &NVRTC, &SYSTEM),
            Tool::Nvcc => ("PATH", &["bin"], &["nvcc"], &[]),
            Tool::Ptxas => ("PATH", &["bin"], &PTXAS, &[]),
        };
        let within = |root: PathBuf| inside.iter().map(move |folder| root.join(folder));
        let folders = (listed(variable).into_iter())
            .chain(toolkits().into_iter().flat_map(within))
            .chain(system.iter().map(PathBuf::from))
            .chain(
                iter::once_with(|| packages.clone())
                    .flatten()
                    .flat_map(within),
            );
        for path in files(folders, names) {
            let compiler = SourceCompiler { tool, path };
            if !target.is_some_and(|target| compiler.lacks(target)) {
                return Ok(compiler);
            }
            unable.insert(compiler.path.display().to_string());
        }
    }
    let names: Vec<&str> = tools.iter().map(|tool| tool.name()).collect();
    let wheel = if tools.contains(&Tool::Nvrtc) {
        "nvrtc"
    } else {
        "nvcc"
    };
    if let Some(target) = target.filter(|_| !unable.is_empty()) {
        return Err(format!(
            "no compiler here can build for {target}, having tried {}. Install a release that can, \
             such as with `pip install --upgrade nvidia-cuda-{wheel}`, or compile it elsewhere and \
             name the cubin",
            Vec::from_iter(unable).join(", ")
        ));
    }
    Err(format!(
        "compiling it takes {}, and none was found on the search paths, under CUDA_HOME or among \
         python3's packages. Run `pip install nvidia-cuda-{wheel}`, or install the CUDA toolkit, or \
         compile it elsewhere and name the cubin",
        names.join(" or ")
    ))
}

/// Every copy of CUPTI for a `program` whose loader finds none that works: among that Python's packages
/// if it is one, in a toolkit, and among the packages of the other Pythons.
pub fn cupti(program: &str) -> Vec<PathBuf> {
    const NAMES: [&str; 3] = ["libcupti.so.13", "libcupti.so.12", "libcupti.so"];
    // The last two are Triton's.
    const INSIDE: [&str; 5] = [
        "lib",
        "lib64",
        "extras/CUPTI/lib64",
        "lib/cupti-blackwell",
        "lib/cupti",
    ];
    let name = Path::new(program).file_name().unwrap_or_default();
    let mut roots = match name.as_encoded_bytes().starts_with(b"python") {
        true => packages_of(program.into()),
        false => Vec::new(),
    };
    roots.extend(toolkits().into_iter().chain(python_packages()));
    let folders = roots
        .into_iter()
        .flat_map(|root| INSIDE.map(|folder| root.join(folder)));
    let mut seen = BTreeSet::new();
    let is_new = |path: &PathBuf| seen.insert(path.canonicalize().ok());
    files(folders, &NAMES).filter(is_new).collect()
}

/// One of the toolkit's programs, such as nvdisasm.
pub fn program(name: &str) -> Option<PathBuf> {
    let roots = toolkits().into_iter();
    let roots = roots.chain(iter::once_with(python_packages).flatten());
    let folders = listed("PATH").into_iter();
    files(folders.chain(roots.map(|root| root.join("bin"))), &[name]).next()
}

/// The absolute paths in an environment variable.
fn listed(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value)
        .filter(|path| path.is_absolute())
        .collect()
}

/// The files of these names in these folders, in order.
fn files(
    folders: impl IntoIterator<Item = PathBuf>,
    names: &[&str],
) -> impl Iterator<Item = PathBuf> {
    let paths = folders
        .into_iter()
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    paths.filter(|path| path.is_file())
}

fn toolkits() -> Vec<PathBuf> {
    let mut roots = [listed("CUDA_HOME"), listed("CUDA_PATH")].concat();
    if roots.is_empty() {
        roots.push("/usr/local/cuda".into());
    }
    roots.extend(listed("CONDA_PREFIX"));
    roots
}

/// Those of the Python that flipper is installed beside, and of the one on the `PATH`.
fn python_packages() -> Vec<PathBuf> {
    let own = env::current_exe().map(|program| program.with_file_name("python3"));
    let pythons = own.into_iter().chain(["python3".into()]);
    pythons.flat_map(packages_of).collect()
}

fn packages_of(python: PathBuf) -> Vec<PathBuf> {
    let asked = Command::new(python)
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
