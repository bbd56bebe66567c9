//! The files of a run's bundle that its claims are read from.

use flipper_base::folder::Folder;
use flipper_core::claims::{BundleFiles, Cases};
use flipper_store::bundle;

use crate::study::campaign::Finished;

impl Finished {
    pub fn cases(&self) -> Cases<'_> {
        Cases {
            plan: &self.plan,
            results: &self.results,
            files: self,
        }
    }
}

impl BundleFiles for Finished {
    fn cubin(&self, experiment: usize) -> Option<Vec<u8>> {
        let name = bundle::image_name(&self.plan.experiments[experiment].sha256);
        Folder::at(&self.folder).read(name).ok()
    }

    fn npy(&self, experiment: usize, buffer: &str) -> Option<Vec<u8>> {
        let name =
            bundle::buffers_folder(&self.plan, experiment, None).join(format!("{buffer}.npy"));
        Folder::at(&self.folder).read(name).ok()
    }
}
