//! The real supervisor and worker, against a driver that misbehaves.

use std::process::Stdio;
use std::time::Duration;

use crate::*;

/// `BSYNC B0` with bit 73 set, and `BSYNC B1` as compiled.
pub const FLIPPED: u128 = 0x000fea00_03800200_00000000_00007941;
pub const COMPILED: u128 = 0x000fea00_03800000_00000000_00017941;

/// A mutant with [`FLIPPED`], and then one that is a cycle slower.
pub fn two_mutants() -> String {
    [
        TWO_WAY,
        &mutation("0x280", "flip = [73]"),
        &mutation("0x290", "add = { stall = 1 }"),
    ]
    .concat()
}

#[test]
fn the_run_goes_on_after_a_mutant_stops() {
    for (action, verdict, reason) in [
        (
            Action::Fail(700),
            "fault",
            "700 (CUDA_ERROR_ILLEGAL_ADDRESS)",
        ),
        (Action::Fail(917), "fault", "917 (unknown to this driver)"),
        (Action::Fail(123_456), "fault", "123456"),
        (Action::Fail(702), "hang", "702"),
        (Action::Refuse(200), "rejected", "CUDA_ERROR_INVALID_IMAGE"),
        (Action::Refuse(227), "rejected", "227"),
        (Action::Crash, "rejected", "died inside the driver"),
        (
            Action::Scribble(128),
            "fault",
            "byte 128 of `out`, which has 128",
        ),
        (Action::Scribble(-4), "fault", "4 bytes before `out`"),
    ] {
        let results = Lab::mistreating(FLIPPED, action)
            .run(&two_mutants(), "")
            .json(0);
        assert_eq!(verdicts(&results), [verdict, "effect"]);
        says(&results["mutants"][0]["reason"], reason);
        assert_eq!(results["mutants"][1]["timing"]["estimate"], 1.0);
        assert_eq!(
            results["mutants"][1]["evidence"]["delivered"]["holds"],
            true
        );
    }
}

#[test]
fn a_hang_is_ended_at_the_deadline() {
    let text = two_mutants().replace("[measure]", "[measure]\ntimeout = \"2s\"");
    let lab = Lab::mistreating(FLIPPED, Action::Hang);
    let results = lab.run(&text, "--out bundle").json(0);
    assert_eq!(verdicts(&results), ["hang", "effect"]);
    says(&results["mutants"][0]["reason"], "within 2s");
    says(&results["mutants"][0]["model"]["verdict"], "unmodelled");
    assert!(
        String::from_utf8(lab.read("bundle/observations.jsonl"))
            .unwrap()
            .contains("\"recheck\"")
    );
}

/// Overlapped loads are reported late, and a failure in one surfaces while the next is being loaded.
#[test]
#[ignore = "slow"]
fn a_rare_failure_in_an_overlapped_load_is_blamed_on_that_load() {
    // In the first and last launch of the mutant's loads 2, 3 and 4, and in its very last.
    for launch in [17, 32, 33, 48, 49, 64, 48 * 16] {
        for (action, verdict, reason) in [
            (Action::Fail(700), "fault", "700"),
            (Action::Scribble(128), "fault", "byte 128 of `out`"),
            (
                Action::Scribble(1),
                "inconclusive",
                "but in only 1 of the 9 blocks",
            ),
            (Action::Hang, "hang", "within 2s"),
        ] {
            if verdict != "fault" && launch != 33 {
                continue;
            }
            let lab = Lab::mistreating(FLIPPED, Action::InLaunch(launch, Box::new(action)));
            let text = TWO_WAY.replace("[measure]", "[measure]\ntimeout = \"2s\"")
                + &mutation("0x280", "flip = [73]");
            let results = lab.run(&text, "--out bundle").json(0);
            assert_eq!(verdicts(&results), [verdict], "launch {launch}");
            says(&results["mutants"][0]["reason"], reason);

            let record = lab.records("bundle", "mutant").remove(0);
            let loads = record["trial"]["loads"].as_array().unwrap().iter();
            let clean = loads
                .filter(|load| load["arm"] == "mutant")
                .take_while(|load| load["differences"].is_null());
            assert_eq!(clean.count() as u32, (launch - 1) / 16, "{verdict}");
        }
    }
}

#[test]
fn code_is_delivered_whether_or_not_overlapping_loads_moves_it() {
    for eager in [false, true] {
        let folder = TempDir::new().unwrap();
        let sign = folder.path().join("overlapped");
        let lab = Lab::new(Script {
            eager,
            overlap_sign: Some(sign.clone()),
            ..Script::default()
        });
        let results = lab.run(&two_mutants(), "").json(0);
        for mutant in results["mutants"].as_array().unwrap() {
            assert_eq!(mutant["evidence"]["delivered"]["holds"], true, "{mutant}");
        }
        // The twin's loads overlap twice, to find out.
        assert_eq!(lab.read(sign.to_str().unwrap()).len() > 2, !eager);
    }
}

#[test]
fn nothing_more_is_launched_once_the_original_fails_its_recheck() {
    let folder = TempDir::new().unwrap();
    let lab = Lab::mistreating(FLIPPED, Action::Wreck(folder.path().join("wrecked")));
    lab.write("exp.toml", two_mutants());
    let results = lab.flipper("run exp.toml exp.toml --json").json(5);
    assert_eq!(
        verdicts(&results),
        ["fault", "inconclusive", "not-run", "not-run"]
    );
    says(&results["experiments"][0]["void"], "the original failed");
    assert!(results["experiments"][1]["time"].is_null());
}

#[test]
fn a_hardware_error_is_not_blamed_on_the_mutant() {
    let lab = Lab::mistreating(FLIPPED, Action::Fail(214));
    lab.run(&two_mutants(), "--out bundle")
        .fails(1, &["hardware error", "214", "bundle"]);
    assert_eq!(
        verdicts(&lab.flipper("report bundle --json").json(0)),
        ["not-run"; 2]
    );
}

#[test]
fn an_original_that_fails_voids_the_run() {
    for (action, reason) in [
        (Action::Fail(700), "the original failed"),
        (Action::Refuse(200), "the original failed"),
        (Action::Scribble(0), "vary from launch to launch"),
    ] {
        let results = Lab::mistreating(COMPILED, action)
            .run(&two_mutants(), "")
            .json(5);
        assert_eq!(verdicts(&results), ["inconclusive"; 2]);
        says(&results["experiments"][0]["void"], reason);
    }
}

#[test]
fn a_driver_that_is_there_but_failing_is_an_error_and_not_the_model() {
    let failing = |script| Lab::new(script).run(TWO_WAY, "");
    failing(Script {
        init: 999,
        ..Script::default()
    })
    .fails(1, &["cuInit returned error 999"]);
    failing(Script {
        mps: true,
        ..Script::default()
    })
    .fails(1, &["MPS"]);
    failing(Script {
        sm: Some(52),
        ..Script::default()
    })
    .fails(1, &["this GPU is sm_52"]);
    let lab = Lab::new(Script::default());
    lab.run(TWO_WAY, "--device 3").fails(2, &["no GPU 3"]);
    Lab::without_gpu()
        .run(TWO_WAY, "--backend gpu")
        .fails(1, &["found no GPU"]);
}

#[test]
fn a_missing_symbol_is_named_before_any_launch() {
    let lab = Lab::new(Script::default());
    let mut library = lab.read("driver/libcuda.so");
    let name = b"cuModuleUnload\0";
    let places: Vec<usize> = (0..library.len())
        .filter(|&at| library[at..].starts_with(name))
        .collect();
    places.iter().for_each(|&at| library[at] = b'x');
    fs::remove_file(lab.path("driver/libcuda.so")).unwrap();
    lab.write("driver/libcuda.so", library);
    lab.run(TWO_WAY, "")
        .fails(1, &["the driver lacks cuModuleUnload"]);
    assert!(!lab.path("flipper-runs").exists());
    assert!(lab.flipper("doctor --json").json(1)["backend"].is_null());
}

#[test]
fn the_worker_dies_with_its_supervisor() {
    let lab = Lab::mistreating(COMPILED, Action::Hang);
    lab.write(
        "exp.toml",
        TWO_WAY.replace("[measure]", "[measure]\ntimeout = 600"),
    );
    let mut supervisor = lab
        .command("run exp.toml --out bundle")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while fs::metadata(lab.path("bundle/observations.jsonl")).map_or(0, |file| file.len()) == 0 {
        assert!(supervisor.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::sleep(Duration::from_millis(300));
    supervisor.kill().unwrap();
    // The worker shares this pipe, so it closes only when both have gone.
    assert_eq!(supervisor.wait_with_output().unwrap().status.code(), None);
}

#[test]
fn doctor_says_what_run_would_use() {
    let findings = Lab::new(Script {
        sm: Some(120),
        ..Script::default()
    })
    .flipper("doctor --json")
    .json(0);
    assert_eq!(
        (
            &findings["backend"],
            &findings["gpus"][0]["has_barrier_classes"]
        ),
        (&"gpu".into(), &true.into())
    );
    says(&findings["gpus"][0]["driver_file"], "libflipper_standin.so");
    assert!(
        Lab::without_gpu()
            .flipper("doctor")
            .stdout
            .contains("uses the CPU model")
    );
}
