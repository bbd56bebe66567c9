//! How much of a launch the model runs: a sample of its blocks, or all of them.
//!
//! As the backend it runs all. Beside a GPU it starts a long launch on a small sample, and goes on
//! for the mutants whose safety or whose null needs more.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use flipper_base::error::{Error, Result};
use flipper_core::buffer::Difference;
use flipper_core::judge::races::Analysis;
use flipper_core::judge::record::{Ending, Predicted, Prediction};
use flipper_core::judge::safety;
use flipper_core::plan::{Backend, Change, Experiment, ModelEffort, Mutant, Plan, Subject};
use flipper_core::spec::Observe;
use flipper_gpu::Region;
use flipper_model::{End, Proof, Rehearsed, Run, Schedule, Skeleton};
use flipper_sass::{Offset, Word, op};

use super::blocks::{self, BlockSample};
use super::launcher::ModelLauncher;
use super::outputs::Outputs;
use super::{Buffers, Model, too_long};
use crate::Monitor;

pub struct Rehearser<'a> {
    plan: &'a Plan,
    experiment: &'a Experiment,
    effort: ModelEffort,
    launcher: ModelLauncher<'a, 'static>,
    skeleton: Arc<OnceLock<Option<Skeleton>>>,
    /// Evenly spaced blocks. Only for a long launch, and if the original finished there.
    sample: Option<Original<'a>>,
    /// Blocks that take every path, for a launch that is too long to search whole.
    by_path: Lazy<Option<Original<'a>>>,
    whole: Lazy<Original<'a>>,
    /// The budget for the whole original.
    budget: u64,
    /// The steps of a modest launch of this kernel, whose instructions may be slow to model.
    modest_steps: u64,
    /// Whether what is recorded of the original is of the whole launch.
    records_whole: bool,
    /// The experiment's mutants that switch syncs off. If it has any, its original is analysed.
    syncs: Vec<&'a Mutant>,
    analysis: Lazy<Analysis>,
}

/// A model that has run the original.
struct Original<'a> {
    model: Model<'a>,
    prediction: Prediction,
    /// For blocks that were chosen by their paths, the run of all blocks that showed those.
    survey: Option<Run>,
}

/// Work that the first thread to need it does for all.
struct Lazy<T>(OnceLock<Result<T, String>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Lazy(OnceLock::new())
    }
}

impl<'a> Rehearser<'a> {
    pub fn new(
        plan: &'a Plan,
        experiment: usize,
        (subject, regions): (&'a Subject, &'a [Region]),
        monitor: &'a Monitor,
    ) -> Result<Rehearser<'a>> {
        let (effort, mutants) = (plan.effort().model, || plan.applying(experiment));
        let mut rehearser = Rehearser {
            plan,
            experiment: &plan.experiments[experiment],
            effort,
            launcher: ModelLauncher {
                monitor: Some(monitor),
                regions,
                ..ModelLauncher::new(subject)
            },
            skeleton: Arc::default(),
            sample: None,
            by_path: Lazy::default(),
            whole: Lazy::default(),
            budget: plan.model_budget,
            modest_steps: effort.modest_steps,
            records_whole: true,
            syncs: mutants().filter(|mutant| mutant.off.is_some()).collect(),
            analysis: Lazy::default(),
        };
        let Some(start) = rehearser.start_of_long_launch()? else {
            return Ok(rehearser);
        };
        let weight = rehearser.weight(&start.run).max(effort.short_steps);
        rehearser.modest_steps = effort.modest_steps * effort.short_steps / weight;
        let [fewest, most] = effort.sample_blocks;
        let count = (start.blocks * effort.short_steps / weight / 2).clamp(fewest, most);
        rehearser.take_sample(BlockSample::even(count, rehearser.launcher.grid()))?;

        let needs_whole = mutants().any(|mutant| rehearser.needs_whole(mutant));
        if !needs_whole && rehearser.syncs.is_empty() {
            rehearser.budget = plan.model_budget.min(effort.modest_steps);
        }
        // What a class promises is judged by where the original's barriers lapse.
        let gains = |mutant: &Mutant| {
            !mutant.promises.is_empty() || !safety::is_settled(mutant, rehearser.proof(mutant))
        };
        rehearser.records_whole = needs_whole
            || rehearser.sample.is_none()
            || (rehearser.is_modest() && (!rehearser.syncs.is_empty() || mutants().any(gains)));
        Ok(rehearser)
    }

    /// The same, with other contents in some buffers.
    pub fn on(&self, inputs: &'a [(usize, Vec<u8>)]) -> Result<Rehearser<'a>> {
        let mut other = Rehearser {
            launcher: ModelLauncher {
                inputs,
                ..self.launcher.clone()
            },
            skeleton: self.skeleton.clone(),
            sample: None,
            by_path: Lazy::default(),
            whole: Lazy::default(),
            syncs: Vec::new(),
            analysis: Lazy::default(),
            ..*self
        };
        let sample = self.sample.as_ref();
        other.take_sample(sample.and_then(|sample| sample.model.launcher.sample.clone()))?;
        Ok(other)
    }

    /// For a long launch beside a GPU, as much of it as a short launch has.
    fn start_of_long_launch(&self) -> Result<Option<Rehearsed>> {
        if self.plan.backend == Backend::Model || self.budget <= self.effort.short_steps {
            return Ok(None);
        }
        let start = self.run_once(self.launcher.clone(), self.effort.short_steps)?;
        Ok(start.filter(|start| matches!(start.run.end, End::OutOfBudget(_))))
    }

    /// The original under the first schedule.
    fn run_once(
        &self,
        launcher: ModelLauncher<'a, 'static>,
        budget: u64,
    ) -> Result<Option<Rehearsed>> {
        let model = self.model(None, budget);
        let program = model.program(&model.subject.binary.bytes)?;
        let options = model.options(Schedule::default());
        Ok(launcher.run(&program, options, "the original")?.rehearsed)
    }

    /// How many plain instructions take as long as a run.
    fn weight(&self, run: &Run) -> u64 {
        let subject = self.launcher.subject;
        let weight = |at| {
            let word = Word::at(subject.original(), at);
            match word.and_then(|word| op::mnemonic(subject.table.target(), word)) {
                Some(name) if name.ends_with("MMA") => self.effort.product_steps,
                _ => 1,
            }
        };
        let all = run.coverage.iter();
        all.map(|(&at, seen)| seen.issued * weight(at)).sum()
    }

    fn model(&self, sample: Option<BlockSample>, budget: u64) -> Model<'a> {
        let room = match self.plan.backend {
            Backend::Gpu => self.effort.room_beside_gpu,
            Backend::Model => self.effort.least_room,
        };
        let launcher = ModelLauncher {
            sample,
            ..self.launcher.clone()
        };
        Model::with(launcher, self.effort, budget, room)
    }

    /// Runs the original on no more than a `budget`. Its mutants have the plan's.
    fn start(&self, sample: Option<BlockSample>, budget: u64) -> Result<Original<'a>> {
        let mut model = self.model(sample, budget);
        let mut prediction = model.original()?;
        if prediction.over_budget && budget < self.plan.model_budget {
            prediction.runs.truncate(1);
            prediction.runs[0].end = Ending::Unmodelled(format!(
                "it is longer than {budget} warp instructions, and no mutant's safety needs more"
            ));
        }
        model.budget = self.plan.model_budget;
        Ok(Original {
            model,
            prediction,
            survey: None,
        })
    }

    fn take_sample(&mut self, sample: Option<BlockSample>) -> Result<()> {
        let budget = self.budget.min(self.effort.modest_steps);
        let started = sample.map(|sample| self.start(Some(sample), budget));
        self.sample = started.transpose()?.filter(Original::has_finished);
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
        (self.estimate()).is_some_and(|steps| steps <= self.modest_steps)
    }

    /// Whether a run that is estimated at so many steps is not worth beginning.
    fn is_beyond_budget(&self, estimate: Option<u64>) -> bool {
        estimate.is_some_and(|steps| steps / 2 > self.plan.model_budget)
    }

    fn once<'s, T>(&self, lazy: &'s Lazy<T>, work: impl FnOnce() -> Result<T>) -> Result<&'s T> {
        let done = lazy.0.get_or_init(|| work().map_err(|error| error.message));
        self.launcher.monitor.map_or(Ok(()), Monitor::check)?;
        done.as_ref()
            .map_err(|message| Error::failed(message.clone()))
    }

    fn whole(&self) -> Result<&Original<'a>> {
        self.once(&self.whole, || {
            match self.is_beyond_budget(self.estimate()) {
                true => Ok(Original::too_long(self.model(None, self.plan.model_budget))),
                false if self.is_modest() => self.start(None, self.plan.model_budget),
                false => self.start(None, self.budget),
            }
        })
    }

    /// Runs a long launch once, to see which paths its blocks take, and chooses a modest number of
    /// them. `None` if it does not finish, or if those blocks take other paths on their own.
    fn choose_by_path(&self) -> Result<Option<Original<'a>>> {
        let survey = |sample| {
            let launcher = ModelLauncher {
                sample,
                notes_paths: true,
                ..self.launcher.clone()
            };
            let run = self.run_once(launcher, self.plan.model_budget)?;
            Ok::<_, Error>(run.filter(|survey| survey.run.end == End::Finished))
        };
        let Some(whole) = survey(None)? else {
            return Ok(None);
        };
        let grid = self.launcher.grid();
        let wanted = self.modest_steps.saturating_mul(grid) / whole.run.steps.max(1);
        let sample = BlockSample::by_path(&whole.paths, wanted, grid);
        let part = survey(Some(sample.clone()))?;
        if !part.is_some_and(|part| blocks::covers(&part.paths, &whole.paths)) {
            return Ok(None);
        }
        let mut original = self.start(Some(sample), self.plan.model_budget)?;
        original.survey = Some(whole.run);
        Ok(Some(original).filter(Original::has_finished))
    }

    /// The original on blocks that cover the launch, unless that is beyond the model's budget.
    fn covering(&self) -> Result<Option<&Original<'a>>> {
        let is_long = self.sample.is_some() && !self.is_modest();
        if is_long && self.is_beyond_budget(self.estimate()) {
            return Ok(None);
        }
        if is_long && let Some(by_path) = self.once(&self.by_path, || self.choose_by_path())? {
            return Ok(Some(by_path));
        }
        Ok(Some(self.whole()?).filter(|whole| whole.has_finished()))
    }

    fn recorded(&self) -> Result<&Original<'a>> {
        match &self.sample {
            Some(sample) if !self.records_whole => Ok(sample),
            _ => self.whole(),
        }
    }

    /// An original's prediction, with the analysis if the experiment switches syncs off, or if its
    /// outputs depend on the schedule.
    fn to_record(&self, original: &Original<'a>) -> Result<Prediction> {
        let is_recorded = self.launcher.subject.recording().is_some();
        let mut differences = (original.prediction.runs.iter()).flat_map(|run| &run.differences);
        let may_race = !is_recorded
            && differences
                .any(|found| self.experiment.role(&found.buffer) == Some(Observe::Output));
        let analyse = || {
            let recorded = self.recorded()?;
            // A program has too many launches to run each of them whole unasked.
            let is_enough = self.records_whole || is_recorded || self.syncs.is_empty();
            let widest = match is_enough {
                true => Some(recorded).filter(|recorded| recorded.has_finished()),
                false => self.covering()?,
            };
            let analysed = widest.or(self.sample.as_ref()).unwrap_or(recorded);
            (analysed.model).analysis(&self.syncs, analysed.survey.as_ref())
        };
        let analysis = match self.syncs.is_empty() && !may_race {
            true => None,
            false => Some(self.once(&self.analysis, analyse)?.clone()),
        };
        Ok(Prediction {
            analysis,
            ..original.prediction.clone()
        })
    }

    /// Whether the model finished the original, or a sample of it.
    pub fn can_run(&self) -> Result<bool> {
        Ok(self.sample.is_some() || self.whole()?.has_finished())
    }

    /// The original's buffers, under the first schedule that it finished whole.
    pub fn buffers(&self) -> Result<Option<Buffers>> {
        let outputs = self.whole()?.model.outputs();
        outputs.map(Outputs::to_buffers).transpose()
    }

    /// What the model makes of the original.
    pub fn original(&self) -> Result<Prediction> {
        self.to_record(self.recorded()?)
    }

    /// Runs the whole launch early where [`Rehearser::beside`] will ask for it: a sample cannot agree
    /// with the GPU if the other blocks' atomics add to its outputs.
    pub fn anticipate_whole(&self) -> Result<()> {
        let subject = self.launcher.subject;
        let is_atomic = |&at: &Offset| {
            let word = Word::at(subject.original(), at);
            let name = word.and_then(|word| op::mnemonic(subject.table.target(), word));
            matches!(name, Some("REDG" | "ATOMG"))
        };
        let has_atomics = self.runs().is_some_and(|runs| runs.keys().any(is_atomic));
        if self.is_modest() && has_atomics && subject.recording().is_none() {
            self.whole()?;
        }
        Ok(())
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
                return Ok((self.to_record(original)?, agrees.then(Vec::new)));
            }
            original = self.whole()?;
        }
        let outputs = original.model.outputs();
        let differences = outputs.map(|outputs| gpu.differences(subject, outputs));
        Ok((self.to_record(original)?, differences.transpose()?))
    }

    /// How often the original ran each instruction, in some blocks at least.
    pub fn runs(&self) -> Option<&BTreeMap<Offset, u64>> {
        let whole = self.whole.0.get().and_then(|whole| whole.as_ref().ok());
        let mut originals = whole.into_iter().chain(&self.sample);
        let first = originals.find_map(|original| original.model.first.as_ref())?;
        Some(&first.issued)
    }

    /// The skeleton and a mutant's words, where a GPU's safety may rest on a proof.
    fn provable(&self, mutant: &Mutant) -> Option<(&Skeleton, Vec<(Offset, Word)>)> {
        if self.plan.backend == Backend::Model || !safety::admits_proof(mutant) {
            return None;
        }
        let skeleton = self
            .skeleton
            .get_or_init(|| skeleton(self.launcher.subject));
        let sites = mutant.sites.iter();
        let edited = sites.filter(|site| site.changes.contains(&Change::Modelled));
        let words = edited.map(|site| (Offset(site.offset), site.after));
        Some((skeleton.as_ref()?, words.collect()))
    }

    /// The proof that holds on any grid and any input.
    fn proof(&self, mutant: &Mutant) -> Option<Proof> {
        let (skeleton, words) = self.provable(mutant)?;
        skeleton.prove(&words)
    }

    fn needs_whole(&self, mutant: &Mutant) -> bool {
        safety::needs_whole_run(mutant, self.proof(mutant), self.plan.allow_unsafe)
    }

    /// Runs as much of a mutant as the safety rules need; `None` if the model can say nothing.
    pub fn mutant(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        let Some(sample) = &self.sample else {
            return self.on_whole(mutant, None);
        };
        let sampled = self.run_on(sample, mutant)?;
        let runs = || sampled.iter().flat_map(|sampled| &sampled.runs);
        let fails = runs().any(|run| matches!(run.end, Ending::Hang(_) | Ending::Fault(_)));
        let is_hazard = sampled.iter().any(|sampled| !sampled.hazards.is_empty());
        let goes_on = match self.is_modest() {
            true => !safety::is_settled(mutant, self.proof(mutant)),
            false => self.needs_whole(mutant),
        };
        if fails || is_hazard || !goes_on {
            return Ok(sampled);
        }
        match self.is_beyond_budget(runs().filter_map(|run| self.scaled(run.steps)).max()) {
            true => Ok(sampled.map(over_budget)),
            false => self.on_whole(mutant, sampled),
        }
    }

    /// Before a null, looks for a race in the blocks that were left out.
    pub fn complete(
        &self,
        mutant: &Mutant,
        known: Option<Prediction>,
    ) -> Result<Option<Prediction>> {
        let is_open = |known: &Prediction| known.sampled.is_some() && known.conflict.is_none();
        if mutant.keeps_paths() || !known.as_ref().is_some_and(is_open) {
            return Ok(known);
        }
        match self.covering()? {
            Some(covering) => self.run_on(covering, mutant),
            None => Ok(known),
        }
    }

    fn on_whole(&self, mutant: &Mutant, sampled: Option<Prediction>) -> Result<Option<Prediction>> {
        let whole = self.whole()?;
        if whole.has_finished() {
            return self.run_on(whole, mutant);
        }
        // An original that hangs or faults in the model gives no ground for anything.
        let is_unknown = |run: &Predicted| matches!(run.end, Ending::Unmodelled(_));
        if self.plan.backend == Backend::Model || !whole.prediction.runs.iter().all(is_unknown) {
            return Ok(None);
        }
        let unrun = || safety::with_proof(Prediction::default(), self.proof(mutant));
        let mut known = sampled.unwrap_or_else(unrun);
        known.over_budget |= whole.prediction.over_budget && self.needs_whole(mutant);
        let says_something = known.cannot_hang || known.over_budget || !known.runs.is_empty();
        Ok(says_something.then_some(known))
    }

    fn run_on(&self, original: &Original<'a>, mutant: &Mutant) -> Result<Option<Prediction>> {
        let Some(mut prediction) = original.model.mutant(mutant)? else {
            return Ok(None);
        };
        if self.plan.backend == Backend::Model && !self.plan.screen {
            prediction.revealing = original.model.revealing(mutant)?;
        }
        let mut proof = self.proof(mutant);
        // A race is safe to launch only with a proof, so one is sought for this launch alone.
        if prediction.conflict.is_some()
            && prediction.sampled.is_none()
            && !proof.is_some_and(|proof| proof.keeps_addresses)
            && let Some((skeleton, words)) = self.provable(mutant)
            && let Some(known) = original.model.known_races()?
        {
            let narrow = skeleton.prove_for_launch(&words, |load| known.reads_only_inputs(load));
            proof = narrow.or(proof);
        }
        Ok(Some(safety::with_proof(prediction, proof)))
    }
}

impl<'a> Original<'a> {
    /// One that was not begun, as it would pass the model's budget.
    fn too_long(model: Model<'a>) -> Original<'a> {
        let run = Predicted {
            schedule: Schedule::default().to_string(),
            end: too_long(model.budget),
            steps: 0,
            lanes: 0,
            differences: Vec::new(),
            lapses: Vec::new(),
        };
        let prediction = Prediction {
            runs: vec![run],
            ..over_budget(Prediction::default())
        };
        Original {
            model,
            prediction,
            survey: None,
        }
    }

    fn has_finished(&self) -> bool {
        self.model.steps().is_some()
    }
}

/// `None` too if the loader writes into the code, as that could be where a call goes.
fn skeleton(subject: &Subject) -> Option<Skeleton> {
    let code = subject.original();
    let is_final = Word::all(code).all(|(at, _)| !subject.is_relocated(at));
    is_final.then(|| Skeleton::new(&subject.table, code, &subject.flow.regions()))?
}

fn over_budget(prediction: Prediction) -> Prediction {
    Prediction {
        over_budget: true,
        ..prediction
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flipper_core::plan::{Prepared, Settings};
    use flipper_core::spec::Spec;

    #[test]
    fn products_of_matrices_make_a_launch_too_long_to_run_whole_unasked() {
        let mut specs = Spec::load_all(&["builtin:branch-load"]).unwrap();
        for kernel in specs.iter_mut().map(|spec| &mut spec.kernel) {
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
                |model: &Rehearser<'_>| model.mutant(mutant).unwrap().unwrap().sampled.is_some();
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

    /// Only block 777 of `hidden_race` races, and it runs the same instructions as the others.
    #[test]
    fn a_launch_too_long_to_search_whole_is_searched_in_blocks_chosen_by_their_paths() {
        let file = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../flipper/tests/fixtures/sizes/hidden-race.toml"
        );
        let specs = Spec::load_all(&[file]).unwrap();
        let mut prepared = Prepared::kernels(specs, &Settings::default(), None).unwrap();
        let mut effort = prepared.plan.effort().clone();
        (effort.model.short_steps, effort.model.modest_steps) = (2_000, 10_000);
        (prepared.plan.backend, prepared.plan.effort) = (Backend::Gpu, Some(effort));
        let (plan, monitor) = (&prepared.plan, Monitor::default());
        let launch = (&prepared.kernel_subjects()[0], &[][..]);
        let model = Rehearser::new(plan, 0, launch, &monitor).unwrap();

        let sampled = model.mutant(&plan.mutants[0]).unwrap().unwrap();
        assert!(!sampled.covers_launch() && sampled.conflict.is_none());
        let covered = model.complete(&plan.mutants[0], Some(sampled));
        let covered = covered.unwrap().unwrap();
        let blocks = covered.sampled.unwrap();
        assert!(blocks.by_path && blocks.blocks < blocks.of / 2);
        assert!(covered.conflict.is_some());
    }
}
