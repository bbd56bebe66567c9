//! Compiling generated programs on other threads, ahead of the GPU.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::{fs, thread};

use flipper_base::error::{Error, Result};
use flipper_base::temporary::Temporary;
use flipper_code::compile::Tool;
use flipper_cubin::Cubin;
use flipper_engine::{Engine, worker};
use flipper_gpu::Gpu;
use flipper_sass::Target;

/// Each further worker holds a context on the GPU, so there are few.
const MOST_WORKERS: usize = 4;
const MOST_THREADS: usize = 16;
const EMPTY_KERNEL: &str =
    ".version 6.4\n.target sm_75\n.address_size 64\n.visible .entry empty() {\n  exit;\n}\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    Driver,
    Ptxas,
}

/// A cubin, or what the compiler said instead.
pub type Built = Result<Vec<u8>, String>;

type Job = (Weak<str>, mpsc::Sender<Result<Built>>);

pub struct Compiler {
    /// Such as `ptxas 13.0.88`.
    pub name: String,
    pub target: Target,
    jobs: Option<mpsc::Sender<Job>>,
    threads: Vec<thread::JoinHandle<()>>,
}

/// PTX that is being compiled. If this is dropped first, it is not.
pub struct Pending {
    ptx: Arc<str>,
    reply: mpsc::Receiver<Result<Built>>,
}

impl Compiler {
    /// With no `maker`, the driver if it compiles for that target. The inner error says why there is
    /// no compiler.
    pub fn open(
        engine: &mut Engine,
        maker: Option<Maker>,
        target: Target,
    ) -> Result<Result<Compiler, String>> {
        let monitor = engine.monitor().clone();
        let gpu = engine.gpu.as_mut().filter(|it| it.device().sm == target.sm);
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(match (maker, gpu) {
            (Some(Maker::Driver), None) => {
                Err(format!("the driver's compiler takes an {target} GPU"))
            }
            (Some(Maker::Driver) | None, Some(gpu)) => {
                let number = gpu.device().number;
                let start = move || {
                    let mut gpu = worker::open(number, &monitor).ok()?;
                    Some(move |ptx: &str| by_driver(&mut gpu, ptx))
                };
                let workers = (cores / 2).min(MOST_WORKERS);
                (by_driver(gpu, EMPTY_KERNEL)?.and_then(|cubin| with_kernel(cubin, "empty")))
                    .map(|_| Compiler::start("the driver".into(), target, workers, start))
                    .map_err(|why| format!("the driver does not compile PTX: {why}"))
            }
            _ => find_ptxas(target)?.map(|(path, name)| {
                let start = move || Some(move |ptx: &str| by_ptxas(&path, target, ptx));
                Compiler::start(name, target, cores.min(MOST_THREADS), start)
            }),
        })
    }

    /// Each thread calls `start` once, and ends if that gives it no compiler.
    fn start<C: FnMut(&str) -> Result<Built>>(
        name: String,
        target: Target,
        threads: usize,
        start: impl FnOnce() -> Option<C> + Clone + Send + 'static,
    ) -> Compiler {
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        let spawn = |_| {
            let (queue, start) = (queue.clone(), start.clone());
            thread::spawn(move || {
                let Some(mut compile) = start() else { return };
                let next_job = || queue.lock().ok()?.recv().ok();
                while let Some((ptx, reply)) = next_job() {
                    if let Some(ptx) = ptx.upgrade() {
                        drop(reply.send(compile(&ptx)));
                    }
                }
            })
        };
        Compiler {
            name,
            target,
            jobs: Some(jobs),
            threads: (0..threads).map(spawn).collect(),
        }
    }

    /// How many programs it compiles at once.
    pub fn width(&self) -> usize {
        self.threads.len().max(1)
    }

    pub fn submit(&self, ptx: String) -> Pending {
        let (ptx, (sender, reply)) = (Arc::from(ptx), mpsc::channel());
        if let Some(jobs) = &self.jobs {
            drop(jobs.send((Arc::downgrade(&ptx), sender)));
        }
        Pending { ptx, reply }
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        self.jobs = None;
        self.threads.drain(..).for_each(|it| drop(it.join()));
    }
}

impl Pending {
    /// A GPU in exclusive mode admits no further worker, and then the engine's own compiles.
    pub fn wait(self, engine: &mut Engine) -> Result<Built> {
        match (self.reply.recv(), &mut engine.gpu) {
            (Ok(built), _) => built,
            (Err(_), Some(gpu)) => by_driver(gpu, &self.ptx),
            (Err(error), None) => Err(Error::failed(error)),
        }
    }
}

pub fn by_driver(gpu: &mut Gpu, ptx: &str) -> Result<Built> {
    use flipper_gpu::Error::{Cancelled, Killed};
    match gpu.compile(ptx) {
        Err(error @ (Killed(_) | Cancelled)) => Err(error.into()),
        built => Ok(built.map_err(|error| error.to_string())),
    }
}

/// The cubin, if it has this kernel.
pub fn with_kernel(cubin: Vec<u8>, name: &str) -> Built {
    let found = Cubin::parse(&cubin).and_then(|it| Ok(it.kernel(name)?.is_some()));
    match found.map_err(|error| error.to_string())? {
        true => Ok(cubin),
        false => Err("its code lacks the kernel".into()),
    }
}

/// Its path and its name, if there is one that knows the target.
fn find_ptxas(target: Target) -> Result<Result<(PathBuf, String), String>> {
    let Some(path) = Tool::Ptxas.find() else {
        return Ok(Err(
            "ptxas was not found; `pip install nvidia-cuda-nvcc` installs it".into(),
        ));
    };
    let banner = Command::new(&path).arg("--version").output();
    let banner = banner.map_err(|error| Error::file(&path, error))?.stdout;
    let banner = String::from_utf8_lossy(&banner);
    let version = banner.lines().find_map(|line| line.rsplit_once(", V"));
    let name = format!("ptxas {}", version.map_or("of no known version", |it| it.1));
    Ok(match by_ptxas(&path, target, EMPTY_KERNEL)? {
        Ok(_) => Ok((path, name)),
        Err(why) => Err(format!(
            "{} does not compile for {target}: {why}",
            path.display()
        )),
    })
}

/// It goes round flipper's cache, which thousands of programs would only fill.
fn by_ptxas(ptxas: &Path, target: Target, ptx: &str) -> Result<Built> {
    let folder = Temporary::new(tempfile::tempdir).map_err(Error::failed)?;
    let [source, cubin] = ["program.ptx", "program.cubin"].map(|it| folder.path().join(it));
    fs::write(&source, ptx).map_err(|error| Error::file(&source, error))?;
    let mut command = Command::new(ptxas);
    command
        .arg(format!("-arch={target}"))
        .arg(&source)
        .arg("-o")
        .arg(&cubin);
    let output = command
        .output()
        .map_err(|error| Error::file(ptxas, error))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Ok(Err(format!("{} ({})", said.trim(), output.status)));
    }
    fs::read(&cubin)
        .map(Ok)
        .map_err(|error| Error::file(&cubin, error))
}
