//! Inputs that several test files need.
#![allow(dead_code, reason = "each test file uses a part")]

/// The bytes of a file in `tests/samples`.
pub fn sample(name: &str) -> Vec<u8> {
    let directory = env!("CARGO_MANIFEST_DIR");
    std::fs::read(format!("{directory}/tests/samples/{name}")).unwrap()
}

/// A fatbin that holds an sm_120 `cubin` once for each of `packings`: `raw`, `lz4`, `zstd`
/// or `zstd-best`.
pub fn fatbin(cubin: &[u8], packings: &[&str]) -> Vec<u8> {
    let mut body = Vec::new();
    for &packing in packings {
        let (mut payload, flags) = match packing {
            "lz4" => (lz4_flex::block::compress(cubin), 0x2000_u64),
            "zstd" => (zstd::bulk::compress(cubin, 1).unwrap(), 0x8000),
            "zstd-best" => (zstd::bulk::compress(cubin, 22).unwrap(), 0x8000),
            _ => (cubin.to_vec(), 0),
        };
        let mut header = [0; 64];
        header[0] = 2;
        header[4] = 64;
        header[28] = 120;
        header[40..48].copy_from_slice(&flags.to_le_bytes());
        if flags != 0 {
            header[16..20].copy_from_slice(&(payload.len() as u32).to_le_bytes());
            header[56..].copy_from_slice(&(cubin.len() as u64).to_le_bytes());
        }
        payload.resize(payload.len().next_multiple_of(8), 0);
        header[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        body.extend(header);
        body.extend(payload);
    }
    let size = (body.len() as u64).to_le_bytes();
    [&b"\x50\xed\x55\xba\x01\x00\x10\x00"[..], &size, &body].concat()
}
