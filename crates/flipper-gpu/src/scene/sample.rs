//! A program for the self-test to capture.

use super::Scene;
use crate::driver::Driver;
use crate::support::Support;
use crate::{Device, Error};

impl Scene {
    /// Makes one launch of the kernel `copy` in this very process, as a program for a capture to try.
    pub fn launch_sample(number: u32) -> Result<(), Error> {
        let driver = Driver::open()?;
        let device = Device::find(&driver, number)?;
        device.enter(&driver)?;
        let support = Support::new(&driver, &device)?;
        let bytes = Vec::from_iter((0..=u8::MAX).cycle().take(1024));
        let (from, to) = (
            driver.allocate(bytes.len())?,
            driver.allocate(2 * bytes.len())?,
        );
        driver.upload(from, &bytes)?;
        support.queue_copy(&driver, to, from, bytes.len())?;
        Ok(driver.synchronize()?)
    }
}
