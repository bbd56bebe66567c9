//! Where the GPU leaves the results of a batch of launches.

use crate::driver::{Driver, Failure, Pinned};

/// How many bytes of code are read back at a time.
pub const CHUNK_BYTES: usize = 256 << 10;
const FLAG_BYTES: usize = size_of::<u64>();

/// It has a slot for each launch.
pub struct Tray {
    /// A record for each slot, a chunk of code, and for each slot a flag that its record has changed.
    host: Pinned,
    /// The GPU's copy of the records.
    shadow: u64,
    record_bytes: usize,
    /// For each slot, whether its record holds the buffers that were last sent. To compare them
    /// takes longer than a launch.
    pub matched: Vec<bool>,
}

/// The addresses of one slot.
pub struct Slot {
    pub record: u64,
    pub shadow: u64,
    pub changed: u64,
}

impl Tray {
    pub fn new(driver: &Driver, slots: usize, record_bytes: usize) -> Result<Tray, Failure> {
        let bytes = slots * record_bytes;
        let shadow = driver.allocate(bytes)?;
        driver.upload(shadow, &vec![0; bytes])?;
        Ok(Tray {
            host: driver.pin(bytes + CHUNK_BYTES + slots * FLAG_BYTES)?,
            shadow,
            record_bytes,
            matched: vec![false; slots],
        })
    }

    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.free(self.shadow)?;
        driver.unpin(self.host)
    }

    /// Gives the tray to the GPU, which may fill this slot.
    pub fn lend(&mut self, slot: usize) -> Slot {
        let (start, offset) = (self.host.lend(), (slot * self.record_bytes) as u64);
        Slot {
            record: start + offset,
            shadow: self.shadow + offset,
            changed: start + self.flag_offset(slot) as u64,
        }
    }

    /// Gives the tray to the GPU, which may put code at this address.
    pub fn lend_for_code(&mut self) -> u64 {
        self.host.lend() + self.code_offset() as u64
    }

    /// Waits for all queued work, after which the tray can be read.
    pub fn reclaim(&mut self, driver: &Driver) -> Result<(), Failure> {
        driver.reclaim(&mut self.host)
    }

    pub fn record(&self, slot: usize) -> &[u8] {
        &self.host.bytes()[slot * self.record_bytes..][..self.record_bytes]
    }

    pub fn code(&self, bytes: usize) -> &[u8] {
        &self.host.bytes()[self.code_offset()..][..bytes]
    }

    /// Whether a slot's record has changed, outside the clock's buffer, since this was last asked.
    pub fn take_change(&mut self, slot: usize) -> bool {
        let offset = self.flag_offset(slot);
        let has_changed = std::mem::take(&mut self.host.bytes_mut()[offset]) != 0;
        self.matched[slot] &= !has_changed;
        has_changed
    }

    fn code_offset(&self) -> usize {
        self.matched.len() * self.record_bytes
    }

    fn flag_offset(&self, slot: usize) -> usize {
        self.code_offset() + CHUNK_BYTES + slot * FLAG_BYTES
    }
}
