//! The short search of generated programs that a replication includes.

use std::time::Duration;

use flipper_base::error::Result;
use flipper_core::claims::{Scorecard, SearchSummary};
use flipper_core::exit;
use flipper_core::plan::Settings;
use flipper_engine::Engine;

use crate::study::campaign::Finished;
use crate::study::search::{Changes, SEARCH, Search};

const PROGRAMS: u64 = 200;
/// For the search, unless it is given a count, and again for shrinking what it finds.
const TIME: Duration = Duration::from_secs(3);

/// Searches into `search/` within the run's bundle, and adds the result to the scorecard.
/// A change of class that shows on a GPU also sets the scorecard's exit code.
pub fn add(
    scorecard: &mut Scorecard,
    engine: &mut Engine,
    programs: Option<u64>,
    settings: &Settings,
    run: &Finished,
) -> Result<()> {
    let search = Search {
        seed: settings.seed.unwrap_or_default(),
        programs: programs.or(Some(PROGRAMS)),
        time: programs.is_none().then_some(TIME),
        shrink_time: TIME,
        shard: None,
        changes: Changes::Classes,
        maker: None,
        keep_going: false,
    };
    let out = run.folder.join(SEARCH);
    let monitor = engine.monitor().clone();
    let outcome = match engine.gpu.is_some() || settings.meaning.is_some() {
        true => search.on(engine, settings, Some(&out), &monitor),
        false => Ok(Err("without --meaning the model ignores the classes".into())),
    };
    // The claims have been measured, so no failure here may lose the scorecard.
    monitor.check()?;
    let outcome = match outcome.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(outcome) => outcome,
        Err(why) => {
            let note = format!("There was no search of generated programs: {why}.");
            scorecard.notes.push(note);
            return Ok(());
        }
    };
    let state = &outcome.state;
    let mut note = format!("A short search of generated programs: {}", outcome.summary);
    note.extend(
        state
            .findings
            .iter()
            .map(|finding| format!(" In {}, {}.", finding.file(), finding.reason)),
    );
    scorecard.notes.push(note);
    scorecard.search = Some(SearchSummary {
        programs: state.coverage.programs,
        joins_split: state.coverage.joins_split,
        findings: state
            .findings
            .iter()
            .map(|finding| finding.file().clone())
            .collect(),
    });
    scorecard.exit = exit::of_replication(scorecard.exit, scorecard.weigh(&outcome));
    Ok(())
}
