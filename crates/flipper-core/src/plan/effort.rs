//! How hard a run looks: every number that tunes the engine. The plan keeps them, so that a reader
//! can see what a result rests on. No verdict reads them, since the records say what was done.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub noise: NoiseEffort,
    pub plant: PlantEffort,
    pub delays: DelayEffort,
    pub probes: ProbeEffort,
    pub checks: CheckEffort,
    pub fresh: FreshEffort,
    pub batches: BatchEffort,
    pub model: ModelEffort,
}

/// How much of a launch the CPU model runs beside a GPU. Steps are warp instructions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelEffort {
    /// A launch of up to so many steps is always run whole. A sample has about half as many,
    pub short_steps: u64,
    /// in no fewer and no more blocks than these.
    pub sample_blocks: [u64; 2],
    /// A launch of up to so many is run whole where that could show anything that a sample does not.
    /// Of a longer one, as many are searched for a race before a null.
    pub modest_steps: u64,
    /// Toward those sizes a product of matrices counts as so many steps, as it takes as long.
    pub product_steps: u64,
    /// A mutant that outlasts its original this many times, and runs this many steps, is taken to hang.
    pub runaway_factor: u64,
    pub runaway_steps: u64,
    /// A run of fewer steps is not worth a thread.
    pub thread_steps: u64,
    /// The least memory for the runs that go on at once: alone, and where they save a GPU's time.
    pub least_room: usize,
    pub room_beside_gpu: usize,
}

/// Measuring an original's noise, before its margins are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseEffort {
    /// It takes the first many blocks, and goes on to the second if the noise might matter.
    pub blocks: [usize; 2],
    /// Noise up to this share of the margin cannot matter.
    pub slight_share: f64,
}

/// The search for a slowdown that is detected and no larger than the margin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlantEffort {
    /// The share of the margin to aim for, which leaves room for the error of a quick measurement.
    pub aim: f64,
    /// A quick measurement takes so many blocks, going on only while they are too scattered.
    pub sizing_blocks: [usize; 3],
    pub attempts: u64,
    /// How many other instructions to start from, and the attempts from each.
    pub other_starts: usize,
    pub other_attempts: u64,
}

/// The delays that are planted beside a mutant's sites.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DelayEffort {
    /// The first delay is the margin, but no more cycles than this, as a loop may repeat it.
    pub largest_first: u64,
    /// With CUDA-event timing, the first delay costs a warp at most so many cycles in all,
    pub largest_first_by_events: f64,
    /// and one that costs it fewer than this is not tried.
    pub smallest_by_events: f64,
    /// How often a loop is taken to repeat a delay, where the model cannot say.
    pub supposed_turns: f64,
    /// Each further delay is this many times the last, up to so many margins.
    pub factor: u64,
    pub most_margins: f64,
    /// A delay is given up for the next if so many blocks hardly show it.
    pub glance_blocks: usize,
    /// So many delays at most are timed against the same loads of the original.
    #[serde(default)]
    pub most_together: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeEffort {
    /// A probe has the first many launches, and the second too if it has not seen all that it
    /// could. A recorded launch has only the first, as a program has thousands of sites that never
    /// run, and one that is missed is only left out of the verdict.
    pub launches: [usize; 2],
}

/// Launches that are compared and not timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckEffort {
    /// Outputs up to this size are compared in about the time that a launch takes.
    pub quick_bytes: usize,
    /// Larger ones are first compared in one load of so many launches.
    pub first_launches: usize,
    /// The launches in each load of an experiment that is not timed.
    pub untimed_launches: usize,
    /// There, a difference is given up after so many loads in a row have not shown it.
    pub patience_loads: usize,
    /// How often a load goes through the harsher conditions, if the mutant keeps the original's
    /// paths and if it does not.
    pub harsh_rounds: [usize; 2],
    /// A load's launches double while a block takes less than this, up to the most.
    pub block_seconds: f64,
    pub most_launches: usize,
    /// How long a rare wrong result is pursued, or so many times as long as it took to find.
    pub pursuit_seconds: f64,
    pub pursuit_factor: f64,
    /// How long wrong results are sought where the model has found that a sync guards a race.
    pub race_seconds: f64,
}

/// Other contents for the buffers that an experiment fills at random.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FreshEffort {
    /// As many sets as the first look has launches, so that both bound wrong results alike,
    pub most_sets: usize,
    /// unless they would take more memory than this.
    pub most_bytes: usize,
    /// The model takes up no more sets for one mutant after so many warp instructions.
    pub rehearsal_steps: u64,
    /// It takes up twice as many pairs of sets each time, up to this.
    pub most_at_once: usize,
}

/// How much work is taken on at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchEffort {
    /// Mutants, where most take one load.
    pub screened: usize,
    /// Mutants that are timed. A GPU also takes at most one of so many shares of those that are
    /// left, so that several GPUs end together.
    pub timed: usize,
    pub shares: usize,
    /// The model runs ahead of the GPU over experiments with so many bytes of buffers in all.
    pub ahead_bytes: usize,
    /// The run ends after so many workers in a row were killed before any mutant was done.
    pub fruitless_workers: usize,
}

impl Effort {
    pub const USUAL: Effort = Effort {
        noise: NoiseEffort {
            blocks: [8, 24],
            slight_share: 0.25,
        },
        plant: PlantEffort {
            aim: 0.8,
            sizing_blocks: [3, 9, 24],
            attempts: 5,
            other_starts: 8,
            other_attempts: 3,
        },
        delays: DelayEffort {
            largest_first: 16,
            largest_first_by_events: 1024.0,
            smallest_by_events: 32.0,
            supposed_turns: 16.0,
            factor: 4,
            most_margins: 16.0,
            glance_blocks: 5,
            most_together: 8,
        },
        probes: ProbeEffort {
            launches: [16, 1024],
        },
        checks: CheckEffort {
            quick_bytes: 256 << 10,
            first_launches: 2,
            untimed_launches: 4,
            patience_loads: 32,
            harsh_rounds: [1, 8],
            block_seconds: 0.05,
            most_launches: 1 << 14,
            pursuit_seconds: 10.0,
            pursuit_factor: 30.0,
            race_seconds: 2.0,
        },
        fresh: FreshEffort {
            most_sets: 768,
            most_bytes: 64 << 20,
            rehearsal_steps: 100_000_000,
            most_at_once: 64,
        },
        batches: BatchEffort {
            screened: 512,
            timed: 32,
            shares: 16,
            ahead_bytes: 1 << 30,
            fruitless_workers: 5,
        },
        model: ModelEffort {
            short_steps: 250_000,
            sample_blocks: [3, 32],
            modest_steps: 5_000_000,
            product_steps: 100,
            runaway_factor: 100,
            runaway_steps: 2_000_000,
            thread_steps: 20_000,
            least_room: 16 << 20,
            room_beside_gpu: 1 << 30,
        },
    };
}
