//! Showing a run's progress on stderr.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::{Event, Monitor};
use crate::types::text::printable;

/// A monitor that draws a bar, until it and its copies are dropped.
pub fn monitor() -> Monitor {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length()
        .with_style(style.unwrap_or(ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear);
    let listener = move |event: Event<'_>| match event {
        Event::Progress { done, total } => {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
        Event::Step(step) => bar.set_message(printable(step)),
        Event::Stage(stage) => log::info!("{stage}"),
    };
    Monitor {
        listener: Arc::new(listener),
        cancelled: super::signals::cancelled(),
    }
}
