//! Writing changed cubins back, and making room for them.

mod common;

use common::{fatbin, sample};
use flipper_cubin::{Container, Cubin, Error, Fate, Splice};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn cubin() -> Vec<u8> {
    sample("required-block.cubin")
}

/// The cubin with bytes that do not compress written over the start of its code.
fn noisy(noise: &[u8]) -> Vec<u8> {
    let mut bytes = cubin();
    let start = Cubin::parse(&bytes).unwrap().code().unwrap()[0].file_offset;
    bytes[start..][..noise.len()].copy_from_slice(noise);
    bytes
}

fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1_u32), |n| {
        Some(n.wrapping_mul(1_664_525).wrapping_add(7))
    });
    states
        .map(|state| (state >> 24) as u8)
        .take(length)
        .collect()
}

/// One fatbin with an entry for each packing and SM.
fn fatbin_for(entries: &[(&str, u8)]) -> Vec<u8> {
    let packings: Vec<&str> = entries.iter().map(|entry| entry.0).collect();
    let mut bytes = fatbin(&cubin(), &packings);
    let container = Container::parse(&bytes).unwrap();
    let payloads: Vec<u64> = container
        .entries()
        .iter()
        .map(|entry| entry.offset)
        .collect();
    for (payload, (_, sm)) in payloads.into_iter().zip(entries) {
        bytes[payload as usize - 64 + 28] = *sm;
    }
    bytes
}

/// Splices the first fatbin, and unpacks every cubin of the result.
fn spliced(mut bytes: Vec<u8>, fates: &[Fate]) -> Result<(Splice, Vec<Vec<u8>>), Error> {
    let container = Container::parse(&bytes)?;
    let splice = container.splice(container.groups().next().unwrap(), fates)?;
    bytes[splice.offset as usize..][..splice.bytes.len()].copy_from_slice(&splice.bytes);
    let container = Container::parse(&bytes)?;
    let unpacked = container.entries().iter().map(|entry| {
        let mut image = container.image(entry).unwrap().bytes;
        assert!(image.drain(cubin().len()..).all(|padding| padding == 0));
        image
    });
    Ok((splice, unpacked.collect()))
}

#[test]
fn a_cubin_that_outgrows_its_slot_takes_room_from_the_others() {
    let entries = [("zstd-best", 120), ("zstd", 90), ("zstd", 80)];
    let new = noisy(&noise(48));
    let fates = [Fate::Replace(new.clone()), Fate::Keep, Fate::Keep];
    let (splice, cubins) = spliced(fatbin_for(&entries), &fates).unwrap();
    assert_eq!((splice.recompressed.len(), splice.evicted.len()), (1, 0));
    assert!(cubins == [new, cubin(), cubin()]);
}

#[test]
fn the_most_distant_architecture_gives_way_when_nothing_else_does() {
    let entries = [90, 80, 120].map(|sm| ("zstd-best", sm));
    let new = noisy(&noise(200));
    let fates = [Fate::Keep, Fate::Keep, Fate::Replace(new.clone())];
    let (splice, cubins) = spliced(fatbin_for(&entries), &fates).unwrap();
    let evicted: Vec<String> = splice.evicted.iter().map(ToString::to_string).collect();
    assert_eq!(evicted, ["cubin 2 (sm_80)"]);
    assert!(cubins == [cubin(), new]);
}

#[test]
fn evicting_first_compresses_nothing_harder() {
    let bytes = fatbin_for(&[("zstd-best", 120), ("zstd", 90), ("zstd", 80)]);
    let fates = [Fate::Replace(noisy(&noise(48))), Fate::Keep, Fate::Keep];
    let container = Container::parse(&bytes).unwrap();
    let splice = container
        .splice_as(container.entries(), &fates, true)
        .unwrap();
    assert_eq!((splice.recompressed.len(), splice.evicted.len()), (0, 1));
}

#[test]
fn a_fatbin_with_nothing_to_give_is_an_error() {
    let fates = [Fate::Replace(noisy(&noise(200))), Fate::Keep];
    let result = spliced(fatbin_for(&[("zstd-best", 120); 2]), &fates);
    assert!(matches!(result, Err(Error::NoRoom { excess: 1.. })));
}

#[test]
fn a_part_of_a_concatenated_entry_gives_way_to_another() {
    let mut bytes = sample("concat.fatbin");
    let container = Container::parse(&bytes).unwrap();
    let entries = container.entries();
    let mut new = container.image(&entries[2]).unwrap().bytes;
    let start = Cubin::parse(&new).unwrap().code().unwrap()[0].file_offset;
    new[start..][..800].copy_from_slice(&noise(800));
    let fates = [Fate::Keep, Fate::Keep, Fate::Replace(new.clone())];
    let splice = container.splice(entries, &fates).unwrap();
    assert_eq!(splice.evicted[0], entries[0]);
    bytes[splice.offset as usize..][..splice.bytes.len()].copy_from_slice(&splice.bytes);
    let copy = Container::parse(&bytes).unwrap();
    assert_eq!(copy.entries().len() + splice.evicted.len(), 3);
    assert!(copy.image(copy.entries().last().unwrap()).unwrap().bytes == new);
}

#[test]
fn a_large_cubin_is_fitted_by_what_it_repeats_from_afar() {
    let far = [noise(4096), vec![0; 9 << 20], noise(4096)].concat();
    let mut large = [cubin(), far].concat();
    let mut bytes = fatbin(&large, &["zstd"]);
    // This does not fit unless the second copy of the noise is found.
    large[1 << 20..][..2048].copy_from_slice(&noise(6144)[4096..]);
    let container = Container::parse(&bytes).unwrap();
    let fates = [Fate::Replace(large.clone())];
    let splice = container.splice(container.entries(), &fates).unwrap();
    bytes[splice.offset as usize..].copy_from_slice(&splice.bytes);
    let copy = Container::parse(&bytes).unwrap();
    assert!(copy.image(&copy.entries()[0]).unwrap().bytes == large);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_entry_meets_its_fate_and_the_next_fatbin_is_untouched(
        others in prop::collection::vec((prop::sample::select(&["raw", "lz4", "zstd"]), 0..3_u8), 0..4),
        last in prop::sample::select(&["raw", "lz4", "zstd"]),
        noise in prop::collection::vec(any::<u8>(), 1..16),
    ) {
        let new = noisy(&noise);
        let (packings, choices): (Vec<&str>, Vec<u8>) = others.into_iter().chain([(last, 0)]).unzip();
        let fates = [Fate::Replace(new.clone()), Fate::Keep, Fate::Remove];
        let fates: Vec<Fate> = choices.iter().map(|&choice| fates[usize::from(choice)].clone()).collect();
        let bytes = [fatbin(&cubin(), &packings), fatbin(&cubin(), &["lz4"])].concat();
        let expected = choices.iter().chain([&1]).filter_map(|&choice| [new.clone(), cubin()].get(usize::from(choice)).cloned());
        prop_assert!(spliced(bytes, &fates).unwrap().1.into_iter().eq(expected));
    }
}
