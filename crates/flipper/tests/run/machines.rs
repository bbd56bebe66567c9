//! The machines that users have, each as a stand-in: `replicate` concludes, or names what to change.

use std::os::unix::fs::symlink;

use flipper_standin::{Counters, Dependent, Noise, Nvml};
use sha2::{Digest, Sha256};

use crate::loader::{FLIPPED, two_mutants};
use crate::*;

/// Two class flips and a control, in a kernel of one warp.
const REPLICATE: &str = "replicate --only class-joins --out b";
const OPEN_MODULE: &str = "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  580.00  Release Build\nGCC version:  gcc version 13.3.0";

fn blackwell(sm: u16) -> Script {
    Script {
        sm: Some(sm),
        nvml: Nvml {
            release: "580.95.05".into(),
            clock_mhz: Some(2407),
            processes: Some(1),
            graphics_processes: 0,
        },
        ..Script::default()
    }
}

/// A machine with NVML, whose file system holds these files.
fn machine(script: Script, files: &[(&str, &str)]) -> Lab {
    let lab = Lab::new(script);
    symlink("libcuda.so", lab.path("driver/libnvidia-ml.so.1")).unwrap();
    for (name, text) in files {
        let name = format!("root/{name}");
        fs::create_dir_all(lab.path(&name).parent().unwrap()).unwrap();
        lab.write(&name, text);
    }
    lab
}

struct Concluded {
    scorecard: Value,
    plan: Value,
    /// The device, the telemetry and the rest.
    environment: Value,
}

/// Replicates, and checks that all was shown that a stand-in can show.
#[track_caller]
fn concludes(lab: &Lab) -> Concluded {
    let scorecard = lab.flipper(&format!("{REPLICATE} --json")).json(0);
    let read = |name| serde_json::from_slice::<Value>(&lab.read(name)).unwrap();
    let (results, mut nulls) = (read("b/verdicts.json"), 0);
    for mutant in results["mutants"].as_array().unwrap() {
        if mutant["verdict"] != "skipped" && mutant["met"] != true {
            says(&mutant["reason"], "all five pieces hold");
            nulls += 1;
        }
    }
    assert_eq!(nulls, 4);
    assert_eq!(strains(&scorecard)["same_outputs"], 4.0);
    Concluded {
        scorecard,
        plan: read("b/plan.json"),
        environment: results["environment"].clone(),
    }
}

fn strains(scorecard: &Value) -> &Value {
    let mut claims = scorecard["claims"].as_array().unwrap().iter();
    claims.find(|it| it["id"] == "class-flip-strains").unwrap()
}

#[track_caller]
fn refuses(lab: &Lab, parts: &[&str]) {
    lab.flipper(REPLICATE).fails(1, parts);
    assert!(!lab.path("b").exists());
}

/// Puts a toolkit's stub at this name, which like the real one calls itself `libcuda.so.1`.
fn add_stub(lab: &Lab, name: &str) {
    lab.write("stub.c", "int cuInit(unsigned flags) { return 34; }");
    let mut cc = Command::new("cc");
    cc.args([
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "stub.c",
        "-o",
        name,
    ]);
    assert!(cc.current_dir(lab.path("")).status().unwrap().success());
}

fn noise(load: u64) -> Noise {
    Noise {
        seed: 1,
        load,
        launch: load / 4,
        counters: Some(Counters {
            parameter: 3,
            len: 32,
        }),
        ..Noise::default()
    }
}

#[test]
fn a_jetson_thor_with_no_clocks_in_nvml_whose_driver_works_round_a_flaw() {
    // The kernels' last EXIT gains a cycle of stall.
    const EXIT: u128 = 0x000fea00_03800000_00000000_0000794d;
    let mut script = Script {
        integrated: true,
        rules: vec![(EXIT, Action::Replace(EXIT + (1 << 105)))],
        ..blackwell(110)
    };
    (script.nvml.clock_mhz, script.nvml.processes) = (None, None);
    let files = [
        ("etc/nv_tegra_release", "# R38"),
        (
            "etc/os-release",
            "NAME=\"Ubuntu\"\nPRETTY_NAME=\"Ubuntu 24.04.2 LTS\"",
        ),
        (
            "proc/cpuinfo",
            "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd83",
        ),
        ("proc/driver/nvidia/version", OPEN_MODULE),
        ("sys/class/devfreq/gpu-gpc-0/cur_freq", "1575000000\n"),
    ];
    let lab = machine(script, &files);
    let it = concludes(&lab);
    let (host, device) = (&it.plan["host"], &it.environment["device"]);
    assert_eq!(
        [&host["platform"], &host["os"]],
        ["jetson", "Ubuntu 24.04.2 LTS"]
    );
    assert_eq!(host["cpu"], "implementer 0x41, part 0xd83");
    assert_eq!(device["kernel_module"], "open");
    assert_eq!(it.environment["telemetry"]["sm_clock_mhz"], 1575);
    for note in ["Jetson", "shares its memory", "The driver changed the code"] {
        says(&it.scorecard["notes"], note);
    }
    assert_eq!(it.scorecard["margins"]["widened"], serde_json::json!([]));
    assert!(it.scorecard["margins"]["advice"].is_null());

    fs::remove_file(lab.path("driver/libnvidia-ml.so.1")).unwrap();
    let found = lab.flipper("doctor --json").json(0);
    assert_eq!(found["gpus"][0]["telemetry"]["sm_clock_mhz"], 1575);
}

#[test]
#[ignore = "slow"]
fn a_dgx_spark_whose_desktop_makes_noise_gets_wider_margins_and_is_told_the_cure() {
    let mut script = Script {
        integrated: true,
        watchdog: Some(702),
        noise: noise(60),
        ..blackwell(121)
    };
    script.nvml.graphics_processes = 2;
    let lab = machine(script, &[]);
    let it = concludes(&lab);
    let margins = &it.scorecard["margins"];
    assert_eq!(margins["widened"].as_array().unwrap().len(), 2);
    for (widened, planned) in
        (0..2).map(|at| (&margins["widened"][at], &it.plan["experiments"][at]))
    {
        assert_eq!(widened["usual"]["cycles"], 5.0);
        assert_eq!(widened["margin"], planned["margin"]);
        let margin = planned["margin"]["cycles"].as_f64().unwrap();
        assert!((30.0..=150.0).contains(&margin), "{margin}");
    }
    says(&margins["advice"], "log out of the desktop");
    for note in ["A desktop used this GPU", "watchdog", "Noise widened"] {
        says(&it.scorecard["notes"], note);
    }
    let page = String::from_utf8(lab.read("b/report.html")).unwrap();
    assert!(page.contains("margins were widened in 2 of 2 cases"));
    let reported = lab.flipper("report b --json").json(0);
    let margin = &it.plan["experiments"][0]["margin"]["cycles"];
    assert_eq!(&reported["experiments"][0]["margin"], margin);
}

#[test]
fn an_rtx_50_under_wsl2_behind_a_stub_and_with_no_dependent_launch() {
    let lab = machine(
        blackwell(120),
        &[(
            "proc/sys/kernel/osrelease",
            "6.6.87.2-microsoft-standard-WSL2\n",
        )],
    );
    let folder = lab.path("root/usr/lib/wsl/drivers/nv_dispi.inf_amd64_0");
    let driver = folder.join("libcuda.so.1.1");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(lab.path("driver/libcuda.so"), &driver).unwrap();
    fs::write(folder.join("libnvidia-ptxjitcompiler.so.1"), "abc").unwrap();
    let loader = fs::read_link(lab.path("driver/libcuda.so")).unwrap();
    for (name, link) in [("libcuda.so.1", &loader), ("libnvidia-ml.so.1", &loader)] {
        let _ = fs::remove_file(lab.path("driver").join(name));
        symlink(link, lab.path("driver").join(name)).unwrap();
    }
    fs::remove_file(lab.path("driver/libcuda.so")).unwrap();
    add_stub(&lab, "driver/libcuda.so");
    let script = Script {
        loads_library: Some(driver.clone()),
        dependent: Dependent::Refused,
        watchdog: Some(999),
        ..blackwell(120)
    };
    let lab = Lab {
        script: Some(script),
        ..lab
    };
    let it = concludes(&lab);
    assert_eq!(it.plan["host"]["platform"], "wsl2");
    assert_eq!(
        it.environment["device"]["driver_file"],
        driver.to_str().unwrap()
    );
    assert_eq!(it.environment["device"]["dependent_launch"], false);
    says(&it.scorecard["notes"], "WSL2");

    let source = fs::read_to_string(repository("experiments/class-joins.toml")).unwrap();
    lab.write("exp.toml", source.split("[[mutation]]").next().unwrap());
    lab.flipper("audit exp.toml --out audit");
    let audit: Value = serde_json::from_slice(&lab.read("audit/audit.json")).unwrap();
    let hash = |bytes| hex::encode(Sha256::digest(bytes));
    assert_eq!(audit["driver_sha256"], hash(fs::read(driver).unwrap()));
    assert_eq!(audit["compiler_sha256"], hash(b"abc".into()));
}

#[test]
fn a_mig_instance_of_a_b200_whose_code_never_lands_in_one_place() {
    let script = Script {
        mig: true,
        moves_code: true,
        ..blackwell(100)
    };
    let it = concludes(&machine(script, &[]));
    says(&it.environment["device"]["uuid"], "\"MIG-0000");
    let telemetry = &it.environment["telemetry"];
    assert_eq!(
        [&telemetry["sm_clock_mhz"], &telemetry["power_limit_watts"]],
        [2407, 575]
    );
    assert_eq!(telemetry["gsp_firmware"], "580.95.05");
    says(&it.scorecard["notes"], "MIG instance");
    says(&it.scorecard["notes"], "report their own address");
}

#[test]
fn a_b300_beside_another_program_states_its_margins_on_the_terminal() {
    let mut script = Script {
        noise: Noise {
            spike_chance: 0.01,
            spike: 2_000_000,
            ..noise(30)
        },
        ..blackwell(103)
    };
    script.nvml.processes = Some(2);
    let outcome = machine(script, &[]).flipper(&format!("{REPLICATE} --verbose"));
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    for part in [
        "margins were widened in 2 of 2 cases",
        "5 cycles",
        "stop the other programs",
    ] {
        assert!(outcome.words().contains(part), "{}", outcome.stdout);
    }
}

#[test]
#[ignore = "takes a minute"]
fn noise_that_begins_after_the_margins_are_fixed_leaves_only_time_open() {
    let noise = Noise {
        quiet_loads: 100,
        ..noise(400)
    };
    let lab = machine(
        Script {
            noise,
            ..blackwell(120)
        },
        &[],
    );
    let scorecard = lab.flipper(&format!("{REPLICATE} --json")).json(0);
    assert_eq!(scorecard["margins"]["widened"], serde_json::json!([]));
    assert_eq!(strains(&scorecard)["same_outputs"], 4.0);
    says(
        &scorecard["margins"]["summary"],
        "the time of 4 mutants open",
    );
    says(&scorecard["margins"]["advice"], "For less noise");
}

#[test]
fn driver_570_gets_only_code_that_it_can_load() {
    let mut script = Script {
        cuda: Some(12_080),
        ..blackwell(120)
    };
    script.nvml.release = "570.86.16".into();
    let lab = machine(script, &[]);
    says(
        &concludes(&lab).plan["experiments"][0]["cubin"],
        "12.8/sm_120",
    );
    // A cubin of CUDA 13 does fail there.
    let results = lab
        .run(&two_mutants().replace("sm_90", "sm_120"), "")
        .json(5);
    says(&results["experiments"][0]["void"], "error 200");
}

#[test]
fn a_chip_with_no_cubin_and_no_compiler_is_told_to_install_one() {
    let parts = ["sm_107", "Install the whole driver"];
    refuses(&machine(blackwell(107), &[]), &parts);
}

#[test]
fn an_old_driver_is_told_so_by_its_version() {
    let mut script = Script {
        cuda: Some(12_040),
        ..blackwell(120)
    };
    script.nvml.release = "550.144.03".into();
    let parts = [
        "too old",
        "release 550.144.03",
        "CUDA 12.4",
        "Install release 570",
    ];
    refuses(&machine(script, &[]), &parts);
}

#[test]
fn a_machine_with_a_gpu_never_falls_to_the_model_unasked() {
    let card = [
        ("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n"),
        ("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n"),
    ];
    let failing = |init| Script {
        init,
        ..blackwell(120)
    };
    for files in [
        &card[..],
        &[("dev/nvidiactl", "")],
        &[("etc/nv_tegra_release", "")],
    ] {
        let lab = machine(failing(100), files);
        refuses(&lab, &["though this machine has a GPU", "--backend model"]);
        let hidden = Outcome::of(lab.command(REPLICATE).env("CUDA_VISIBLE_DEVICES", "-1"));
        hidden.fails(1, &["CUDA_VISIBLE_DEVICES is `-1`"]);
        lab.run(TWO_WAY, "--backend model").json(0);
    }
    refuses(&machine(failing(802), &[]), &["nvidia-fabricmanager"]);
    refuses(&machine(failing(803), &[]), &["reboot"]);
    refuses(&machine(failing(804), &[]), &["cuda-compat"]);
    refuses(&machine(failing(46), &[]), &["exclusive mode"]);

    let lab = machine(blackwell(120), &card);
    fs::remove_file(lab.path("driver/libcuda.so")).unwrap();
    add_stub(&lab, "driver/libcuda.so.1");
    symlink("libcuda.so.1", lab.path("driver/libcuda.so")).unwrap();
    refuses(
        &lab,
        &[
            "libcuda.so.1 is a toolkit's stub",
            "LD_LIBRARY_PATH",
            "0000:01:00.0",
        ],
    );

    // NVIDIA's sound device is no GPU.
    lab.write("root/sys/bus/pci/devices/0000:01:00.0/class", "0x040300\n");
    assert_eq!(lab.run(TWO_WAY, "").json(0)["backend"], "model");
}

#[test]
#[ignore = "slow"]
fn a_launch_that_a_watchdog_ends_is_a_hang_and_a_prompt_failure_a_fault() {
    for (action, verdict) in [(Action::Hang, "hang"), (Action::Fail(719), "fault")] {
        let lab = Lab::new(Script {
            watchdog: Some(719),
            rules: vec![(FLIPPED, action)],
            ..Script::default()
        });
        let results = lab.run(&two_mutants(), "").json(0);
        assert_eq!(verdicts(&results), [verdict, "effect"]);
        let reason = results["mutants"][0]["reason"].to_string();
        assert_eq!(reason.contains("watchdog"), verdict == "hang", "{reason}");
    }
}

#[test]
fn a_dependent_launch_that_fails_in_any_way_gives_way_to_a_plain_one() {
    let used = |dependent, plain| {
        let lab = Lab::new(Script {
            dependent,
            ..Script::default()
        });
        let mut doctor = lab.command("doctor --json");
        let found = Outcome::of(doctor.env("FLIPPER_PLAIN_LAUNCH", plain)).json(0);
        found["gpus"][0]["dependent_launch"].clone()
    };
    assert_eq!(used(Dependent::Runs, "0"), true);
    assert_eq!(used(Dependent::Runs, "1"), false);
    assert_eq!(used(Dependent::Lost, "0"), false);

    // The worker that follows a fault must not try it again.
    let lab = Lab::new(Script {
        dependent: Dependent::Faults,
        rules: vec![(FLIPPED, Action::Fail(700))],
        ..Script::default()
    });
    assert_eq!(
        verdicts(&lab.run(&two_mutants(), "").json(0)),
        ["fault", "effect"]
    );
}

/// The mechanisms that fail, and those that were not tried.
fn self_test(lab: &Lab, code: i32) -> (Value, [Vec<String>; 2]) {
    lab.stand_in_for_cupti();
    let found = lab.flipper("doctor --self-test --json").json(code);
    assert!(!found.to_string().contains("GPU-0000"), "it names the card");
    let checks = found["self_test"].as_array().unwrap();
    assert_eq!(checks.len(), 15);
    let with = |works: Value| {
        let own = checks.iter().filter(|it| it["works"] == works);
        Vec::from_iter(own.map(|it| it["mechanism"].as_str().unwrap().to_owned()))
    };
    let lists = [false.into(), Value::Null].map(with);
    (found, lists)
}

#[test]
#[ignore = "slow"]
fn the_self_test_names_what_fails_and_the_way_round() {
    let mut script = blackwell(120);
    script.compiled = Some(repository("experiments/reference/sm_120.cubin"));
    let lab = machine(script.clone(), &[]);
    let (found, lists) = self_test(&lab, 0);
    assert_eq!(lists, [[""; 0]; 2], "{found}");
    assert!(!lab.path("flipper-runs").exists());

    let moving = Script {
        moves_code: true,
        dependent: Dependent::Refused,
        ..script.clone()
    };
    let (found, [failed, untried]) = self_test(&machine(moving, &[]), 0);
    assert_eq!(failed, ["dependent-launch", "locator"]);
    assert_eq!(untried, [""; 0]);
    says(
        &found["self_test"][4]["way_round"],
        "The reporter takes its place",
    );

    script.hides_code = true;
    let (_, [failed, untried]) = self_test(&machine(script, &[]), 1);
    assert_eq!(failed, ["locator", "reporter"]);
    assert_eq!(untried, ["probes", "reach"]);

    let (_, [failed, untried]) = self_test(&Lab::without_gpu(), 1);
    assert_eq!((failed, untried.len()), (vec!["driver".to_owned()], 14));
}
