//! Turns a recorded launch into the contents of its files.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flipper_base::error::{Error, Result};
use flipper_base::file::{secret, sha256};
use flipper_core::recording::{
    self, Blob, Pages, RecordedLaunch, RecordedOutput, RecordedRegion, RecordedVariable, Writes,
};
use flipper_cubin::Cubin;

use super::choice::ChosenLaunch;
use super::modules::KernelFacts;
use super::reach::Reached;
use super::{CaptureOptions, NewExperiment, outputs};
use crate::wire::Call;

/// A module up to this size loads quickly as it is.
const SMALL_MODULE_BYTES: usize = 128 << 10;

/// A launch that has ended, with all that was read of it.
pub struct RawLaunch {
    pub call: Call,
    pub kernel: Arc<KernelFacts>,
    pub reached: Reached,
    pub claim: ChosenLaunch,
    pub in_graph: bool,
}

pub struct LaunchFiles {
    pub launch: RecordedLaunch,
    /// The cubin, and the pages of memory that the capture lacks.
    pub data: Pages,
    pub experiment_text: String,
}

/// A module that is already in the capture. Libraries' modules are large, and hashed only once.
struct StoredModule {
    bytes: Arc<Vec<u8>>,
    pages: Blob,
}

pub struct Packer<'a> {
    options: &'a CaptureOptions,
    stored: Mutex<Vec<StoredModule>>,
}

impl<'a> Packer<'a> {
    pub fn new(options: &'a CaptureOptions) -> Packer<'a> {
        let stored = Mutex::default();
        Packer { options, stored }
    }

    fn stored(&self) -> MutexGuard<'_, Vec<StoredModule>> {
        self.stored.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a module's pages have been written.
    pub fn remember(&self, bytes: Arc<Vec<u8>>, pages: Blob) {
        self.stored().push(StoredModule { bytes, pages });
    }

    pub fn forget(&self) {
        self.stored().clear();
    }

    fn pages_of(&self, module: &Arc<Vec<u8>>) -> Option<Blob> {
        let stored = self.stored();
        let same = stored
            .iter()
            .find(|other| Arc::ptr_eq(&other.bytes, module));
        Some(same?.pages.clone())
    }

    /// `id` names the launch's files, and `name` is the kernel's short name.
    pub fn pack(&self, recorded: RawLaunch, id: &str, name: &str) -> Result<LaunchFiles> {
        let RawLaunch {
            call,
            kernel,
            reached,
            ..
        } = recorded;
        let writes = match reached.has_changed() {
            true => Writes::Changed,
            false => Writes::Unchanged,
        };
        let mut data = Pages::default();
        let mut store = |bytes: &[u8]| data.add(&self.options.out, bytes);
        let module = match self.pages_of(&kernel.module) {
            Some(pages) => pages,
            None => store(&kernel.module)?,
        };

        let mut variables = Vec::new();
        for (variable, piece) in kernel.variables.iter().zip(&reached.variables) {
            variables.push(RecordedVariable {
                name: variable.name.clone(),
                before: store(&piece.before)?,
                after: (!variable.is_constant)
                    .then(|| store(&piece.after))
                    .transpose()?,
            });
        }
        let [before, after] = outputs::regions(reached.memory);
        let mut regions = Vec::new();
        for region in &before {
            regions.push(RecordedRegion {
                address: region.address,
                before: store(&region.bytes)?,
            });
        }
        let mut written = Vec::new();
        for range in outputs::gather(outputs::changed(&before, &after), &before) {
            written.push(RecordedOutput {
                address: range.start,
                start: store(outputs::part(&before, &range))?,
                after: store(outputs::part(&after, &range))?,
            });
        }

        let whole = Cubin::parse(&kernel.module).map_err(Error::failed)?;
        let own = whole.kernel(&call.kernel).map_err(Error::failed)?;
        let own = own.unwrap_or_default();
        let cubin = trimmed(&whole, &own, kernel.module.len());
        let cubin = cubin.unwrap_or_else(|| kernel.module.to_vec());
        let replayed = (call.attributes.iter())
            .filter(|attribute| RecordedLaunch::keeps_value_of(attribute.id));
        let launch = RecordedLaunch {
            module,
            cubin: sha256(&cubin),
            grid: call.grid,
            block: call.block,
            shared_bytes: call.shared_bytes,
            cluster: (call.cluster).filter(|&size| size != [1; 3] || own.explicit_cluster),
            cooperative: call.cooperative,
            carveout: call.carveout,
            attributes: call
                .attributes
                .iter()
                .map(|attribute| attribute.id)
                .collect(),
            attribute_values: replayed
                .map(|attribute| (attribute.id, hex::encode(&attribute.value.0)))
                .collect(),
            omitted: reached.omitted,
            salt: secret(),
            parameters: reached.parameters.iter().map(hex::encode).collect(),
            variables,
            regions,
            outputs: written,
            writes,
            replayed: None,
            share: None,
            nanoseconds: None,
            barriers: None,
            kernel: call.kernel,
        };
        data.0.insert(recording::cubin_name(&launch.cubin), cubin);
        let experiment_text = (self.options.experiment_file)(&NewExperiment {
            id,
            name,
            cubin: &whole,
            kernel: &own,
        });
        Ok(LaunchFiles {
            launch,
            data,
            experiment_text,
        })
    }
}

/// The module without its other kernels, if that makes a large one much smaller.
fn trimmed(
    module: &Cubin<'_>,
    kernel: &flipper_cubin::Kernel<'_>,
    bytes: usize,
) -> Option<Vec<u8>> {
    if bytes <= SMALL_MODULE_BYTES {
        return None;
    }
    let trimmed = module.with_only(kernel).ok()?;
    (2 * trimmed.len() < bytes).then_some(trimmed)
}
