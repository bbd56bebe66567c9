//! An audit's `junit.xml`. It has a failure or an error exactly when the exit code is not 0.

use std::path::Path;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::{offsets, printable_lines};
use flipper_core::drift::{DriftCheck, Status};
use flipper_core::judge::MutantResult;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::AuditReport;

impl AuditReport<'_> {
    pub fn junit(&self) -> Result<String> {
        let summary = self.summary(Path::new(crate::HERE));
        let mut suite = TestSuite::new("flipper audit");
        for (name, value) in &self.facts {
            suite.add_property((*name, value.as_str()));
        }
        let status = match self.exit {
            Exit::Done => Status::Same,
            Exit::Contradicted => Status::Drift,
            _ => Status::Inconclusive,
        };
        suite.add_test_case(case("audit", "outcome", status, &summary.outcome));
        let mut remarks = vec![summary.limit];
        remarks.extend(
            summary
                .totals
                .into_iter()
                .chain(summary.other_limits)
                .chain(self.class_warning.clone()),
        );
        match self.history.comparisons.first() {
            Some(comparison) => {
                suite.add_test_cases(comparison.checks.iter().map(of_check));
                let changes = comparison
                    .remarks()
                    .filter(|remark| !self.history.limits.contains(remark));
                remarks.extend(changes);
            }
            None => {
                let voids = self.run.originals.iter().filter_map(|original| {
                    Some(case(
                        "void",
                        &original.title(),
                        Status::Inconclusive,
                        original.void?,
                    ))
                });
                suite.add_test_cases(voids);
                suite.add_test_cases(self.run.mutants().map(|mutant| self.expectation(mutant)));
                suite.add_test_cases(self.result_checks.iter().map(of_check));
            }
        }
        suite.set_system_out(remarks.join("\n"));
        let mut report = Report::new("flipper");
        report.add_test_suite(suite);
        let xml = report.to_string().map_err(Error::failed)?;
        Ok(printable_lines(&xml).into_owned())
    }

    fn expectation(&self, mutant: &MutantResult) -> TestCase {
        let status = match (mutant.met, mutant.expect) {
            (Some(true), _) => Status::Same,
            (Some(false), _) => Status::Drift,
            (None, Some(_)) => Status::Inconclusive,
            (None, None) => Status::Unmeasured,
        };
        let at = offsets(&Vec::from_iter(
            mutant.sites.iter().map(|result| result.site.offset),
        ));
        let name = format!(
            "{}: {} at {at}",
            self.run.original_of(mutant).title(),
            mutant.mutation
        );
        let expected = mutant.expect.map_or("nothing", |verdict| verdict.name());
        let detail = format!(
            "{}, with {expected} expected: {}",
            mutant.verdict.name(),
            mutant.reason
        );
        case("expectation", &name, status, &detail)
    }
}

fn of_check(check: &DriftCheck) -> TestCase {
    case(
        check.kind_name(),
        &check.subject,
        check.finding.status,
        &check.finding.detail,
    )
}

fn case(class: &str, name: &str, status: Status, detail: &str) -> TestCase {
    let mut status = match status {
        Status::Same => TestCaseStatus::success(),
        Status::Drift => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Unmatched | Status::Unmeasured => TestCaseStatus::skipped(),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(detail);
    let mut case = TestCase::new(name, status);
    case.set_classname(class).set_system_out(detail);
    case
}
