//! Fuzzes the cubin reader and the decoder of control instructions.
#![no_main]

#[allow(dead_code, reason = "each target uses a part")]
#[path = "../../flipper-cubin/tests/common/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::cubin(bytes);
});
