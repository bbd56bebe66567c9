//! A program as text, inputs and right outputs: all that it takes to try a compiler on it again.

use serde::{Deserialize, Serialize};

use super::syntax::LANES;

/// Every byte of the output buffer, before the launch.
pub const UNWRITTEN: u8 = 0xa5;

/// A launch of one block of [`Case::LANES`] threads. The kernel takes the output buffer, the input
/// buffer and then the parameters. Each buffer has a record for each lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// The module.
    #[serde(skip)]
    pub ptx: String,
    /// The input buffer.
    #[serde(with = "hex")]
    pub input: Vec<u8>,
    /// Each takes 64 bits.
    pub parameters: Vec<u64>,
    /// The size of a lane's record in the output buffer.
    pub record_bytes: usize,
    /// The values in that record.
    pub outputs: Vec<Output>,
}

/// One value that each lane stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// Its place in the record.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
    /// For each lane. It is `None`, and not checked, where the PTX manual leaves the result open.
    pub right: Vec<Option<u64>>,
}

/// A value that is not the right one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Which of [`Case::outputs`].
    pub output: usize,
    /// The first lane in which it is wrong.
    pub lane: usize,
    /// The host's value.
    pub right: u64,
    /// The value in the buffer.
    pub found: u64,
}

impl Case {
    /// The kernel's name.
    pub const KERNEL: &str = "expressions";
    /// How many threads to launch.
    pub const LANES: usize = LANES;
    /// The most bytes in a lane's record.
    const LARGEST_RECORD: usize = 1 << 16;

    /// The output buffer, as it must be before the launch.
    pub fn blank(&self) -> Vec<u8> {
        vec![UNWRITTEN; self.record_bytes * LANES]
    }

    /// Whether a case that was read from a file can be launched and checked.
    pub fn is_sound(&self) -> bool {
        let fits = |output: &Output| {
            (1..=8).contains(&output.bytes)
                && output.offset.saturating_add(output.bytes) <= self.record_bytes
                && output.right.len() == LANES
        };
        self.record_bytes <= Case::LARGEST_RECORD
            && !self.input.is_empty()
            && self.expressions() > 0
            && self.outputs.iter().all(fits)
    }

    /// How many outputs are checked in some lane.
    pub fn expressions(&self) -> usize {
        let is_checked = |output: &&Output| output.right.iter().any(Option::is_some);
        self.outputs.iter().filter(is_checked).count()
    }

    /// Each output that is wrong in an output buffer.
    pub fn mismatches<'a>(&'a self, buffer: &'a [u8]) -> impl Iterator<Item = Mismatch> + 'a {
        (0..self.outputs.len()).filter_map(|output| {
            let mut each = self.checked(output, buffer);
            each.find(|value| value.found != value.right)
        })
    }

    /// Each output that differs between two output buffers, in the first checked lane where it does.
    pub fn differences(&self, first: &[u8], second: &[u8]) -> Vec<[Mismatch; 2]> {
        let difference = |output| {
            let mut both = self
                .checked(output, first)
                .zip(self.checked(output, second));
            both.find(|(one, other)| one != other).map(<[_; 2]>::from)
        };
        (0..self.outputs.len()).filter_map(difference).collect()
    }

    fn checked(&self, output: usize, buffer: &[u8]) -> impl Iterator<Item = Mismatch> {
        let Output {
            offset,
            bytes,
            right,
        } = &self.outputs[output];
        let records = buffer.chunks(self.record_bytes).zip(right).enumerate();
        records.filter_map(move |(lane, (record, right))| {
            let mut found = [0; 8];
            found[..*bytes].copy_from_slice(&record[*offset..][..*bytes]);
            Some(Mismatch {
                output,
                lane,
                right: (*right)?,
                found: u64::from_le_bytes(found),
            })
        })
    }
}
