//! `flipper --help`, with the commands grouped by the user's job.

use clap::Command;

/// Each job, and its commands in the order in which one would use them.
const JOBS: [(&str, &[&str]); 7] = [
    ("Replicate the study", &["replicate", "search", "pool"]),
    ("Audit a driver", &["audit", "compare"]),
    (
        "Test your own kernel or program",
        &["init", "capture", "run"],
    ),
    (
        "Look into a result",
        &["report", "trace", "shrink", "extract"],
    ),
    ("Share results", &["publish", "merge"]),
    (
        "Read and patch machine code",
        &["scan", "explain", "patch", "diff", "probe"],
    ),
    ("Set up", &["doctor", "schema", "completions"]),
];

/// Clap has no headings for subcommands, so their list is written into its template.
pub fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (job, names) in JOBS {
        template += &format!("\n{heading}{job}:{heading:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.cloned().unwrap_or_default();
            template += &format!("  {literal}{name:12}{literal:#} {about}\n");
        }
    }
    template += &format!(
        "\n{heading}Options:{heading:#}\n{{options}}\n\n`flipper COMMAND --help` explains a command."
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    #[test]
    fn every_command_is_listed_under_a_job_and_fits_the_screen() {
        let command = crate::cli::Cli::command();
        let visible = command.get_subcommands().filter(|sub| !sub.is_hide_set());
        let listed = super::JOBS
            .iter()
            .flat_map(|(_, names)| names.iter().copied());
        assert_eq!(
            BTreeSet::from_iter(visible.map(clap::Command::get_name)),
            BTreeSet::from_iter(listed)
        );
        let help = super::grouped(command)
            .term_width(0)
            .render_help()
            .to_string();
        assert!(help.lines().all(|line| line.len() <= 100), "{help}");
    }
}
