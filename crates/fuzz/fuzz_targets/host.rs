//! Fuzzes the readers of host ELF files and archives, and the deep search.
#![no_main]

#[allow(dead_code, reason = "each target uses a part")]
#[path = "../../flipper-cubin/tests/common/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::container(flipper_cubin::Container::parse_deep(bytes), bytes.len());
});
