//! A search's page.

use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::text::count;
use flipper_core::judge::record::STAND_IN;
use flipper_core::plan::Backend;
use flipper_report::front::{Front, Item};
use flipper_report::section::{Row, Section, Table};
use flipper_report::{Tone, frame};

use super::Outcome;
use super::coverage::Cell as Covered;
use super::finding::{EXPERIMENT, Finding, PTX};

const COLUMNS: &str = "Of the mutants that were compared with their original, `split` changed a place \
    that lanes came to apart, `watched` one whose join shows in the results, and `broken` made a promise \
    that the run broke. Those `withheld` might not end, and were not launched.";

impl Outcome {
    pub fn front(&self) -> Front {
        let (state, setup) = (&self.state, &self.state.setup);
        let findings = state.findings.iter().map(|it| Item {
            tone: Tone::Changed,
            status: it.verdict.map_or("wrong result", |it| it.name()).into(),
            name: format!(
                "{}: {}",
                it.program,
                it.change.as_deref().unwrap_or("unchanged")
            ),
            detail: it.reason.clone(),
            link: Some(format!("#{}", it.program)),
        });
        let unconfirmed = state.unconfirmed.iter().map(|it| Item {
            tone: Tone::Open,
            status: "unconfirmed".into(),
            name: it.clone(),
            detail: "It differed, but not in the whole test.".into(),
            link: Some("#covered".into()),
        });
        let is_hardware = setup.backend == Backend::Gpu && !setup.machine.starts_with(STAND_IN);
        // The notes end with the one that bears on the whole search.
        let mut limits = self.notes.clone();
        Front {
            title: "Search of generated kernels".into(),
            question: format!(
                "Does this change to GPU machine code alter the outputs of generated kernels, or the \
                 lanes that run together in them? What was changed: {}.{}",
                setup.changes,
                String::from_iter(
                    setup
                        .meaning
                        .iter()
                        .map(|it| format!(" The model supposed that classes mean `{it}`."))
                ),
            ),
            subject: format!(
                "{}; seed {}, compiled by {} for {}",
                setup.machine, setup.seed, setup.compiler, setup.target
            ),
            outcome: self.summary.clone(),
            tone: match self.exit {
                Exit::Done => Tone::well(is_hardware),
                Exit::Inconclusive => Tone::Open,
                Exit::Contradicted => Tone::Changed,
                _ => Tone::Bad,
            },
            limit: limits.pop().unwrap_or_default(),
            attention: findings.chain(unconfirmed).collect(),
            foreseen: Vec::new(),
            other_limits: limits,
        }
    }

    pub fn write_page(&self, folder: &Path) -> Result<()> {
        let mut sections = Vec::from_iter(self.state.findings.iter().map(finding));
        let covered = Table::new(&Covered::TITLES, self.state.coverage.rows().map(Row::of));
        sections.push(Section::new("covered", "What was covered", covered).saying([COLUMNS]));
        frame::write(folder, &self.front(), &sections)
    }
}

fn finding(finding: &Finding) -> Section {
    let sites = finding.sites.iter().map(|it| {
        let [before, after] = [&it.before_text, &it.after_text].map(|text| format!("`{text}`"));
        Row::of([format!("{:#x}", it.offset), before, after])
    });
    let (program, lanes) = (&finding.program, count(finding.lanes as usize, "lane"));
    let mut said = vec![
        finding.reason.clone(),
        match finding.verdict {
            Some(_) => {
                format!("Decided by: the whole test of `flipper run`, on `{program}/{EXPERIMENT}`.")
            }
            None => "Decided by: comparing its outputs with those worked out on the host.".into(),
        },
        format!(
            "It was shrunk from {} lines of PTX to {}, on {lanes}: `{program}/{PTX}`.",
            finding.lines_before, finding.lines
        ),
    ];
    said.extend((finding.repeats > 0).then(|| {
        format!(
            "{} showed the same.",
            count(finding.repeats, "later program")
        )
    }));
    Section::new(
        program,
        program,
        Table::new(&["At", "Before", "After"], sites),
    )
    .saying(said)
}
