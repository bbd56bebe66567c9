//! No word makes the decoder or the model panic or run past its budget.

use flipper_cubin::Cubin;
use flipper_model::{Options, Schedule};
use flipper_sass::{Offset, Table, Word, op};
use proptest::prelude::*;
use proptest::sample::Index;
use std::sync::LazyLock;

use crate::common::{Case, patched, read, reference_cubin};
use crate::corpus;

const BUDGET: u64 = 5_000;

static IMAGES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(corpus::images);

fn check(
    image: &[u8],
    name: &str,
    case: &Case,
    schedule: Schedule,
    edit: impl Fn(u32, u128) -> u128,
) {
    let options = Options {
        schedule,
        budget: BUDGET,
        ..Options::default()
    };
    let (run, _) = case.run(&patched(image, name, edit), &options);
    assert!(run.steps <= BUDGET);
    assert_eq!(
        run.steps,
        run.coverage.values().map(|site| site.issued).sum::<u64>()
    );
}

#[test]
fn every_flip_of_a_reference_kernel_ends() {
    let image = reference_cubin(120);
    for at in (0..0x370).step_by(16) {
        for bit in 0..128 {
            let edit = |offset, word| word ^ u128::from(offset == at) << bit;
            check(
                &image,
                "partial_sync",
                &Case::reference(2),
                Schedule::ALL[bit % 4],
                edit,
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_word_decodes_and_prints_or_is_unknown(dense: u128, sparse: [u128; 3], offset: u32) {
        let noise = sparse.into_iter().fold(dense, |bits, more| bits & more);
        for table in Table::all() {
            for word in [dense, noise | dense & 0xfff] {
                let text = match op::decode(&table, Word(word), Offset(offset)) {
                    Ok(instruction) => instruction.to_string(),
                    Err(unknown) => unknown.to_string(),
                };
                prop_assert!(!text.is_empty());
            }
        }
    }

    #[test]
    fn flipped_bits_in_the_corpus_end(
        choices: [Index; 3],
        flips in prop::collection::vec((any::<Index>(), 0..105u8), 1..4),
    ) {
        let image = choices[0].get(&IMAGES);
        let cubin = Cubin::parse(image).unwrap();
        let name = *choices[1].get(&cubin.kernel_names());
        let words = cubin.kernel(name).unwrap().unwrap().code.len() / Word::BYTES;
        let case = Case {
            grid: [1; 3],
            block: [64, 1, 1],
            shared_bytes: 4096,
            buffers: vec![("in", read("tests/corpus/inputs/edges.bin")), ("out", vec![0; 2048])],
            scalars: vec![143, 7],
        };
        check(image, name, &case, *choices[2].get(&Schedule::ALL), |offset, word| {
            let here = flips.iter().filter(|(at, _)| 16 * at.index(words) == offset as usize);
            here.fold(word, |word, (_, bit)| word ^ 1u128 << *bit)
        });
    }
}
