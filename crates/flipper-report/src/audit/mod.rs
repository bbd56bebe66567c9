//! The document of an audit, and its `junit.xml`.

mod junit;

use std::collections::BTreeMap;
use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::text::{argument, count};
use flipper_core::drift::{DriftCheck, DriftKind, History, Status};
use flipper_core::judge::Note;

use crate::comparison::{self, DRIFT};
use crate::document::{Document, Item, Next, Row, Section, Summary, Table, Text, Tone};
use crate::miscompiles;
use crate::run::{Expecting, RunReport};

const NO_BASELINE: &str =
    "With no earlier audit to compare, this says nothing of drift. Keep it as a baseline.";
const SUITE: &str = "The suite's mutants are copies of kernels with chosen bits changed. Many are meant to \
    have an effect, and some cannot be settled on this GPU. An audit does not ask what their verdicts are, \
    but whether they are what they were in the baseline.";
/// How the ids of the checks that need no baseline start.
const OWN: &str = "result";

/// What an audit found.
pub struct AuditReport<'a> {
    pub exit: Exit,
    /// The suite's.
    pub run: RunReport<'a>,
    /// With the baseline, if there is one.
    pub history: &'a History,
    /// Whether the driver's code gave the right results. A comparison has these among its own.
    pub result_checks: Vec<DriftCheck>,
    /// A sentence without its full stop, if it did not.
    pub wrong_results: Option<String>,
    /// The machine and its driver, as names and values.
    pub facts: Vec<(&'static str, String)>,
    pub programs: Option<Programs<'a>>,
    /// Whether the driver was given any module of PTX, apart from the generated programs.
    pub has_compiled_ptx: bool,
    /// The driver's error for each module of PTX that it did not compile, by the module's name.
    pub uncompiled: BTreeMap<&'a str, &'a str>,
    /// Why the second series of programs was not run. Its results are in the history.
    pub expressions_left_out: Option<&'a str>,
    /// If the launch of the user's own PTX is still as `init` guessed it.
    pub guesses: Option<&'a Note>,
    /// If the compiler no longer chooses classes by the known rule.
    pub class_warning: Option<String>,
}

/// The generated programs that the driver compiled and the GPU ran.
pub struct Programs<'a> {
    pub compiled: usize,
    /// How many gave the outputs that were worked out on the host.
    pub agreed: usize,
    /// Why none was launched.
    pub left_out: Option<&'a str>,
}

impl Programs<'_> {
    fn sentence(&self) -> Option<String> {
        let programs = count(self.compiled, "generated program");
        match (self.left_out, self.compiled) {
            (Some(why), _) => Some(format!("No generated program was launched: {why}.")),
            (None, 0) => None,
            (None, _) => Some(format!(
                "The driver compiled {programs}, and {} gave the host's outputs.",
                self.agreed
            )),
        }
    }
}

impl AuditReport<'_> {
    /// `shown_as` is how commands name the bundle's folder.
    pub fn document(&self, shown_as: &Path) -> Document {
        let mut sections = match self.history.comparisons.is_empty() {
            true => vec![comparison::findings(
                &self.result_checks,
                OWN,
                "Results of the driver's code",
            )],
            false => comparison::sections(self.history),
        };
        sections.splice(0..0, miscompiles::sections(self.history, true));
        let mercury = self.history.mercury.iter();
        sections.extend(
            mercury.map(|arm| {
                comparison::findings(&arm.checks, "mercury", "Without Mercury sections")
            }),
        );
        let facts = self
            .facts
            .iter()
            .map(|(name, value)| Row::fact(*name, Text::literal(value)));
        sections.push(Section::new("driver", "This driver").table(Table::facts(facts)));
        if self.run.mutants().next().is_some() {
            let suite = Section::new("suite", "The suite's own verdicts").paragraph(SUITE);
            sections.push(suite.paragraphs(self.run.tested_sentence()));
        }
        if !self.is_of_compiler() {
            sections.extend(self.run.sections(Expecting::Effects));
        }
        Document {
            summary: self.summary(shown_as),
            sections,
        }
    }

    pub fn write_page(&self) -> Result<()> {
        self.run.write(|| self.document(Path::new(crate::HERE)))
    }

    /// The text of `summary.md`.
    pub fn markdown(&self) -> String {
        self.document(Path::new(crate::HERE)).markdown()
    }

    fn summary(&self, shown_as: &Path) -> Summary {
        let mut summary = match self.history.comparisons.is_empty() {
            _ if self.is_of_compiler() => self.of_compiler(shown_as),
            true => self.alone(shown_as),
            false => self.against_baseline(),
        };
        summary.title = format!(
            "{} audit",
            if self.is_of_compiler() {
                "Compiler"
            } else {
                "Driver"
            }
        );
        miscompiles::add_to(&mut summary, self.history);
        let left_out = self
            .expressions_left_out
            .map(|why| format!("No generated expression was checked: {why}."));
        summary.totals.extend(left_out);
        summary
            .totals
            .extend(self.programs.as_ref().and_then(Programs::sentence));
        let uncompiled = self.uncompiled.iter();
        summary.totals.extend(
            uncompiled
                .map(|(name, error)| format!("The driver did not compile `{name}.ptx`: {error}.")),
        );
        let mut warn = |status: &str, name: String, link: &str| {
            summary.tone = summary.tone.max(Tone::Open);
            summary.attention.push(Item {
                tone: Tone::Open,
                status: status.into(),
                name,
                detail: String::new(),
                link: Some(link.into()),
            });
        };
        if let Some(warning) = &self.class_warning {
            warn("compiler", warning.clone(), "#driver");
        }
        match (&self.history.mercury, self.mercury_sentence()) {
            (Some(arm), Some(sentence)) if arm.exit != Exit::Done => {
                warn("Mercury", sentence, "#mercury")
            }
            (_, sentence) => summary.totals.extend(sentence),
        }
        summary
    }

    /// Whether it ran no suite.
    fn is_of_compiler(&self) -> bool {
        self.run.plan.experiments.is_empty()
    }

    fn of_compiler(&self, shown_as: &Path) -> Summary {
        let bundles = &self.history.bundles;
        let own = &bundles[bundles.len() - 1];
        let baseline =
            (bundles.len() > 1).then(|| format!(". The baseline: {}", bundles[0].machine));
        let mut limits = Vec::from_iter(self.guesses.map(Note::to_string));
        limits.extend((!own.is_hardware).then(|| miscompiles::MODEL_ONLY.into()));
        limits.push(miscompiles::SAMPLE.into());
        let (checks, id) = match self.history.comparisons.first() {
            Some(comparison) => (&comparison.checks, "check-0"),
            None => (&self.result_checks, OWN),
        };
        let of_own_ptx = checks
            .iter()
            .filter(|check| check.kind != Some(DriftKind::Miscompiles));
        let outcome = match (
            &self.wrong_results,
            of_own_ptx.map(|check| check.finding.status).min(),
        ) {
            (Some(wrong), _) => format!("{wrong}."),
            (None, None) => String::new(),
            (None, Some(Status::Same)) => {
                "Your own PTX gave the outputs of its unoptimised build.".into()
            }
            (None, Some(Status::Drift)) => "The code for your own PTX has drifted.".into(),
            (None, Some(_)) => "Not all of your own PTX could be judged.".into(),
        };
        let files = if self.has_compiled_ptx {
            "EXP.toml "
        } else {
            ""
        };
        let command = format!(
            "flipper audit {files}--compiler PATH --baseline {}",
            argument(shown_as)
        );
        Summary {
            question: "Does this compiler of GPU code produce code that computes the right values?"
                .into(),
            subject: own.machine.clone() + &baseline.unwrap_or_default(),
            outcome,
            tone: comparison::tone(self.exit, false),
            limit: limits.remove(0),
            other_limits: limits,
            attention: comparison::items(checks, id),
            next: vec![Next::new("For another release", command)],
            ..Summary::default()
        }
    }

    fn alone(&self, shown_as: &Path) -> Summary {
        let mut summary = self.run.summary(Expecting::Effects);
        summary.question =
            "Does this GPU driver pass flipper's suite of kernels and mutants, which are \
            copies with chosen bits changed? Does the code that it compiles give the right results?"
                .into();
        summary.outcome = self.outcome_alone();
        summary.tone = comparison::tone(self.exit, false);
        summary
            .attention
            .splice(0..0, comparison::items(&self.result_checks, OWN));
        let of_run = std::mem::replace(&mut summary.limit, NO_BASELINE.into());
        summary.other_limits.insert(0, of_run);
        // A baseline of the user's own kernels shares nothing with the standard suite.
        let mut cases = self.run.plan.experiments.iter();
        let own = match cases.find(|case| case.built_in().is_none()) {
            Some(case) if case.recorded.is_some() => "CAPTURE ",
            Some(_) => "EXP.toml ",
            None => "",
        };
        let command = format!("flipper audit {own}--baseline {}", argument(shown_as));
        summary.next = vec![Next::new("After the next driver update", command)];
        summary
    }

    fn outcome_alone(&self) -> String {
        let results = self.run.results;
        let is_told = |check: &&DriftCheck| check.kind == Some(DriftKind::Miscompiles);
        let checks = Vec::from_iter(
            self.result_checks
                .iter()
                .filter(|check| !is_told(check))
                .cloned(),
        );
        let exit = flipper_core::exit::of_lone_audit(results.exit, &checks);
        let found = match (&self.wrong_results, exit) {
            (Some(wrong), _) => wrong,
            _ if !results.finished => "The audit is not finished",
            (_, Exit::Void) => "The original or a control failed, so the audit is void",
            (_, Exit::Contradicted) => "An expectation was contradicted",
            (_, Exit::Inconclusive) if results.exit == exit => "An expectation was left open",
            (_, Exit::Inconclusive) => "Some of the driver's code could not be judged",
            _ => "No expectation was contradicted",
        };
        match self.run.plan.format {
            1 => format!("{found}. Its release kept any drift only in summary.md."),
            _ => format!("{found}. With no --baseline, drift was not looked for."),
        }
    }

    fn against_baseline(&self) -> Summary {
        let mut summary = comparison::summary(self.history);
        summary.question = format!(
            "Did the GPU driver change anything since an earlier audit, the baseline? {DRIFT}"
        );
        if let (Some(wrong), [comparison]) = (&self.wrong_results, &self.history.comparisons[..]) {
            summary.outcome = format!("{wrong}. {}.", comparison.outcome());
        }
        summary.attention.splice(0..0, self.run.voids());
        summary
    }

    /// What the run without Mercury sections showed.
    fn mercury_sentence(&self) -> Option<String> {
        let arm = self.history.mercury.as_ref()?;
        let answer = match (arm.drift.is_empty(), arm.exit) {
            (false, _) => "changed the results",
            (true, Exit::Done) => "changed nothing that was measured",
            (true, _) => "gave no clear answer",
        };
        Some(format!(
            "Removing the Mercury sections {answer}. {}",
            comparison::totals(&arm.checks).join(" ")
        ))
    }
}
