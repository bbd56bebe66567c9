//! The limit on the memory that the buffers of all of a run's experiment files take together.

use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::memory;

use super::argument::MAX_BUFFER_BYTES;
use super::received::each_value;
use super::{FileText, Spec};

/// The same limit for the outputs of recorded launches.
const MAX_RECORDED_BYTES: u64 = 8 << 30;
/// What flipper needs besides its buffers.
const SPARE_BYTES: u64 = 64 << 20;
/// The header of a `.npy` file is no part of its buffer.
const HEADER_BYTES: u64 = 4096;

/// The bytes that have been asked for so far.
#[derive(Default)]
pub(super) struct Room {
    declared: u64,
    recorded: u64,
    /// An observed buffer is held a second time, as the original left it.
    observed: u64,
}

impl Room {
    /// Counts the data files of an experiment file at `path` by their sizes, before any is read.
    pub fn foresee(&mut self, source: &FileText, path: &Path) -> Result<()> {
        if source.text.contains("file") {
            let folder = path.parent().unwrap_or(Path::new(""));
            each_value(source, &mut |node| {
                if node.key == "file"
                    && let Ok(Ok(file)) = node.text().map(|name| folder.join(name).metadata())
                {
                    self.declared += file.len().saturating_sub(HEADER_BYTES);
                }
            })?;
        }
        self.check(memory::cap())
            .map_err(|error| error.within(&source.name))
    }

    pub fn take(&mut self, specs: &[Spec]) -> Result<()> {
        for Spec { kernel, .. } in specs {
            for argument in &kernel.arguments {
                let bytes = argument.size() as u64;
                match kernel.recorded {
                    Some(_) => self.recorded += bytes,
                    None => self.declared += bytes,
                }
                self.observed += argument.observe.map_or(0, |_| bytes);
            }
        }
        let name = specs.first().map_or("", |spec| &spec.source.name);
        self.check(memory::cap())
            .map_err(|error| error.within(name))
    }

    fn check(&self, cap: Option<u64>) -> Result<()> {
        for (what, bytes, limit) in [
            ("buffers", self.declared, MAX_BUFFER_BYTES as u64),
            ("recorded outputs", self.recorded, MAX_RECORDED_BYTES),
        ] {
            if bytes > limit {
                return Err(Error::usage(format!(
                    "with it, the run's {what} together are over the limit of {} GiB",
                    limit >> 30
                )));
            }
        }
        let needed = self.declared + self.recorded + self.observed + SPARE_BYTES;
        match cap.filter(|&cap| needed > cap.max(SPARE_BYTES + (1 << 20))) {
            Some(cap) => Err(Error::failed(format!(
                "with it, the run needs {} MiB of memory, and this process is limited to {} MiB",
                needed >> 20,
                cap >> 20
            ))),
            None => Ok(()),
        }
    }
}
