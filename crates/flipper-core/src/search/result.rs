//! A search's result in words: what `--json` prints, and the limits that go with it.

use flipper_base::error::Exit;
use flipper_base::text::count;
use serde::Serialize;

use super::SearchState;
use crate::exit;
use crate::plan::Backend;

pub const NEEDS_MEANING: &str =
    "To search classes, the model needs a --meaning and code for sm_100 or later.";

#[derive(Serialize)]
pub struct SearchResult {
    pub exit: Exit,
    pub folder: String,
    /// False for a search of release 0.1.2, which kept no hashes and no samples. It decides no claim.
    pub checked: bool,
    pub summary: String,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub state: SearchState,
}

impl SearchResult {
    pub fn new(state: SearchState, folder: String, checked: bool) -> SearchResult {
        let covered = &state.coverage;
        let is_unconfirmed = !state.unconfirmed.is_empty() || covered.mutants.differed > 0;
        let exit = exit::of_search(
            state.findings.len(),
            covered.compared() == 0 || is_unconfirmed,
        );
        let found = match state.findings.len() {
            0 if covered.compared() == 0 => "Nothing could be compared".into(),
            0 if is_unconfirmed => "No confirmed finding".into(),
            0 => "No finding".into(),
            some => count(some, "finding"),
        };
        let summary = format!(
            "{found} in {}, of which {} gave the host's outputs. {} compared, and {} of {} met a split warp.",
            count(covered.programs, "program"),
            covered.agreed,
            count(covered.compared(), "mutant"),
            covered.joins_split,
            count(covered.joins, "join"),
        );
        let mut notes = notes(&state);
        if !checked {
            let note = "This search is unchecked: its release kept no hashes and no samples, so it decides no claim.";
            notes.insert(0, note.into());
        }
        SearchResult {
            checked,
            exit,
            folder,
            summary,
            notes,
            state,
        }
    }
}

fn notes(state: &SearchState) -> Vec<String> {
    let (covered, mutants) = (&state.coverage, &state.coverage.mutants);
    let mut notes = Vec::new();
    let not_run = covered
        .programs
        .saturating_sub(covered.agreed + covered.wrong);
    let example = covered
        .not_run
        .first()
        .map(|first| format!("had no result, such as {first}"));
    let unmodelled = match state.setup.backend {
        Backend::Model => "changed bits that the model ignores",
        Backend::Gpu => "had no result",
    };
    if state.setup.backend == Backend::Model && covered.compared() == 0 {
        notes.push(format!("No mutant was compared. An edit must select an instruction that the programs have. {NEEDS_MEANING}"));
    }
    for (number, noun, what) in [
        (
            not_run,
            "program",
            example.as_deref().unwrap_or("had no result"),
        ),
        (
            covered.unsteady,
            "program",
            "gave other masks from launch to launch, so no mutant of theirs counts",
        ),
        (
            covered.unmodelled,
            "program",
            "could not be followed by the model, so no join of theirs counts as split",
        ),
        (
            state.unconfirmed.len(),
            "program",
            "showed a difference that the whole test did not confirm",
        ),
        (
            mutants.unrepeated,
            "mutant",
            "differed too seldom to blame the change",
        ),
        (
            mutants.withheld,
            "mutant",
            "might not end, and went unlaunched",
        ),
        (
            mutants.undelivered,
            "mutant",
            "did not reach the GPU as written, as the driver changed the code",
        ),
        (
            mutants.unread,
            "mutant",
            "could not be read back from the GPU",
        ),
        (mutants.unmodelled, "mutant", unmodelled),
    ] {
        if number > 0 {
            notes.push(format!("{} {what}.", count(number, noun)));
        }
    }
    notes.push(match state.setup.backend {
        Backend::Gpu => {
            "A search compares outputs and masks, and never time, so it gives no `no-effect`."
                .into()
        }
        Backend::Model => "These are the CPU model's predictions, not hardware results.".into(),
    });
    if state.setup.backend == Backend::Gpu && !state.setup.has_classes() {
        let target = &state.setup.target;
        let control = match state.setup.changes_classes() {
            true => ", so flipping their bits there is a negative control for the method",
            false => "",
        };
        notes.push(format!(
            "This is not a Blackwell result: {target} has no barrier classes{control}."
        ));
    }
    notes
}
