//! "Is this sync needed?", from `init` to the answers.

mod cases;

use super::*;

pub const STAGES: &str = r#"
[kernel]
cubin = "kernels.cubin"
name = "stages"
grid = 1
block = 64
args = [
  { name = "out", type = "u32", len = 64, observe = "output" },
  { name = "in", type = "u32", len = 64, fill = "iota" },
  { name = "spare", type = "u32", len = 64 },
  { name = "rare", type = "i32", value = 0 },
]
[measure]
margin = { percent = 10 }
"#;

pub const EACH_OFF: &str = r#"
[[mutation]]
name = "sync off"
select = { family = ["block-barrier", "warp-sync", "barrier"] }
off = true
scope = "site"
"#;

pub fn lab() -> Lab {
    let lab = Lab::new(Script::default());
    let cubin = repository("crates/flipper/tests/fixtures/syncs/kernels.cubin");
    fs::copy(cubin, lab.path("kernels.cubin")).unwrap();
    lab
}

pub fn answers(results: &Value) -> Vec<&str> {
    let mutants = results["mutants"].as_array().unwrap().iter();
    mutants
        .map(|it| it["sync"]["answer"].as_str().unwrap())
        .collect()
}

/// A kernel with the first two arguments of `stages`.
fn simple(name: &str) -> String {
    let lines = STAGES
        .lines()
        .filter(|it| !it.contains("spare") && !it.contains("rare"));
    Vec::from_iter(lines).join("\n").replace("stages", name) + EACH_OFF
}

#[test]
fn each_barrier_gets_its_answer_in_the_json_the_terminal_and_the_page() {
    let lab = lab();
    let results = lab
        .run(&format!("{STAGES}{EACH_OFF}"), "--backend gpu --out b")
        .json(0);
    assert_eq!(
        answers(&results),
        ["needed", "race", "no-difference-seen", "race", "undecided"]
    );
    let sync = |id: usize| &results["mutants"][id]["sync"];
    assert_eq!(sync(0)["shown_by"], "gpu");
    assert!(sync(0)["cost"]["estimate"].is_number());
    says(sync(1), "`reversed`");
    says(sync(2), "could hide");
    says(sync(3), "though it changed no result");
    says(sync(4), "its guard is never true");
    says(&results["notes"], "No run shows that a sync can be deleted");
    let terminal = lab.flipper("report b").stdout;
    let page = String::from_utf8(lab.read("b/report.html")).unwrap();
    for text in [terminal, page] {
        for part in [
            "1 needed, 2 with a race when off",
            "no difference seen",
            "can be deleted",
        ] {
            assert!(text.contains(part), "no `{part}` in {text}");
        }
    }
}

#[test]
fn a_race_that_changes_no_result_is_found() {
    let lab = lab();
    for backend in ["model", "gpu"] {
        let results = lab
            .run(&simple("tally"), &format!("--backend {backend}"))
            .json(0);
        assert_eq!(
            answers(&results)[2..],
            ["race", "no-difference-seen", "needed"]
        );
        says(
            &results["mutants"][2]["sync"],
            "two warps touch the same shared memory",
        );
    }
}

#[test]
fn the_model_alone_answers_too_and_gives_no_cost() {
    let text = STAGES.replace("len = 64 }", "len = 64, observe = \"output\" }") + EACH_OFF;
    let results = lab().run(&text, "--backend model").json(0);
    assert_eq!(
        answers(&results),
        [
            "needed",
            "race",
            "no-difference-seen",
            "needed",
            "undecided"
        ]
    );
    assert_eq!(results["mutants"][2]["sync"]["shown_by"], "model");
    assert!(results["mutants"][2]["sync"]["cost"].is_null());
}

#[test]
fn a_run_that_could_not_have_seen_a_difference_says_so() {
    let lab = lab();
    let rejoin = simple("rejoin");
    for (text, flags, id, why) in [
        (
            rejoin.replace(", observe = \"output\"", ""),
            "--backend model",
            0,
            "no buffer is observed",
        ),
        (
            simple("report").replace("\n]", "\n{ name = \"lanes\", type = \"u32\", len = 64 }]"),
            "",
            0,
            "`lanes` differs without it",
        ),
        (rejoin.clone(), "--screen", 0, "only screened"),
        (
            STAGES.replace("block = 64", "block = 32") + EACH_OFF,
            "--backend model",
            2,
            "only one warp",
        ),
        (
            rejoin.clone() + "assume_terminates = \"it counts down\"",
            "--model-budget 10",
            0,
            "could not look for a race",
        ),
    ] {
        let results = lab.run(&text, flags).json(0);
        assert_eq!(answers(&results)[id], "undecided", "{why}");
        says(&results["mutants"][id]["sync"]["reason"], why);
    }
    let never_split = rejoin.replace("\"iota\"", "[3]");
    assert_eq!(answers(&lab.run(&never_split, "").json(0)), ["idle"]);
    assert_eq!(
        answers(&lab.run(&rejoin, "").json(0)),
        ["no-difference-seen"]
    );
}

#[test]
fn a_sync_that_cannot_safely_be_tried_says_why() {
    let lab = lab();
    for (text, flags, why) in [
        (simple("vote"), "", "also computes a value"),
        (
            simple("rejoin"),
            "--model-budget 10",
            "the model cannot run the kernel",
        ),
    ] {
        let results = lab.run(&text, &format!("--backend gpu {flags}")).json(0);
        assert_eq!(verdicts(&results), ["withheld"]);
        assert_eq!(answers(&results), ["not-tried"]);
        says(&results["mutants"][0]["sync"]["reason"], why);
    }
}

#[test]
fn off_takes_a_whole_region_and_only_syncs() {
    let lab = lab();
    let with = |select: &str| {
        simple("rejoin").replace(
            "family = [\"block-barrier\", \"warp-sync\", \"barrier\"]",
            select,
        )
    };
    let plan = lab.run(&with("opcode = \"BSYNC\""), "--dry-run").json(0);
    let sites = &plan["mutants"][0]["sites"];
    says(&sites[0]["after_text"], "@!PT BSSY");
    says(&sites[1]["after_text"], "@!PT BSYNC");
    lab.run(&with("opcode = \"BRA\""), "--dry-run")
        .fails(2, &["`off` takes a BAR"]);
    lab.run(&simple("rejoin").replace("true", "false"), "--dry-run")
        .fails(2, &["`off` must be true"]);
    let patch = lab.flipper(
        "patch kernels.cubin --kernel rejoin --select opcode=BSSY --off -o off.cubin --json",
    );
    assert_eq!(patch.json(0)["changes"].as_array().unwrap().len(), 2);
}

#[test]
fn block_barriers_are_counted_only_when_asked_for() {
    let lab = lab();
    let scan = |flags: &str| {
        lab.flipper(&format!(
            "scan kernels.cubin --kernel stages --json {flags}"
        ))
        .json(0)
    };
    assert!(!scan("--sites").to_string().contains("BAR"));
    let asked = scan("--select family=block-barrier");
    assert_eq!(asked["totals"]["sm_90"]["BAR.SYNC.DEFER_BLOCKING"], 5);
    assert_eq!(asked["sites"][0]["family"], "block-barrier");
}

#[test]
fn init_proposes_each_sync() {
    let lab = lab();
    let mutants = |words: &str, file: &str| {
        lab.flipper(&format!(
            "init kernels.cubin --kernel {words} -o {file} --json"
        ))
        .json(0);
        let plan = lab.flipper(&format!("run {file} --dry-run --json")).json(0);
        let all = plan["mutants"].as_array().unwrap().iter();
        Vec::from_iter(all.map(|it| it["mutation"].as_str().unwrap().to_owned()))
    };
    assert_eq!(mutants("stages", "a.toml"), ["sync off"; 5]);
    assert_eq!(
        mutants("rejoin", "b.toml"),
        ["bit 72 of every barrier", "sync off"]
    );
    assert_eq!(mutants("rejoin --syncs", "c.toml"), ["sync off"]);
    says(
        &lab.flipper("init kernels.cubin --kernel vote --json")
            .json(0),
        "will be withheld",
    );
    says(
        &lab.flipper("init kernels.cubin --kernel append --json")
            .json(0),
        "# [[compare]]",
    );
}

#[test]
fn init_sends_what_no_file_can_describe_to_capture() {
    let lab = lab();
    for (kernel, what) in [
        ("scale_each", "a table of pointers"),
        ("two_steps", "a cooperative launch"),
    ] {
        lab.flipper(&format!("init kernels.cubin --kernel {kernel}"))
            .fails(1, &[what, "flipper capture --out DIR -- COMMAND"]);
    }
}

#[test]
fn callers_are_found_in_the_cache_of_torch_compile() {
    let lab = Lab::without_gpu();
    let fixtures = repository("crates/flipper/tests/fixtures/lines");
    let entry = lab.path("inductor/triton/0/KEY");
    fs::create_dir_all(&entry).unwrap();
    for name in ["ln_softmax.cubin", "ln_softmax.ptx"] {
        fs::copy(fixtures.join(name), entry.join(name)).unwrap();
    }
    fs::copy(fixtures.join("ln_softmax.cubin"), lab.path("alone.cubin")).unwrap();
    let mut scan = lab.command("scan alone.cubin --sites --select family=block-barrier --json");
    scan.env("TORCHINDUCTOR_CACHE_DIR", lab.path("inductor"));
    let listing = Outcome::of(&mut scan).json(0);
    let sites = listing["sites"].as_array().unwrap();
    assert_eq!(sites.len(), 11);
    for site in sites {
        let outermost = site["source"].as_array().unwrap().last().unwrap();
        says(&outermost["file"], "ln_softmax.py");
    }
}
