//! An audit's `junit.xml`. It has a failure or an error exactly when the exit code is not 0.

use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::printable_lines;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Audit;
use flipper_core::drift::{Check, Finding, Status};

pub fn render(audit: &Audit) -> Result<String> {
    let reading = &audit.reading;
    let mut suite = TestSuite::new("flipper audit");
    for (name, value) in reading.facts() {
        suite.add_property((name, value.as_str()));
    }
    let status = match audit.exit {
        Exit::Done => Status::Same,
        Exit::Contradicted => Status::Drift,
        _ => Status::Inconclusive,
    };
    suite.add_test_case(case("audit", "outcome", status, &audit.headline()));
    let remarks: Vec<String> = match audit.comparison() {
        Some(comparison) => {
            suite.add_test_cases(comparison.checks.iter().map(of_check));
            comparison.remarks().collect()
        }
        None => {
            suite.add_test_cases(expectations(audit));
            suite.add_test_cases(reading.result_checks().iter().map(of_check));
            super::limits([reading])
        }
    };
    let remarks: Vec<String> = remarks
        .into_iter()
        .chain(audit.programs_headline())
        .chain(audit.mercury_headline())
        .collect();
    suite.set_system_out(remarks.join("\n"));
    let mut report = Report::new("flipper");
    report.add_test_suite(suite);
    let xml = report.to_string().map_err(Error::failed)?;
    Ok(printable_lines(&xml).into_owned())
}

fn expectations<'a>(audit: &'a Audit) -> impl Iterator<Item = TestCase> + 'a {
    let (reading, results) = (&audit.reading, &audit.reading.results);
    let voids = results
        .experiments
        .iter()
        .enumerate()
        .filter_map(|(index, experiment)| {
            let why = experiment.void.as_ref()?;
            Some(case(
                "void",
                &reading.label(index, None),
                Status::Inconclusive,
                why,
            ))
        });
    let applying = (0..results.experiments.len()).flat_map(|index| reading.plan.applying(index));
    voids.chain(applying.map(|mutant| {
        let result = &results.mutants[mutant.id];
        let status = match (result.met, result.expect) {
            (Some(true), _) => Status::Same,
            (Some(false), _) => Status::Drift,
            (None, Some(_)) => Status::Inconclusive,
            (None, None) => Status::Unmeasured,
        };
        let expected = result.expect.map_or("nothing", |verdict| verdict.name());
        let detail = format!(
            "{}, with {expected} expected: {}",
            result.verdict.name(),
            result.reason
        );
        case(
            "expectation",
            &reading.label(mutant.experiment, Some(mutant.id)),
            status,
            &detail,
        )
    }))
}

fn of_check(check: &Check) -> TestCase {
    let Finding { status, detail, .. } = &check.finding;
    case(check.kind_name(), &check.subject, *status, detail)
}

fn case(class: &str, name: &str, status: Status, detail: &str) -> TestCase {
    let mut status = match status {
        Status::Same => TestCaseStatus::success(),
        Status::Drift => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::NotRun | Status::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::Unmatched | Status::Unmeasured => TestCaseStatus::skipped(),
    };
    status.set_message(detail);
    let mut case = TestCase::new(name, status);
    case.set_classname(class).set_system_out(detail);
    case
}
