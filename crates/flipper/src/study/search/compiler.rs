//! Compiling generated programs on other threads, ahead of the GPU.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;

use flipper_base::error::{Error, Result};
use flipper_cubin::Cubin;
use flipper_engine::miscompile::{self, EMPTY_KERNEL, Optimisation};
use flipper_engine::{Engine, worker};
use flipper_gpu::Gpu;
use flipper_sass::Target;

/// Each further worker holds a context on the GPU, so there are few.
const MOST_WORKERS: usize = 4;
const MOST_THREADS: usize = 16;

#[derive(Clone)]
pub enum Maker {
    /// Through the GPU's own driver.
    Driver,
    /// A driver's library, a ptxas, or the word `ptxas`.
    File(PathBuf),
}

/// A cubin, or what the compiler said instead.
pub type CubinOrRefusal = Result<Vec<u8>, String>;

type Job = (Weak<str>, mpsc::Sender<Result<CubinOrRefusal>>);

pub struct CompilerPool {
    /// Such as `ptxas 13.0.88`.
    pub name: String,
    pub target: Target,
    jobs: Option<mpsc::Sender<Job>>,
    threads: Vec<thread::JoinHandle<()>>,
}

/// PTX that is being compiled. If this is dropped first, it is not.
pub struct Pending {
    ptx: Arc<str>,
    reply: mpsc::Receiver<Result<CubinOrRefusal>>,
}

impl CompilerPool {
    /// With no `maker`, the driver if it compiles for that target. The inner error says why there is
    /// no compiler.
    pub fn open(
        engine: &mut Engine,
        maker: Option<Maker>,
        target: Target,
    ) -> Result<Result<CompilerPool, String>> {
        let monitor = engine.monitor().clone();
        let gpu = engine
            .gpu
            .as_mut()
            .filter(|gpu| gpu.device().sm == target.sm);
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
                    .map(|_| CompilerPool::start("the driver".into(), target, workers, start))
                    .map_err(|why| format!("the driver does not compile PTX: {why}"))
            }
            (Some(Maker::File(path)), _) => Ok(CompilerPool::of_file(path, target, cores)?),
            (None, None) => {
                CompilerPool::of_file("ptxas".into(), target, cores).map_err(|error| error.message)
            }
        })
    }

    fn of_file(path: PathBuf, target: Target, cores: usize) -> Result<CompilerPool> {
        let file = miscompile::Compiler::find(&path)?;
        file.check(target)?;
        let name = file.identity.name.clone();
        let start = move || {
            let mut session = file.session();
            Some(move |ptx: &str| {
                let built = session.compile(ptx, target, Optimisation::Optimised)?;
                Ok(built.map_err(|why| why.to_string()))
            })
        };
        Ok(CompilerPool::start(
            name,
            target,
            cores.min(MOST_THREADS),
            start,
        ))
    }

    /// Each thread calls `start` once, and ends if that gives it no compiler.
    fn start<C: FnMut(&str) -> Result<CubinOrRefusal>>(
        name: String,
        target: Target,
        threads: usize,
        start: impl FnOnce() -> Option<C> + Clone + Send + 'static,
    ) -> CompilerPool {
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
        CompilerPool {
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

impl Drop for CompilerPool {
    fn drop(&mut self) {
        self.jobs = None;
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}

impl Pending {
    /// A GPU in exclusive mode admits no further worker, and then the engine's own compiles.
    pub fn wait(self, engine: &mut Engine) -> Result<CubinOrRefusal> {
        match (self.reply.recv(), &mut engine.gpu) {
            (Ok(built), _) => built,
            (Err(_), Some(gpu)) => by_driver(gpu, &self.ptx),
            (Err(error), None) => Err(Error::failed(error)),
        }
    }
}

pub fn by_driver(gpu: &mut Gpu, ptx: &str) -> Result<CubinOrRefusal> {
    use flipper_gpu::Error::{Cancelled, Killed};
    match gpu.compile(ptx) {
        Err(error @ (Killed(_) | Cancelled)) => Err(error.into()),
        built => Ok(built.map_err(|error| error.to_string())),
    }
}

/// The cubin, if it has this kernel.
pub fn with_kernel(cubin: Vec<u8>, name: &str) -> CubinOrRefusal {
    let found = Cubin::parse(&cubin).and_then(|cubin| Ok(cubin.kernel(name)?.is_some()));
    match found.map_err(|error| error.to_string())? {
        true => Ok(cubin),
        false => Err("its code lacks the kernel".into()),
    }
}
