//! Words, targets, and control instructions as nvdisasm 13.4 prints them.

use flipper_sass::{Bits, Class, Control, Histogram, Offset, Table, Target, Word, pascal};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn table(sm: u16) -> Table {
    Table::for_target(Target::new(sm)).unwrap()
}

#[test]
fn control_instructions_read_as_nvdisasm_prints_them() {
    #[rustfmt::skip]
    let known = [
        (80, 0x00, 0x000fea00038000000000014000027945, "BSSY B2, 0x150"),
        (80, 0x10, 0x000fea000383ffffffffffe000007947, "BRA 0x0"),
        (80, 0x20, 0x000fea0003800000ffffffff00007948, "WARPSYNC 0xffffffff"),
        (80, 0x30, 0x000fea0003c000000000000400007348, "WARPSYNC.EXCLUSIVE R4"),
        (80, 0x40, 0x000fea000b800000000000027f007947, "BRA.DIV ~URZ, 0x50"),
        (90, 0x00, 0x000fea00038002000000000000007941, "BSYNC B0"),
        (90, 0x10, 0x000fea000383fffffffffffc00ec7947, "BRA -0x30"),
        (90, 0x20, 0x000fea00038000000000000000007948, "WARPSYNC.ALL"),
        (90, 0x30, 0x000fea0003c000000000000005087348, "WARPSYNC.COLLECTIVE R5, 0x60"),
        (120, 0x00, 0x000fea00038001000000010000007945, "BSSY.RELIABLE B0, 0x110"),
        (120, 0x10, 0x000fea00038002000000000000017941, "BSYNC.RECONVERGENT B1"),
        (120, 0x20, 0x000fea00038001000000000000009942, "@!P1 BREAK.RELIABLE B0"),
        (120, 0x30, 0x000fea000b80000000000001080c7547, "BRA.U !UP0, 0x70"),
        (120, 0x40, 0x000fea00039800000000000100007947, "BRA.U.ANY.NOT_TID0 0x50"),
        (120, 0x50, 0x000fea00039800000000000000007947, "BRA 0x60"),
        (120, 0x60, 0x000fea000b8000000000000204007947, "BRA.DIV UR4, 0x70"),
    ];
    for (sm, offset, word, text) in known {
        let control = table(sm).decode(Word(word), Offset(offset)).unwrap();
        assert_eq!(
            (control.to_string().as_str(), control.illegal()),
            (text, None)
        );
    }
}

#[test]
fn illegal_words_give_their_reason() {
    let (bsync, brk) = (0x000f_ea00_0380_0000_0000_0000_0000_7941_u128, 3);
    for (flipped, reason) in [
        (3 << 72, "no class 3"),
        (brk | 2 << 72, "a BREAK cannot be RECONVERGENT"),
        (1 << 91, "bit 91"),
        (1 << 108, "not 13"),
        (1 << 110, "scoreboard"),
        (6 << 122, "bits 122..125"),
    ] {
        let control = table(120).decode(Word(bsync ^ flipped), Offset(0)).unwrap();
        assert!(control.illegal().unwrap().contains(reason), "{reason}");
    }
    let hopper = table(90).decode(Word(bsync | 3 << 72), Offset(0)).unwrap();
    assert_eq!(
        (hopper.illegal(), hopper.class()),
        (None, Some(Class::Plain))
    );
}

#[test]
fn no_two_fields_of_a_form_overlap() {
    for table in Table::all() {
        for form in table.forms() {
            let control = table.decode(form.example(), Offset(0)).unwrap();
            assert_eq!((control.form(), control.illegal()), (form, None));
            table
                .fields(form.example())
                .fold(0xfff | 1 << 91, |taken, field| {
                    assert_eq!(taken & field.bits.mask(), 0, "{}", field.name);
                    taken | field.bits.mask()
                });
        }
    }
}

#[test]
fn a_chip_without_a_table_borrows_its_familys() {
    assert!(table(120).is_validated() && table(70).is_validated());
    assert!(!table(129).is_validated() && table(129).has_classes());
    assert_ne!(table(70).forms(), table(75).forms());
    assert!(Table::for_target(Target::new(130)).is_none());
}

#[test]
fn targets_parse_and_know_where_they_load() {
    let target = |text: &str| text.parse::<Target>().unwrap();
    assert_eq!(target("SM120A").to_string(), "sm_120a");
    assert_eq!(target("100f").to_string(), "sm_100f");
    for bad in ["", "sm_", "sm_9", "sm_90b", "compute_90"] {
        assert!(bad.parse::<Target>().is_err(), "{bad}");
    }
    for (code, gpu, loads) in [
        ("80", "89", true),
        ("89", "80", false),
        ("90", "100", false),
        ("100f", "103", true),
        ("100a", "103", false),
        ("90a", "90", true),
    ] {
        assert_eq!(target(code).runs_on(target(gpu)), loads, "{code} on {gpu}");
    }
}

#[test]
fn only_whole_aligned_words_are_read() {
    let code: Vec<u8> = (0..40).collect();
    assert_eq!(Word::all(&code).len(), 2);
    assert_eq!(
        Word::at(&code, Offset(16)).unwrap().to_bytes(),
        code[16..32]
    );
    assert_eq!(Word::at(&code, Offset(8)), None);
    assert_eq!(Word::at(&code, Offset(32)), None);
}

#[test]
fn pascal_scheduling_words_are_not_instructions() {
    let (ssy, sync, nop) = (
        0xe290_0000_0a00_0000_u64,
        0xf0f8_0000_0007_000f,
        0x50b0_0000_0007_0f00,
    );
    let code = [ssy, ssy, nop, sync].map(u64::to_le_bytes).concat();
    assert_eq!(
        pascal::stack_instructions(&code).collect::<Vec<_>>(),
        ["SSY", "SYNC"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stored_value_reads_back_and_touches_nothing_else(
        word: u128, start in 0..128_u8, width in 1..=64_u8, value: u64,
    ) {
        let bits = Bits::new(start, (start + width).min(128));
        let stored = Word(word).with(bits, value & bits.max()).unwrap();
        prop_assert_eq!(stored.get(bits), value & bits.max());
        prop_assert!(stored.differences(Word(word)).all(|bit| bits.contains(bit)));
        prop_assert_eq!(stored.get_signed(bits) < 0, stored.0 >> (u32::from(start) + bits.width() - 1) & 1 == 1);
        prop_assert_eq!(Word(word).with(bits, value).is_some(), value <= bits.max());
    }

    #[test]
    fn a_histogram_counts_as_decoding_each_word_does(
        words in prop::collection::vec((0..8_usize, any::<[u128; 3]>()), 0..600),
        sm in prop::sample::select(&[75, 86, 90, 120]),
    ) {
        let table = table(sm);
        let noisy = |(form, [a, b, c]): (usize, [u128; 3])| Word(table.forms()[form].example().0 ^ a & b & c);
        let code: Vec<u8> = words.into_iter().map(noisy).flat_map(Word::to_bytes).collect();
        let mut histogram = Histogram::new(table);
        histogram.add(&code);
        let kind = |control: Control| (control.mnemonic(), control.illegal());
        let mut counted: Vec<_> = histogram.kinds().flat_map(|(control, count)| vec![kind(control); count]).collect();
        let mut decoded: Vec<_> = Word::all(&code).filter_map(|(at, word)| table.decode(word, at)).map(kind).collect();
        counted.sort();
        decoded.sort();
        prop_assert_eq!(counted, decoded);
    }
}
