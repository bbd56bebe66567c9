//! Fuzzes the fatbin reader, its decompressors and splicing. Other input is passed over.
#![no_main]

#[allow(dead_code, reason = "each target uses a part")]
#[path = "../../flipper-cubin/tests/common/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"\x50\xed\x55\xba") {
        exercise::container(flipper_cubin::Container::parse(bytes), bytes.len());
        exercise::splice(bytes);
    }
});
