//! Each chip and driver gets code of its own, or a refusal.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use crate::*;

fn gpu(sm: u16) -> Script {
    Script {
        sm: Some(sm),
        ..Script::default()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn hash_of(path: impl AsRef<Path>) -> String {
    hex::encode(Sha256::digest(fs::read(path).unwrap()))
}

fn with_cubins(lab: &Lab, cubins: &str, words: &str) -> Outcome {
    Outcome::of(lab.command(words).env("FLIPPER_CUBINS", cubins))
}

/// A lab whose `exp.toml` is the main job's first kernel, with one change of class.
fn one_flip(script: Script) -> Lab {
    let lab = Lab::new(script);
    let text = fs::read_to_string(repository("experiments/barrier-class.toml")).unwrap();
    let kernel = text.split("[[mutation]]").next().unwrap();
    let flip = "[[mutation]]\nname = \"m\"\nselect = { class = \"plain\" }\nset = { class = \"reliable\" }";
    lab.write("exp.toml", kernel.replace("also =", "# also =") + flip);
    lab
}

#[test]
fn from_turing_to_hopper_the_main_job_is_one_and_the_same_control() {
    let plan = |sm: u16, cubins: &str| {
        let words = "run builtin:barrier-class --dry-run --json";
        let plan = with_cubins(&Lab::new(gpu(sm)), cubins, words).json(0);
        let mutants = list(&plan["mutants"]).iter();
        let own = mutants.filter(|it| it["skipped"].is_null() && it["experiment"] == 0);
        Vec::from_iter(own.cloned())
    };
    let shape = |mutants: &[Value]| {
        let each = mutants.iter();
        Vec::from_iter(each.map(|it| (it["mutation"].clone(), it["expect"].clone())))
    };
    let hopper = plan(90, "");
    // Two bits in each of seven regions, and the last join.
    assert_eq!(hopper.len(), 15);
    // Where cuobjdump shows each kernel's last BSYNC.
    for (sm, cubins, last_join) in [
        (75, "", 0x850),
        (80, "", 0x7f0),
        (86, "", 0x7f0),
        (89, "", 0x7f0),
        (90, "", 0x830),
        (75, "12.8", 0x860),
        (89, "12.8", 0x800),
    ] {
        let mutants = plan(sm, cubins);
        assert_eq!(shape(&mutants), shape(&hopper), "sm_{sm}");
        let [site] = list(&mutants[14]["sites"]) else {
            panic!("sm_{sm}: {}", mutants[14]);
        };
        assert_eq!(site["offset"], last_join, "sm_{sm}");
        for flip in &mutants[..14] {
            for site in list(&flip["sites"]) {
                assert_eq!(site["changes"], serde_json::json!(["class"]));
            }
        }
    }
}

#[test]
fn a_chip_without_a_cubin_never_gets_another_chips() {
    let plan = "run exp.toml --dry-run --json";
    one_flip(gpu(107))
        .flipper(plan)
        .fails(1, &["sm_107", "driver's compiler", "it failed"]);
    let sibling = repository("cubins/barriers/sm_103.cubin");
    let mut lab = one_flip(Script {
        compiled: Some(sibling.clone()),
        ..gpu(107)
    });
    lab.flipper(plan).fails(1, &["it made code for sm_103"]);
    lab.flipper("run exp.toml --backend model --arch sm_107")
        .fails(2, &["not sm_107", "its driver compiles them"]);

    let mut own = fs::read(sibling).unwrap();
    // The second byte of the ELF flags.
    own[0x31] = 107;
    lab.write("own.cubin", own);
    lab.script.as_mut().unwrap().compiled = Some(lab.path("own.cubin"));
    let experiment = &lab.flipper(plan).json(0)["experiments"][0];
    assert_eq!(experiment["target"], "sm_107");
    assert_eq!(experiment["sha256"], hash_of(lab.path("own.cubin")));
    says(&experiment["cubin"], "compiled by the driver");
    says(&experiment["compiler"], "CUDA 13.0");
}

#[test]
fn the_drivers_code_is_patched_and_run() {
    let older = repository("cubins/barriers/12.8/sm_120.cubin");
    let lab = one_flip(Script {
        compiled: Some(older.clone()),
        ..gpu(120)
    });
    let results = with_cubins(&lab, "driver", "run exp.toml --out b --json").json(0);
    let evidence = results["mutants"][0]["evidence"].as_object().unwrap();
    assert!(evidence.values().all(|it| it["holds"] == true), "{results}");
    assert!(
        lab.path(&format!("b/images/{:.16}.cubin", hash_of(older)))
            .exists()
    );
    with_cubins(&lab, "driver", "run exp.toml --backend model").fails(2, &["FLIPPER_CUBINS"]);
    with_cubins(&lab, "12.9", "run exp.toml --backend model").fails(2, &["`12.8` or `driver`"]);
}

/// What the model shows of each experiment and of each mutation that applies, by name.
fn soundness(lab: &Lab, files: &str, sm: u16, cubins: &str) -> Vec<String> {
    let results = with_cubins(lab, cubins, &format!("run {files} --arch sm_{sm} --json")).json(0);
    let experiments = list(&results["experiments"]);
    let ends = experiments.iter().map(|it| {
        let is_finished = it["model"]["end"] == "finished";
        format!("{} {}: {is_finished}", it["name"], it["case"])
    });
    let applying = list(&results["mutants"]).iter();
    let mutants = applying.filter(|it| it["verdict"] != "skipped").map(|it| {
        let any = |key: &str, value: bool| list(&it["sites"]).iter().any(|site| site[key] == value);
        let seen = (any("ran", false), any("split", true));
        let name = &experiments[it["experiment"].as_u64().unwrap() as usize]["name"];
        format!("{name} {}: {} {seen:?}", it["mutation"], it["verdict"])
    });
    ends.chain(mutants).collect()
}

#[test]
fn the_main_job_is_as_sound_on_the_older_cubins() {
    compare_with_older(&Lab::without_gpu(), "builtin:barrier-class");
}

#[test]
#[ignore = "takes a minute"]
fn every_experiment_is_as_sound_on_the_older_cubins() {
    let lab = Lab::without_gpu();
    compare_with_older(&lab, &replicate::copy_experiments(&lab, ""));
}

fn compare_with_older(lab: &Lab, files: &str) {
    for sm in [90, 100, 120] {
        let mut newer = soundness(lab, files, sm, "");
        // CUDA 12.8 makes no BRA.U, so that mutation is skipped.
        newer.retain(|line| !line.contains("\"BRA.U to BRA\""));
        assert_eq!(soundness(lab, files, sm, "12.8"), newer, "sm_{sm}");
    }
    for sm in [75, 80] {
        let words = format!("run {files} --arch sm_{sm} --dry-run --json");
        let [newer, older] = ["", "12.8"].map(|cubins| {
            let plan = with_cubins(lab, cubins, &words).json(0);
            let mutants = list(&plan["mutants"]).iter();
            Vec::from_iter(mutants.map(|it| (it["mutation"].clone(), it["skipped"].clone())))
        });
        assert_eq!(older, newer, "sm_{sm}");
    }
}

#[test]
fn a_mutation_of_what_the_older_cubins_lack_is_skipped() {
    let lab = Lab::without_gpu();
    let plan = with_cubins(&lab, "12.8", "run builtin:branch-back --dry-run --json").json(0);
    says(
        &plan["mutants"][0]["skipped"],
        "matches nothing in the built-in 12.8/sm_120",
    );
}

/// Installs a ptxas that lists this target alone.
fn install_ptxas(lab: &Lab, path: &str, target: &str) {
    let text = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && echo 'release 1, V{target}' && exit\n\
         [ \"$1\" = --help ] && echo \"Allowed values: '{target}'.\" && exit\n\
         /bin/cp {target}.cubin \"$4\"\n"
    );
    install(lab, path, &text);
}

fn install(lab: &Lab, path: &str, text: &str) {
    lab.write("script", text);
    fs::set_permissions(lab.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir_all(lab.path(path).parent().unwrap()).unwrap();
    // Written by another process, so that no thread of this one holds it open when it is run.
    let copy = Command::new("cp")
        .args(["script", path].map(|it| lab.path(it)))
        .status();
    assert!(copy.unwrap().success());
}

#[test]
fn a_compiler_that_cannot_build_the_target_is_passed_over() {
    let lab = Lab::without_gpu();
    lab.write("k.ptx", "");
    lab.write(
        "exp.toml",
        TWO_WAY.replace("cubin = \"{arch}.cubin\"", "source = \"k.ptx\""),
    );
    let packages = lab.path("packages");
    install(
        &lab,
        "bin/python3",
        &format!("#!/bin/sh\necho '{}'\n", packages.display()),
    );
    install_ptxas(&lab, "bin/ptxas", "sm_90");
    install_ptxas(&lab, "packages/triton/backends/nvidia/bin/ptxas", "sm_120a");
    install_ptxas(
        &lab,
        "packages/triton/backends/nvidia/bin/ptxas-blackwell",
        "sm_120",
    );
    let plan = |sm: u16| {
        let mut command = lab.command(&format!("run exp.toml --arch sm_{sm} --dry-run --json"));
        let elsewhere = ["CUDA_HOME", "CONDA_PREFIX", "XDG_CACHE_HOME"];
        command.envs(elsewhere.map(|name| (name, lab.path("elsewhere"))));
        Outcome::of(command.env("PATH", lab.path("bin")))
    };
    for sm in [90, 120] {
        let compiler = format!("ptxas sm_{sm}");
        assert_eq!(plan(sm).json(0)["experiments"][0]["compiler"], compiler);
    }
    plan(100).fails(
        1,
        &["no compiler here can build for sm_100", "ptxas-blackwell"],
    );
}

#[test]
#[ignore = "needs nvcc 13 and NVRTC 12"]
fn real_compilers_say_which_targets_they_lack() {
    let lab = Lab::without_gpu();
    lab.write("k.cu", "extern \"C\" __global__ void k() {}");
    lab.write(
        "exp.toml",
        "[kernel]\nsource = \"k.cu\"\nname = \"k\"\ngrid = 1\nblock = 32",
    );
    let plan = |sm: u16| {
        let mut command = lab.command(&format!("run exp.toml --arch sm_{sm} --dry-run --json"));
        Outcome::of(command.env("XDG_CACHE_HOME", lab.path("cache")))
    };
    says(&plan(110).json(0)["experiments"][0]["compiler"], "nvcc 13");
    says(&plan(70).json(0)["experiments"][0]["compiler"], "nvrtc 12");
    plan(109).fails(1, &["can build for sm_109", "nvcc", "libnvrtc.so.12"]);
}

#[test]
fn a_wrapper_can_start_the_worker() {
    let lab = Lab::new(Script::default());
    let flipper = env!("CARGO_BIN_EXE_flipper");
    install(
        &lab,
        "wrapper",
        &format!("#!/bin/sh\n: > started\nexec '{flipper}' \"$@\"\n"),
    );
    let mut doctor = lab.command("doctor --json");
    let findings = Outcome::of(doctor.env("FLIPPER_WORKER", lab.path("wrapper"))).json(0);
    assert_eq!(findings["backend"], "gpu");
    assert!(lab.path("started").exists());
}

#[test]
fn the_worker_inherits_no_variable_that_changes_what_runs_or_what_runs_beside_it() {
    let lab = Lab::new(Script::default());
    let flipper = env!("CARGO_BIN_EXE_flipper");
    let wrapper = format!("#!/bin/sh\nenv > variables\nexec '{flipper}' \"$@\"\n");
    install(&lab, "wrapper", &wrapper);
    let harmful = [
        "CUDA_DEVICE_MAX_CONNECTIONS",
        "CUDA_FORCE_PTX_JIT",
        "CUDA_LAUNCH_BLOCKING",
    ];
    let mut doctor = lab.command("doctor --json");
    doctor.env("FLIPPER_WORKER", lab.path("wrapper"));
    doctor.env("CUDA_MODULE_LOADING", "EAGER");
    Outcome::of(doctor.envs(harmful.map(|name| (name, "1")))).json(0);
    let variables = String::from_utf8_lossy(&lab.read("variables")).into_owned();
    assert!(variables.contains("CUDA_MODULE_LOADING=EAGER"));
    for name in harmful {
        assert!(!variables.contains(name), "{name}");
    }
}
