//! The result of a run: `verdicts.json`, and what `--json` prints.

use flipper_base::error::Exit;
use flipper_sass::{Table, Target};
use flipper_stats::Timing;
use serde::Serialize;

use super::evidence::Evidence;
use super::limits::Limits;
use super::note::{Note, Study};
use super::outcome::{Gap, Outcome};
use super::program::ProgramResult;
use super::promise::PromiseResult;
use super::sync::SyncResult;
use super::times::OtherTiming;
use crate::buffer::Difference;
use crate::judge::record::{Coverage, Ending, Environment, Probed};
use crate::plan::{Backend, Mutant, PlannedRecording, Rules, Shard, Site};
use crate::recording::Replayed;
use crate::spec::SweptValues;
use crate::{Channel, Ground, Machine, Verdict, exit};

#[derive(Debug, Serialize)]
pub struct Results {
    pub format: u32,
    pub rules: Rules,
    pub backend: Backend,
    pub shard: Option<Shard>,
    /// As it was before the first launch.
    pub environment: Option<Environment>,
    pub exit: Exit,
    /// Whether the run came to its end, and was not cancelled or killed.
    pub finished: bool,
    /// The limits of the result, which go wherever it is quoted.
    pub notes: Vec<Note>,
    /// The subject is either these kernels, or that program.
    pub experiments: Vec<ExperimentResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadResult>,
    /// The answer for a captured program as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<ProgramResult>,
    pub mutants: Vec<MutantResult>,
    /// The map of a sweep over bits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bits: Vec<super::BitResult>,
    /// Each GPU's state, before its first launch and after its last.
    #[serde(skip)]
    pub environments: Vec<Environment>,
    /// Whether an original stopped working after a fault or a hang.
    #[serde(skip)]
    pub gpu_is_unsound: bool,
}

#[derive(Debug, Serialize)]
pub struct WorkloadResult {
    pub name: String,
    pub target: String,
    /// Why nothing measured can be relied on.
    pub void: Option<String>,
    pub runs: usize,
    /// The original's typical time, the margin and their unit.
    pub time: Option<f64>,
    pub margin: Option<f64>,
    pub unit: String,
    pub quiet: Option<Timing>,
}

#[derive(Debug, Serialize)]
pub struct ExperimentResult {
    pub name: String,
    pub case: SweptValues,
    pub kernel: String,
    pub target: String,
    /// Why nothing measured here can be relied on.
    pub void: Option<String>,
    /// The original's median time, the margin and their unit. The model gives none.
    pub time: Option<f64>,
    pub margin: Option<f64>,
    pub unit: Option<&'static str>,
    pub quiet: Option<Timing>,
    /// The last attempt at the sensitivity control.
    pub planted: Option<Timing>,
    pub model: Option<BaselineInModel>,
    /// If its syncs were switched off.
    #[serde(flatten)]
    pub analysis: Option<super::races::Analysis>,
    /// For a launch that was recorded in a program, what its capture says,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<PlannedRecording>,
    /// and how this run's original compares with the program's, if that can be checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<Replayed>,
    #[serde(skip)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
pub struct BaselineInModel {
    /// `finished` if it did under any schedule.
    pub end: Ending,
    /// If these figures are of some blocks only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<super::record::Sampled>,
    pub instructions: u64,
    /// The mean number of lanes that an instruction was issued for.
    pub active_lanes: f64,
    pub approximate: bool,
    /// How other schedules' results differ.
    pub schedule_dependence: Option<String>,
    /// How its result differs from the GPU's.
    pub disagreement: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct MutantResult {
    pub id: usize,
    pub experiment: usize,
    pub mutation: String,
    pub verdict: Verdict,
    pub reason: String,
    pub expect: Option<Verdict>,
    /// Whether the verdict is the expected one. Only a GPU can settle that.
    pub met: Option<bool>,
    /// Where an effect showed.
    pub channels: Vec<Channel>,
    pub differences: Vec<Difference>,
    pub timing: Option<Timing>,
    /// The further measures of time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_timings: Vec<OtherTiming>,
    /// Whether the model gets other results under a schedule that the GPU did not take.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub race: bool,
    /// The last attempt at the sensitivity control that it rests on.
    pub planted: Option<Timing>,
    pub bound: Option<Bound>,
    pub evidence: Option<Evidence>,
    pub model: Option<Forecast>,
    /// For a change of class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promise: Option<PromiseResult>,
    /// For a sync that is switched off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncResult>,
    pub sites: Vec<SiteResult>,
    /// Whether all that kept it from `no-effect` is that no planted slowdown was detected anywhere.
    #[serde(skip)]
    pub lacks_control: bool,
    /// Whether every check of its outputs and masks was made, and left no doubt.
    #[serde(skip)]
    pub same_results: bool,
    #[serde(skip)]
    pub outcome: Outcome,
}

/// What a `no-effect` claims.
#[derive(Debug, Serialize)]
pub struct Bound {
    /// The typical time changed by less than this.
    pub margin: f64,
    pub unit: String,
    #[serde(flatten)]
    pub matched: Matched,
    /// What it covers, and the rest.
    pub covers: Vec<Place>,
    pub leaves_out: Vec<Place>,
    /// The first rules stated none.
    #[serde(flatten)]
    pub limits: Option<Limits>,
}

/// How often the mutant gave the original's outputs and masks.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Matched {
    Launches(usize),
    Runs(usize),
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Place {
    /// A site, by its offset.
    Site(u32),
    /// A workload's kernel, by its name.
    Kernel(String),
}

/// The model's verdict on a mutant.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub verdict: Verdict,
    pub reason: String,
    pub schedule_dependent: bool,
    /// How the GPU contradicted it.
    pub disagreement: Option<String>,
    /// With no GPU, for a flip of a class: each meaning that it would reveal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reveals: Option<Vec<Revealed>>,
}

/// The model's verdict on a flip of a class, supposing that classes have one meaning.
#[derive(Clone, Debug, Serialize)]
pub struct Revealed {
    pub meaning: String,
    pub verdict: Verdict,
    pub reason: String,
    pub in_every_schedule: bool,
}

#[derive(Debug, Serialize)]
pub struct SiteResult {
    #[serde(flatten)]
    pub site: Site,
    pub ran: Option<bool>,
    /// What `ran` rests on.
    pub shown_by: Option<Backend>,
    /// Whether lanes came apart to a join, or elsewhere whether the warp was split.
    pub split: Option<bool>,
    /// For a barrier or a sync, whether lanes came apart to it or to its region's join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub met_split: Option<bool>,
    /// What a probe saw on the GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probed: Option<Probed>,
    /// The last delay that was planted beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planted: Option<SiteControl>,
    pub coverage: Option<Coverage>,
    /// Whether it is a barrier or a sync, which does nothing unless the warp splits.
    #[serde(skip)]
    pub needs_split: bool,
    /// Whether lanes wait for each other here.
    #[serde(skip)]
    pub is_join: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SiteControl {
    /// About how long the delay was.
    pub cycles: u64,
    /// By how much it showed, in the experiment's unit, if it did.
    pub showed: Option<f64>,
}

impl Results {
    /// Why each part that is void is so.
    pub fn voids(&self) -> impl Iterator<Item = &String> {
        let kernels = self.experiments.iter().map(|experiment| &experiment.void);
        kernels
            .chain(self.workload.iter().map(|workload| &workload.void))
            .flatten()
    }

    /// Whether a real GPU ran it.
    pub fn is_hardware(&self) -> bool {
        self.machine().ground() == Ground::Hardware
    }

    pub fn machine(&self) -> Machine {
        Machine::of(self.environment.as_ref())
    }

    /// Makes these the results of a run that stopped before its end, whatever rules judge it.
    pub fn mark_unfinished(&mut self) {
        let mut not_run = 0;
        for mutant in self
            .mutants
            .iter_mut()
            .filter(|mutant| !mutant.outcome.was_run())
        {
            (mutant.verdict, mutant.met) = (Verdict::NotRun, None);
            not_run += 1;
        }
        self.stop(Note::Unfinished { not_run });
    }

    /// Makes these the results of a study that was stopped before its end.
    pub fn mark_stopped(&mut self, study: Study) {
        self.stop(Note::Stopped(study));
    }

    fn stop(&mut self, why: Note) {
        self.finished = false;
        self.notes.push(why);
        self.exit = exit::of_run(self);
    }

    /// Whether the GPU that ran it has barrier classes.
    pub fn has_classes(&self) -> bool {
        let gpu = self
            .environment
            .iter()
            .map(|environment| Target::new(environment.device.sm));
        gpu.filter_map(Table::for_target)
            .any(|table| table.has_classes())
    }

    /// The mutant with this id, unless it is another shard's.
    pub fn mutant(&self, id: usize) -> Option<&MutantResult> {
        let place = self.mutants.binary_search_by_key(&id, |mutant| mutant.id);
        Some(&self.mutants[place.ok()?])
    }
}

impl MutantResult {
    /// Whether it is expected to do something, which shows that the run can see that.
    pub fn is_positive_control(&self) -> bool {
        use Verdict::{Effect, Fault, Hang, Rejected};
        matches!(self.expect, Some(Effect | Fault | Hang | Rejected))
    }

    /// A result with no measurement behind it.
    pub fn bare(mutant: &Mutant, verdict: Verdict, reason: String) -> MutantResult {
        let site = |site: &Site| SiteResult {
            site: site.clone(),
            ran: None,
            shown_by: None,
            split: None,
            met_split: None,
            probed: None,
            planted: None,
            coverage: None,
            needs_split: false,
            is_join: false,
        };
        MutantResult {
            id: mutant.id,
            experiment: mutant.experiment,
            mutation: mutant.mutation.clone(),
            sync: SyncResult::untried(mutant, &reason),
            verdict,
            reason,
            expect: mutant.expect,
            met: None,
            channels: Vec::new(),
            differences: Vec::new(),
            timing: None,
            other_timings: Vec::new(),
            race: false,
            lacks_control: false,
            same_results: false,
            planted: None,
            bound: None,
            evidence: None,
            model: None,
            promise: PromiseResult::new(mutant, None),
            sites: mutant.sites.iter().map(site).collect(),
            outcome: Outcome::absent(Gap::NotRun),
        }
    }
}

impl SiteResult {
    /// Whether, by the model's counts, the change had a chance to show.
    pub fn ran_in(&self, coverage: &Coverage) -> bool {
        coverage.enabled > 0 || (!self.site.gated && coverage.issued > 0)
    }

    /// Takes what the model saw of this site.
    pub fn cover(&mut self, coverage: &Coverage) {
        (self.ran, self.shown_by) = (Some(self.ran_in(coverage)), Some(Backend::Model));
        // Records from before 0.2 have only the mutant's counts, where a join that is off merges nothing.
        let in_mutant = match self.is_join && coverage.enabled > 0 {
            true => coverage.joined > 0,
            false => coverage.split > 0,
        };
        self.split = Some(
            coverage
                .met_split
                .filter(|_| self.is_join)
                .unwrap_or(in_mutant),
        );
        self.coverage = Some(coverage.clone());
    }
}

/// Whether the warp was split at the sites that ran, where that is known.
/// If some are joins, they alone say: a BSSY runs before the warp splits.
pub fn was_split(sites: &[SiteResult]) -> Option<bool> {
    let ran = || sites.iter().filter(|site| site.ran == Some(true));
    let joins = ran().any(|site| site.is_join);
    ran()
        .filter(|site| site.is_join == joins)
        .filter_map(|site| site.split)
        .max()
}
