//! A fatbin entry that holds several others, compressed as one: `fatbinary --concat`.
//!
//! Its header goes on with a count, a size, and the ordinary header of each part. In those, the
//! header's own size has given way to the part's place in the unpacked payload.

use std::ops::Range;

use crate::error::slice;
use crate::fatbin::{
    self, ENTRY_HEADER_BYTES, HEADER_SIZE, PADDED_BYTES, UNPACKED_BYTES, get, set,
};
use crate::source::Window;
use crate::{Entry, Error};

pub(crate) const KIND: u64 = 0x100;

const COUNT: Range<usize> = 64..68;
const TABLE_BYTES: Range<usize> = 68..72;
/// In a part's header: the place of a word pair that gives the place and size of its options.
const OPTIONS: Range<usize> = 20..24;
/// The same pair for its source's name.
const NAME: u64 = 32;
/// Each part is unpacked with all the others, and there are only a few dozen targets.
const MAX_PARTS: u64 = 256;

/// One entry's share of a concatenated one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// Where its own header lies in the file.
    pub header: Range<u64>,
    /// Where it lies in the unpacked payload.
    pub start: u64,
    pub size: u64,
}

/// The parts of `whole`, whose header is `header`.
pub(crate) fn parts(header: Window<'_>, whole: &Entry) -> Result<Vec<Entry>, Error> {
    let head = header.part(0, TABLE_BYTES.end as u64, "its count of parts")?;
    let count = get(&head.head(head.length)?, COUNT);
    if !(1..=MAX_PARTS).contains(&count) {
        return Err(Error::Damaged(format!("it declares {count} parts")));
    }
    let (mut rest, mut parts) = (header.after(head.length), Vec::new());
    for _ in 0..count {
        let own = fatbin::entry_header(rest)?;
        let header = rest.part(0, header_bytes(rest, &own)?, "a part's header")?;
        let (start, size) = (get(&own, HEADER_SIZE), get(&own, PADDED_BYTES));
        crate::error::fits(whole.size(), start, size, || "a part".into())?;
        parts.push(Entry {
            kind: fatbin::kind(&own),
            target: fatbin::target(&own),
            part: Some(Part {
                header: header.start..header.end(),
                start,
                size,
            }),
            ..whole.clone()
        });
        rest = rest.after(header.length);
    }
    Ok(parts)
}

/// A part's header ends with its name or its options, a zero and padding.
fn header_bytes(header: Window<'_>, fixed: &[u8]) -> Result<u64, Error> {
    let mut end = ENTRY_HEADER_BYTES;
    for pair in [NAME, get(fixed, OPTIONS)].into_iter().filter(|&at| at > 0) {
        let pair = header.part(pair, 8, "a part's options")?.head(8)?;
        end = end.max(get(&pair, 0..4) + get(&pair, 4..8) + 1);
    }
    Ok(end.next_multiple_of(8))
}

impl Part {
    pub fn of<'a>(&self, unpacked: &'a [u8]) -> Result<&'a [u8], Error> {
        slice(unpacked, self.start, self.size, || "a part".into())
    }
}

/// The header for these parts, each a header and a size, given the one that held them before.
///
/// A single part becomes an ordinary entry, as fatbinary would have made it.
pub(crate) fn header(old: &[u8], mut parts: Vec<(Vec<u8>, u64)>) -> Vec<u8> {
    let mut unpacked = 0;
    for (header, size) in &mut parts {
        set(header, HEADER_SIZE, unpacked);
        unpacked += *size;
    }
    let mut header = match &parts[..] {
        [(only, _)] => fatbin::packed_like(only, old),
        _ => {
            let mut header = old[..TABLE_BYTES.end].to_vec();
            header.extend(parts.iter().flat_map(|(header, _)| header));
            let table_bytes = header.len() - COUNT.start;
            set(&mut header, COUNT, parts.len() as u64);
            set(&mut header, TABLE_BYTES, table_bytes as u64);
            header
        }
    };
    let header_bytes = header.len() as u64;
    set(&mut header, HEADER_SIZE, header_bytes);
    set(&mut header, UNPACKED_BYTES, unpacked);
    header
}
