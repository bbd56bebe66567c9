//! Finds what a launch wrote to the buffers and variables that nobody observes.

use std::hash::{DefaultHasher, Hasher};

use crate::driver::{Driver, Failure};

/// Small enough to stay in the host's cache.
const CHUNK_BYTES: usize = 1 << 20;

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
        let chunk = |base: u64, start: usize| {
            driver.download(base + start as u64, CHUNK_BYTES.min(place.bytes - start))
        };
        let (starts, mut changed) = ((0..place.bytes).step_by(CHUNK_BYTES), false);
        for start in starts.clone() {
            changed = changed || chunk(place.address, start)? != chunk(place.initial, start)?;
        }
        if changed {
            let mut hash = DefaultHasher::new();
            for start in starts {
                hash.write(&chunk(place.address, start)?);
            }
            written.push((place.name.clone(), hash.finish()));
        }
    }
    Ok(written)
}
