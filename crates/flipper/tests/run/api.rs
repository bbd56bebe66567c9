//! The Rust interface, on the model.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use flipper::{Event, Run};

use crate::*;

fn experiment() -> String {
    TWO_WAY.replace("{arch}", "sm_90")
        + &mutation("0x340, 0x350, 0x360", "flip = [33]\nscope = 'site'")
}

#[test]
fn a_run_in_memory_gives_the_commands_verdicts_with_its_progress_and_writes_nothing() {
    let lab = Lab::without_gpu();
    let files = || fs::read_dir(lab.path("")).unwrap().count();
    let (before, events) = (files(), Arc::new(Mutex::new(Vec::new())));
    let heard = events.clone();
    let run = Run::in_memory(experiment(), lab.path("unwritten.toml")).on_event(move |event| {
        if let Event::Progress { done, total } = event {
            heard.lock().unwrap().push((done, total));
        }
    });
    let outcome = run.on_model().unwrap();
    assert_eq!(files(), before);
    assert!(!Path::new("flipper-runs").exists());
    assert_eq!(*events.lock().unwrap(), [(0, 3), (1, 3), (2, 3), (3, 3)]);
    let found = Vec::from_iter(outcome.mutants.iter().map(|it| it.verdict.as_str()));
    assert!(found.contains(&"predicted-effect"));
    assert_eq!(found, verdicts(&lab.run(&experiment(), "").json(0)));

    let mistake = Run::in_memory("[kernel]", lab.path("unwritten.toml")).on_model();
    assert!(mistake.unwrap_err().to_string().contains("unwritten.toml"));
}

#[test]
fn a_cancelled_run_fails_and_its_bundle_resumes() {
    let lab = Lab::without_gpu();
    let whole = lab.run(&experiment(), "").json(0);
    let cancelled = Arc::new(AtomicBool::new(false));
    let run = |out| Run::new(lab.path("exp.toml"), lab.path(out)).cancel_on(cancelled.clone());
    let flag = cancelled.clone();
    let after_one = move |event: Event<'_>| {
        flag.fetch_or(
            matches!(event, Event::Progress { done: 1, .. }),
            Ordering::Relaxed,
        );
    };
    let error = run("bundle").on_event(after_one).on_model().unwrap_err();
    assert!(error.to_string().contains("cancelled"), "{error}");
    assert_eq!(lab.records("bundle", "mutant").len(), 1);
    let resumed = lab.run(&experiment(), "--out bundle --resume").json(0);
    assert_eq!(resumed["mutants"], whole["mutants"]);

    assert!(run("never").on_model().is_err());
    assert!(!lab.path("never").exists());
}
