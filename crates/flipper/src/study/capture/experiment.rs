//! The experiment file of a recorded launch.

use std::time::Duration;

use flipper_base::text::printable;
use flipper_code::source::SourceLines;
use flipper_core::recording::RecordedLaunch;
use flipper_core::spec::{Measure, write};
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
    let margin = write::inline([("percent", 5.into())]);
    let mut measure = vec![(
        "margin",
        write::remarked(margin, "The smallest change in time that counts"),
    )];
    if wishes.timeout != Measure::default().timeout {
        measure.push((
            "timeout",
            humantime::format_duration(wishes.timeout)
                .to_string()
                .into(),
        ));
    }
    let mut text = [
        write::comment(&format!(
            "A launch of {name}, recorded by `flipper capture`."
        )),
        write::table(
            "kernel",
            [(
                "launch",
                RecordedLaunch::file(id).display().to_string().into(),
            )],
        ),
        write::table("measure", measure),
    ]
    .join("\n");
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
    text.extend(changes.iter().map(|change| format!("\n{change}\n")));
    let lines = || SourceLines::of_kernel(cubin, kernel, None);
    let proposals = wishes
        .syncs
        .then(|| sync_proposals(&table, kernel, &lines()));
    text.extend(proposals.flatten().map(|proposal| format!("\n{proposal}")));
    text
}
