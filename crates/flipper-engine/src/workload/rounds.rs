//! The order of a workload's runs: tracing, calibration, then rounds until each comparison ends.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_base::text::count;
use flipper_core::judge::detects;
use flipper_core::judge::record::Record;
use flipper_core::judge::workload::{ProgramRun, RunFailure, RunStage, Runs, WorkloadPlant};
use flipper_core::plan::Plan;
use flipper_core::plan::copies::{Copies, Variant};
use flipper_core::spec::Workload;
use flipper_gpu::Gpu;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use super::loaded::{self, Delivery};
use super::process::{self, ProcessEnd};
use super::{needs_gpu, outputs, slowdown};
use crate::{Event, Monitor, Recorder, worker};

/// The slowdowns whose cost is measured, as shares of the most that can be planted.
const LADDER: [f64; 4] = [1.0 / 64.0, 1.0 / 16.0, 1.0 / 4.0, 1.0];
const CALIBRATION_ROUNDS: usize = 2;
/// The share of the margin to aim for, which leaves room for the error of a quick measurement.
const AIM: f64 = 0.7;
const ATTEMPTS: usize = 3;
/// The folder of a run's outputs, within that of its evidence.
const OUT: &str = "out";

struct Rounds<'a, 'p> {
    plan: &'p Plan,
    workload: &'a Workload,
    copies: &'a Copies,
    recorder: &'a mut Recorder<'p>,
    monitor: &'a Monitor,
    route: Delivery<'a>,
    /// The outputs of the original's first run.
    baseline: Option<Vec<Vec<u8>>>,
    order: ChaCha8Rng,
    start: Instant,
}

/// Makes every run, within the budget.
pub(crate) fn execute<'p>(
    plan: &'p Plan,
    workload: &Workload,
    copies: &Copies,
    gpu: Option<&mut Gpu>,
    recorder: &mut Recorder<'p>,
    monitor: &Monitor,
) -> Result<()> {
    let (gpu, program) = gpu.zip(plan.workload.as_ref()).ok_or_else(needs_gpu)?;
    recorder.record(Record::Environment(worker::environment(gpu)?))?;
    let mut rounds = Rounds {
        plan,
        workload,
        copies,
        recorder,
        monitor,
        route: Delivery::new(workload, copies, gpu.device().uuid.clone())?,
        baseline: None,
        order: ChaCha8Rng::seed_from_u64(program.seed),
        start: Instant::now(),
    };
    let mutants = rounds.trace()?;
    let plants = rounds.calibrate(&mutants)?;
    rounds.compare(&mutants, plants)
}

impl<'p> Rounds<'_, 'p> {
    fn runs(&self) -> &Runs<'p> {
        self.recorder
            .judge
            .runs()
            .expect("the plan is a workload's")
    }

    /// Traces the original and each mutant once, and gives the mutants that are worth timing.
    fn trace(&mut self) -> Result<Vec<usize>> {
        let mutants = self.plan.mutants.iter();
        let mut ids: Vec<usize> = mutants
            .filter(|mutant| mutant.unrun().is_none())
            .map(|mutant| mutant.id)
            .collect();
        let variants = ids.iter().map(|&id| Variant::Mutant(id));
        let variants = [Variant::Original].into_iter().chain(variants);
        self.perform(
            "tracing",
            variants.map(|variant| (variant, RunStage::Trace)).collect(),
        )?;
        ids.retain(|&id| {
            let trace = self.runs().launch_log(Variant::Mutant(id));
            !trace.is_ok_and(|trace| trace.patched.is_empty())
        });
        // The runs that follow take minutes, which the user may want to save.
        for warning in ids.iter().filter_map(|&id| self.runs().dilution(id)) {
            log::warn!("{warning}");
        }
        Ok(ids)
    }

    /// Times the original, and plants a slowdown within the margin at the sites of each mutant
    /// that might be `no-effect`.
    fn calibrate(&mut self, mutants: &[usize]) -> Result<Vec<usize>> {
        let mut open = mutants.to_vec();
        open.retain(|&id| self.runs().may_be_null(id));
        let rungs = open.iter().flat_map(|&id| LADDER.map(|share| (id, share)));
        let rungs = self.plant(rungs.collect())?;
        let variants: Vec<Variant> = rungs.iter().map(|&rung| Variant::Plant(rung)).collect();
        let rounds =
            (0..CALIBRATION_ROUNDS).flat_map(|_| self.round(&variants, RunStage::Calibration));
        let rounds = rounds.collect();
        self.perform("calibrating", rounds)?;
        variants
            .iter()
            .try_for_each(|&variant| self.copies.discard(variant))?;
        let chosen = open.into_iter().zip(variants.chunks(LADDER.len()));
        let chosen = chosen.filter_map(|(id, ladder)| Some((id, self.share(ladder)?)));
        self.plant(chosen.collect())
    }

    /// The share that should cost what is aimed for. It has to be measured: a stall in a loop
    /// counts many times, and one that other warps fill not at all.
    fn share(&self, ladder: &[Variant]) -> Option<f64> {
        let (original, aim) = (
            self.runs().calibrated(Variant::Original)?,
            AIM * self.runs().margin()?,
        );
        let mut points = vec![(0.0, 0.0)];
        for (share, &rung) in LADDER.into_iter().zip(ladder) {
            points.push((share, (self.runs().calibrated(rung)? - original).max(0.0)));
        }
        let below = points.iter().rposition(|&(_, cost)| cost <= aim)?;
        let (low, cost) = points[below];
        Some(points.get(below + 1).map_or(low, |&(high, dearer)| {
            low + (high - low) * (aim - cost) / (dearer - cost)
        }))
    }

    /// Runs rounds from look to look, each with the comparisons that have not ended.
    fn compare(&mut self, mutants: &[usize], mut plants: Vec<usize>) -> Result<()> {
        let (mut first, mut attempts) = (0, vec![1; plants.len()]);
        let rounds_at_once = self.plan.looks[0];
        while self.goes_on() {
            let mutated = mutants.iter().map(|&id| Variant::Mutant(id));
            let planted = plants.iter().filter(|&&rung| self.is_needed(rung));
            let open = mutated.chain(planted.map(|&rung| Variant::Plant(rung)));
            let open = open
                .chain([Variant::Duplicate])
                .filter(|&variant| !self.runs().is_settled(variant));
            let open: Vec<Variant> = open.collect();
            if open.is_empty() {
                break;
            }
            let rounds = (first..first + rounds_at_once)
                .flat_map(|round| self.round(&open, RunStage::Round(round)));
            let rounds = rounds.collect();
            first += rounds_at_once;
            self.perform(&format!("comparing, to round {first}"), rounds)?;
            for (plant, attempts) in plants.iter_mut().zip(&mut attempts) {
                if *attempts < ATTEMPTS
                    && self.is_needed(*plant)
                    && let Some(next) = self.correction(*plant)
                    && let [next] = self.plant(vec![next])?[..]
                {
                    self.copies.discard(Variant::Plant(*plant))?;
                    (*plant, *attempts) = (next, *attempts + 1);
                }
            }
        }
        Ok(())
    }

    /// Whether the plant's mutant might yet be `no-effect`.
    fn is_needed(&self, plant: usize) -> bool {
        let mutant = self.runs().plants[plant].mutant;
        mutant.is_some_and(|id| self.runs().may_be_null(id))
    }

    /// Another slowdown to try, after one that proved too large or too small.
    fn correction(&self, plant: usize) -> Option<(usize, f64)> {
        let (timing, margin) = (
            self.runs().times(Variant::Plant(plant))?.typical,
            self.runs().margin()?,
        );
        let WorkloadPlant { mutant, share, .. } = &self.runs().plants[plant];
        let factor = (AIM * margin / timing.estimate.max(0.0)).min(4.0);
        let next = (share * factor).min(1.0);
        let failed = self.runs().is_settled(Variant::Plant(plant)) && !detects(&timing, margin);
        (failed && next != *share).then_some(((*mutant)?, next))
    }

    /// The original and these variants in a random order, and then in reverse. The original and
    /// any one of them thus run ABBA or BAAB, by a fair coin.
    fn round(&mut self, variants: &[Variant], stage: RunStage) -> Vec<(Variant, RunStage)> {
        let mut order = [&[Variant::Original], variants].concat();
        order.shuffle(&mut self.order);
        let both_ways = order.iter().chain(order.iter().rev());
        both_ways.map(|&variant| (variant, stage)).collect()
    }

    /// Writes the copies for some slowdowns, each of a mutant and a share, and gives their numbers.
    fn plant(&mut self, wanted: Vec<(usize, f64)>) -> Result<Vec<usize>> {
        if !self.goes_on() {
            return Ok(Vec::new());
        }
        let (plan, copies) = (self.plan, self.copies);
        let with_kernels = wanted
            .into_iter()
            .map(|(id, share)| (id, self.runs().launched(id), share));
        let numbered: Vec<_> = (self.runs().plants.len()..).zip(with_kernels).collect();
        parallel::in_order(
            &numbered,
            |(), (number, (id, kernels, share))| {
                slowdown::write(copies, *number, &plan.mutants[*id], kernels, *share)
            },
            |plant| self.recorder.record(Record::Plant(plant)),
        )?;
        Ok(numbered.iter().map(|(number, _)| *number).collect())
    }

    fn goes_on(&self) -> bool {
        !self.runs().out_of_time
            && !self.runs().is_void()
            && self.runs().undelivered(Variant::Original).is_none()
    }

    /// Makes these runs in order, leaving out those of a variant that is spent.
    fn perform(&mut self, what: &str, mut queue: VecDeque<(Variant, RunStage)>) -> Result<()> {
        if self.goes_on() {
            let (runs, used) = (count(queue.len(), "run"), self.start.elapsed().as_secs());
            let budget = self.workload.budget.as_secs();
            let stage = format!("{used} s of {budget} s: {what}, {runs}");
            self.monitor.tell(Event::Stage(&stage));
        }
        while self.goes_on() && !queue.is_empty() {
            let size = queue.len().min(self.workload.together.unwrap_or(1));
            let wave: Vec<_> = queue.drain(..size).collect();
            self.wave(&wave, &[])?;
            if wave
                .iter()
                .any(|&(variant, _)| self.runs().failure(variant).is_some())
                && self.goes_on()
            {
                self.wave(&[(Variant::Original, RunStage::Recheck)], &[])?;
            }
            let spent = wave
                .iter()
                .map(|&(variant, _)| variant)
                .filter(|&variant| self.runs().is_spent(variant));
            let spent: Vec<Variant> = spent.collect();
            queue.retain(|(variant, _)| !spent.contains(variant));
        }
        Ok(())
    }

    /// Makes runs together. If one is killed from outside they are all made again, unless that one is
    /// among those `killed` before.
    fn wave(&mut self, runs: &[(Variant, RunStage)], killed: &[usize]) -> Result<()> {
        let end = self.start + self.workload.budget;
        if Instant::now() >= end {
            return self.recorder.record(Record::OutOfTime);
        }
        let scratch = self.copies.scratch.path();
        let (mut folders, mut commands) = (Vec::new(), Vec::new());
        for &(variant, stage) in runs {
            let folder = TempDir::new_in(scratch).map_err(|error| Error::file(scratch, error))?;
            let out = folder.path().join(OUT);
            fs::create_dir(&out).map_err(|error| Error::file(&out, error))?;
            commands.push(self.route.command(
                variant,
                folder.path(),
                &out,
                stage == RunStage::Trace,
            ));
            folders.push(folder);
        }
        let turns = self.workload.together.is_some();
        let Some(ended) = process::wave(commands, turns, self.workload.timeout, end, self.monitor)?
        else {
            return self.recorder.record(Record::OutOfTime);
        };
        let news = (0..runs.len()).filter(|at| ended[*at].was_killed && !killed.contains(at));
        if let news @ [_, ..] = &Vec::from_iter(news)[..] {
            log::warn!("a run of the program was killed from outside; trying again");
            return self.wave(runs, &[killed, news].concat());
        }
        for ((&(variant, stage), folder), ended) in runs.iter().zip(&folders).zip(ended) {
            let run = self.observe(variant, stage, folder.path(), ended)?;
            self.recorder.record(Record::Run(run))?;
        }
        Ok(())
    }

    fn observe(
        &mut self,
        variant: Variant,
        stage: RunStage,
        folder: &Path,
        ended: ProcessEnd,
    ) -> Result<ProgramRun> {
        let mutant = match variant {
            Variant::Mutant(id) => self.plan.mutants.get(id),
            _ => None,
        };
        let mut run = ProgramRun {
            variant,
            stage,
            failure: None,
            unmapped: self.route.unmapped(variant, folder),
            times: Vec::new(),
            sha256: Vec::new(),
            differences: Vec::new(),
            unobserved: outputs::unobserved(self.workload, &ended.stdout, &folder.join(OUT)),
            launch_log: (stage == RunStage::Trace).then(|| loaded::launch_log(folder, mutant)),
        };
        match self.results(ended, &folder.join(OUT)) {
            Err(failure) => run.failure = Some(failure),
            Ok((times, contents)) => {
                (run.times, run.sha256) = (times, outputs::sha256(&contents));
                run.differences = self.differences(variant, contents)?;
            }
        }
        Ok(run)
    }

    /// A run's times and outputs.
    fn results(
        &self,
        ended: ProcessEnd,
        out: &Path,
    ) -> Result<(Vec<f64>, Vec<Vec<u8>>), RunFailure> {
        ended.failure.map_or(Ok(()), Err)?;
        let failure = |cause| RunFailure { hang: false, cause };
        let (mut times, stdout) =
            outputs::split_times(self.workload, ended.stdout).map_err(failure)?;
        if times.is_empty() {
            times.push(ended.elapsed.as_secs_f64() * 1e3);
        }
        Ok((
            times,
            outputs::read(self.workload, &stdout, out).map_err(failure)?,
        ))
    }

    /// Compares outputs with the baseline. The bundle keeps that, and a mutant's first that differ.
    fn differences(&mut self, variant: Variant, contents: Vec<Vec<u8>>) -> Result<Vec<String>> {
        let keep = |folder: PathBuf| {
            let mut outputs = self.workload.compare.iter().zip(&contents);
            self.recorder.bundle.map_or(Ok(()), |bundle| {
                outputs.try_for_each(|(output, bytes)| {
                    bundle.keep(&folder.join(&output.name), || Ok(bytes.clone()))
                })
            })
        };
        let Some(baseline) = &self.baseline else {
            if variant == Variant::Original {
                keep("baseline".into())?;
                self.baseline = Some(contents);
            }
            return Ok(Vec::new());
        };
        let pairs = self.workload.compare.iter().zip(baseline).zip(&contents);
        let differences: Vec<String> = pairs
            .filter_map(|((output, original), found)| outputs::difference(output, original, found))
            .collect();
        if let (Variant::Mutant(id), [_, ..]) = (variant, &differences[..]) {
            keep(format!("mutants/{id}").into())?;
        }
        Ok(differences)
    }
}
