//! The experiment file of a recorded launch.

use std::time::Duration;

use flipper_base::text::printable;
use flipper_code::source::SourceLines;
use flipper_core::recording::Launch;
use flipper_core::spec::Measure;
use flipper_engine::capture::NewExperiment;
use flipper_sass::Table;

use crate::study::init::{class_changes, sync_proposals};

/// The most of a kernel's name that is shown.
const NAME_CHARACTERS: usize = 100;

pub struct Wishes {
    /// Whether each sync is switched off too.
    pub syncs: bool,
    pub timeout: Duration,
}

pub fn text(launch: &NewExperiment<'_>, wishes: &Wishes) -> String {
    let &NewExperiment {
        id,
        name,
        cubin,
        kernel,
    } = launch;
    let name: String = printable(name).chars().take(NAME_CHARACTERS).collect();
    let mut text = format!(
        "# A launch of {name}, recorded by `flipper capture`.\n\n\
         [kernel]\nlaunch = \"{}\"\n\n\
         [measure]\nmargin = {{ percent = 5 }}  # The smallest change in time that counts\n",
        Launch::file(id).display()
    );
    if wishes.timeout != Measure::default().timeout {
        text += &format!(
            "timeout = \"{}\"\n",
            humantime::format_duration(wishes.timeout)
        );
    }
    let Some(table) = Table::for_target(cubin.target()) else {
        return text
            + &format!(
                "\n# flipper cannot patch code for {}, so only the original runs.\n",
                cubin.target()
            );
    };
    let changes = class_changes(&table, kernel.code);
    if changes.is_empty() {
        text += "\n# The kernel has no convergence barrier.\n";
    }
    text.extend(changes.iter().map(|it| format!("\n{it}\n")));
    let lines = || SourceLines::of_kernel(cubin, kernel, None);
    let proposals = wishes
        .syncs
        .then(|| sync_proposals(&table, kernel, &lines()));
    text.extend(proposals.flatten().map(|it| format!("\n{it}")));
    text
}
