//! The reference kernels, whose outputs and masks were measured on an H100.

use std::collections::BTreeSet;

use flipper_model::{End, Options, Program, Schedule};
use flipper_sass::Offset;

use crate::common::{Case, bytes, flipped, patched, program, reference_cubin, under};

/// The CRC-32 of `out`, the values in `mask[0..32]`, and those other than 0 in `mask[32..64]`.
type Observed = (u32, Vec<u32>, Vec<u32>);

fn observe(program: &Program, options: &Options) -> Observed {
    let (run, buffers) = Case::reference(200).run(program, options);
    assert_eq!(run.end, End::Finished);
    assert!(!run.approximate);
    let distinct = |masks: &[u32]| {
        let masks: BTreeSet<_> = masks.iter().copied().filter(|&mask| mask != 0).collect();
        Vec::from_iter(masks)
    };
    let (first, second) = buffers[2].split_at(32);
    let crc = crc32fast::hash(&bytes(buffers[0].clone()));
    (crc, distinct(first), distinct(second))
}

/// A kernel, the offsets and the bit that are flipped, and what the H100 gave.
type Row = (
    &'static str,
    &'static [u32],
    u8,
    u32,
    &'static [u32],
    &'static [u32],
);

const ALL: &[u32] = &[!0];

#[rustfmt::skip]
const H100: &[Row] = &[
    ("two_way", &[], 0, 0xe6a6454c, ALL, &[]),
    ("two_way", &[0x80, 0xe0, 0x1a0, 0x280, 0x2c0, 0x3b0], 73, 0xe6a6454c, ALL, &[]),
    ("two_way", &[0x3a0], 32, 0xe6a6454c, ALL, &[]),
    ("two_way", &[0xa0], 32, 0xf67a936a, ALL, &[]),
    ("nested_break", &[], 0, 0xfc09f11d, ALL, &[0xa2a22a2a]),
    ("nested_break", &[0xe0, 0x1d0, 0x2c0], 72, 0xfc09f11d, ALL, &[0xa2a22a2a]),
    ("nested_break", &[0x2c0], 15, 0xfc09f11d, ALL, &[0x22222222, 0x80800808]),
    ("partial_sync", &[], 0, 0x08173a2b, ALL, &[0xaaaaaaaa]),
    ("partial_sync", &[0x250], 15, 0x08173a2b, ALL, &[0xaaaaaaaa]),
    ("partial_sync", &[0x230], 15, 0x08173a2b, &[0x55555555, 0xaaaaaaaa], &[0xaaaaaaaa]),
    ("partial_sync", &[0x230, 0x250], 15, 0x08173a2b, ALL, &[0x02020202, 0x08080808, 0x20202020, 0x80808080]),
];

#[test]
fn the_default_schedule_gives_every_row_measured_on_the_h100() {
    let image = reference_cubin(90);
    for &(name, offsets, bit, crc, first, second) in H100 {
        let observed = observe(&flipped(&image, name, offsets, bit), &Options::default());
        assert_eq!(
            observed,
            (crc, first.to_vec(), second.to_vec()),
            "{name} {offsets:x?}"
        );
    }
}

#[test]
fn the_originals_agree_on_both_targets_under_every_schedule() {
    for image in [90, 120].map(reference_cubin) {
        for &(name, _, _, crc, first, second) in H100.iter().filter(|row| row.1.is_empty()) {
            for schedule in Schedule::ALL {
                let observed = observe(&program(&image, name), &under(schedule));
                assert_eq!(
                    observed,
                    (crc, first.to_vec(), second.to_vec()),
                    "{name} {schedule}"
                );
            }
        }
    }
}

#[test]
fn a_barrier_around_a_waiting_warp_sync_depends_on_the_schedule() {
    let mutant = flipped(&reference_cubin(90), "partial_sync", &[0x230], 15);
    let masks = Schedule::ALL.map(|schedule| observe(&mutant, &under(schedule)).1);
    assert_eq!(BTreeSet::from(masks).len(), 2);
}

#[test]
fn coverage_and_the_trace_show_the_warp_split_and_joined() {
    let options = Options {
        trace: Some((0, 0)),
        ..Options::default()
    };
    let (run, _) = Case::reference(3).run(&program(&reference_cubin(90), "two_way"), &options);
    let join = &run.coverage[&Offset(0x280)];
    assert_eq!(
        (join.issued, join.split, join.joined, join.lanes),
        (2, 2, 1, 32)
    );
    assert_eq!(join.masks, [0xaaaaaaaa, 0x55555555]);
    let back_edge = &run.coverage[&Offset(0x3a0)];
    assert_eq!(
        (back_edge.issued, back_edge.enabled, back_edge.split),
        (3, 2, 0)
    );
    assert_eq!(run.trace.len() as u64, run.steps);
    let after = run.trace.iter().find(|step| step.offset == Offset(0x290));
    assert_eq!(after.unwrap().lanes, !0);
}

#[test]
fn the_clock_counts_each_stall_once_for_each_issue() {
    let image = reference_cubin(90);
    let ticks = |extra: u128| {
        let edit = |offset, word| {
            if offset == 0x360 {
                word + (extra << 105)
            } else {
                word
            }
        };
        let program = patched(&image, "two_way", edit);
        Case::reference(200).run(&program, &Options::default()).1[3][0]
    };
    assert_eq!(ticks(1) - ticks(0), 200);
}

#[test]
fn instrumentation_can_store_the_address_of_the_code() {
    let always = |code: u128| 0x000f_c200 << 96 | 0x7000 | code;
    let lepc = always(0x34e) | 2 << 16;
    // `STG.E.64 [R4], R2`, with no descriptor. R4 points into `cycles` there.
    let store = always(0x386) | 4 << 24 | 2 << 32 | 0x10_0b << 72;
    let edit = |offset, word| match offset {
        0x440 => lepc,
        0x450 => store,
        0x460 => always(0x918),
        _ => word,
    };
    let options = Options {
        code_address: 0x1234_5678_0000,
        ..Options::default()
    };
    let program = patched(&reference_cubin(90), "two_way", edit);
    let (run, buffers) = Case::reference(1).run(&program, &options);
    assert_eq!(run.end, End::Finished);
    assert_eq!(buffers[3][..2], [0x5678_0440, 0x1234]);
}
