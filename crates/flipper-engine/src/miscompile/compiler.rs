//! A PTX compiler that needs no GPU: a driver's library, or a ptxas.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256_of;
use flipper_base::temporary::Temporary;
use flipper_code::compile::Tool;
use flipper_core::miscompile::CompilerIdentity;
use flipper_gpu::{CompilerProcess, NoCode, release_of};
use flipper_sass::Target;
use wait_timeout::ChildExt;

use crate::worker;

const LIBRARY: &str = "libnvidia-ptxjitcompiler.so";
/// Where NVIDIA's packages put their files, below the folder that they are installed in.
const PLACES: [&str; 3] = ["", "cuda-compat", "compat"];
/// A generated program takes a thousandth of this.
const DEADLINE: Duration = Duration::from_secs(30);
/// The library keeps a little memory of every module, so its process is replaced after so many.
const MODULES_PER_PROCESS: u32 = 1000;
pub const EMPTY_KERNEL: &str =
    ".version 6.4\n.target sm_75\n.address_size 64\n.visible .entry empty() {\n  exit;\n}\n";

#[derive(Clone)]
pub struct Compiler {
    pub identity: CompilerIdentity,
    path: PathBuf,
    is_library: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Optimisation {
    /// As the driver compiles.
    Optimised,
    Unoptimised,
}

pub type Built = Result<Vec<u8>, NoCode>;

/// One thread's use of a compiler.
pub struct Session {
    compiler: Compiler,
    process: Option<CompilerProcess>,
    modules: u32,
    pub deadline: Duration,
}

impl Compiler {
    /// `path` is a driver's compiler library, a folder that holds one, a ptxas, or the word `ptxas`.
    pub fn find(path: &Path) -> Result<Compiler> {
        let is_word = !path.exists() && path.as_os_str().eq_ignore_ascii_case("ptxas");
        let file = match (is_word, path.is_dir()) {
            (true, _) => Tool::Ptxas.find().ok_or_else(|| {
                Error::failed("ptxas was not found; `pip install nvidia-cuda-nvcc` installs it")
            })?,
            (_, true) => in_folder(path)?,
            _ => path.to_owned(),
        };
        let path = file
            .canonicalize()
            .map_err(|error| Error::usage(error).within(file.display()))?;
        if !path.is_file() {
            return Err(Error::usage("it is not a file").within(file.display()));
        }
        let sha256 = File::open(&path).and_then(sha256_of);
        let sha256 = sha256.map_err(|error| Error::file(&path, error))?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_library = file_name.split('.').skip(1).any(|part| part == "so");
        let name = match is_library {
            true => {
                release_of(&file_name).map_or(file_name.to_string(), |own| format!("driver {own}"))
            }
            false => ptxas_name(&path)?,
        };
        let file = path.display().to_string();
        Ok(Compiler {
            identity: CompilerIdentity { name, file, sha256 },
            path,
            is_library,
        })
    }

    pub fn session(&self) -> Session {
        Session {
            compiler: self.clone(),
            process: None,
            modules: 0,
            deadline: DEADLINE,
        }
    }

    /// Fails unless it compiles for this target.
    pub fn check(&self, target: Target) -> Result<()> {
        let built = self
            .session()
            .compile(EMPTY_KERNEL, target, Optimisation::Optimised)?;
        built.map(drop).map_err(|why| {
            Error::failed(format!(
                "{} does not compile for {target}: {why}",
                self.path.display()
            ))
        })
    }
}

fn in_folder(folder: &Path) -> Result<PathBuf> {
    for place in PLACES.map(|place| folder.join(place)) {
        let entries = fs::read_dir(place).into_iter().flatten().flatten();
        let libraries =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(LIBRARY));
        let mut files =
            Vec::from_iter(libraries.filter_map(|entry| entry.path().canonicalize().ok()));
        files.sort();
        files.dedup();
        match &files[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            [first, second, ..] => {
                let (first, second) = (first.display(), second.display());
                return Err(Error::usage(format!(
                    "name one compiler, such as {first} or {second}"
                )));
            }
        }
    }
    let mut tools = ["ptxas", "bin/ptxas"]
        .map(|name| folder.join(name))
        .into_iter();
    (tools.find(|path| path.is_file())).ok_or_else(|| {
        Error::usage(format!("it holds no {LIBRARY} and no ptxas")).within(folder.display())
    })
}

fn ptxas_name(path: &Path) -> Result<String> {
    let folder = Temporary::new(tempfile::tempdir).map_err(Error::failed)?;
    let banner =
        run_ptxas(path, &["--version".into()], folder.path(), DEADLINE)?.unwrap_or_default();
    let version = banner.lines().find_map(|line| line.rsplit_once(", V"));
    let version = version.filter(|_| banner.to_lowercase().contains("ptx"));
    let (_, version) = version.ok_or_else(|| {
        Error::usage(format!("it is neither a ptxas nor a driver's {LIBRARY}"))
            .within(path.display())
    })?;
    Ok(format!("ptxas {version}"))
}

/// Runs it in a folder, and gives what it printed.
fn run_ptxas(
    ptxas: &Path,
    arguments: &[String],
    folder: &Path,
    deadline: Duration,
) -> Result<Result<String, NoCode>> {
    let run = || {
        let log = folder.join("log");
        let file = File::create(&log)?;
        let mut command = Command::new(ptxas);
        command
            .args(arguments)
            .current_dir(folder)
            .stdin(Stdio::null());
        let mut child = command.stdout(file.try_clone()?).stderr(file).spawn()?;
        let Some(status) = child.wait_timeout(deadline)? else {
            child.kill().and_then(|()| child.wait())?;
            return Ok(Err(NoCode::Hung(deadline)));
        };
        let said = String::from_utf8_lossy(&fs::read(log)?).trim().to_owned();
        Ok(match status.code() {
            Some(0) => Ok(said),
            Some(_) => Err(NoCode::Refused(format!("{said} ({status})"))),
            None => Err(NoCode::Crashed(status.to_string())),
        })
    };
    run().map_err(|error: std::io::Error| Error::file(ptxas, error))
}

impl Session {
    /// The outer error is flipper's or the machine's, and the inner one the compiler's.
    pub fn compile(&mut self, ptx: &str, target: Target, level: Optimisation) -> Result<Built> {
        let mut options = vec![format!("--gpu-name={target}")];
        options.extend((level == Optimisation::Unoptimised).then(|| "-O0".into()));
        let mut attempt = || match self.compiler.is_library {
            true => self.by_library(ptx, options.clone()),
            false => self.by_ptxas(ptx, options.clone()),
        };
        match attempt()? {
            // Something else may have killed it.
            Err(NoCode::Crashed(_)) => attempt(),
            built => Ok(built),
        }
    }

    fn by_library(&mut self, ptx: &str, options: Vec<String>) -> Result<Built> {
        self.modules += 1;
        let mut process = match self.process.take() {
            Some(process) if !self.modules.is_multiple_of(MODULES_PER_PROCESS) => process,
            _ => {
                let mut command = worker::command();
                command.arg("--compiler").arg(&self.compiler.path);
                let started = CompilerProcess::start(command);
                started.map_err(|error| Error::failed(error).within("cannot start the worker"))?
            }
        };
        let built = process.compile(ptx, options, self.deadline);
        self.process = matches!(built, Ok(_) | Err(NoCode::Refused(_))).then_some(process);
        Ok(built)
    }

    /// It goes round flipper's cache, which thousands of programs would only fill.
    fn by_ptxas(&self, ptx: &str, mut options: Vec<String>) -> Result<Built> {
        let folder = Temporary::new(tempfile::tempdir).map_err(Error::failed)?;
        let [source, cubin] = ["program.ptx", "program.cubin"];
        let path = folder.path().join(source);
        fs::write(&path, ptx).map_err(|error| Error::file(&path, error))?;
        options.extend([source, "-o", cubin].map(String::from));
        let ended = run_ptxas(&self.compiler.path, &options, folder.path(), self.deadline)?;
        let no_code = |_| NoCode::Refused("it wrote no code".into());
        Ok(ended.and_then(|_| fs::read(folder.path().join(cubin)).map_err(no_code)))
    }
}
