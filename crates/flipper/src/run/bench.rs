//! Measuring one experiment's images on the GPU.

use std::collections::HashMap;
use std::sync::Arc;

use flipper_gpu::{Gpu, Launch, Load, Snapshot, Stop, StopKind};
use flipper_sass::Word;
use flipper_stats::{Arm, Conclusion, LAUNCHES, LOOKS, block_order};

use crate::error::Result;
use crate::instrument::{Instrumented, Prober, Twin};
use crate::observation::{ReadBack, Sample, Trial};
use crate::plan::{Site, Subject};

const BASELINE_LOADS: usize = 8;

pub struct Bench<'a> {
    gpu: &'a mut Gpu,
    pub subject: &'a Subject<'a>,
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

impl<'a> Bench<'a> {
    pub fn new(gpu: &'a mut Gpu, subject: &'a Subject<'a>) -> Bench<'a> {
        gpu.prepare(subject.job.clone());
        let address = Err("the kernel's address is not known yet".into());
        Bench {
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

    /// Loads the original and `changed` in blocks, until the timing test concludes or runs out.
    /// Each comparison of a run needs its own `number`, which with the seed orders its loads.
    pub fn compare(&mut self, changed: &[u8], number: u64, test: Test) -> Result<Trial> {
        let mut trial = Trial::default();
        self.deviant = None;
        for look in LOOKS {
            self.extend(&mut trial, changed, number, look)?;
            let concluded = trial
                .timing(test.margin, test.comparisons)
                .is_none_or(|t| t.conclusion != Conclusion::Undecided);
            if concluded || trial.loads.iter().any(|load| !load.differences.is_empty()) {
                break;
            }
        }
        Ok(trial)
    }

    /// Adds to a trial until it has so many blocks, or stops.
    pub fn extend(
        &mut self,
        trial: &mut Trial,
        changed: &[u8],
        number: u64,
        blocks: usize,
    ) -> Result<()> {
        let subject = self.subject;
        for block in trial.loads.len() / 4..blocks {
            for arm in block_order(subject.spec.measure.seed, number, block) {
                let image = if arm == Arm::Original {
                    &subject.binary.bytes
                } else {
                    changed
                };
                if !self.sample(trial, image, arm)? {
                    return Ok(());
                }
            }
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
                let launch = self.launch_once(&probe)?.ok();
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
        while trial.loads.len() < loads
            && self.sample(&mut trial, &self.subject.binary.bytes, Arm::Original)?
        {}
        Ok(trial)
    }

    fn locate(&mut self) -> Result<()> {
        self.address = match Twin::new(self.subject, self.gpu.scratch()?) {
            None => Err("the kernel is too short or too old to report its own address".into()),
            Some(twin) => match self.launch_once(&twin.instrumented)? {
                Ok(launch) => twin
                    .address(launch.scratch)
                    .ok_or("a copy patched to report its address reported none".into()),
                Err(stop) => Err(format!(
                    "a copy patched to report its address failed: {}",
                    stop.cause
                )),
            },
        };
        Ok(())
    }

    fn launch_once(&mut self, instrumented: &Instrumented) -> Result<Result<Launch, Stop>> {
        let Instrumented { image, registers } = instrumented;
        let loaded = self.gpu.load(Load {
            image,
            launches: 1,
            registers: *registers,
            read_back: None,
        })?;
        self.shaken |= loaded.is_err();
        Ok(loaded.map(|mut loaded| loaded.launches.remove(0)))
    }

    /// Adds one load to the trial, and says whether it ended well.
    fn sample(&mut self, trial: &mut Trial, image: &[u8], arm: Arm) -> Result<bool> {
        let read_back = self
            .address
            .as_ref()
            .ok()
            .map(|&address| (address, self.subject.kernel.code.len()));
        let loaded = match self.gpu.load(Load {
            image,
            launches: 1 + LAUNCHES,
            registers: 0,
            read_back,
        })? {
            Ok(loaded) => loaded,
            Err(stop) => {
                self.shaken = true;
                trial.stop = Some((arm, stop));
                return Ok(false);
            }
        };
        let mut distinct: Vec<&Arc<Snapshot>> = loaded
            .launches
            .iter()
            .map(|launch| &launch.buffers)
            .collect();
        distinct.dedup_by(|a, b| Arc::ptr_eq(a, b));
        self.reference.get_or_insert_with(|| distinct[0].clone());
        let mut compared = distinct
            .into_iter()
            .map(|buffers| (buffers, self.differences(buffers)));
        let differing = compared.find(|(_, differences)| !differences.is_empty());
        let differences = differing.map_or_else(Vec::new, |(buffers, differences)| {
            self.deviant.get_or_insert_with(|| buffers.clone());
            differences
        });
        let code = match (&loaded.code, &self.address) {
            (Some(found), _) => read_back_state(self.subject, self.subject.code(image), found),
            (None, cause) => ReadBack::Unread(cause.clone().err().unwrap_or_default()),
        };
        let times = loaded.launches[1..]
            .iter()
            .map(|launch| launch.time)
            .collect();
        trial.loads.push(Sample {
            arm,
            times,
            code,
            differences,
        });
        Ok(true)
    }

    fn differences(&self, buffers: &Snapshot) -> Vec<crate::buffer::Difference> {
        self.reference().map_or_else(Vec::new, |reference| {
            self.subject.differences(reference, buffers)
        })
    }
}

fn read_back_state(subject: &Subject<'_>, loaded: &[u8], found: &[u8]) -> ReadBack {
    if loaded == found {
        return ReadBack::Intact;
    }
    let (mut restored, mut different) = (Vec::new(), Vec::new());
    for ((offset, loaded), (_, original)) in Word::all(loaded).zip(Word::all(subject.kernel.code)) {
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
