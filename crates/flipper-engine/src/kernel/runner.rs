//! Loading and launching copies of one experiment's kernel on the GPU.

use std::collections::BTreeMap;
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_code::memory::reads_local;
use flipper_core::buffer::Difference;
use flipper_core::judge::record::{ReadBack, Sample, Trial};
use flipper_core::plan::Subject;
use flipper_gpu::{
    Details, Extras, Gpu, Inputs, Launch, Load, Loaded, Patch, Region, Snapshot, Stop, StopKind,
};
use flipper_sass::{Offset, Word};
use flipper_stats::{Arm, LAUNCHES};

use super::delivery::{Reading, Words};
use super::route::{Finder, Way};
use crate::instrument::Altered;

/// So many of the words that the driver changed are recorded.
const REWRITTEN_KEPT: usize = 256;
/// Outputs up to this size are compared in about the time that a launch takes.
const QUICK_BYTES: usize = 256 << 10;

pub struct Runner<'a> {
    pub(super) gpu: &'a mut Gpu,
    pub subject: &'a Subject,
    /// The buffers of the original's first launch on each set of inputs.
    references: BTreeMap<usize, Arc<Snapshot>>,
    pub(super) finder: Finder,
    reads_local: bool,
    /// Whether a load has stopped since the original was last checked.
    shaken: bool,
    /// The first buffers that differed from the reference on the experiment's own inputs, since
    /// this was last taken.
    pub deviant: Option<Arc<Snapshot>>,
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
    Screening { hurried: bool },
    /// A warm-up and the timed launches.
    Timing,
    /// The same, with the buffers of only the first so many `compared`.
    TimingOnly { compared: usize },
    /// So many launches for their outputs, going round so many `sets` of inputs from the turn's
    /// on. `written` also asks what else the first one changed.
    Outputs {
        launches: usize,
        sets: usize,
        written: bool,
    },
}

impl<'w> Turn<'w> {
    /// A load of the original, or of `copy` if it is the mutant's turn.
    pub fn of(arm: Arm, copy: &'w Altered) -> Turn<'w> {
        let words = if arm == Arm::Mutant {
            &copy.words[..]
        } else {
            &[]
        };
        Turn {
            arm,
            words,
            inputs: 0,
        }
    }

    pub const ORIGINAL: Turn<'static> = Turn {
        arm: Arm::Original,
        words: &[],
        inputs: 0,
    };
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
            references: BTreeMap::new(),
            finder: Finder::default(),
            reads_local: reads_local(subject.original()),
            shaken: false,
            deviant: None,
        }
    }

    pub fn reference(&self) -> Option<&Snapshot> {
        self.references.get(&0).map(Arc::as_ref)
    }

    /// Whether comparing a launch's buffers can take far longer than the launch.
    pub fn compares_slowly(&self) -> bool {
        let observed = self.subject.job.buffers.iter().filter(|it| it.observed);
        !self.subject.spec.compare.is_empty()
            || observed.map(|it| it.initial.len()).sum::<usize>() > QUICK_BYTES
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
            self.shaken = false;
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
        if !self.shaken {
            return Ok(None);
        }
        if let Way::At(_) = self.finder.way {
            self.locate()?;
        }
        self.shaken = false;
        self.original(1).map(Some)
    }

    /// Launches each mutant once, untimed, as far as the first that stops.
    pub fn screen(
        &mut self,
        mutants: &[Vec<(Offset, Word)>],
        hurried: bool,
        mut each: impl FnMut(Trial),
    ) -> Result<()> {
        let turns = mutants.iter().map(|words| Turn {
            arm: Arm::Mutant,
            words,
            inputs: 0,
        });
        let stop = self.series(
            &Vec::from_iter(turns),
            0,
            Purpose::Screening { hurried },
            |load, _| {
                each(Trial {
                    loads: vec![load],
                    ..Trial::default()
                })
            },
        )?;
        if stop.is_some() {
            each(Trial {
                stop,
                ..Trial::default()
            });
        }
        Ok(())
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
        let (mut extras, mut faithful) = (self.extras(), Vec::new());
        (extras.scratch, extras.untimed, extras.is_tidy) = (true, true, !in_mutant);
        let subject = self.subject;
        let mut comparer = Comparer::new(subject, self.references.get(&0).cloned());
        let stop = self.launch(probed, [1, launches], &extras, |loaded, details| {
            let launches = loaded.launches.iter().zip(details.scratch);
            let same = launches.filter(|(it, _)| comparer.differences(it).is_empty());
            faithful.extend(same.map(|(_, scratch)| scratch.into_vec()));
        })?;
        Ok(stop.is_none().then_some(faithful))
    }

    fn original(&mut self, loads: usize) -> Result<Trial> {
        let mut trial = Trial::default();
        let turns = vec![Turn::ORIGINAL; loads];
        trial.stop = self.series(&turns, 0, Purpose::Timing, |load, _| trial.loads.push(load))?;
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
        self.shaken |= stop.is_some();
        Ok(stop)
    }

    /// Keeps what earlier launches left from helping a load.
    pub(super) fn extras(&self) -> Extras {
        let mut extras = Extras::default();
        (extras.poison_registers, extras.poison_local) = (true, self.reads_local);
        extras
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
        if let Some((_, stop)) = stop.as_ref().filter(|it| it.1.kind == StopKind::Unreadable) {
            self.give_up_way(&stop.cause);
        }
        let loads = samples.into_iter().zip(means);
        loads.for_each(|(sample, means)| each(sample, means));
        Ok(stop)
    }

    fn loads(
        &mut self,
        turns: &[Turn<'_>],
        registers: u32,
        purpose: Purpose,
        mut each: impl FnMut(Sample, Vec<f64>),
    ) -> Result<Option<(Arm, Stop)>> {
        let mut extras = self.extras();
        extras.inputs = turns.iter().map(|turn| turn.inputs).collect();
        let mut address = match &self.finder.way {
            &Way::At(address) => Ok(address),
            Way::Reporter => Err("no copy reported its address".to_owned()),
            Way::Closed(cause) => Err(cause.clone()),
        };
        let (timed, untimed) = match purpose {
            Purpose::Screening { hurried } => {
                extras.overlap_all = hurried;
                (extras.poison_registers, address) =
                    (false, Err("screening does not read it".into()));
                (0, 0)
            }
            Purpose::Timing => {
                extras.times = true;
                (LAUNCHES, 0)
            }
            Purpose::TimingOnly { compared } => {
                (extras.times, extras.watched) = (true, Some(compared));
                (LAUNCHES, 0)
            }
            Purpose::Outputs {
                launches,
                sets,
                written,
            } => {
                (extras.input_sets, extras.written) = (sets, written);
                (0, launches - 1)
            }
        };
        let Runner {
            gpu,
            subject,
            references,
            deviant,
            finder,
            ..
        } = self;
        let load = Load {
            image: &subject.with_registers(registers),
            patches: turns
                .iter()
                .map(|turn| patch(subject, turn.words))
                .collect(),
            launches: 1 + timed + untimed,
            registers,
            read_back: address
                .as_ref()
                .ok()
                .map(|&at| (at, subject.code_range.len())),
        };
        let (mut planned, mut comparers) = (turns.iter(), BTreeMap::new());
        let stop = gpu.load(load, &extras, |loaded, details| {
            let Some(turn) = planned.next() else {
                return;
            };
            let reading = loaded.code.as_deref().map(|found| Reading {
                subject,
                patch: turn.words,
                words: turn.words,
                found,
            });
            let unread = || ReadBack::Unread(address.clone().err().unwrap_or_default());
            let code = reading.as_ref().map_or_else(unread, Reading::state);
            if let Some(reading) =
                reading.filter(|_| turn.words.is_empty() && code != ReadBack::Intact)
            {
                finder.rewritten = reading.rewritten();
            }
            let mut sample = Sample::new(turn.arm, code);
            let compared = extras.watched.unwrap_or(loaded.launches.len());
            sample.uncompared = loaded.launches.len().saturating_sub(compared);
            for (number, launch) in loaded.launches.iter().enumerate().take(compared) {
                let inputs = extras.inputs_of(turn.inputs, number);
                let comparer = comparers.entry(inputs).or_insert_with(|| {
                    let reference = references.entry(inputs).or_insert(launch.buffers.clone());
                    Comparer::new(subject, Some(reference.clone()))
                });
                sample.differences = comparer.differences(launch).to_vec();
                sample.tolerated.extend(comparer.tolerated.iter().cloned());
                if !sample.differences.is_empty() {
                    if turn.inputs == 0 {
                        deviant.get_or_insert_with(|| launch.buffers.clone());
                    }
                    break;
                }
            }
            sample.times = loaded.launches[1..=timed]
                .iter()
                .map(|it| it.time)
                .collect();
            sample.whole_ns = details.whole_ns.map(|it| it as f32);
            sample.written = details
                .written
                .into_iter()
                .map(|(name, hash)| (name, format!("{hash:016x}")))
                .collect();
            (sample.untimed, sample.inputs) = (untimed, turn.inputs);
            sample.input_sets = if turn.inputs > 0 {
                extras.input_sets
            } else {
                0
            };
            each(sample, details.elements);
        })?;
        self.shaken |= stop.is_some();
        Ok(planned.next().map(|turn| turn.arm).zip(stop))
    }
}

/// Holds launches against a reference. Those with the same buffers share them, so most need no
/// comparing.
struct Comparer<'a> {
    subject: &'a Subject,
    reference: Option<Arc<Snapshot>>,
    last: Option<Arc<Snapshot>>,
    differences: Vec<Difference>,
    /// The buffers of the last launch that agree only within their tolerance.
    tolerated: Vec<String>,
}

impl<'a> Comparer<'a> {
    fn new(subject: &'a Subject, reference: Option<Arc<Snapshot>>) -> Comparer<'a> {
        Comparer {
            subject,
            reference,
            last: None,
            differences: Vec::new(),
            tolerated: Vec::new(),
        }
    }

    fn differences(&mut self, Launch { buffers, .. }: &Launch) -> &[Difference] {
        let is_known = self
            .last
            .as_ref()
            .is_some_and(|last| Arc::ptr_eq(last, buffers));
        if let Some(reference) = self.reference.as_ref().filter(|_| !is_known) {
            self.differences = self.subject.differences(reference, buffers);
            let pairs = self
                .subject
                .buffers()
                .zip(reference.iter().zip(buffers.iter()));
            let inexact = pairs.filter(|(it, (a, b))| it.tolerance.is_some() && a != b);
            self.tolerated = inexact.map(|(it, _)| it.name.clone()).collect();
            self.last = Some(buffers.clone());
        }
        &self.differences
    }
}

fn patch(subject: &Subject, words: &Words) -> Patch {
    let place =
        |(at, word): &(Offset, Word)| (subject.code_range.start + at.0 as usize, word.to_bytes());
    words.iter().map(place).collect()
}
