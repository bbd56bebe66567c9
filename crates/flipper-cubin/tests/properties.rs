//! Damage of any kind gives an error or a sound result, never a panic.

mod common;
#[path = "common/exercise.rs"]
mod exercise;

use common::{fatbin, sample};
use flipper_cubin::Container;
use flipper_sass::Target;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// Overwrites a few bytes. Half of the places are near the ends, where the tables lie.
fn damage() -> impl Strategy<Value = Vec<(Index, u8, u8)>> {
    let value = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    prop::collection::vec((any::<Index>(), 0..4_u8, value), 1..6)
}

fn damaged(name: &str, damage: &[(Index, u8, u8)]) -> Vec<u8> {
    let mut bytes = sample(name);
    let length = bytes.len();
    for &(index, zone, value) in damage {
        let position = match zone {
            0 => index.index(160),
            1 => length - 1 - index.index(2500),
            _ => index.index(length),
        };
        bytes[position] = value;
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_cubins(
        name in prop::sample::select(&["required-block.cubin", "relocatable.cubin"]),
        damage in damage(),
    ) {
        exercise::cubin(&damaged(name, &damage));
    }

    #[test]
    fn damaged_containers(
        name in prop::sample::select(&["lz4.fatbin", "zstd.fatbin", "host.o", "archive.a"]),
        damage in damage(),
    ) {
        let bytes = damaged(name, &damage);
        exercise::container(Container::parse(&bytes), bytes.len());
        exercise::container(Container::parse_deep(&bytes), bytes.len());
    }

    #[test]
    fn damaged_fatbins_are_spliced_or_refused(position in 0..80_usize, value: u8) {
        let mut bytes = fatbin(&sample("relocatable.cubin"), &["lz4", "raw"]);
        bytes[position] = value;
        exercise::splice(&bytes);
    }

    #[test]
    fn any_run_of_padded_fatbins_is_counted_in_full(
        parts in prop::collection::vec(
            (prop::sample::subsequence(vec!["raw", "lz4", "zstd"], 1..=3), 0..5000_usize),
            1..3,
        ),
    ) {
        let cubin = sample("relocatable.cubin");
        let mut bytes = Vec::new();
        for (packings, padding) in &parts {
            bytes.extend(fatbin(&cubin, packings));
            bytes.extend(vec![0; *padding]);
        }
        let container = Container::parse(&bytes).unwrap();
        let images = container.cubins_for(Target::new(120));
        let same = images.filter(|image| image.as_ref().unwrap().bytes == cubin).count();
        prop_assert_eq!(same, parts.iter().map(|part| part.0.len()).sum::<usize>());
    }
}
