//! A search's folder, read back. Each difference is judged again from the run that confirmed it.

use std::path::{Path, PathBuf};

use flipper_base::error::Result;
use flipper_core::Verdict;
use flipper_core::claims::Scorecard;
use flipper_core::plan::Backend;
use flipper_core::search::{
    CUBIN, EXPERIMENT, FindingKind, PTX, RUN, SearchFinding, SearchResult, SearchState, Setup,
};
use flipper_cubin::Cubin;
use flipper_sass::Target;
use flipper_store::bundle::{self, CheckedBundle, SCORECARD};
use flipper_store::envelope::{self, Opened, damaged};

use super::folder::STATE;

/// Where a replication keeps its search.
pub const SEARCH: &str = "search";

pub struct Saved {
    pub folder: PathBuf,
    pub outcome: SearchResult,
}

impl Saved {
    pub fn open(folder: &Path) -> Result<Saved> {
        let opened = envelope::open(folder, &[envelope::FolderKind::Search])?;
        let (path, mut state) = (folder.join(STATE), opened.json::<SearchState>(STATE)?);
        if !adds_up(&state) {
            return Err(damaged(&path, "its counts do not add up"));
        } else if state.setup.backend == Backend::Gpu && state.setup.meaning.is_some() {
            return Err(damaged(&path, "a search on a GPU supposes no meaning"));
        }
        for finding in &mut state.findings {
            check(&opened, &state.setup, finding)?;
            // The stored paths are those of wherever the search ran.
            let own = opened.folder.locate(&finding.program)?;
            let path = |name| own.join(name).display().to_string();
            finding.ptx = path(PTX);
            finding.experiment = finding.experiment.as_ref().map(|_| path(EXPERIMENT));
        }
        Ok(Saved {
            folder: folder.into(),
            outcome: SearchResult::new(state, folder.display().to_string(), opened.has_envelope()),
        })
    }

    /// A replication's search, which must be the one that its scorecard counted.
    pub fn of_replication(bundle: &CheckedBundle) -> Result<Option<Saved>> {
        let scorecard: Option<Scorecard> = bundle.addition(SCORECARD)?;
        let Some(counted) = scorecard.and_then(|scorecard| scorecard.search) else {
            return Ok(None);
        };
        let missing = || damaged(&bundle.folder.join(SEARCH), "this folder is missing");
        let search = Saved::open(&bundle.opened.nested(SEARCH)?.ok_or_else(missing)?)?;
        let SearchState {
            coverage, findings, ..
        } = &search.outcome.state;
        if (coverage.programs, coverage.joins_split, findings.len())
            != (
                counted.programs,
                counted.joins_split,
                counted.findings.len(),
            )
        {
            let how = format!("this is not the search that {SCORECARD} counts");
            return Err(damaged(&search.folder, how));
        }
        Ok(Some(search))
    }
}

/// Holds a finding against its files.
fn check(search: &Opened, setup: &Setup, finding: &SearchFinding) -> Result<()> {
    let own = Path::new(&finding.program);
    if finding.experiment.is_some() {
        let (path, cubin) = (
            search.folder.locate(own.join(CUBIN))?,
            search.read(own.join(CUBIN))?,
        );
        Cubin::parse(&cubin).map_err(|error| damaged(&path, error))?;
    }
    // What hung a GPU was not launched again.
    let was_run = finding.kind == FindingKind::Difference && finding.verdict != Some(Verdict::Hang);
    if !was_run || !search.has_envelope() {
        return Ok(());
    }
    let unconfirmed = || {
        let how = format!(
            "the run of `{}` does not show what it says",
            finding.program
        );
        damaged(&search.folder.path().join(STATE), how)
    };
    let run = search.nested(own.join(RUN))?.ok_or_else(unconfirmed)?;
    let CheckedBundle { plan, results, .. } = bundle::open_finished(&run)?;
    let sm = |target: &str| target.parse().ok().map(|target: Target| target.sm);
    let verdict = results.mutants.first().map(|mutant| mutant.verdict);
    let is_shown = verdict == finding.verdict
        && (plan.backend, &plan.meaning) == (setup.backend, &setup.meaning)
        && plan
            .experiments
            .iter()
            .all(|experiment| sm(&experiment.target) == sm(&setup.target))
        && results.machine() == setup.machine();
    is_shown.then_some(()).ok_or_else(unconfirmed)
}

fn adds_up(state: &SearchState) -> bool {
    let covered = &state.coverage;
    let total = |counts: [usize; 2]| counts[0].checked_add(counts[1]);
    total([covered.agreed, covered.wrong]).is_some_and(|total| total <= covered.programs)
        && total([covered.mutants.same, covered.mutants.differed]).is_some()
        && covered.programs as u64 <= state.next
        && covered.joins_split <= covered.joins
}
