//! Having a program load a variant's copies, and finding out what it did load and launch.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flipper_base::error::Result;
use flipper_core::judge::workload::LaunchLog;
use flipper_core::plan::Mutant;
use flipper_core::plan::copies::{Copies, Variant};
use flipper_core::plan::workload::PatchedKernel;
use flipper_core::spec::workload::{OUT, Workload};
use flipper_cubin::Cubin;
use flipper_sass::Word;

use crate::tracer::{self, Tracer, contents, texts};

/// These would have the driver compile PTX in place of a cubin, or wait for a debugger.
const CLEARED: [&str; 3] = [
    "CUDA_FORCE_PTX_JIT",
    "CUDA_FORCE_JIT",
    "CUDA_DEVICE_WAITS_ON_EXCEPTION",
];

/// The one route by which every variant is loaded.
pub struct Delivery<'a> {
    workload: &'a Workload,
    copies: &'a Copies,
    gpu: String,
    tracer: Tracer,
    /// The library that is the command's own program, whose copy is run and not preloaded.
    program: Option<usize>,
}

impl<'a> Delivery<'a> {
    /// `gpu` is the UUID of the only GPU that the program will see.
    pub fn new(workload: &'a Workload, copies: &'a Copies, gpu: String) -> Result<Delivery<'a>> {
        let tracer = Tracer::new(copies.scratch.path(), &workload.command[0])?;
        let program = fs::canonicalize(workload.folder.join(&workload.command[0])).ok();
        let program = copies
            .originals
            .iter()
            .position(|file| Some(file) == program.as_ref());
        Ok(Delivery {
            workload,
            copies,
            gpu,
            tracer,
            program,
        })
    }

    /// The command for one run, which writes its outputs to `out` and its evidence to `folder`.
    pub fn command(&self, variant: Variant, folder: &Path, out: &Path, traced: bool) -> Command {
        let mut command = Command::new(match self.program {
            Some(library) => self.copies.path(variant, library),
            None => self.workload.command[0].clone().into(),
        });
        let mut preload = OsString::new();
        for library in self.preloaded() {
            preload.push(self.copies.path(variant, library));
            preload.push(":");
        }
        preload.extend(std::env::var_os("LD_PRELOAD"));
        let words = self.workload.command[1..].iter();
        command
            .args(words.map(|word| word.replace(OUT, &out.to_string_lossy())))
            .current_dir(&self.workload.folder)
            .env("CUDA_VISIBLE_DEVICES", &self.gpu)
            .env("LD_PRELOAD", preload)
            .env("LD_DEBUG", "files")
            .env("LD_DEBUG_OUTPUT", folder.join("loader"));
        for name in CLEARED {
            command.env_remove(name);
        }
        if traced {
            self.tracer.attach(&mut command, folder);
        }
        command
    }

    fn preloaded(&self) -> impl Iterator<Item = usize> {
        (0..self.copies.originals.len()).filter(|&library| Some(library) != self.program)
    }

    /// What shows that a run did not use just its copies, if anything does. The dynamic loader has
    /// logged the libraries of all its processes, and a traced process has left its memory map.
    pub fn unmapped(&self, variant: Variant, folder: &Path) -> Option<String> {
        let logs = texts(folder, |name| name.starts_with("loader."));
        let lines = logs.iter().flat_map(|log| log.lines());
        let started = lines.filter_map(|line| Some(line.split_once("calling init: ")?.1));
        let by_loader = self.stray(variant, self.preloaded(), started.collect());
        by_loader.or_else(|| {
            let maps = texts(folder, |name| name.ends_with(".maps"));
            maps.iter().find_map(|map| {
                let files = map
                    .lines()
                    .filter_map(|line| Some(&line[line.find('/')?..]));
                self.stray(variant, 0..self.copies.originals.len(), files.collect())
            })
        })
    }

    fn stray(
        &self,
        variant: Variant,
        mut libraries: impl Iterator<Item = usize>,
        files: BTreeSet<&str>,
    ) -> Option<String> {
        let real = |file: &&str| fs::canonicalize(self.workload.folder.join(file)).ok();
        let files: Vec<PathBuf> = files.iter().filter_map(real).collect();
        libraries.find_map(|library| {
            let copy = self.copies.path(variant, library);
            let is_rival = |file: &&PathBuf| file.file_name() == copy.file_name() && **file != copy;
            match files.iter().find(is_rival) {
                Some(rival) => Some(format!("the program mapped {}", rival.display())),
                None if files.contains(&copy) => None,
                None => Some(format!(
                    "the program did not map the copy of {}",
                    self.copies.originals[library].display()
                )),
            }
        })
    }
}

/// What the tracer saw of a mutant's kernels, or why it saw nothing.
pub fn launch_log(folder: &Path, mutant: Option<&Mutant>) -> Result<LaunchLog, String> {
    let patched = mutant.map(Mutant::kernel_names).unwrap_or_default();
    let mut log = LaunchLog::default();
    for (name, own) in tracer::launches(folder) {
        log.all.launches += own.launches;
        log.all.nanoseconds += own.nanoseconds;
        if patched.contains(&name[..]) {
            log.patched.insert(name, own);
        }
    }
    if log.all.launches == 0 {
        let error = tracer::complaint(folder);
        return Err(error.unwrap_or("CUPTI reported no launch of any kernel".into()));
    }
    let kernels = mutant.map_or(&[][..], Mutant::kernels);
    for bytes in contents(folder, |name| name.ends_with(".cubin")) {
        let Ok(cubin) = Cubin::parse(&bytes) else {
            continue;
        };
        let sections = cubin.code().unwrap_or_default();
        for code in sections
            .iter()
            .filter(|code| log.patched.contains_key(code.name))
        {
            let mut namesakes = kernels.iter().filter(|kernel| kernel.mangled == code.name);
            match namesakes.any(|kernel| holds(code.bytes, kernel)) {
                true => log.intact.insert(code.name.into()),
                false => log.unpatched.insert(code.name.into()),
            };
        }
    }
    Ok(log)
}

fn holds(code: &[u8], kernel: &PatchedKernel) -> bool {
    kernel.words.iter().all(|word| {
        let at = word.offset as usize;
        code.get(at..at + Word::BYTES) == Some(&word.after.to_bytes()[..])
    })
}
