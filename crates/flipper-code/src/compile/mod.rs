//! Compiling `source = "kernel.cu"` or `"kernel.ptx"` with whichever compiler the machine has.

mod cache;
mod find;
mod flags;
mod headers;
mod nvrtc;
mod paths;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use flipper_base::error::{Error, Result};
use flipper_base::file::read_bounded;
use flipper_base::parallel;
use flipper_base::temporary::Temporary;
use flipper_sass::{Suffix, Target};

use cache::Key;
use find::SourceCompiler;

pub use find::{cupti as find_cupti, program as find_program};
pub use flags::check_flag;
use nvrtc::Nvrtc;
use paths::SourcePaths;

const MAX_SOURCE_BYTES: u64 = 64 << 20;
/// What nvcc and ptxas read besides their command lines.
const ENVIRONMENT: [&str; 4] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "PTXAS_FLAGS",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Nvcc,
    Nvrtc,
    Ptxas,
}

impl Tool {
    /// Where it is installed.
    pub fn find(self) -> Option<PathBuf> {
        find::compiler(&[self], None)
            .ok()
            .map(|compiler| compiler.path)
    }

    pub fn name(self) -> &'static str {
        ["nvcc", "nvrtc", "ptxas"][self as usize]
    }
}

/// A source file, and how to compile it.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub path: PathBuf,
    /// The compilers that will do, best first.
    pub tools: Vec<Tool>,
    pub flags: Vec<String>,
    pub include: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Compiled {
    pub cubin: Vec<u8>,
    /// Such as `nvcc 13.0.88`.
    pub compiler: String,
    /// The same source with `-lineinfo`, to read lines from. That cubin holds the source's path and
    /// date, so it is never the one that is launched, hashed and compared.
    pub twin: Option<Vec<u8>>,
}

impl Recipe {
    /// `None` unless the name ends in `.cu` or `.ptx`.
    pub fn new(path: PathBuf) -> Option<Recipe> {
        let tools = match path.extension()?.to_ascii_lowercase().to_str()? {
            "cu" => vec![Tool::Nvcc, Tool::Nvrtc],
            "ptx" => vec![Tool::Ptxas],
            _ => return None,
        };
        Some(Recipe {
            path,
            tools,
            flags: Vec::new(),
            include: Vec::new(),
        })
    }

    pub fn is_ptx(&self) -> bool {
        self.tools == [Tool::Ptxas]
    }

    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&read_bounded(&self.path, MAX_SOURCE_BYTES)?).into_owned())
    }

    /// The target that PTX is tied to, as by `.target sm_90a`.
    pub fn only_target(&self) -> Option<Target> {
        let text = self.text().ok().filter(|_| self.is_ptx())?;
        let line = text
            .lines()
            .find_map(|line| line.trim().strip_prefix(".target"))?;
        let target: Target = line.split([',', '/']).next()?.parse().ok()?;
        (target.suffix != Suffix::None).then_some(target)
    }

    /// The cubin for `target`, from the cache if nothing that went into it has changed.
    pub fn compile(&self, target: Target) -> Result<Compiled> {
        let text = self.text()?;
        let target = self
            .only_target()
            .filter(|only| only.sm == target.sm)
            .unwrap_or(target);
        let compiler = find::compiler(&self.tools, Some(target))
            .map_err(|cause| Error::file(&self.path, cause))?;
        if compiler.tool == Tool::Nvcc {
            let checked = flags::check_for_nvcc(&self.flags);
            checked.map_err(|why| Error::usage(why).within(self.path.display()))?;
        }
        let run = |recipe: &Recipe, hear: Hearer| match compiler.tool {
            Tool::Nvrtc => recipe.with_library(&compiler, target, hear),
            Tool::Nvcc | Tool::Ptxas => recipe.with_program(&compiler, target, hear),
        };
        let twin = || Some(run(&self.with_lines(&text)?, |_| ()).ok()?.cubin);
        let (twin, compiled) = parallel::both(twin, || run(self, pass_on));
        let compiled = compiled.map(|compiled| Compiled { twin, ..compiled });
        compiled.map_err(|cause| {
            let tool = compiler.path.display();
            Error::file(
                &self.path,
                format!(
                    "{tool} could not compile it for {target}:\n{}",
                    cause.trim_end()
                ),
            )
        })
    }

    /// The same with `-lineinfo`, unless that would add no lines.
    fn with_lines(&self, text: &str) -> Option<Recipe> {
        let has_lines = self.flags.iter().any(|flag| flags::gives_lines(flag));
        (!has_lines && (!self.is_ptx() || text.contains(".loc"))).then(|| Recipe {
            flags: [&self.flags[..], &["-lineinfo".into()]].concat(),
            ..self.clone()
        })
    }

    /// The part of the key that does not depend on the source.
    fn key(&self, compiler: &SourceCompiler, version: &str, target: Target) -> Key {
        let file = fs::metadata(&compiler.path)
            .ok()
            .map(|file| (file.len(), file.modified().ok()));
        let environment = ENVIRONMENT.map(std::env::var_os);
        Key::default().and(format!(
            "{:?}",
            (compiler, file, version, target, self, environment)
        ))
    }

    fn with_program(
        &self,
        compiler: &SourceCompiler,
        target: Target,
        hear: Hearer,
    ) -> Result<Compiled, String> {
        let scratch = Temporary::new(tempfile::tempdir).map_err(|error| error.to_string())?;
        // A name that starts with `-` would be taken for a flag.
        let source = path::absolute(&self.path).map_err(|error| error.to_string())?;
        let inputs = (compiler.tool == Tool::Nvcc)
            .then(|| SourcePaths::new(&compiler.path, scratch.path(), &source, &self.include))
            .transpose()?;
        let command = || Command::new(&compiler.path);
        let banner =
            String::from_utf8_lossy(&output(command().arg("--version"), hear)?).into_owned();
        let version = banner.lines().find_map(|line| line.rsplit_once(", V"));
        let version = version.ok_or("it does not give its version")?.1;
        let compile = |step: &str| {
            let mut command = command();
            command.arg(format!("-arch={target}")).args(&self.flags);
            let Some(inputs) = &inputs else {
                command.arg(&source);
                return command;
            };
            if inputs.is_linked {
                command.current_dir(scratch.path());
            }
            command
                .args(["-x", "cu", step])
                .args(inputs.include.iter().map(|folder| include(folder)))
                .arg(&inputs.source);
            command
        };
        let key = || {
            // The preprocessor's output holds every header, however it was found.
            let text = match compiler.tool {
                Tool::Nvcc => output(&mut compile("-E"), hear).ok()?,
                _ => fs::read(&source).ok()?,
            };
            Some(self.key(compiler, version, target).and(text))
        };
        let cubin = cache::get_or_make(key, || {
            let path = scratch.path().join("kernel.cubin");
            output(compile("-cubin").arg("-o").arg(&path), hear)?;
            fs::read(&path).map_err(|error| format!("it wrote no cubin: {error}"))
        })?;
        Ok(Compiled {
            cubin,
            compiler: format!("{} {version}", compiler.tool.name()),
            twin: None,
        })
    }

    fn with_library(
        &self,
        compiler: &SourceCompiler,
        target: Target,
        hear: Hearer,
    ) -> Result<Compiled, String> {
        let nvrtc = Nvrtc::open(&compiler.path)?;
        let (major, minor) = nvrtc.version();
        let version = format!("nvrtc {major}.{minor}");
        let source = path::absolute(&self.path).map_err(|error| error.to_string())?;
        let mut folders: Vec<PathBuf> = source.parent().map(Path::to_owned).into_iter().collect();
        folders.extend(self.include.iter().cloned().chain(compiler.headers()));
        let key = || headers::add_all(self.key(compiler, &version, target), &source, &folders);
        let cubin = cache::get_or_make(key, || {
            let mut options = vec![format!("-arch={target}")];
            options.extend(folders.iter().map(|folder| include(folder)));
            options.extend(self.flags.iter().cloned());
            let text = self.text().map_err(|error| error.message)?;
            nvrtc.compile(&source.display().to_string(), &text, options, hear)
        })?;
        Ok(Compiled {
            cubin,
            compiler: version,
            twin: None,
        })
    }
}

fn include(folder: &Path) -> String {
    format!("-I{}", folder.display())
}

/// What a compiler printed. Its warnings are passed on, and its errors returned.
fn output(command: &mut Command, hear: Hearer) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let said = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(format!("{said}{}", String::from_utf8_lossy(&output.stdout)));
    }
    hear(&said);
    Ok(output.stdout)
}

/// Takes what a compiler said though it succeeded.
type Hearer = fn(&str);

/// Hands a compiler's own warnings to the user.
fn pass_on(said: &str) {
    if !said.trim().is_empty() {
        log::info!("{}", said.trim_end());
    }
}
