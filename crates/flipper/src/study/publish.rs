//! A copy of a folder for others to read, with its pages drawn again.

use std::path::Path;

use flipper_base::error::Result;
use flipper_base::folder::Folder;
use flipper_report::PAGE;
use flipper_store::publish::{self, PublishRequest, Published};
use maud::Render;

use super::stored::Stored;

pub fn publish(request: &PublishRequest<'_>) -> Result<Published> {
    // Whatever `report` would refuse is refused here, in the source's own name.
    Stored::open(request.source)?;
    publish::publish(request, |copy| {
        let stored = Stored::open(copy)?;
        flipper_report::warn_if_unwritten(write_page(&stored, copy));
        Ok(())
    })
}

/// A page may name its own folder, which here is the publisher's.
fn write_page(stored: &Stored, path: &Path) -> Result<()> {
    stored.write_page(path)?;
    let (folder, own) = (Folder::at(path), path.display().to_string());
    let own = own.trim_end_matches('/').render().into_string();
    let page = String::from_utf8_lossy(&folder.read(PAGE)?).replace(&own, ".");
    folder.write(PAGE, page)
}
