//! The attribute records of `.nv.info` and `.nv.compat` sections.

use crate::Error;

/// The format whose 16-bit field is the length of a payload, and not itself the value.
const SIZED: u8 = 4;

/// One attribute and its value.
pub(crate) struct Record<'a> {
    pub attribute: u8,
    /// The payload, or the two bytes of a short value.
    pub value: &'a [u8],
    /// Where the value starts in its section.
    pub position: usize,
}

impl Record<'_> {
    /// The value's `index`-th 16-bit number.
    pub fn half(&self, index: usize) -> Result<u16, Error> {
        self.chunk(index).map(u16::from_le_bytes)
    }

    /// The value's `index`-th 32-bit number.
    pub fn word(&self, index: usize) -> Result<u32, Error> {
        self.chunk(index).map(u32::from_le_bytes)
    }

    /// The value as x, y and z.
    pub fn dimensions(&self) -> Result<[u32; 3], Error> {
        Ok([self.word(0)?, self.word(1)?, self.word(2)?])
    }

    fn chunk<const N: usize>(&self, index: usize) -> Result<[u8; N], Error> {
        let (chunks, _) = self.value.as_chunks::<N>();
        chunks.get(index).copied().ok_or_else(|| {
            Error::Damaged(format!(
                "attribute {:#04x} is too short at {} bytes",
                self.attribute,
                self.value.len()
            ))
        })
    }
}

/// Splits a section into its records, known or not.
pub(crate) fn records(section: &[u8]) -> Result<Vec<Record<'_>>, Error> {
    let mut records = Vec::new();
    let mut start = 0;
    while let Some(&[format, attribute, low, high]) = section[start..].first_chunk() {
        let (position, length) = match format {
            SIZED => (start + 4, usize::from(u16::from_le_bytes([low, high]))),
            _ => (start + 2, 2),
        };
        let value = section.get(position..position + length).ok_or_else(|| {
            Error::Damaged(format!(
                "attribute {attribute:#04x} runs past the end of its section"
            ))
        })?;
        records.push(Record {
            attribute,
            value,
            position,
        });
        start = position + length;
    }
    Ok(records)
}
