//! The error rates of the whole procedure, by seeded simulation.

use std::f64::consts::TAU;

use flipper_stats::Conclusion::{Effect, Equivalent, Undecided};
use flipper_stats::{
    Arm, Block, Conclusion, FOUR_LOOKS, LAUNCHES, Movement, Timing, block_order, contrast,
    decide_series, decide_typical,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MARGIN: f64 = 5.0;

/// The size of campaign for which power is promised.
const LARGE: usize = 5000;

/// How the cycle counts of a 1,000-cycle kernel vary.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Noise {
    /// A deviation of 2 a load and 3 a launch, and 1 cycle more on alternate loads.
    Quiet,
    /// `Quiet` with drift, spikes on 5% of launches, and 3% of loads disturbed.
    Shared,
    /// `Quiet` with a deviation of 15 a load.
    Loud,
    /// One warp on an idle H100: medians take two adjacent values, and launches span 8.
    Idle,
    /// `Idle` at its least informative: the outer loads of a block take the higher value, so that
    /// a 1-cycle shift cancels in half of the blocks.
    IdleByPosition,
}

/// What the mutation does to the time.
#[derive(Clone, Copy, Debug)]
enum Change {
    /// So many cycles more on every launch.
    Shift(f64),
    /// 500 cycles more on this share of launches.
    Rare(f64),
}

struct Gpu {
    noise: Noise,
    rng: ChaCha8Rng,
    loads: usize,
    drift: f64,
}

impl Gpu {
    fn normal(&mut self, deviation: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.rng.random::<f64>()).ln()).sqrt();
        deviation * radius * (TAU * self.rng.random::<f64>()).cos()
    }

    /// With the given chance, a delay of up to `most` cycles.
    fn sometimes(&mut self, chance: f64, most: f64) -> f64 {
        if self.rng.random_bool(chance) {
            self.rng.random_range(0.0..most)
        } else {
            0.0
        }
    }

    fn load_offset(&mut self) -> f64 {
        let position = self.loads % 4;
        let alternate = (position % 2) as f64;
        self.loads += 1;
        match self.noise {
            Noise::Quiet => alternate + self.normal(2.0),
            Noise::Loud => alternate + self.normal(15.0),
            Noise::Shared => {
                self.drift += 0.05 + self.normal(0.5);
                alternate + self.normal(2.0) + self.drift + self.sometimes(0.03, 200.0)
            }
            Noise::Idle => f64::from(self.rng.random_bool(0.5)),
            Noise::IdleByPosition => f64::from(position == 0 || position == 3),
        }
    }

    fn launch_offset(&mut self) -> f64 {
        match self.noise {
            Noise::Quiet | Noise::Loud => self.normal(3.0),
            Noise::Shared => self.normal(3.0) + self.sometimes(0.05, 2000.0),
            Noise::Idle | Noise::IdleByPosition => {
                self.sometimes(0.25, 4.0) - self.sometimes(0.25, 4.0)
            }
        }
    }

    fn load(&mut self, change: Change) -> Vec<f64> {
        let base = 1000.0 + self.load_offset();
        let launch = |_| {
            let extra = match change {
                Change::Shift(cycles) => cycles,
                Change::Rare(share) => 500.0 * f64::from(self.rng.random_bool(share)),
            };
            (base + extra + self.launch_offset()).round()
        };
        (0..LAUNCHES).map(launch).collect()
    }

    fn block(&mut self, order: [Arm; 4], change: Change) -> Block {
        let mut block = Block::default();
        for (position, arm) in order.into_iter().enumerate() {
            match arm {
                Arm::Original => block.original[position / 2] = self.load(Change::Shift(0.0)),
                Arm::Mutant => block.mutant[position / 2] = self.load(change),
            }
        }
        block
    }
}

/// Repeated comparisons of one kind.
struct Study {
    noise: Noise,
    change: Change,
    comparisons: usize,
    /// Another way to read a conclusion from the typical time, to try on the same samples.
    rule: Option<fn(&Timing) -> Conclusion>,
}

impl Study {
    fn new(noise: Noise, change: Change, comparisons: usize) -> Self {
        Self {
            noise,
            change,
            comparisons,
            rule: None,
        }
    }

    /// What a look shows of the typical time and, as for one element of a clock's buffer, of the mean.
    fn look(&self, blocks: &[Block]) -> Option<Conclusion> {
        let typical = decide_typical(blocks, MARGIN, self.comparisons)?;
        let mean =
            |loads: &[Vec<f64>; 2]| loads.concat().iter().sum::<f64>() / (2 * LAUNCHES) as f64;
        let shifts = Vec::from_iter(
            blocks
                .iter()
                .map(|it| mean(&it.mutant) - mean(&it.original)),
        );
        let series = decide_series(&shifts, typical.original, MARGIN, self.comparisons, 1)?;
        Some(match self.rule {
            Some(rule) => rule(&typical),
            None => match [typical.conclusion, series.conclusion] {
                [Equivalent, Equivalent] => Equivalent,
                both if both.contains(&Effect) => Effect,
                _ => Undecided,
            },
        })
    }

    /// The conclusion of one comparison, and the blocks that it took.
    fn compare(&self, run: u64) -> (Conclusion, usize) {
        let rng = ChaCha8Rng::seed_from_u64(run);
        let mut gpu = Gpu {
            noise: self.noise,
            rng,
            loads: 0,
            drift: 0.0,
        };
        let mut blocks = Vec::new();
        let mut conclusion = Undecided;
        while conclusion == Undecided && blocks.len() < FOUR_LOOKS[3] {
            blocks.push(gpu.block(block_order(1, run, blocks.len()), self.change));
            conclusion = self.look(&blocks).unwrap_or(Undecided);
        }
        (conclusion, blocks.len())
    }

    /// The share of `runs` comparisons that end in `wanted`.
    fn rate(&self, wanted: Conclusion, runs: u64) -> f64 {
        let ending = (0..runs).filter(|run| self.compare(*run).0 == wanted);
        ending.count() as f64 / runs as f64
    }

    /// The share of `campaigns` in which any comparison ends in an effect.
    fn campaign_rate(&self, campaigns: u64) -> f64 {
        let size = self.comparisons as u64;
        let errs = |campaign: &u64| {
            (0..size).any(|mutant| self.compare(campaign * size + mutant).0 == Effect)
        };
        (0..campaigns).filter(errs).count() as f64 / campaigns as f64
    }

    fn with_rule(self, rule: fn(&Timing) -> Conclusion) -> Self {
        let rule = Some(rule);
        Self { rule, ..self }
    }
}

fn inside_margin(timing: &Timing) -> bool {
    timing.interval.iter().all(|end| end.abs() < MARGIN)
}

/// The equivalence test with no help from the sign tests, which would catch most shifts first.
fn interval_alone(timing: &Timing) -> Conclusion {
    if inside_margin(timing) {
        Equivalent
    } else {
        Undecided
    }
}

/// The procedure with no wait for leaning signs: p > 0.01 is enough at every look.
fn hasty(timing: &Timing) -> Conclusion {
    match timing.conclusion {
        Effect => Effect,
        _ if inside_margin(timing) && timing.p_shift.min(timing.p_tail) > 0.01 => Equivalent,
        _ => Undecided,
    }
}

#[test]
fn false_effects_stay_under_one_percent_of_campaigns() {
    for noise in [Noise::Quiet, Noise::Shared] {
        for size in [1, 5] {
            let rate = Study::new(noise, Change::Shift(0.0), size).campaign_rate(400);
            assert!(rate <= 0.01, "{noise:?}, {size} mutants: {rate}");
        }
    }
}

#[test]
fn a_shift_of_the_margin_is_found() {
    for noise in [Noise::Quiet, Noise::Shared] {
        for shift in [MARGIN, -MARGIN] {
            let power = Study::new(noise, Change::Shift(shift), LARGE).rate(Effect, 300);
            assert!(power >= 0.99, "{noise:?}, {shift}: {power}");
        }
    }
}

#[test]
fn false_nulls_stay_under_five_percent_at_the_margin() {
    for noise in [Noise::Quiet, Noise::Shared, Noise::Loud] {
        let rate = Study::new(noise, Change::Shift(MARGIN), LARGE).rate(Equivalent, 300);
        assert!(rate <= 0.05, "{noise:?}: {rate}");
    }
}

#[test]
fn the_interval_alone_bounds_false_nulls() {
    for (noise, shift) in [(Noise::Quiet, MARGIN), (Noise::Shared, -MARGIN)] {
        let study = Study::new(noise, Change::Shift(shift), LARGE).with_rule(interval_alone);
        let rate = study.rate(Equivalent, 300);
        assert!(rate <= 0.05, "{noise:?}: {rate}");
    }
}

#[test]
fn no_change_is_found_equivalent() {
    for noise in [Noise::Quiet, Noise::Shared, Noise::Idle] {
        let rate = Study::new(noise, Change::Shift(0.0), LARGE).rate(Equivalent, 300);
        assert!(rate >= 0.99, "{noise:?}: {rate}");
    }
}

#[test]
fn rare_slow_launches_that_double_the_margin_in_the_mean_are_found() {
    let rate = Study::new(Noise::Quiet, Change::Rare(0.02), LARGE).rate(Equivalent, 100);
    assert!(rate <= 0.05, "{rate}");
}

#[test]
fn one_cycle_is_an_effect_on_an_idle_gpu() {
    for noise in [Noise::Idle, Noise::IdleByPosition] {
        let rate = Study::new(noise, Change::Shift(1.0), LARGE).rate(Effect, 500);
        assert_eq!(rate, 1.0, "{noise:?}");
    }
}

#[test]
fn without_the_wait_one_cycle_can_pass_as_equivalent() {
    let study = Study::new(Noise::IdleByPosition, Change::Shift(1.0), LARGE);
    let rate = study.with_rule(hasty).rate(Equivalent, 500);
    assert!(rate > 0.01, "{rate}");
}

/// Prints the table of docs/statistics.md.
#[test]
#[ignore = "takes over a minute"]
fn error_rate_table() {
    use Change::{Rare, Shift};
    use Noise::{Idle, IdleByPosition, Loud, Quiet, Shared};
    const RUNS: u64 = 2000;
    let studies = [
        (Quiet, Shift(0.0), 1),
        (Shared, Shift(0.0), 1),
        (Quiet, Shift(0.0), LARGE),
        (Shared, Shift(0.0), LARGE),
        (Idle, Shift(0.0), LARGE),
        (Loud, Shift(0.0), LARGE),
        (Quiet, Shift(MARGIN), LARGE),
        (Shared, Shift(MARGIN), LARGE),
        (Loud, Shift(MARGIN), LARGE),
        (Idle, Shift(1.0), LARGE),
        (IdleByPosition, Shift(1.0), LARGE),
        (Quiet, Shift(1.0), LARGE),
        (Quiet, Rare(0.002), LARGE),
        (Quiet, Rare(0.02), LARGE),
        (Shared, Rare(0.02), LARGE),
        (Quiet, Rare(0.2), LARGE),
    ];
    for (noise, change, comparisons) in studies {
        let study = Study::new(noise, change, comparisons);
        let runs: Vec<_> = (0..RUNS).map(|run| study.compare(run)).collect();
        let [effect, equivalent, undecided] = [Effect, Equivalent, Undecided]
            .map(|wanted| runs.iter().filter(|run| run.0 == wanted).count());
        let blocks = runs.iter().map(|run| run.1).sum::<usize>() as f64 / RUNS as f64;
        println!(
            "| {noise:?} | {change:?} | {comparisons} | {effect} | {equivalent} | {undecided} | {blocks:.0} |"
        );
        match change {
            Shift(0.0) => assert!(effect * comparisons <= runs.len() / 100),
            Shift(MARGIN) if noise == Loud => assert!(equivalent <= runs.len() / 20),
            Shift(MARGIN) => assert!(effect >= runs.len() * 99 / 100),
            _ => {}
        }
    }
    for noise in [Quiet, Shared] {
        let rate = Study::new(noise, Shift(0.0), 10).campaign_rate(RUNS / 2);
        println!("{noise:?}: campaigns of 10 with a false effect: {rate}");
        assert!(rate <= 0.01);
        let study = Study::new(noise, Shift(MARGIN), LARGE).with_rule(interval_alone);
        let rate = study.rate(Equivalent, RUNS);
        println!("{noise:?}: false nulls from the interval alone: {rate}");
        assert!(rate <= 0.05);
    }
    let study = Study::new(IdleByPosition, Shift(1.0), LARGE);
    let rate = study.with_rule(hasty).rate(Equivalent, RUNS);
    println!("1 cycle passes as equivalent with no wait for leaning signs: {rate}");
}

/// How often two runs of 24 blocks, whose effects differ by `change`, come out beyond the margin,
/// within it and undecided. The later run has `later` noise, and all its times are 5 cycles longer.
fn drift_counts(later: Noise, change: f64, comparisons: usize, runs: u64) -> [usize; 3] {
    let differences = |noise, seed, effect, offset: f64| -> Vec<f64> {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        let mut gpu = Gpu {
            noise,
            rng,
            loads: 0,
            drift: 0.0,
        };
        // Audits share their seed, and so the order of their loads.
        let blocks = (0..24).map(|block| {
            let mut block = gpu.block(block_order(1, 0, block), Change::Shift(effect));
            let loads = block.original.iter_mut().chain(&mut block.mutant);
            loads.flatten().for_each(|time| *time += offset);
            block.difference()
        });
        blocks.collect()
    };
    let movement = |run| {
        let before = differences(Noise::Quiet, 2 * run, 20.0, 0.0);
        let after = differences(later, 2 * run + 1, 20.0 + change, 5.0);
        contrast(&before, &after, MARGIN, comparisons).movement
    };
    let movements: Vec<Movement> = (0..runs).map(movement).collect();
    [Movement::Beyond, Movement::Within, Movement::Undecided]
        .map(|wanted| movements.iter().filter(|&&found| found == wanted).count())
}

#[test]
fn an_unchanged_effect_is_not_drift() {
    for noise in [Noise::Quiet, Noise::Shared, Noise::Idle] {
        assert_eq!(drift_counts(noise, 0.0, 1, 300), [0, 300, 0], "{noise:?}");
    }
    assert_eq!(drift_counts(Noise::Loud, 0.0, 100, 300)[0], 0);
}

#[test]
fn drift_errors_are_bounded_at_the_tolerance() {
    for change in [MARGIN, -MARGIN] {
        let [beyond, within, _] = drift_counts(Noise::Quiet, change, 1, 1000);
        assert!(beyond <= 10 && within <= 35, "{beyond} {within}");
    }
}

#[test]
fn twice_the_tolerance_is_mostly_drift_and_never_the_same() {
    let [beyond, within, _] = drift_counts(Noise::Shared, 2.0 * MARGIN, 100, 300);
    assert!(beyond >= 240 && within == 0, "{beyond} {within}");
}

/// Prints the table of `docs/audit.md`.
#[test]
#[ignore = "takes half a minute"]
fn drift_rate_table() {
    for noise in [Noise::Quiet, Noise::Shared, Noise::Loud] {
        for change in [0.0, MARGIN, 2.0 * MARGIN] {
            let [beyond, within, undecided] = drift_counts(noise, change, 100, 10_000);
            println!("| {noise:?} | {change} | {beyond} | {within} | {undecided} |");
            assert!(if change == 0.0 {
                beyond <= 1
            } else {
                within <= 300
            });
        }
    }
}
