//! `decide` on blocks whose right answer is known.

use flipper_stats::Conclusion::{Effect, Equivalent, Undecided};
use flipper_stats::{Block, Conclusion, LAUNCHES, LOOKS, Timing, decide};

fn shifted(shift: f64) -> Block {
    let loads = |time| [vec![time; LAUNCHES], vec![time; LAUNCHES]];
    Block {
        original: loads(1000.0),
        mutant: loads(1000.0 + shift),
    }
}

/// Blocks with each of the differences, so many times.
fn series(differences: &[(f64, usize)]) -> Vec<Block> {
    let repeated = |&(shift, count): &(f64, usize)| vec![shifted(shift); count];
    differences.iter().flat_map(repeated).collect()
}

fn conclusion(differences: &[(f64, usize)], comparisons: usize) -> Conclusion {
    decide(&series(differences), 5.0, comparisons)
        .unwrap()
        .conclusion
}

#[test]
fn decides_only_at_a_look() {
    let decides = |count: &usize| decide(&series(&[(0.0, *count)]), 5.0, 1).is_some();
    assert_eq!((0..200).filter(decides).collect::<Vec<_>>(), [24, 48, 96]);
}

#[test]
fn constant_counts_are_equivalent() {
    let timing = decide(&series(&[(0.0, 24)]), 5.0, 1).unwrap();
    let json = serde_json::json!({
        "conclusion": "equivalent", "blocks": 24, "original": 1000.0, "estimate": 0.0,
        "interval": [0.0, 0.0], "p_shift": 1.0, "p_tail": 1.0, "threshold": 0.05 / 6.0,
    });
    assert_eq!(serde_json::to_value(&timing).unwrap(), json);
    assert_eq!(serde_json::from_value::<Timing>(json).unwrap(), timing);
}

#[test]
fn a_steady_shift_inside_the_margin_is_an_effect() {
    assert_eq!(conclusion(&[(1.0, 24)], 5000), Effect);
    assert_eq!(conclusion(&[(-1.0, 24)], 5000), Effect);
}

#[test]
fn a_larger_campaign_needs_more_evidence() {
    let differences = [(1.0, 20), (-1.0, 4)];
    assert_eq!(conclusion(&differences, 1), Effect);
    assert_eq!(conclusion(&differences, 100), Undecided);
}

#[test]
fn leaning_signs_put_off_equivalence() {
    assert_eq!(conclusion(&[(1.0, 4), (0.0, 20)], 10), Undecided);
    assert_eq!(conclusion(&[(1.0, 4), (0.0, 44)], 10), Equivalent);
}

#[test]
fn the_interval_lies_strictly_inside_the_margin() {
    for (blocks, rank) in LOOKS.into_iter().zip([7, 17, 38]) {
        for side in [1.0, -1.0] {
            let with = |far| {
                [
                    (5.0 * side, far),
                    (side, blocks / 2 - far),
                    (-side, blocks / 2),
                ]
            };
            assert_eq!(conclusion(&with(rank - 1), 1), Equivalent);
            assert_eq!(conclusion(&with(rank), 1), Undecided);
        }
    }
}

#[test]
fn a_slow_launch_in_every_load_is_an_effect() {
    let mut block = shifted(0.0);
    block.mutant.iter_mut().for_each(|load| load[3] += 5.0);
    let timing = decide(&vec![block; 24], 5.0, 5000).unwrap();
    assert_eq!((timing.conclusion, timing.p_shift), (Effect, 1.0));
}

#[test]
fn a_damaged_load_is_no_evidence() {
    for load in [
        vec![],
        vec![f64::NAN],
        vec![1000.0, f64::INFINITY],
        vec![f64::MIN],
    ] {
        for shift in [0.0, 100.0] {
            let mut blocks = series(&[(shift, 24)]);
            blocks[5].mutant[1].clone_from(&load);
            assert!(blocks[5].difference().is_finite());
            let timing = decide(&blocks, 5.0, 1).unwrap();
            assert_eq!((timing.conclusion, timing.estimate), (Undecided, 0.0));
        }
    }
}

#[test]
fn nothing_lies_inside_an_empty_margin() {
    for margin in [0.0, -5.0, f64::NAN] {
        let timing = decide(&series(&[(0.0, 24)]), margin, 0).unwrap();
        assert_eq!(timing.conclusion, Undecided);
        assert_eq!(timing.threshold, 0.05 / 6.0);
    }
}
