//! Putting a launch under strain: emptying the cache before it, or running other work beside it.

use crate::driver::{Driver, Failure, SideStream};
use crate::support::Support;

/// The other work lasts so long, and the launch starts so long after it.
const OTHER_WORK_NS: f64 = 40e3;
const OTHER_WORK_LEAD_NS: f64 = 6e3;

/// It is made when a job first needs it, so that the job's own buffers lie where they always did.
pub struct Strainer {
    /// Memory of twice the size of the L2 cache.
    ballast: u64,
    stream: SideStream,
}

impl Strainer {
    pub fn new(driver: &Driver, support: &Support) -> Result<Strainer, Failure> {
        Ok(Strainer {
            ballast: driver.allocate(2 * support.cache_bytes)?,
            stream: driver.side_stream()?,
        })
    }

    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.close_stream(self.stream)?;
        driver.free(self.ballast)
    }

    /// Copies one half of the ballast to the other, which fills the cache twice over.
    pub fn queue_eviction(&self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        let half = support.cache_bytes;
        support.queue_copy(driver, self.ballast + half as u64, self.ballast, half)
    }

    /// Starts the other work. What is queued next runs beside it.
    pub fn queue_other_work(&self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        support.queue_crowd(driver, &self.stream, self.ballast, OTHER_WORK_NS)?;
        support.queue_wait_ns(driver, OTHER_WORK_LEAD_NS)
    }
}
