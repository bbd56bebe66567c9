//! Global memory.

use crate::Overlay;

/// The buffers that a kernel can reach. Any other address is out of bounds.
///
/// Map buffers from 0x7000_0000_0000 up, with gaps between them so that an overrun is caught. A
/// run adds the module's `__device__` variables below that, where later runs find them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// In order of address.
    pub(crate) buffers: Vec<Buffer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Buffer {
    pub name: String,
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Memory {
    /// Maps a buffer, in place of any that starts at the same address. `name` is for messages.
    pub fn map(&mut self, name: &str, address: u64, bytes: Vec<u8>) {
        let buffer = Buffer {
            name: name.to_owned(),
            address,
            bytes,
        };
        match self.position(address) {
            Ok(index) => self.buffers[index] = buffer,
            Err(index) => self.buffers.insert(index, buffer),
        }
    }

    /// The whole buffer that was mapped at `address`.
    pub fn bytes(&self, address: u64) -> Option<&[u8]> {
        Some(&self.buffers[self.position(address).ok()?].bytes)
    }

    /// Takes back the buffer that was mapped at `address`.
    pub fn unmap(&mut self, address: u64) -> Option<Vec<u8>> {
        Some(self.buffers.remove(self.position(address).ok()?).bytes)
    }

    fn position(&self, address: u64) -> Result<usize, usize> {
        self.buffers.binary_search_by_key(&address, |b| b.address)
    }

    /// The same buffers, for a run to write over.
    pub(crate) fn overlay(&self) -> Overlay<'_> {
        let mut overlay = Overlay::default();
        for buffer in &self.buffers {
            overlay.map(&buffer.name, buffer.address, &buffer.bytes);
        }
        overlay
    }

    /// Takes what [`Overlay::into_written`] gave.
    pub(crate) fn commit(&mut self, written: Vec<Option<Vec<u8>>>) {
        for (buffer, bytes) in self.buffers.iter_mut().zip(written) {
            if let Some(bytes) = bytes {
                buffer.bytes = bytes;
            }
        }
    }
}
