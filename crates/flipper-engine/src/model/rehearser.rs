//! How much of a launch the model runs. As the backend it runs all. Beside a GPU it runs a sample of
//! a long launch's blocks, and the rest only for the mutants that need it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use flipper_base::error::{Error, Result};
use flipper_code::sync;
use flipper_core::buffer::Difference;
use flipper_core::judge::record::{Ending, Predicted, Prediction};
use flipper_core::judge::safety::{self, Depth};
use flipper_core::plan::{Backend, Change, Mutant, Plan, Site, Subject};
use flipper_gpu::Region;
use flipper_model::{End, Proof, Run, Schedule, Skeleton};
use flipper_sass::{Offset, Word, op};

use super::launcher::Launcher;
use super::outputs::Outputs;
use super::{Buffers, LEAST_ROOM, Model, too_long};
use crate::Monitor;

/// A launch of up to so many warp instructions is always run whole. A sample has about half as many,
const SHORT_STEPS: u64 = 250_000;
/// and this many blocks.
const SAMPLE_BLOCKS: (u64, u64) = (3, 32);
/// A launch of up to so many is run whole where that could show anything that a sample does not.
const MODEST_STEPS: u64 = 5_000_000;
/// Toward a sample's size and toward that, a product of matrices counts as so many, as it takes as long.
const PRODUCT_STEPS: u64 = 100;
/// The memory for runs at once beside a GPU, where it saves the GPU's time.
const ROOM_BESIDE_GPU: usize = 1 << 30;

pub struct Rehearser<'a> {
    plan: &'a Plan,
    launcher: Launcher<'a>,
    skeleton: Arc<OnceLock<Option<Skeleton>>>,
    /// Only for a long launch, and if the original finished there.
    sample: Option<Original<'a>>,
    whole: OnceLock<Result<Original<'a>, String>>,
    /// The budget for the whole original.
    budget: u64,
    /// How many plain instructions take as long as the first [`SHORT_STEPS`] of a long launch.
    short_effort: u64,
    /// Whether what is recorded of the original is of the whole launch.
    records_whole: bool,
}

/// A model that has run the original.
struct Original<'a> {
    model: Model<'a>,
    prediction: Prediction,
}

impl<'a> Rehearser<'a> {
    pub fn new(
        plan: &'a Plan,
        experiment: usize,
        (subject, regions): (&'a Subject, &'a [Region]),
        monitor: &'a Monitor,
    ) -> Result<Rehearser<'a>> {
        let mut rehearser = Rehearser {
            plan,
            launcher: Launcher {
                monitor: Some(monitor),
                regions,
                ..Launcher::new(subject)
            },
            skeleton: Arc::default(),
            sample: None,
            whole: OnceLock::new(),
            budget: plan.model_budget,
            short_effort: SHORT_STEPS,
            records_whole: true,
        };
        let Some((done, effort)) = rehearser.short_run()? else {
            return Ok(rehearser);
        };
        rehearser.short_effort = effort;
        let blocks = done * SHORT_STEPS / effort / 2;
        rehearser.take_sample(spread(blocks, rehearser.launcher.grid()))?;
        let mutants = || plan.applying(experiment);
        if !mutants().any(|it| rehearser.depth(it, rehearser.proof(it)) == Depth::Whole) {
            rehearser.budget = plan.model_budget.min(MODEST_STEPS);
        }
        // What a class promises is judged by where the original's barriers lapse.
        rehearser.records_whole = mutants().any(|it| {
            rehearser.wants_whole(it, rehearser.proof(it))
                || (rehearser.is_modest() && !it.promises.is_empty())
        }) || rehearser.sample.is_none();
        Ok(rehearser)
    }

    /// The same, with other contents in some buffers.
    pub fn on(&self, inputs: &'a [(usize, Vec<u8>)]) -> Result<Rehearser<'a>> {
        let mut other = Rehearser {
            launcher: Launcher {
                inputs,
                ..self.launcher.clone()
            },
            skeleton: self.skeleton.clone(),
            sample: None,
            whole: OnceLock::new(),
            ..*self
        };
        let sample = self.sample.as_ref();
        other.take_sample(sample.and_then(|it| it.model.launcher.sample.clone()))?;
        Ok(other)
    }

    /// For a long launch beside a GPU, how many blocks end in the steps of a short one, and the
    /// effort of those steps.
    fn short_run(&self) -> Result<Option<(u64, u64)>> {
        if self.plan.backend == Backend::Model || self.budget <= SHORT_STEPS {
            return Ok(None);
        }
        let model = self.model(None, SHORT_STEPS);
        let program = model.program(&model.subject.binary.bytes)?;
        let options = model.options(Schedule::default(), SHORT_STEPS);
        let short = self.launcher.run(&program, options, "the original")?;
        let is_long = matches!(short.run.end, End::OutOfBudget(_));
        let rehearsed = short.rehearsed.filter(|_| is_long);
        Ok(rehearsed.map(|it| (it.blocks, self.effort(&short.run).max(SHORT_STEPS))))
    }

    /// How many plain instructions take as long as a run.
    fn effort(&self, run: &Run) -> u64 {
        let subject = self.launcher.subject;
        let is_product = |at| {
            let word = Word::at(subject.original(), at);
            let name = word.and_then(|it| op::mnemonic(subject.table.target(), it));
            name.is_some_and(|it| it.ends_with("MMA"))
        };
        let weight = |at| if is_product(at) { PRODUCT_STEPS } else { 1 };
        let runs = run.coverage.iter();
        runs.map(|(&at, it)| it.issued * weight(at)).sum()
    }

    fn model(&self, sample: Option<Vec<u64>>, budget: u64) -> Model<'a> {
        let room = match self.plan.backend {
            Backend::Gpu => ROOM_BESIDE_GPU,
            Backend::Model => LEAST_ROOM,
        };
        let launcher = Launcher {
            sample,
            ..self.launcher.clone()
        };
        Model::with(launcher, budget, room)
    }

    /// Runs the original on no more than a `budget`. Its mutants have the plan's.
    fn start(&self, sample: Option<Vec<u64>>, budget: u64) -> Result<Original<'a>> {
        let mut model = self.model(sample, budget);
        let mut prediction = model.original()?;
        if prediction.over_budget && budget < self.plan.model_budget {
            let cause = format!(
                "it is longer than {budget} warp instructions, and no mutant's safety needs more"
            );
            prediction.runs.truncate(1);
            prediction.runs[0].end = Ending::Unmodelled(cause);
        }
        model.budget = self.plan.model_budget;
        Ok(Original { model, prediction })
    }

    fn take_sample(&mut self, blocks: Option<Vec<u64>>) -> Result<()> {
        let start = |blocks| self.start(Some(blocks), self.budget.min(MODEST_STEPS));
        let sample = blocks.map(start).transpose()?;
        self.sample = sample.filter(|it| it.model.steps().is_some());
        Ok(())
    }

    /// The steps of the whole launch, if a run of the sample took so many.
    fn scaled(&self, steps: u64) -> Option<u64> {
        let sampled = self.sample.as_ref()?.prediction.sampled?;
        Some(steps.saturating_mul(sampled.of) / sampled.blocks)
    }

    fn estimate(&self) -> Option<u64> {
        self.scaled(self.sample.as_ref()?.model.steps()?)
    }

    fn is_modest(&self) -> bool {
        let most = MODEST_STEPS * SHORT_STEPS / self.short_effort;
        self.estimate().is_some_and(|it| it <= most)
    }

    /// Whether a run that is estimated at so many steps is not worth beginning.
    fn is_beyond_budget(&self, estimate: Option<u64>) -> bool {
        estimate.is_some_and(|it| it / 2 > self.plan.model_budget)
    }

    fn whole(&self) -> Result<&Original<'a>> {
        let start = || match self.is_beyond_budget(self.estimate()) {
            true => Ok(Original {
                model: self.model(None, 0),
                prediction: Prediction {
                    runs: vec![Predicted {
                        schedule: Schedule::default().to_string(),
                        end: too_long(self.plan.model_budget),
                        steps: 0,
                        lanes: 0,
                        differences: Vec::new(),
                        lapses: Vec::new(),
                    }],
                    over_budget: true,
                    ..Prediction::default()
                },
            }),
            false if self.is_modest() => self.start(None, self.plan.model_budget),
            false => self.start(None, self.budget),
        };
        let whole = self.whole.get_or_init(|| start().map_err(|it| it.message));
        self.launcher.monitor.map_or(Ok(()), Monitor::check)?;
        whole.as_ref().map_err(|it| Error::failed(it.clone()))
    }

    fn recorded(&self) -> Result<&Original<'a>> {
        match &self.sample {
            Some(sample) if !self.records_whole => Ok(sample),
            _ => self.whole(),
        }
    }

    /// Whether the model finished the original, or a sample of it.
    pub fn can_run(&self) -> Result<bool> {
        Ok(self.sample.is_some() || self.whole()?.model.steps().is_some())
    }

    /// The original's buffers, under the first schedule that it finished whole.
    pub fn buffers(&self) -> Result<Option<Buffers>> {
        let outputs = self.whole()?.model.outputs();
        outputs.map(Outputs::to_buffers).transpose()
    }

    /// What the model makes of the original.
    pub fn original(&self) -> Result<Prediction> {
        Ok(self.recorded()?.prediction.clone())
    }

    /// The same, with how that differs from what the GPU gave, if that is known. Other blocks may
    /// add to what a sample wrote, so a sample can only agree.
    pub fn beside(
        &self,
        gpu: &[impl AsRef<[u8]>],
    ) -> Result<(Prediction, Option<Vec<Difference>>)> {
        let (mut original, subject) = (self.recorded()?, self.launcher.subject);
        let gpu = Outputs::borrowing(gpu);
        if let (Some(_), Some(outputs)) = (original.prediction.sampled, original.model.outputs()) {
            let agrees = outputs.are_part_of(subject, &gpu)?;
            if agrees || !self.is_modest() {
                return Ok((original.prediction.clone(), agrees.then(Vec::new)));
            }
            original = self.whole()?;
        }
        let differences = original
            .model
            .outputs()
            .map(|it| gpu.differences(subject, it));
        Ok((original.prediction.clone(), differences.transpose()?))
    }

    /// How often the original ran each instruction, in some blocks at least.
    pub fn runs(&self) -> Option<&BTreeMap<Offset, u64>> {
        let whole = self.whole.get().and_then(|it| it.as_ref().ok());
        let mut originals = whole.into_iter().chain(&self.sample);
        originals.find_map(|it| it.model.runs.as_ref())
    }

    /// The proof that a mutant ends, where a GPU's safety may rest on one.
    fn proof(&self, mutant: &Mutant) -> Option<Proof> {
        let subject = self.launcher.subject;
        let is_sync = |site: &Site| sync::Kind::of(&subject.table, site.before).is_some();
        let may_count = self.sample.is_some() || mutant.sites.iter().all(is_sync);
        if self.plan.backend == Backend::Model || !may_count || !safety::admits_proof(mutant) {
            return None;
        }
        let sites = mutant.sites.iter();
        let edited = sites.filter(|site| site.changes.contains(&Change::Modelled));
        let words = Vec::from_iter(edited.map(|site| (Offset(site.offset), site.after)));
        self.skeleton
            .get_or_init(|| skeleton(subject))
            .as_ref()?
            .prove(&words)
    }

    fn depth(&self, mutant: &Mutant, proof: Option<Proof>) -> Depth {
        safety::depth(mutant, proof, self.plan.allow_unsafe)
    }

    fn wants_whole(&self, mutant: &Mutant, proof: Option<Proof>) -> bool {
        match self.depth(mutant, proof) {
            Depth::Sample => false,
            Depth::WholeIfModest => self.is_modest(),
            Depth::Whole => true,
        }
    }

    /// Runs as much of a mutant as the safety rules need; `None` if the model can say nothing.
    pub fn mutant(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        let proof = self.proof(mutant);
        let Some(sample) = &self.sample else {
            return self.on_whole(mutant, proof, None);
        };
        let sampled = proven(sample.run(mutant)?, proof);
        let runs = || sampled.iter().flat_map(|it| &it.runs);
        let fails = runs().any(|run| matches!(run.end, Ending::Hang(_) | Ending::Fault(_)));
        let is_hazard = sampled.iter().any(|it| !it.hazards.is_empty());
        if fails || is_hazard || !self.wants_whole(mutant, proof) {
            return Ok(sampled);
        }
        let estimate = runs().filter_map(|run| self.scaled(run.steps)).max();
        match self.is_beyond_budget(estimate) {
            true => Ok(sampled.map(over_budget)),
            false => self.on_whole(mutant, proof, sampled),
        }
    }

    /// Before a mutant is called `no-effect`, looks for a race in the blocks that were left out.
    pub fn complete(
        &self,
        mutant: &Mutant,
        known: Option<Prediction>,
    ) -> Result<Option<Prediction>> {
        let is_partial = known.as_ref().is_some_and(|it| it.sampled.is_some());
        match is_partial && self.is_modest() && !mutant.keeps_paths() {
            true => self.on_whole(mutant, self.proof(mutant), known),
            false => Ok(known),
        }
    }

    fn on_whole(
        &self,
        mutant: &Mutant,
        proof: Option<Proof>,
        sampled: Option<Prediction>,
    ) -> Result<Option<Prediction>> {
        let whole = self.whole()?;
        if whole.model.steps().is_some() {
            return Ok(proven(whole.run(mutant)?, proof));
        }
        // An original that hangs or faults in the model gives no ground for anything.
        let is_unknown = |run: &Predicted| matches!(run.end, Ending::Unmodelled(_));
        if self.plan.backend == Backend::Model || !whole.prediction.runs.iter().all(is_unknown) {
            return Ok(None);
        }
        let mut known = sampled.or_else(|| proven(Some(Prediction::default()), proof));
        if whole.prediction.over_budget && self.depth(mutant, proof) == Depth::Whole {
            known = known.map(over_budget);
        }
        Ok(known.filter(|it| it.proven || it.over_budget || !it.runs.is_empty()))
    }
}

impl Original<'_> {
    fn run(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        let image = self.model.subject.patched(&mutant.sites);
        let mut prediction = self.model.mutant(&image, &mutant.sites)?;
        let looks_same = |it: &&mut Prediction| {
            safety::finished(it) && it.runs.iter().all(|run| run.differences.is_empty())
        };
        let is_due = mutant.drops_block_barrier() && self.model.launcher.inputs.is_empty();
        if let Some(prediction) = prediction.as_mut().filter(looks_same).filter(|_| is_due) {
            prediction.conflict = self.model.new_conflict(&image)?;
        }
        Ok(prediction)
    }
}

/// `None` too if the loader writes into the code, as that could be where a call goes.
fn skeleton(subject: &Subject) -> Option<Skeleton> {
    let code = subject.original();
    let is_final = Word::all(code).all(|(at, _)| !subject.is_relocated(at));
    is_final.then(|| Skeleton::new(&subject.table, code, &subject.flow.regions()))?
}

/// Marks a prediction as having a proof, if one counts beside it.
fn proven(prediction: Option<Prediction>, proof: Option<Proof>) -> Option<Prediction> {
    prediction.map(|it| Prediction {
        proven: proof.is_some_and(|proof| safety::proof_counts(proof, &it)),
        ..it
    })
}

fn over_budget(prediction: Prediction) -> Prediction {
    Prediction {
        over_budget: true,
        ..prediction
    }
}

/// About so many blocks of a grid, evenly from its first to its last. `None` if that is most of it.
pub(super) fn spread(wanted: u64, grid: u64) -> Option<Vec<u64>> {
    let count = wanted.clamp(SAMPLE_BLOCKS.0, SAMPLE_BLOCKS.1);
    let block = |at| (u128::from(at) * u128::from(grid - 1) / u128::from(count - 1)) as u64;
    (2 * count <= grid).then(|| Vec::from_iter(BTreeSet::from_iter((0..count).map(block))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use flipper_core::plan::{Prepared, Settings};
    use flipper_core::spec::Spec;

    #[test]
    fn products_of_matrices_make_a_launch_too_long_to_run_whole_unasked() {
        let mut specs = Spec::load_all(&["builtin:branch-load"]).unwrap();
        for kernel in specs.iter_mut().map(|it| &mut it.kernel) {
            kernel.grid = [132, 1, 1];
        }
        let mut prepared = Prepared::kernels(specs, &Settings::default(), None).unwrap();
        prepared.plan.backend = Backend::Gpu;
        let (plan, monitor) = (&prepared.plan, Monitor::default());
        let subjects = prepared.kernel_subjects().iter().enumerate();
        let sampled = subjects.map(|(index, subject)| {
            let model = Rehearser::new(plan, index, (subject, &[]), &monitor).unwrap();
            let mutant = plan.applying(index).next().unwrap();
            let is_sampled =
                |it: &Rehearser<'_>| it.mutant(mutant).unwrap().unwrap().sampled.is_some();
            let fresh = [(1, subject.job.buffers[1].initial.clone())];
            let sampled = is_sampled(&model);
            assert_eq!(is_sampled(&model.on(&fresh).unwrap()), sampled);
            (&subject.spec.kernel.name[..], sampled)
        });
        assert_eq!(
            Vec::from_iter(sampled),
            [
                ("branch_beside_memory", false),
                ("branch_beside_tensor", true)
            ]
        );
    }
}
