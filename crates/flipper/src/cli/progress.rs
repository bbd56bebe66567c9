//! Showing a run's progress on stderr: a bar on a terminal, and now and then a line in a log file.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use flipper_base::text::printable;
use flipper_engine::{Event, Monitor};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};

/// A log file gets its first line after so long, and each further one after twice the last wait,
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// as far as this.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A monitor that shows progress, until it and its copies are dropped.
pub fn monitor() -> Monitor {
    let style =
        |template| ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    let counting = style("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length()
        .with_style(style("{elapsed} {wide_msg}"))
        .with_finish(ProgressFinish::AndClear);
    let logging = bar.is_hidden().then(|| log_lines(bar.downgrade()));
    let listener = move |event: Event<'_>| {
        let _kept_alive = &logging;
        match event {
            Event::Progress { total: 0, .. } => {}
            Event::Progress { done, total } => {
                if bar.length() != Some(total as u64) {
                    bar.set_style(counting.clone());
                    bar.set_length(total as u64);
                }
                bar.set_position(done as u64);
            }
            Event::Step(step) => bar.set_message(printable(step)),
            Event::Stage(stage) => log::info!("{stage}"),
            _ => {}
        }
    };
    Monitor {
        listener: Arc::new(listener),
        cancelled: super::signals::cancelled(),
    }
}

/// Prints what a hidden bar would show, until the result is dropped.
fn log_lines(bar: WeakProgressBar) -> Sender<()> {
    let (alive, dropped) = mpsc::channel();
    thread::spawn(move || {
        let mut wait = FIRST_WAIT;
        while dropped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout)
            && let Some(bar) = bar.upgrade()
        {
            let count = bar.length().map(|total| (bar.position(), total));
            log::info!("{}", line(bar.elapsed(), count, &bar.message()));
            wait = LONGEST_WAIT.min(2 * wait);
        }
    });
    alive
}

fn line(elapsed: Duration, count: Option<(u64, u64)>, step: &str) -> String {
    let count = count.filter(|&(_, total)| total > 0);
    let count = count.map(|(done, total)| format!("{done} of {total} done"));
    let step = Some(step.to_owned()).filter(|step| !step.is_empty());
    let news = Vec::from_iter(count.into_iter().chain(step)).join("; ");
    let news = if news.is_empty() { "preparing" } else { &news };
    format!("[{} s] {news}", elapsed.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_what_is_known_so_far() {
        let time = Duration::from_millis(15_400);
        assert_eq!(line(time, None, ""), "[15 s] preparing");
        assert_eq!(line(time, Some((0, 0)), "sort"), "[15 s] sort");
        assert_eq!(
            line(time, Some((3, 18)), "sort: controls"),
            "[15 s] 3 of 18 done; sort: controls"
        );
    }
}
