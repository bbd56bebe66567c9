//! Audits, comparisons and histories for a terminal.

use comfy_table::Table;
use flipper_base::error::Result;

use crate::cli::output::{self, line};
use crate::cli::summary;
use crate::study::audit::{Audit, Check, Comparison, Described, History, ROWS};

pub fn audit(audit: &Audit) -> Result<()> {
    let reading = &audit.reading;
    summary::front(&audit.front())?;
    if audit.comparison().is_none() {
        summary::verdicts(&reading.results, &reading.folder, false)?;
        line("")?;
    }
    for (name, value) in reading.facts() {
        line(format!("{name:16} {value}"))?;
    }
    for module in reading.audit.iter().flat_map(|audit| &audit.compiled) {
        if let Some(error) = &module.error {
            line(format!(
                "The driver did not compile {}.ptx: {error}",
                module.name
            ))?;
        }
    }
    audit.programs_headline().into_iter().try_for_each(line)?;
    if let Some((arm, headline)) = audit.history.mercury.as_ref().zip(audit.mercury_headline()) {
        findings(&arm.checks)?;
        line(headline)?;
    }
    match audit.comparison() {
        Some(own) => {
            line(format!("{:16} {}", "Bundle", reading.bundle))?;
            summary::page(&reading.folder)?;
            comparison(own)
        }
        None => findings(&reading.result_checks()).and_then(|()| line(audit.headline())),
    }
}

pub fn comparison(comparison: &Comparison) -> Result<()> {
    line(format!(
        "\n{} against {}",
        comparison.bundle, comparison.baseline
    ))?;
    findings(&comparison.checks)?;
    comparison.remarks().try_for_each(line)?;
    line(&comparison.summary)
}

fn findings(checks: &[Check]) -> Result<()> {
    let rows = Check::findings(checks).into_iter().map(|check| {
        let cells = [
            check.finding.status.name(),
            check.kind_name(),
            &check.subject,
            &check.finding.detail,
        ];
        cells.map(str::to_owned).into()
    });
    table(
        output::table(&["status", "kind", "subject", "why"]),
        rows.collect(),
    )
}

fn table(mut table: Table, rows: Vec<Vec<String>>) -> Result<()> {
    let more = rows.len().saturating_sub(ROWS);
    if !rows.is_empty() {
        table.add_rows(rows.into_iter().take(ROWS));
        line(format!("\n{}", table.trim_fmt()))?;
    }
    match more {
        0 => line(""),
        _ => line(format!("{more} more are in the output of --json.\n")),
    }
}

/// Each bundle's driver and outcome, then each figure and each drift from bundle to bundle.
pub fn history(history: &History) -> Result<()> {
    let mut bundles = output::table(&Described::TITLES);
    bundles.add_rows(history.outcomes());
    line(bundles.trim_fmt())?;
    let titles = history.trend_titles();
    let trends = output::table(&Vec::from_iter(titles.iter().map(String::as_str)));
    table(
        trends,
        history.trends().into_iter().map(|it| it.cells).collect(),
    )?;
    let mut mixed = history.comparisons.iter().flat_map(|it| &it.mixed);
    mixed.try_for_each(line)?;
    history.limits.iter().try_for_each(line)
}
