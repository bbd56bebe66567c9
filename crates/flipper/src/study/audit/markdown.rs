//! An audit's `summary.md`. Whatever flipper did not write itself goes in a code span.

use flipper_base::text::printable_lines;

use super::{Audit, Check, ROWS};

pub fn render(audit: &Audit) -> String {
    let reading = &audit.reading;
    let mut lines = vec![
        "# Driver audit\n".into(),
        format!("**{}**\n", audit.headline()),
    ];
    let fact = |(name, value): (&str, String)| format!("- {name}: {}", span(&value));
    lines.extend(reading.facts().into_iter().map(fact));
    let remark = |text: &str| format!("- {}", span(text));
    lines.extend(audit.programs_headline().map(|text| remark(&text)));
    match audit.comparison() {
        Some(comparison) => {
            lines.push(format!("\n## Against {}\n", span(&comparison.baseline)));
            lines.extend(findings(&comparison.checks));
            lines.extend(comparison.remarks().map(|text| remark(&text)));
        }
        None => {
            lines.push("\n## Verdicts\n".into());
            lines.extend(findings(&reading.result_checks()));
            for (index, experiment) in reading.results.experiments.iter().enumerate() {
                if let Some(why) = &experiment.void {
                    lines.push(item("void", &reading.label(index, None), why));
                }
                for mutant in reading.plan.applying(index) {
                    let result = &reading.results.mutants[mutant.id];
                    let mut verdict = result.verdict.name().to_owned();
                    if let Some(expected) = result.expect.filter(|_| result.met != Some(true)) {
                        verdict += &format!(", expected {}", expected.name());
                    }
                    lines.push(item(
                        &verdict,
                        &reading.label(index, Some(mutant.id)),
                        &result.reason,
                    ));
                }
            }
            lines.extend(
                reading
                    .results
                    .notes
                    .iter()
                    .map(|note| remark(&note.to_string())),
            );
        }
    }
    if let Some((arm, headline)) = audit.history.mercury.as_ref().zip(audit.mercury_headline()) {
        lines.push(format!("\n## Without Mercury sections\n\n{headline}\n"));
        lines.extend(findings(&arm.checks));
    }
    printable_lines(&lines.join("\n")).into_owned() + "\n"
}

fn findings(checks: &[Check]) -> Vec<String> {
    let findings = Check::findings(checks);
    let shown = findings.iter().take(ROWS).map(|check| {
        let title = format!("{}, {}", check.finding.status.name(), check.kind_name());
        item(&title, &check.subject, &check.finding.detail)
    });
    let more = findings.len().saturating_sub(ROWS);
    shown
        .chain((more > 0).then(|| format!("- and {more} more")))
        .collect()
}

fn item(title: &str, subject: &str, detail: &str) -> String {
    format!("- **{title}** {}: {}", span(subject), span(detail))
}

/// A code span on one line, fenced with more backticks than the text has in a row.
fn span(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let padding = if longest > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!(
        "{fence}{padding}{}{padding}{fence}",
        text.replace(char::is_control, " ")
    )
}
