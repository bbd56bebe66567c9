//! Global memory.

/// The buffers that a kernel can reach. Any other address is out of bounds.
///
/// Map buffers from 0x7000_0000_0000 up, with gaps between them so that an overrun is caught. A
/// run adds the module's `__device__` variables below that, where later runs find them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// In order of address.
    buffers: Vec<Buffer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Buffer {
    name: String,
    address: u64,
    bytes: Vec<u8>,
}

/// How far from a buffer an address may be for a message to name the buffer.
const NEAR: u64 = 1 << 36;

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

    fn position(&self, address: u64) -> Result<usize, usize> {
        self.buffers.binary_search_by_key(&address, |b| b.address)
    }

    #[inline]
    pub(crate) fn range(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let buffer = self.buffers.iter_mut().rfind(|b| b.address <= address)?;
        let start = usize::try_from(address - buffer.address).ok()?;
        buffer.bytes.get_mut(start..)?.get_mut(..size)
    }

    /// Where an address lies with respect to the nearest buffer.
    pub(crate) fn describe(&self, address: u64) -> String {
        let distance = |buffer: &&Buffer| match address.checked_sub(buffer.address) {
            Some(past) => past.saturating_sub(buffer.bytes.len() as u64),
            None => buffer.address - address,
        };
        match self.buffers.iter().min_by_key(distance) {
            Some(buffer) if distance(&buffer) < NEAR => format!(
                "byte {} of `{}`, which has {} bytes",
                address.wrapping_sub(buffer.address) as i64,
                buffer.name,
                buffer.bytes.len()
            ),
            _ => "near no buffer".to_owned(),
        }
    }
}
