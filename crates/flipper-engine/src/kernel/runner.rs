//! Loading and launching copies of one experiment's kernel on the GPU.

use std::sync::Arc;

use flipper_base::error::Result;
use flipper_code::memory::reads_local;
use flipper_core::judge::record::{ReadBack, Sample, Trial};
use flipper_core::judge::safety::may_be_translated;
use flipper_core::judge::{CheckBlock, Clock, HARSH, Setting};
use flipper_core::plan::Subject;
use flipper_gpu::{
    Details, Extras, Gpu, Inputs, Load, Loaded, Patch, Region, Snapshot, Stop, StopKind,
};
use flipper_sass::{Offset, Target, Word, emit};
use flipper_stats::{Arm, LAUNCHES};

use super::comparison::Compared;
use super::delivery::{CodeReading, Words};
use super::order::Order;
use super::references::{References, Start};
use super::route::{Finder, Way};
use crate::instrument::Altered;

/// So many of the words that the driver changed are recorded.
const REWRITTEN_KEPT: usize = 256;

pub struct Runner<'a> {
    pub(super) gpu: &'a mut Gpu,
    pub subject: &'a Subject,
    references: References,
    pub(super) finder: Finder,
    reads_local: bool,
    /// Whether a load has stopped since the original was last checked.
    needs_recheck: bool,
    /// Whether a probe or a delay loop has stopped a launch. Another would meet the same.
    pub added_code_fails: bool,
    /// The first wrong buffers of a mutant on the experiment's own inputs, since this was taken.
    pub wrong_buffers: Option<Arc<Snapshot>>,
}

/// One load of a series.
#[derive(Clone, Copy)]
pub struct Turn<'w> {
    pub arm: Arm,
    pub words: &'w Words,
    /// 0 for the experiment's own inputs, and from 1 the fresh ones.
    pub inputs: usize,
}

/// What a series of loads is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// One launch. If `hurried`, loads overlap, and a stop may be a neighbour's.
    Screening {
        hurried: bool,
    },
    /// A warm-up and the timed launches.
    Timing(Compared),
    Check(CheckBlock),
}

impl<'w> Turn<'w> {
    pub const ORIGINAL: Turn<'static> = Turn {
        arm: Arm::Original,
        words: &[],
        inputs: 0,
    };

    /// A load of the original, or of `copy` if it is the mutant's turn.
    pub fn of(arm: Arm, copy: &'w Altered) -> Turn<'w> {
        match arm {
            Arm::Original => Turn::ORIGINAL,
            Arm::Mutant => Turn {
                arm,
                words: &copy.words,
                inputs: 0,
            },
        }
    }
}

impl Purpose {
    fn launches(self) -> usize {
        match self {
            Purpose::Screening { .. } => 1,
            Purpose::Timing(_) => 1 + LAUNCHES,
            Purpose::Check(block) => block.launches,
        }
    }

    fn apply(self, extras: &mut Extras) {
        match self {
            Purpose::Screening { hurried } => {
                extras.overlap_all = hurried;
                extras.poison_registers = false;
            }
            Purpose::Timing(compared) => {
                extras.times = true;
                extras.watched = match compared {
                    Compared::All => None,
                    Compared::First => Some(1),
                    Compared::None => Some(0),
                };
            }
            Purpose::Check(block) => {
                extras.untimed = true;
                extras.written = block.asks_writes;
                match block.setting {
                    Setting::Usual => {}
                    Setting::Fresh(fresh) => extras.input_sets = fresh.sets,
                    Setting::Harsh => extras.conditions = HARSH.to_vec(),
                }
            }
        }
    }
}

/// So many launches that are not timed.
fn unhurried(launches: usize) -> Purpose {
    Purpose::Check(CheckBlock {
        setting: Setting::Usual,
        launches,
        asks_writes: false,
    })
}

/// The inputs that the first and the second half of a block start with.
fn first_inputs(setting: Setting) -> [usize; 2] {
    match setting {
        Setting::Fresh(fresh) => fresh.starts,
        Setting::Usual | Setting::Harsh => [0; 2],
    }
}

impl<'a> Runner<'a> {
    pub fn new(
        gpu: &'a mut Gpu,
        subject: &'a Subject,
        memory: &Arc<[Region]>,
        fresh: Vec<Inputs>,
    ) -> Runner<'a> {
        match subject.scene(memory) {
            Some(scene) => gpu.prepare_recorded(subject.job.clone(), scene),
            None => gpu.prepare(subject.job.clone(), fresh),
        }
        Runner {
            gpu,
            subject,
            references: References::default(),
            finder: Finder::default(),
            reads_local: reads_local(subject.original()),
            needs_recheck: false,
            added_code_fails: false,
            wrong_buffers: None,
        }
    }

    pub fn clock(&self) -> Clock {
        match self.subject.job.clock {
            flipper_gpu::TimeSource::Events => Clock::Events,
            flipper_gpu::TimeSource::Buffer { .. } => Clock::Cycles,
        }
    }

    /// The buffers of the original's first launch.
    pub fn reference(&self) -> Option<&Snapshot> {
        self.references.get(Start::default())
    }

    pub fn scratch(&mut self) -> Result<u64> {
        Ok(self.gpu.scratch()?)
    }

    /// Launches the original, and finds out whether its code can be read back.
    pub fn baseline(&mut self) -> Result<Trial> {
        let first = self.original(1)?;
        if first.stop.is_some() {
            return Ok(first);
        }
        self.locate()?;
        loop {
            self.needs_recheck = false;
            let mut trial = self.original(self.subject.spec.measure.baseline_loads)?;
            // Each failed read closes one way of reading.
            if trial.stop.is_none() || trial.failure(Arm::Original).is_some() {
                trial.locator_failure = self.finder.locator_failure.clone();
                trial.rewritten = std::mem::take(&mut self.finder.rewritten);
                trial.rewritten.truncate(REWRITTEN_KEPT);
                return Ok(trial);
            }
        }
    }

    /// After a stop, checks the original in the new worker.
    pub fn recheck(&mut self) -> Result<Option<Trial>> {
        if !self.needs_recheck {
            return Ok(None);
        }
        if let Way::At(_) = self.finder.way {
            self.locate()?;
        }
        self.needs_recheck = false;
        self.original(1).map(Some)
    }

    /// Launches each copy once, untimed, as far as the first that stops.
    pub fn screen(
        &mut self,
        copies: &[Altered],
        hurried: bool,
        mut each: impl FnMut(Trial),
    ) -> Result<()> {
        let turns = Vec::from_iter(copies.iter().map(|copy| Turn::of(Arm::Mutant, copy)));
        let stop = self.series(&turns, 0, Purpose::Screening { hurried }, |load, _| {
            each(Trial {
                loads: vec![load],
                ..Trial::default()
            })
        })?;
        if stop.is_some() {
            each(Trial {
                stop,
                ..Trial::default()
            });
        }
        Ok(())
    }

    /// Adds one block of untimed loads to a trial.
    pub fn add_check(
        &mut self,
        trial: &mut Trial,
        copy: &Altered,
        order: Order,
        block: CheckBlock,
    ) -> Result<()> {
        let arms = order.of_block(self.subject.seed, trial.loads.len() / 4);
        let inputs = first_inputs(block.setting).repeat(2);
        let turn = |(arm, inputs)| Turn {
            inputs,
            ..Turn::of(arm, copy)
        };
        let turns = Vec::from_iter(arms.into_iter().zip(inputs).map(turn));
        self.add_loads(trial, &turns, Purpose::Check(block))
    }

    /// Launches the original from every start of a setting, unless that has been done.
    pub fn make_references(&mut self, setting: Setting) -> Result<Option<Trial>> {
        let last = match setting {
            Setting::Usual => Start::default(),
            Setting::Fresh(fresh) => Start {
                inputs: fresh.starts[1] + fresh.sets - 1,
                ..Start::default()
            },
            Setting::Harsh => Start {
                poison: HARSH[HARSH.len() - 1].poison,
                ..Start::default()
            },
        };
        if self.references.get(last).is_some() {
            return Ok(None);
        }
        let turns = first_inputs(setting).map(|inputs| Turn {
            inputs,
            ..Turn::ORIGINAL
        });
        let once_each = CheckBlock {
            setting,
            launches: setting.launches(),
            asks_writes: false,
        };
        let mut trial = Trial::default();
        self.add_loads(&mut trial, &turns, Purpose::Check(once_each))?;
        Ok(Some(trial))
    }

    /// The scratch bytes after each of so many launches of a probed copy, or `None` if that
    /// stopped. A launch that changed the results is not the kernel's, and is left out. The probe
    /// is in the original, or else `in_mutant`.
    pub fn watch(
        &mut self,
        probed: &Altered,
        in_mutant: bool,
        launches: usize,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        // A probe that the driver has taken out would read as one that never fired.
        let gpu = Target::new(self.gpu.device().sm);
        let may_vanish = may_be_translated(self.subject.table.target(), gpu);
        if self.added_code_fails || (may_vanish && !self.loads_intact(probed)?) {
            return Ok(None);
        }
        let extras = Extras {
            scratch: true,
            untimed: true,
            is_tidy: !in_mutant,
            ..self.extras()
        };
        let mut seen = Vec::new();
        let stop = self.launch(probed, [1, launches], &extras, |loaded, details| {
            seen.extend(loaded.launches.into_iter().zip(details.scratch))
        })?;
        self.added_code_fails = stop.is_some();
        let mut faithful = Vec::new();
        for (launch, scratch) in seen {
            let agreement =
                self.references
                    .compare(self.subject, Start::default(), &launch.buffers);
            if agreement.differences.is_empty() {
                faithful.push(scratch.into_vec());
            }
        }
        Ok(stop.is_none().then_some(faithful))
    }

    /// Whether the driver loads a copy as it is. Nothing of it runs, as its first word is made an exit;
    /// and that the locator worked shows that the driver keeps such a change.
    pub fn loads_intact(&mut self, copy: &Altered) -> Result<bool> {
        let Way::At(_) = self.finder.way else {
            return Ok(false);
        };
        let mut words = vec![(Offset(0), emit::EXIT)];
        words.extend(copy.words.iter().filter(|(at, _)| *at != Offset(0)));
        let turn = Turn {
            words: &words,
            ..Turn::ORIGINAL
        };
        let mut code = None;
        let stop = self.loads(&[turn], copy.registers, unhurried(1), |load, _| {
            code = Some(load.code)
        })?;
        let is_intact = matches!(
            code,
            Some(ReadBack::Intact | ReadBack::Elsewhere { steering: None, .. })
        );
        Ok(is_intact && stop.is_none())
    }

    fn original(&mut self, loads: usize) -> Result<Trial> {
        let mut trial = Trial::default();
        self.add_loads(
            &mut trial,
            &vec![Turn::ORIGINAL; loads],
            (self.subject.spec.measure.baseline_launches)
                .map_or(Purpose::Timing(Compared::All), unhurried),
        )?;
        Ok(trial)
    }

    /// Makes loads of an instrumented copy. They are read back only if it reports its address.
    pub(super) fn launch(
        &mut self,
        copy: &Altered,
        [loads, launches]: [usize; 2],
        extras: &Extras,
        each: impl FnMut(Loaded, Details),
    ) -> Result<Option<Stop>> {
        let load = Load {
            image: &self.subject.with_registers(copy.registers),
            patches: vec![patch(self.subject, &copy.words); loads],
            launches,
            registers: copy.registers,
            read_back: extras
                .reports_at
                .map(|_| (0, self.subject.code_range.len())),
        };
        let stop = self.gpu.load(load, extras, each)?;
        self.needs_recheck |= stop.is_some();
        Ok(stop)
    }

    /// Keeps what earlier launches left from helping a load.
    pub(super) fn extras(&self) -> Extras {
        Extras {
            poison_registers: true,
            poison_local: self.reads_local,
            ..Extras::default()
        }
    }

    pub fn add_loads(
        &mut self,
        trial: &mut Trial,
        turns: &[Turn<'_>],
        purpose: Purpose,
    ) -> Result<()> {
        trial.stop = self.series(turns, 0, purpose, |load, _| trial.loads.push(load))?;
        Ok(())
    }

    /// Makes loads, as far as one that stops. Both arms get the `registers` that either needs. Each
    /// sample comes with the mean of every element of the clock's buffer.
    pub fn series(
        &mut self,
        turns: &[Turn<'_>],
        registers: u32,
        purpose: Purpose,
        mut each: impl FnMut(Sample, Vec<f64>),
    ) -> Result<Option<(Arm, Stop)>> {
        // No verdict rests on the delivery of a screened mutant, or of added code.
        if matches!(purpose, Purpose::Screening { .. }) || registers > 0 {
            return self.loads(turns, registers, purpose, each);
        }
        let (mut samples, mut means) = (Vec::new(), Vec::new());
        let mut stop = self.loads(turns, registers, purpose, |sample, its_means| {
            samples.push(sample);
            means.push(its_means);
        })?;
        if stop.is_none() {
            stop = self.settle_delivery(turns, &mut samples)?;
        }
        if let Some((
            _,
            Stop {
                kind: StopKind::Unreadable,
                cause,
            },
        )) = &stop
        {
            self.give_up_way(cause);
        }
        for (sample, means) in samples.into_iter().zip(means) {
            each(sample, means);
        }
        Ok(stop)
    }

    fn loads(
        &mut self,
        turns: &[Turn<'_>],
        registers: u32,
        purpose: Purpose,
        mut each: impl FnMut(Sample, Vec<f64>),
    ) -> Result<Option<(Arm, Stop)>> {
        let (subject, mut extras) = (self.subject, self.extras());
        extras.inputs = turns.iter().map(|turn| turn.inputs).collect();
        purpose.apply(&mut extras);
        let address = match (&self.finder.way, purpose) {
            (_, Purpose::Screening { .. }) => Err("screening does not read it".to_owned()),
            (&Way::At(address), _) => Ok(address),
            (Way::Reporter, _) => Err("no copy reported its address".to_owned()),
            (Way::Closed(cause), _) => Err(cause.clone()),
        };
        let load = Load {
            image: &subject.with_registers(registers),
            patches: turns
                .iter()
                .map(|turn| patch(subject, turn.words))
                .collect(),
            launches: purpose.launches(),
            registers,
            read_back: address
                .as_ref()
                .ok()
                .map(|&at| (at, subject.code_range.len())),
        };
        let mut planned = turns.iter();
        let stop = self.gpu.load(load, &extras, |loaded, details| {
            let Some(turn) = planned.next() else { return };
            let code = match &loaded.code {
                Some(found) => self.finder.read(&CodeReading {
                    subject,
                    patch: turn.words,
                    words: turn.words,
                    found,
                }),
                None => ReadBack::Unread(address.clone().err().unwrap_or_default()),
            };
            let mut sample = sample(turn, code, purpose, &extras, &loaded, &details);
            subject.conceal(&mut sample);
            let wrong = compare(&mut self.references, subject, &extras, &loaded, &mut sample);
            if turn.inputs == 0 && turn.arm == Arm::Mutant && self.wrong_buffers.is_none() {
                self.wrong_buffers = wrong;
            }
            each(sample, details.elements);
        })?;
        self.needs_recheck |= stop.is_some();
        Ok(planned.next().map(|turn| turn.arm).zip(stop))
    }
}

/// The record of one load, so far without its differences.
fn sample(
    turn: &Turn<'_>,
    code: ReadBack,
    purpose: Purpose,
    extras: &Extras,
    loaded: &Loaded,
    details: &Details,
) -> Sample {
    let after_first = &loaded.launches[1..];
    let (times, untimed) = match purpose {
        Purpose::Timing(_) => (after_first.iter().map(|launch| launch.time).collect(), 0),
        Purpose::Screening { .. } | Purpose::Check(_) => (Vec::new(), after_first.len()),
    };
    let written = details.written.iter();
    Sample {
        times,
        untimed,
        uncompared: (extras.watched)
            .map_or(0, |watched| loaded.launches.len().saturating_sub(watched)),
        whole_ns: details.whole_ns.map(|nanoseconds| nanoseconds as f32),
        written: written
            .map(|(name, hash)| (name.clone(), format!("{hash:016x}")))
            .collect(),
        inputs: turn.inputs,
        input_sets: extras.input_sets,
        conditions: extras.conditions.clone(),
        ..Sample::new(turn.arm, code)
    }
}

/// Compares a load's launches as far as the first that differs, and gives that one's buffers.
fn compare(
    references: &mut References,
    subject: &Subject,
    extras: &Extras,
    loaded: &Loaded,
    sample: &mut Sample,
) -> Option<Arc<Snapshot>> {
    let compared = loaded.launches.len() - sample.uncompared;
    for (number, launch) in loaded.launches.iter().enumerate().take(compared) {
        let conditions = extras.conditions_of(number);
        let start = Start {
            inputs: extras.inputs_of(sample.inputs, number),
            poison: conditions.poison,
        };
        let agreement = references.compare(subject, start, &launch.buffers);
        sample.tolerated.extend(agreement.tolerated.iter().cloned());
        if !agreement.differences.is_empty() {
            sample.differences = agreement.differences.clone();
            sample.differed_under = conditions;
            return Some(launch.buffers.clone());
        }
    }
    None
}

fn patch(subject: &Subject, words: &Words) -> Patch {
    let place =
        |(at, word): &(Offset, Word)| (subject.code_range.start + at.0 as usize, word.to_bytes());
    words.iter().map(place).collect()
}
