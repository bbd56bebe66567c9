//! Signals from outside, to flipper and to what it starts. They are no mutant's fault.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::loader::{FLIPPED, two_mutants};
use crate::workload::{self, WORKLOAD};
use crate::*;

/// A word that the original has too.
const JOIN: u128 = FLIPPED ^ 1 << 73;

/// A lab whose worker is killed so many times, at a launch of an image with this word.
fn killing(word: u128, launch: u32, times: usize) -> Lab {
    let mut lab = Lab::new(Script::default());
    let files = Vec::from_iter((0..times).map(|number| lab.path(&format!("kill-{number}"))));
    files.iter().for_each(|file| fs::write(file, "").unwrap());
    let action = Action::InLaunch(launch, Box::new(Action::Kill(files)));
    lab.script = Lab::mistreating(word, action).script;
    lab
}

#[test]
#[ignore = "slow"]
fn a_worker_that_is_killed_once_changes_no_verdict() {
    for (flags, kills) in [
        (
            "",
            &[
                (FLIPPED, 1),
                (FLIPPED, 300),
                (JOIN, 1),
                (JOIN, 2),
                (JOIN, 700),
            ][..],
        ),
        ("--screen", &[(FLIPPED, 1)]),
    ] {
        let calm = Lab::new(Script::default())
            .run(&two_mutants(), flags)
            .json(0);
        for &(word, launch) in kills {
            let outcome = killing(word, launch, 1).run(&two_mutants(), flags);
            outcome.fails(0, &["killed from outside, by signal 9; trying again"]);
            assert_eq!(outcome.json(0)["mutants"], calm["mutants"]);
        }
    }
}

#[test]
fn what_gets_its_worker_killed_again_is_blamed() {
    let results = killing(FLIPPED, 1, 2).run(&two_mutants(), "").json(0);
    assert_eq!(verdicts(&results), ["fault", "effect"]);
    says(&results["mutants"][0]["reason"], "both times");
    let results = killing(JOIN, 1, 2).run(&two_mutants(), "").json(5);
    says(&results["experiments"][0]["void"], "both times");
}

#[test]
fn workers_that_keep_being_killed_end_the_run_and_blame_nothing() {
    let lab = killing(JOIN, 400, 5);
    let run = || lab.run(&two_mutants(), "--out bundle --resume");
    run().fails(1, &["error: the worker was killed from outside"]);
    assert_eq!(verdicts(&run().json(0)), ["inconclusive", "effect"]);
}

fn start(lab: &Lab, text: &str) -> Child {
    lab.write("exp.toml", text);
    spawn(lab, "run exp.toml --out bundle")
}

/// Starts a command in a process group of its own, with `tmp` for its temporary files.
fn spawn(lab: &Lab, words: &str) -> Child {
    fs::create_dir_all(lab.path("tmp")).unwrap();
    let mut command = lab.command(words);
    command.env("TMPDIR", lab.path("tmp")).process_group(0);
    command.stderr(Stdio::piped()).spawn().unwrap()
}

fn wait_until(child: &mut Child, condition: impl Fn() -> bool) {
    while !condition() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until flipper and all that share its stderr have gone.
#[track_caller]
fn ends_by(signal: Signal, lab: &Lab, child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(signal.as_raw()), "{output:?}");
    assert_eq!(fs::read_dir(lab.path("tmp")).unwrap().count(), 0);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_signal_stops_a_hung_launch_and_the_bundle_resumes() {
    // Under `nohup` a child would ignore SIGHUP too, unless this process has a handler for it.
    signal_hook::flag::register(Signal::HUP.as_raw(), std::sync::Arc::default()).unwrap();
    let text = two_mutants().replace("[measure]", "[measure]\ntimeout = 3600");
    type Send = fn(Pid, Signal) -> rustix::io::Result<()>;
    for (signal, send) in [
        (Signal::INT, kill_process_group as Send),
        (Signal::TERM, kill_process),
        (Signal::HUP, kill_process_group),
    ] {
        let mut lab = Lab::mistreating(FLIPPED, Action::Hang);
        let mut child = start(&lab, &text);
        let log = || fs::read_to_string(lab.path("bundle/observations.jsonl"));
        wait_until(&mut child, || {
            log().is_ok_and(|log| log.contains("planted"))
        });
        send(Pid::from_child(&child), signal).unwrap();
        ends_by(signal, &lab, child);
        assert!(lab.records("bundle", "mutant").is_empty());
        lab.script = Some(Script::default());
        let resumed = lab.run(&text, "--out bundle --resume").json(0);
        assert_eq!(verdicts(&resumed), ["inconclusive", "effect"]);
    }
}

/// Interrupts a study once it has made `sign` in its folder, which must then pass for no result.
fn interrupted_study_is_unfinished(lab: &Lab, words: &str, sign: &str, refusal: &str) {
    let mut child = spawn(lab, &format!("{words} --out b"));
    wait_until(&mut child, || lab.path("b").join(sign).exists());
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    ends_by(Signal::INT, lab, child);

    let reopened = lab.flipper("report b --json").json(0);
    assert_eq!(
        (&reopened["finished"], &reopened["exit"]),
        (&json!(false), &json!(4))
    );
    assert!(lab.string("b/paper/methods.txt").starts_with("UNFINISHED"));
    for words in ["publish b --out copy", "pool b --out pool"] {
        lab.flipper(words).fails(1, &[refusal]);
    }
}

#[test]
fn a_study_is_known_as_one_from_its_first_launch() {
    for (words, refusal) in [
        ("replicate --only barrier-class", "replication was stopped"),
        ("audit", "audit was stopped"),
    ] {
        let lab = Lab::new(Script::default());
        interrupted_study_is_unfinished(&lab, words, "plan.json", refusal);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn a_replication_that_is_stopped_in_its_search_is_unfinished() {
    let lab = Lab::new(crate::search::compiling());
    let words = "replicate --only branch-back --programs 100000";
    interrupted_study_is_unfinished(&lab, words, "search", "replication was stopped");
}

#[test]
#[ignore = "needs ptxas"]
fn a_compiler_audit_that_is_stopped_after_a_miscompile_is_unfinished() {
    let words = "audit --compiler ptxas --arch sm_100 --programs 100000";
    let lab = Lab::without_gpu();
    interrupted_study_is_unfinished(&lab, words, "miscompiles", "audit was stopped");
    assert!(
        lab.string("b/report.html")
            .contains("An audit of a PTX compiler")
    );
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let lab = Lab::without_gpu();
    let fifo = Command::new("mkfifo").arg(lab.path("exp.toml")).status();
    assert!(fifo.unwrap().success());
    let mut nohup = Command::new("nohup");
    nohup
        .arg(env!("CARGO_BIN_EXE_flipper"))
        .current_dir(lab.path(""));
    let words = "run exp.toml --backend model --json".split(' ');
    let child = nohup.args(words).stdout(Stdio::piped()).spawn().unwrap();
    // This waits until flipper reads it.
    let mut experiment = fs::File::create(lab.path("exp.toml")).unwrap();
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    std::io::Write::write_all(&mut experiment, TWO_WAY.as_bytes()).unwrap();
    drop(experiment);
    assert!(child.wait_with_output().unwrap().status.success());
}

/// The workload, with a script that runs before its program.
fn after_script(lab: &Lab, script: &str) -> String {
    lab.write("wrapper.sh", format!("{script}\nexec ./program \"$@\""));
    WORKLOAD.replace("[\"./program\"", "[\"sh\", \"wrapper.sh\"")
}

#[test]
fn a_signal_leaves_none_of_a_workloads_descendants_or_files() {
    // Each holds the pipe open: a child, an orphan, one in a new session, one that is both, and
    // one in a new session that has lost its environment.
    let script = "exec 3>pipe; sleep 900 & (sleep 900 &); setsid sleep 900 & (setsid sleep 900 &)
        env -i setsid sleep 900 & sleep 0.2; echo >&3; wait";
    for signals in [&[Signal::INT][..], &[Signal::TERM, Signal::TERM]] {
        let lab = workload::lab();
        let fifo = Command::new("mkfifo").arg(lab.path("pipe")).status();
        assert!(fifo.unwrap().success());
        let child = start(&lab, &after_script(&lab, script));
        let mut pipe = BufReader::new(fs::File::open(lab.path("pipe")).unwrap()).lines();
        pipe.next().unwrap().unwrap();
        assert!(fs::read_dir(lab.path("tmp")).unwrap().count() > 0);
        for &signal in signals {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        ends_by(signals[0], &lab, child);
        assert!(pipe.next().is_none());
        assert!(lab.records("bundle", "run").is_empty());
    }
}

#[test]
#[ignore = "slow"]
fn a_workloads_run_is_blamed_only_if_it_is_killed_again() {
    let lab = workload::lab();
    // The first run is the original's, and the second the mutant's.
    for (runs, signal, verdict) in [
        ("1", "KILL", "inconclusive"),
        ("2", "TERM", "inconclusive"),
        ("2|3", "KILL", "fault"),
    ] {
        lab.write("count", "0");
        let script = format!(
            "read n <count; n=$((n + 1)); echo $n >count\ncase $n in {runs}) kill -{signal} $$; esac"
        );
        let outcome = lab.run(&after_script(&lab, &script), "");
        outcome.fails(0, &["killed from outside; trying again"]);
        assert_eq!(verdicts(&outcome.json(0)), [verdict]);
    }
}
