//! Measuring one experiment's images on the GPU.

use std::collections::HashMap;
use std::sync::Arc;

use flipper_gpu::{Gpu, Launch, Load, Snapshot, Stop, StopKind};
use flipper_sass::{Offset, Word};
use flipper_stats::{Arm, Conclusion, LAUNCHES, LOOKS, block_order};

use crate::engine::instrument::{Instrumented, Locator, Prober};
use crate::judge::record::{ReadBack, Sample, Trial};
use crate::plan::{Site, Subject};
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
    /// The buffers of the original's first launch.
    reference: Option<Arc<Snapshot>>,
    /// Where the driver puts the kernel, or why that is unknown.
    address: Result<u64, String>,
    /// Whether a load has stopped since the original was last checked.
    shaken: bool,
    /// The first buffers of the last trial that differed from the reference.
    pub deviant: Option<Arc<Snapshot>>,
}

/// What a timing test needs besides its samples.
#[derive(Clone, Copy)]
pub struct Test {
    pub margin: f64,
    pub comparisons: usize,
}

impl<'a> Runner<'a> {
    pub fn new(gpu: &'a mut Gpu, subject: &'a Subject) -> Runner<'a> {
        gpu.prepare(subject.job.clone());
        let address = Err("the kernel's address is not known yet".into());
        Runner {
            gpu,
            subject,
            reference: None,
            address,
            shaken: false,
            deviant: None,
        }
    }

    pub fn reference(&self) -> Option<&Snapshot> {
        self.reference.as_deref()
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

    /// Loads the original and its `changed` copy in blocks, until the timing test concludes or runs
    /// out. Each comparison of a run needs its own `number`, which with the seed orders its loads.
    pub fn compare(&mut self, changed: &Words, number: u64, test: Test) -> Result<Trial> {
        let mut trial = Trial::default();
        self.deviant = None;
        for look in LOOKS {
            self.extend(&mut trial, changed, number, look)?;
            let timing = trial.timing(test.margin, test.comparisons);
            let concluded = timing.is_none_or(|timing| timing.conclusion != Conclusion::Undecided);
            if concluded
                || trial.stop.is_some()
                || trial.loads.iter().any(|load| !load.differences.is_empty())
            {
                break;
            }
        }
        Ok(trial)
    }

    /// Adds to a trial until it has so many blocks, or stops.
    pub fn extend(
        &mut self,
        trial: &mut Trial,
        changed: &Words,
        number: u64,
        blocks: usize,
    ) -> Result<()> {
        let seed = self.subject.seed;
        let arms =
            (trial.loads.len() / 4..blocks).flat_map(|block| block_order(seed, number, block));
        let series: Vec<_> = arms
            .map(|arm| (arm, if arm == Arm::Mutant { changed } else { &[] }))
            .collect();
        trial.stop = self.series(&series, LAUNCHES, |load| trial.loads.push(load))?;
        Ok(())
    }

    /// Launches each mutant once, untimed, as far as the first that stops.
    pub fn screen(
        &mut self,
        mutants: &[Vec<(Offset, Word)>],
        mut each: impl FnMut(Trial),
    ) -> Result<()> {
        let series: Vec<_> = mutants
            .iter()
            .map(|words| (Arm::Mutant, &words[..]))
            .collect();
        let stop = self.series(&series, 0, |load| {
            each(Trial {
                loads: vec![load],
                stop: None,
            })
        })?;
        if stop.is_some() {
            each(Trial {
                loads: Vec::new(),
                stop,
            });
        }
        Ok(())
    }

    /// For each site, whether it runs in the mutant; `None` where no probe can tell.
    pub fn probe(&mut self, mutant: &[u8], sites: &[Site]) -> Result<Vec<Option<bool>>> {
        let prober = Prober::new(self.subject, mutant);
        let mut seen = HashMap::new();
        let mut ran = Vec::new();
        for site in sites {
            let watched = prober
                .as_ref()
                .and_then(|prober| Some((prober, prober.witness(site)?)));
            let Some((prober, witness)) = watched else {
                ran.push(None);
                continue;
            };
            // One stop is enough: the next probe would meet the same.
            if !seen.contains_key(&witness) && !self.shaken {
                let probe = prober.probe(witness, self.gpu.scratch()?);
                let launch = self.launch(&probe, 1)?.unwrap_or_default().pop();
                // A probe that changes the results is not the mutant, and speaks for nothing.
                let faithful = launch.filter(|launch| self.differences(&launch.buffers).is_empty());
                seen.insert(witness, faithful.map(|launch| launch.scratch != 0));
            }
            ran.push(seen.get(&witness).copied().flatten());
        }
        Ok(ran)
    }

    fn original(&mut self, loads: usize) -> Result<Trial> {
        let mut trial = Trial::default();
        let series = vec![(Arm::Original, &[][..]); loads];
        trial.stop = self.series(&series, LAUNCHES, |load| trial.loads.push(load))?;
        Ok(trial)
    }

    /// Finds the kernel's address, and lets loads overlap if that leaves the kernel there.
    fn locate(&mut self) -> Result<()> {
        let Some(locator) = Locator::new(self.subject, self.gpu.scratch()?) else {
            self.address =
                Err("the kernel is too short or too old to report its own address".into());
            return Ok(());
        };
        self.gpu.overlap_loads(true);
        let mut launches = self.launch(&locator.instrumented, OVERLAP_TRIALS)?;
        let moves =
            |launches: &Vec<Launch>| launches.iter().any(|it| it.scratch != launches[0].scratch);
        if launches.as_ref().is_ok_and(moves) {
            self.gpu.overlap_loads(false);
            launches = self.launch(&locator.instrumented, 1)?;
        }
        self.address = match launches {
            Ok(launches) => launches
                .first()
                .and_then(|launch| locator.address(launch.scratch))
                .ok_or("a copy patched to report its address reported none".into()),
            Err(cause) => {
                self.gpu.overlap_loads(false);
                Err(format!(
                    "a copy patched to report its address failed: {cause}"
                ))
            }
        };
        Ok(())
    }

    /// Launches an image once in each of so many loads, or says why that stopped.
    fn launch(
        &mut self,
        instrumented: &Instrumented,
        loads: usize,
    ) -> Result<Result<Vec<Launch>, String>> {
        let Instrumented { image, registers } = instrumented;
        let load = Load {
            image,
            patches: vec![Vec::new(); loads],
            launches: 1,
            registers: *registers,
            read_back: None,
        };
        let mut launches = Vec::new();
        let stop = self
            .gpu
            .load(load, |loaded| launches.extend(loaded.launches))?;
        self.shaken |= stop.is_some();
        Ok(stop.map_or(Ok(launches), |stop| Err(stop.cause)))
    }

    /// Makes loads, each with a warm-up and so many timed launches, as far as one that stops.
    fn series(
        &mut self,
        series: &[(Arm, &Words)],
        timed: usize,
        mut each: impl FnMut(Sample),
    ) -> Result<Option<(Arm, Stop)>> {
        let Runner {
            gpu,
            subject,
            reference,
            deviant,
            ..
        } = self;
        let address = if timed == 0 {
            Err("screening does not read it".into())
        } else {
            self.address.clone()
        };
        let patch = |words: &Words| {
            words
                .iter()
                .map(|(at, word)| (subject.code_range.start + at.0 as usize, word.to_bytes()))
                .collect()
        };
        let load = Load {
            image: &subject.binary.bytes,
            patches: series.iter().map(|(_, words)| patch(words)).collect(),
            launches: 1 + timed,
            registers: 0,
            read_back: address
                .as_ref()
                .ok()
                .map(|&address| (address, subject.code_range.len())),
        };
        let mut planned = series.iter();
        // Launches with the same buffers share them, so most need no comparing.
        let mut last: Option<(Arc<Snapshot>, Vec<Difference>)> = None;
        let stop = gpu.load(load, |loaded| {
            let Some(&(arm, words)) = planned.next() else {
                return;
            };
            let mut first = Vec::new();
            for Launch { buffers, .. } in &loaded.launches {
                let reference = reference.get_or_insert_with(|| buffers.clone());
                last.take_if(|(known, _)| !Arc::ptr_eq(known, buffers));
                let (_, differences) = last.get_or_insert_with(|| {
                    (buffers.clone(), subject.differences(reference, buffers))
                });
                if !differences.is_empty() {
                    deviant.get_or_insert_with(|| buffers.clone());
                    first.clone_from(differences);
                    break;
                }
            }
            let code = match &loaded.code {
                Some(found) => read_back_state(subject, words, found),
                None => ReadBack::Unread(address.clone().err().unwrap_or_default()),
            };
            let times = loaded
                .launches
                .iter()
                .skip(1)
                .map(|launch| launch.time)
                .collect();
            each(Sample {
                arm,
                times,
                code,
                differences: first,
            });
        })?;
        self.shaken |= stop.is_some();
        Ok(planned.next().map(|&(arm, _)| arm).zip(stop))
    }

    fn differences(&self, buffers: &Snapshot) -> Vec<Difference> {
        self.reference().map_or_else(Vec::new, |reference| {
            self.subject.differences(reference, buffers)
        })
    }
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
