//! Finds what a launch wrote to the buffers and variables that nobody observes.

use std::hash::{DefaultHasher, Hasher};

use crate::driver::{Driver, Failure};

const CHUNK_BYTES: usize = 16 << 20;

/// Memory that is not observed.
pub struct Unobserved {
    pub name: String,
    pub address: u64,
    /// Where its contents from before the launch lie.
    pub initial: u64,
    pub bytes: usize,
}

/// Waits for the launch, and gives each place that changed with a hash of its contents.
pub fn written(driver: &Driver, places: &[Unobserved]) -> Result<Vec<(String, u64)>, Failure> {
    driver.synchronize()?;
    let mut written = Vec::new();
    for place in places {
        let (mut hash, mut changed) = (DefaultHasher::new(), false);
        for start in (0..place.bytes).step_by(CHUNK_BYTES) {
            let length = CHUNK_BYTES.min(place.bytes - start);
            let now = driver.download(place.address + start as u64, length)?;
            changed = changed || now != driver.download(place.initial + start as u64, length)?;
            hash.write(&now);
        }
        written.extend(changed.then(|| (place.name.clone(), hash.finish())));
    }
    Ok(written)
}
