//! The commands that an experiment names: a stranger's are not run, and a checker is pinned.

use super::released;
use crate::unordered::{CHECKER, compared};
use crate::*;

const LAUNCH: &str = "[kernel]\nlaunch = 'launches/diverge.json'\n";
const WORKLOAD: &str = "[workload]\ncommand = ['true']\nlocate = ['touch', 'ran']\n\
                        libraries = ['lib.so']\nkernels = ['k']\ncompare = ['stdout']\nbudget = '1m'\n\
                        [[mutation]]\nname = 'm'\nselect = { family = 'barrier' }\nflip = [72]\n";

#[test]
fn a_received_experiment_starts_nothing_and_reads_nothing_outside_until_it_is_trusted() {
    let lab = released();
    let checker =
        format!("{LAUNCH}[[compare]]\nbuffers = ['output-0']\nchecker = ['touch', 'ran']");
    let own = TWO_WAY.replace("{arch}", "program");
    for (text, shown) in [
        (WORKLOAD, "locate = ['touch', 'ran']"),
        (&checker, "checker = ['touch', 'ran']"),
        (&own.replace("cubin = ", "source = "), "start a compiler"),
        (
            &own.replace("program.", "../../sm_90."),
            "../../sm_90.cubin",
        ),
        (
            &own.replace("fill = \"iota\"", "file = '/etc/passwd'"),
            "/etc/passwd",
        ),
        (
            &format!("{own}[sweep]\nin.file = ['/etc/passwd']"),
            "/etc/passwd",
        ),
    ] {
        for (file, reader) in [
            ("capture/diverge.toml", "run 0.1.2/capture --dry-run"),
            ("capture/diverge.toml", "audit 0.1.2/capture"),
            (
                "search/program_0_0/experiment.toml",
                "run 0.1.2/search/program_0_0/experiment.toml",
            ),
        ] {
            lab.write(&format!("0.1.2/{file}"), text);
            lab.flipper(reader)
                .fails(2, &[file, shown, "FLIPPER_TRUST="]);
        }
    }
    assert!(!lab.path("0.1.2/capture/ran").exists());

    lab.write("0.1.2/capture/diverge.toml", WORKLOAD);
    let trusting = |folder| {
        let mut run = lab.command("run 0.1.2/capture/diverge.toml --dry-run --arch sm_90");
        Outcome::of(run.env("FLIPPER_TRUST", folder));
        lab.path("0.1.2/capture/ran").exists()
    };
    assert_eq!(
        ["0.1.2/search", "0.1.2/capture"].map(trusting),
        [false, true]
    );
}

#[test]
fn a_checker_is_kept_and_shards_with_different_ones_do_not_merge() {
    let lab = syncs::lab();
    let text = compared("checker = ['sh', 'check.sh']");
    let shard = |flags| lab.run(&text, &format!("--backend model --shard {flags}"));
    lab.write("check.sh", CHECKER);
    shard("0/2 --out 0").json(0);
    shard("1/2 --out 1").json(0);
    lab.write("check.sh", CHECKER.to_owned() + "# Changed\n");
    shard("1/2 --out changed").json(0);
    lab.flipper("merge 0 changed").fails(2, &["checkers"]);
    shard("1/2 --out 1 --resume").fails(2, &["checkers"]);

    lab.flipper("merge 0 1 --out merged --json").json(0);
    lab.flipper("publish merged --out copy --json").json(0);
    let plan: Value = lab.string("copy/plan.json").parse().unwrap();
    let kept = &plan["experiments"][0]["unordered"][0]["checker"]["command"][1];
    let kept = format!("copy/{}", kept.as_str().unwrap());
    assert_eq!(lab.string(&kept), CHECKER);
    lab.write(&kept, "echo same");
    lab.flipper("report copy")
        .fails(1, &["check.sh", "damaged"]);
}

#[test]
fn a_checker_that_answers_twice_is_caught_however_late_its_second_line() {
    let lab = syncs::lab();
    for twice in ["echo same", "echo \"differs: other rows\""] {
        let late = format!("{twice}; sleep 0.05; {twice}");
        lab.write("check.sh", CHECKER.replace(twice, &late));
        lab.run(&compared("checker = ['sh', 'check.sh']"), "--backend model")
            .fails(1, &["one line for each"]);
    }
}
