//! Large campaigns: resuming, shards, several GPUs and screening.

use std::process::Stdio;

use rand::{Rng, SeedableRng};

use crate::loader::{FLIPPED, two_mutants};
use crate::*;

/// An experiment with some hundreds of mutants, whose predictions are of several kinds.
fn many() -> String {
    let each = |edit: &str| {
        format!(
            "[[mutation]]\nname = '{edit}'\nselect = {{ matches = '^(IMAD|SHF|LOP3)' }}\n{edit}\nscope = 'site'\n"
        )
    };
    let flips =
        [33, 34, 35, 36, 37, 16, 17, 24, 25, 116].map(|bit| each(&format!("flip = [{bit}]")));
    TWO_WAY.replace("{arch}", "sm_90") + &flips.concat()
}

const MANY: &str = "run exp.toml --json --model-budget 20000";

/// The results without the bundle's name.
fn content(mut results: Value) -> Value {
    results["bundle"].take();
    results
}

#[test]
#[ignore = "slow"]
fn a_campaign_killed_at_twenty_random_moments_equals_an_uninterrupted_one() {
    let lab = Lab::without_gpu();
    lab.write("exp.toml", many());
    let whole = content(lab.flipper(&format!("{MANY} --out whole")).json(0));
    let length = lab.read("whole/observations.jsonl").len() as u64;
    let written = || fs::metadata(lab.path("killed/observations.jsonl")).map(|file| file.len());

    // The moments are amounts written, from before the plan to near the end.
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut moments: Vec<u64> = (0..20)
        .map(|kill| random.random_range(0..length * 3 / 4) * kill.min(1))
        .collect();
    moments.sort();
    let resume = format!("{MANY} --out killed --resume");
    for moment in moments {
        let mut child = lab
            .command(&resume)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let enough = moment.max(written().map_or(0, |length| length + 1));
        while !written().is_ok_and(|length| length >= enough) && child.try_wait().unwrap().is_none()
        {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(content(lab.flipper(&resume).json(0)), whole);
    assert!(lab.records("killed", "stint").len() > 1);
    assert_eq!(
        lab.records("killed", "mutant"),
        lab.records("whole", "mutant")
    );
    let images = |folder| fs::read_dir(lab.path(folder)).unwrap().count();
    assert_eq!(images("killed/images"), images("whole/images"));

    let finished = lab.read("killed/observations.jsonl");
    assert_eq!(content(lab.flipper(&resume).json(0)), whole);
    assert_eq!(lab.read("killed/observations.jsonl"), finished);
}

#[test]
fn after_a_full_disk_the_rest_runs_with_fresh_controls_but_not_under_another_plan_or_driver() {
    let mut lab = Lab::new(Script::default());
    let whole = lab.run(&two_mutants(), "--out bundle").json(0);
    lab.kill_before("bundle", "\"id\":1");

    lab.run(&two_mutants(), "--out bundle --resume --seed 9")
        .fails(2, &["another plan", "the seed"]);
    lab.run(
        &two_mutants().replace("[73]", "[72]"),
        "--out bundle --resume",
    )
    .fails(2, &["of mutant 0"]);
    lab.run(&two_mutants(), "--out bundle --resume --backend model")
        .fails(2, &["another plan"]);
    lab.run(&two_mutants(), "--out driver --resume")
        .fails(2, &["not empty"]);
    let other = Lab::new(Script::default());
    let library = other.read("driver/libcuda.so");
    fs::remove_file(other.path("driver/libcuda.so")).unwrap();
    other.write("driver/libcuda.so", library);
    let elsewhere = format!("--resume --out {}", lab.path("bundle").display());
    other
        .run(&two_mutants(), &elsewhere)
        .fails(2, &["cannot be resumed here", "driver file"]);

    // Launching the finished mutant again would now crash the driver.
    lab.script = Some(Script {
        rules: vec![(FLIPPED, Action::Crash)],
        ..Script::default()
    });
    let resumed = lab
        .run(
            &format!("# A comment.\n{}", two_mutants()),
            "--out bundle --resume",
        )
        .json(0);
    assert_eq!(resumed["mutants"], whole["mutants"]);
    assert_eq!(
        (
            lab.records("bundle", "quiet").len(),
            lab.records("bundle", "mutant").len()
        ),
        (2, 2)
    );
}

#[test]
#[ignore = "slow"]
fn merged_shards_equal_the_whole_and_bad_sets_are_refused() {
    let lab = Lab::without_gpu();
    lab.write("exp.toml", many());
    lab.write("plain.toml", TWO_WAY);
    let run = |flags: &str| lab.flipper(&format!("{MANY} plain.toml {flags}")).json(0);
    let whole = content(run("--out whole"));
    for shard in 0..3 {
        assert_eq!(
            run(&format!("--shard {shard}/3 --out {shard}"))["mutants"][1]["id"],
            shard + 3
        );
    }
    assert_eq!(
        content(lab.flipper("merge 2 0 1 --out merged --json").json(0)),
        whole
    );
    assert_eq!(content(lab.flipper("report merged --json").json(0)), whole);
    assert_eq!(
        lab.npy("merged/baseline/1/out.npy"),
        lab.npy("whole/baseline/1/out.npy")
    );

    run("--shard 2/3 --out reseeded --seed 5");
    run("--shard 2/40 --out finer");
    for (shards, message) in [
        ("0 2", "missing: 1"),
        ("0 1 2 1", "it is shard 1, and so is"),
        ("0 1 reseeded", "the seed"),
        ("0 1 finer", "one of 40 shards"),
        ("0 1 whole", "not a shard"),
    ] {
        lab.flipper(&format!("merge {shards}")).fails(2, &[message]);
    }
    lab.kill_before("1", "verdicts.json");
    lab.flipper("merge 0 1 2").fails(2, &["not finished"]);
    lab.flipper("run exp.toml --shard 3/3")
        .fails(2, &["I from 0"]);
    assert!(!lab.path("flipper-runs").exists());
}

#[test]
fn a_shard_is_held_to_the_whole_campaigns_threshold_and_a_fault_is_a_result() {
    let lab = Lab::mistreating(FLIPPED, Action::Fail(700));
    let whole = lab.run(&two_mutants(), "").json(0);
    assert_eq!(
        verdicts(&lab.run(&two_mutants(), "--shard 0/2 --out 0").json(0)),
        ["fault"]
    );
    lab.run(&two_mutants(), "--shard 1/2 --out 1").json(0);
    assert_eq!(
        lab.flipper("merge 0 1 --json").json(0)["mutants"],
        whole["mutants"]
    );
}

#[test]
fn each_gpu_runs_its_own_controls() {
    let lab = Lab::new(Script {
        more_gpus: 1,
        ..Script::default()
    });
    let text = TWO_WAY.to_owned()
        + &mutation(
            "0x350, 0x360, 0x370, 0x380, 0x390, 0x3a0",
            "add = { stall = 1 }\nscope = 'site'",
        );
    let one = lab.run(&text, "").json(0);
    assert_eq!(
        lab.run(&text, "--device all --out bundle").json(0)["mutants"],
        one["mutants"]
    );
    let gpus = lab
        .records("bundle", "environment")
        .into_iter()
        .map(|record| record["device"]["number"].to_string());
    assert_eq!(gpus.collect::<std::collections::BTreeSet<_>>().len(), 2);
    assert_eq!(
        (
            lab.records("bundle", "planted").len(),
            lab.records("bundle", "mutant").len()
        ),
        (2, 6)
    );
    lab.run(&text, "--device 0,2").fails(2, &["no GPU 2"]);
}

#[test]
#[ignore = "slow"]
fn the_model_runs_ahead_of_the_gpu_without_mixing_mutants_up() {
    // None is launched, which keeps this quick: nothing vouches for a scheduling bit.
    let each = "[[mutation]]\nname = 'wait'\nselect.matches = '.'\nflip = [116]\nscope = 'site'";
    let text = TWO_WAY.replace("{arch}", "sm_90") + each;
    let [ahead, alone] = [Lab::new(Script::default()), Lab::without_gpu()].map(|lab| {
        lab.run(&text, "--out bundle").json(0);
        let records = lab.records("bundle", "mutant").into_iter();
        Vec::from_iter(records.map(|mut record| (record["id"].take(), record["model"].take())))
    });
    assert!(ahead.len() > 64);
    assert_eq!(ahead, alone);
}

#[test]
fn screening_times_only_what_differs_or_is_picked() {
    let text = two_mutants()
        + &mutation("0x340", "flip = [33]")
        + &mutation("0x360", "add = { stall = 1 }")
        + &mutation("0x460", "flip = [62]");
    let lab = Lab::mistreating(FLIPPED, Action::Fail(700));
    let results = lab.run(&text, "--screen --time 3").json(0);
    assert_eq!(
        verdicts(&results),
        ["fault", "inconclusive", "effect", "effect", "withheld"]
    );
    says(&results["mutants"][1]["reason"], "screened only");
    let timed = results["mutants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mutant| !mutant["timing"].is_null());
    assert_eq!(timed.collect::<Vec<_>>(), [false, false, true, true, false]);
    lab.run(&text, "--screen --time nothing")
        .fails(2, &["no mutant `nothing`"]);
}

#[test]
fn a_plan_past_the_limit_on_mutants_is_refused() {
    let lab = Lab::without_gpu();
    let sweep = format!("[sweep]\nn = {:?}\n", Vec::from_iter(1..=4096));
    for (scope, mutations, limit) in [("site", 1, "250000 mutants"), ("all", 4, "1000000 patched")]
    {
        let each = |n| {
            format!(
                "[[mutation]]\nname = '{n}'\nselect.at = {:?}\nflip = [116]\nscope = '{scope}'\n",
                Vec::from_iter((0..1024).step_by(16))
            )
        };
        let mutations: String = (0..mutations).map(each).collect();
        let text = TWO_WAY.replace("{arch}", "sm_90") + &sweep + &mutations;
        lab.run(&text, "--out bundle")
            .fails(2, &["exp.toml", limit]);
        assert!(!lab.path("bundle").exists());
    }
}
