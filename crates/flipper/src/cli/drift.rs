//! Audits, comparisons and histories for a terminal.

use std::collections::HashMap;

use comfy_table::Table;

use crate::cli::output::{self, line};
use crate::cli::summary;
use crate::study::audit::{Audit, Check, Comparison, Kind, ROWS, Reading, Status, limits};
use crate::types::error::Result;
use crate::types::text::{amount, signed};

pub fn audit(audit: &Audit) -> Result<()> {
    let reading = &audit.reading;
    if audit.comparison.is_none() {
        summary::results(&reading.results, &reading.folder, false)?;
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
    if let Some((arm, headline)) = audit.mercury.as_ref().zip(audit.mercury_headline()) {
        findings(&arm.checks)?;
        line(headline)?;
    }
    match &audit.comparison {
        Some(own) => {
            line(format!("{:16} {}", "Bundle", reading.bundle)).and_then(|()| comparison(own))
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
pub fn history(readings: &[Reading], comparisons: &[Comparison]) -> Result<()> {
    let mut bundles = output::table(&[
        "#",
        "bundle",
        "time",
        "GPU",
        "driver",
        "library",
        "against 0",
    ]);
    let outcomes = comparisons.iter().map(Comparison::outcome);
    for (number, (reading, outcome)) in readings
        .iter()
        .zip([String::new()].into_iter().chain(outcomes))
        .enumerate()
    {
        let facts: HashMap<&str, String> = reading.facts().into_iter().collect();
        let [time, gpu, driver, hash] = ["Time", "GPU", "Driver", "SHA-256"]
            .map(|name| facts.get(name).cloned().unwrap_or_default());
        bundles.add_row([
            number.to_string(),
            reading.bundle.clone(),
            time,
            gpu,
            driver,
            format!("{hash:.12}"),
            outcome,
        ]);
    }
    line(bundles.trim_fmt())?;

    // Each row has the gravest status that it met, and its cells.
    let mut rows: Vec<(Status, Vec<String>)> = Vec::new();
    let mut places = HashMap::new();
    for (column, comparison) in comparisons.iter().enumerate() {
        let mut repeats: HashMap<_, usize> = HashMap::new();
        for check in &comparison.checks {
            let key = (&check.subject, check.kind);
            let repeat = *repeats
                .entry(key)
                .and_modify(|seen| *seen += 1)
                .or_default();
            let place = *places.entry((key, repeat)).or_insert_with(|| {
                let mut cells = vec![check.subject.clone(), check.kind_name().into()];
                cells.resize(2 + readings.len(), String::new());
                rows.push((Status::Same, cells));
                rows.len() - 1
            });
            let (gravest, cells) = &mut rows[place];
            *gravest = check.finding.status.min(*gravest);
            let (before, after) = history_cells(check);
            if let Some(before) = before {
                cells[2] = before;
            }
            cells[3 + column] = after;
        }
    }
    rows.retain(|(gravest, cells)| *gravest != Status::Same || !cells[2].is_empty());
    rows.sort_by_key(|&(gravest, _)| gravest);
    let numbers: Vec<String> = (0..readings.len())
        .map(|number| number.to_string())
        .collect();
    let header: Vec<&str> = ["subject", "kind"]
        .into_iter()
        .chain(numbers.iter().map(String::as_str))
        .collect();
    table(
        output::table(&header),
        rows.into_iter().map(|(_, cells)| cells).collect(),
    )?;

    comparisons
        .iter()
        .flat_map(|comparison| &comparison.mixed)
        .try_for_each(line)?;
    limits(readings).into_iter().try_for_each(line)
}

/// The baseline's figure, if the check has one, and the other bundle's figure and status.
fn history_cells(check: &Check) -> (Option<String>, String) {
    let (status, show) = (
        check.finding.status,
        if check.kind == Some(Kind::Effect) {
            signed
        } else {
            amount
        },
    );
    match &check.finding.contrast {
        None => (None, status.name().into()),
        Some(c) if status == Status::Same => (Some(show(c.before)), show(c.after)),
        Some(c) => (
            Some(show(c.before)),
            format!("{} {}", show(c.after), status.name()),
        ),
    }
}
