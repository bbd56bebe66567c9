//! Loading and launching copies of one experiment's kernel on the GPU.

use std::collections::BTreeMap;
use std::sync::Arc;

use flipper_gpu::{
    Details, Extras, Gpu, Inputs, Launch, Load, Loaded, Patch, Snapshot, Stop, StopKind,
};
use flipper_sass::{Offset, Word};
use flipper_stats::{Arm, LAUNCHES};

use crate::code::memory::reads_local;
use crate::engine::instrument::{Altered, Locator};
use crate::judge::record::{ReadBack, Sample, Trial};
use crate::plan::Subject;
use crate::types::buffer::Difference;
use crate::types::error::Result;

const BASELINE_LOADS: usize = 8;
/// Of so many loads, the last two are made while another is running.
const OVERLAP_TRIALS: usize = 4;

/// The words that a copy of the kernel has in place of the original's.
type Words = [(Offset, Word)];

pub struct Runner<'a> {
    gpu: &'a mut Gpu,
    pub subject: &'a Subject,
    /// The buffers of the original's first launch on each set of inputs.
    references: BTreeMap<usize, Arc<Snapshot>>,
    /// Where the driver puts the kernel, or why that is unknown.
    address: Result<u64, String>,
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
    pub fn new(gpu: &'a mut Gpu, subject: &'a Subject, fresh: Vec<Inputs>) -> Runner<'a> {
        gpu.prepare_with(subject.job.clone(), fresh);
        Runner {
            gpu,
            subject,
            references: BTreeMap::new(),
            address: Err("the kernel's address is not known yet".into()),
            reads_local: reads_local(subject.original()),
            shaken: false,
            deviant: None,
        }
    }

    pub fn reference(&self) -> Option<&Snapshot> {
        self.references.get(&0).map(Arc::as_ref)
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
        self.shaken = false;
        let trial = self.original(BASELINE_LOADS)?;
        match &trial.stop {
            Some((
                _,
                Stop {
                    kind: StopKind::Unreadable,
                    cause,
                },
            )) => {
                self.address = Err(format!("reading the kernel's address failed: {cause}"));
                self.shaken = false;
                self.original(BASELINE_LOADS)
            }
            _ => Ok(trial),
        }
    }

    /// After a stop, checks the original in the new worker.
    pub fn recheck(&mut self) -> Result<Option<Trial>> {
        if !self.shaken {
            return Ok(None);
        }
        if self.address.is_ok() {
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
    /// stopped. A launch that changed the results is not the kernel's, and is left out.
    pub fn watch(&mut self, probed: &Altered, launches: usize) -> Result<Option<Vec<Vec<u8>>>> {
        let (mut extras, mut faithful) = (self.extras(), Vec::new());
        extras.scratch = true;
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

    /// Finds the kernel's address, and lets loads overlap if that leaves the kernel there.
    fn locate(&mut self) -> Result<()> {
        let Some(locator) = Locator::new(self.subject, self.scratch()?) else {
            self.address =
                Err("the kernel is too short or too old to report its own address".into());
            return Ok(());
        };
        self.gpu.overlap_loads(true);
        let mut reports = self.reports(&locator, OVERLAP_TRIALS)?;
        if reports
            .as_ref()
            .is_ok_and(|all| all.iter().any(|it| *it != all[0]))
        {
            self.gpu.overlap_loads(false);
            reports = self.reports(&locator, 1)?;
        }
        self.address = match reports {
            Ok(reports) => reports
                .first()
                .and_then(|&stored| locator.address(stored))
                .ok_or("a copy patched to report its address reported none".into()),
            Err(Stop { cause, .. }) => {
                self.gpu.overlap_loads(false);
                Err(format!(
                    "a copy patched to report its address failed: {cause}"
                ))
            }
        };
        Ok(())
    }

    /// What a locator stored in each of so many loads.
    fn reports(&mut self, locator: &Locator, loads: usize) -> Result<Result<Vec<u64>, Stop>> {
        let mut reports = Vec::new();
        let stop = self.launch(
            &locator.copy,
            [loads, 1],
            &Extras::default(),
            |loaded, _| reports.extend(loaded.launches.iter().map(|launch| launch.scratch)),
        )?;
        Ok(stop.map_or(Ok(reports), Err))
    }

    /// Makes loads of an instrumented copy, which are not read back.
    fn launch(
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
            read_back: None,
        };
        let stop = self.gpu.load_with(load, extras, each)?;
        self.shaken |= stop.is_some();
        Ok(stop)
    }

    /// Keeps what earlier launches left from helping a load.
    fn extras(&self) -> Extras {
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
        let mut extras = self.extras();
        extras.inputs = turns.iter().map(|turn| turn.inputs).collect();
        let mut address = self.address.clone();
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
        let stop = gpu.load_with(load, &extras, |loaded, details| {
            let Some(turn) = planned.next() else {
                return;
            };
            let mut sample = Sample::new(
                turn.arm,
                match &loaded.code {
                    Some(found) => read_back_state(subject, turn.words, found),
                    None => ReadBack::Unread(address.clone().err().unwrap_or_default()),
                },
            );
            for (number, launch) in loaded.launches.iter().enumerate() {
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

fn read_back_state(subject: &Subject, words: &Words, found: &[u8]) -> ReadBack {
    let mut loaded = subject.original().to_vec();
    for (offset, word) in words {
        loaded[offset.0 as usize..][..Word::BYTES].copy_from_slice(&word.to_bytes());
    }
    if loaded == found {
        return ReadBack::Intact;
    }
    let (mut restored, mut different) = (Vec::new(), Vec::new());
    for ((offset, loaded), (_, original)) in Word::all(&loaded).zip(Word::all(subject.original())) {
        match Word::at(found, offset) {
            Some(found) if found == loaded => {}
            _ if loaded == original && subject.is_relocated(offset) => {}
            Some(found) if found == original => restored.push(offset.0),
            _ => different.push(offset.0),
        }
    }
    match different.first() {
        Some(&first) => ReadBack::Different {
            words: different.len() + restored.len(),
            first,
        },
        None if restored.is_empty() => ReadBack::Intact,
        None => ReadBack::Restored(restored),
    }
}
