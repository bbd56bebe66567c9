//! Compressing an entry's payload, with as little work as will do.

use std::io;

use zstd::zstd_safe::CParameter;

use crate::unpack::Packing;

/// Above this a cubin outgrows zstd's usual window, and the highest level takes many seconds.
const LARGE_BYTES: usize = 8 << 20;
/// The largest window that a decoder accepts unasked, which the highest level has too: 128 MiB.
const WINDOW_LOG: u32 = 27;

/// Each takes longer than the one before, and mostly gives less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    Quick,
    Firm,
    Utmost,
}

pub(crate) fn pack(packing: Packing, bytes: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
    use CParameter::{ChainLog, HashLog, LdmMinMatch, MinMatch, SearchLog, TargetLength};
    let lz4 = |level| {
        let mode = lz4::block::CompressionMode::HIGHCOMPRESSION(level);
        lz4::block::compress(bytes, Some(mode), false)
    };
    match (packing, effort, bytes.len() > LARGE_BYTES) {
        (Packing::Raw, ..) => Ok(bytes.to_vec()),
        (Packing::Lz4 { .. }, Effort::Quick, _) => lz4(6),
        (Packing::Lz4 { .. }, Effort::Firm, _) => lz4(9),
        (Packing::Lz4 { .. }, Effort::Utmost, _) => lz4(12),
        (Packing::Zstd { .. }, Effort::Quick, false) => zstd::bulk::compress(bytes, 9),
        (Packing::Zstd { .. }, Effort::Firm, false) => zstd::bulk::compress(bytes, 17),
        (Packing::Zstd { .. }, Effort::Utmost, _) => zstd::bulk::compress(bytes, 22),
        (Packing::Zstd { .. }, Effort::Quick, true) => {
            let tuning = [HashLog(24), SearchLog(6), MinMatch(6), LdmMinMatch(4096)];
            far_reaching(bytes, 12, &tuning)
        }
        (Packing::Zstd { .. }, Effort::Firm, true) => {
            let tuning = [
                HashLog(21),
                ChainLog(21),
                SearchLog(2),
                MinMatch(3),
                TargetLength(32),
            ];
            far_reaching(bytes, 16, &tuning)
        }
    }
}

/// A large cubin holds many near copies of a kernel, far apart. Finding those gains as much as
/// fatbinary's slow search of a small window does. The tunings were chosen on NCCL's 142 MB cubin.
fn far_reaching(bytes: &[u8], level: i32, tuning: &[CParameter]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    compressor.long_distance_matching(true)?;
    compressor.window_log(WINDOW_LOG)?;
    for &parameter in tuning {
        compressor.set_parameter(parameter)?;
    }
    compressor.compress(bytes)
}
