//! A mutant for each bit of a flip.

use super::*;

fn sweep(select: &str, rest: &str) -> String {
    format!("{TWO_WAY}[[mutation]]\nname = \"m\"\nselect = {{ {select} }}\n{rest}\n")
}

#[test]
fn a_dry_run_has_one_line_for_each_bit() {
    let lab = Lab::new(Script::default());
    let every_bit = "flip = \"0-127\"\nscope = \"bit\"";
    lab.write("exp.toml", sweep("at = [0x150]", every_bit));
    let printed = lab.flipper("run exp.toml --dry-run --arch sm_120").stdout;
    let is_bit = |line: &&str| line.trim_start().starts_with("mutant ");
    assert_eq!(printed.lines().filter(is_bit).count(), 128);
}

#[test]
fn each_bit_is_a_mutant_and_illegal_ones_are_skipped() {
    let lab = Lab::new(Script::default());
    let plan = |rest: &str| {
        lab.run(
            &sweep("family = \"barrier\"", rest),
            "--dry-run --arch sm_120",
        )
    };
    let rows = |rest: &str| -> Vec<(String, usize, bool)> {
        let row = |it: &Value| {
            let sites = it["sites"].as_array().unwrap().len();
            (
                it["mutation"].as_str().unwrap().into(),
                sites,
                it["skipped"].is_string(),
            )
        };
        plan(rest).json(0)["mutants"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    };
    // Bit 72 would give a RECONVERGENT barrier class 3.
    let bits = [
        ("m, bit 9", 0, true),
        ("m, bit 72", 0, true),
        ("m, bit 73", 2, false),
    ];
    let bits = bits.map(|(name, sites, is_skipped)| (name.to_owned(), sites, is_skipped));
    assert_eq!(rows("flip = [9, \"72-73\"]\nscope = \"bit\""), bits);
    assert_eq!(rows("flip = \"72..74\""), [("m".to_owned(), 2, false)]);
    assert_eq!(
        rows("flip = \"0-127\"\nscope = [\"site\", \"bit\"]").len(),
        256
    );

    plan("flip = 72").fails(2, &["illegal"]);
    plan("flip = \"120-128\"").fails(2, &["no bit 128"]);
    plan("flip = \"9-3\"").fails(2, &["rising range"]);
    plan("add = { stall = 1 }\nscope = \"bit\"").fails(2, &["goes with `flip`"]);
    plan("flip = 73\nscope = [\"site\", \"region\"]").fails(2, &["one scope"]);
}

#[test]
fn the_safety_rules_judge_each_bit() {
    let lab = Lab::new(Script::default());
    let text = sweep(
        "opcode = \"BSSY\"",
        "flip = [9, 16, 40, 72]\nscope = \"bit\"",
    );
    let run = lab.run(&text, "--backend gpu --screen");
    let results: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(results["mutants"].is_array(), "{}", run.stderr);
    let verdicts = verdicts(&results);
    assert_eq!(verdicts[..3], ["skipped", "withheld", "withheld"]);
    assert!(!["skipped", "withheld"].contains(&verdicts[3]));
    says(&results["mutants"][0]["reason"], "illegal");
}

const FADD: u128 = 0x008fc800_00000000_00000009_08097221;

/// A lab with the FADD's experiment, which flips only these bits.
fn fadd_lab(script: Script, bits: &str) -> Lab {
    let lab = Lab::new(script);
    for file in fs::read_dir(repository("crates/flipper/tests/fixtures/bits")).unwrap() {
        let file = file.unwrap();
        lab.write(
            file.file_name().to_str().unwrap(),
            fs::read(file.path()).unwrap(),
        );
    }
    let text = String::from_utf8(lab.read("fadd.toml")).unwrap();
    lab.write("fadd.toml", text.replace("0-127", bits));
    lab
}

/// A GPU on which a flip of this bit acts as `.SAT`.
fn saturating(bit: u32) -> Script {
    Script {
        rules: vec![(FADD ^ 1 << bit, Action::RunAs(FADD ^ 1 << 77))],
        ..Script::default()
    }
}

fn without_toolkit(lab: &Lab, words: &str) -> Outcome {
    let mut command = lab.command(words);
    Outcome::of(
        command
            .env("PATH", "")
            .env("CUDA_HOME", lab.path("none"))
            .env_remove("CUDA_PATH")
            .env_remove("CONDA_PREFIX"),
    )
}

fn bits_with(results: &Value, result: &str) -> Vec<u64> {
    let bits = results["bits"].as_array().unwrap().iter();
    bits.filter(|bit| bit["result"] == result)
        .map(|bit| bit["bit"].as_u64().unwrap())
        .collect()
}

/// A dry run's withheld mutants are those of the run.
fn assert_foreseen(plan: &Value, results: &Value) {
    let planned = plan["mutants"].as_array().unwrap().iter();
    let foreseen = Vec::from_iter(planned.map(|mutant| mutant["withheld"].is_string()));
    let withheld = verdicts(results)
        .into_iter()
        .map(|verdict| verdict == "withheld");
    assert_eq!(foreseen, Vec::from_iter(withheld));
}

#[test]
fn without_nvdisasm_the_map_has_what_flipper_reads() {
    let lab = fadd_lab(Script::default(), "1,9,20,40,63,77,110,116,122");
    let run = without_toolkit(
        &lab,
        "run fadd.toml --backend gpu --screen --json --out map",
    );
    assert!(run.stderr.contains("nvdisasm is not installed"));
    let results = run.json(0);
    assert_eq!(bits_with(&results, "changes-outputs"), [63, 77]);
    assert_eq!(bits_with(&results, "inconclusive"), [116]);
    assert_eq!(bits_with(&results, "not-tried"), [1, 20, 40, 110, 122]);
    assert_eq!(bits_with(&results, "illegal"), [9]);
    let bit = &results["bits"][5];
    assert_eq!((&bit["offset"], &bit["mutant"]), (&0x100.into(), &5.into()));
    assert_eq!(
        (&bit["field"], &bit["text"]),
        (&"modifier".into(), &"FADD.SAT R9, R8, R9".into())
    );
    assert!(
        lab.path("map/figures/the-bits-of-fadd-r9-r8-r9-at-0x100.svg")
            .exists()
    );
    assert_foreseen(
        &without_toolkit(&lab, "run fadd.toml --dry-run --json").json(0),
        &results,
    );
}

#[test]
fn a_bit_that_gains_a_meaning_is_named_by_a_comparison() {
    let mut lab = fadd_lab(Script::default(), "63,116");
    without_toolkit(
        &lab,
        "run fadd.toml --backend gpu --screen --json --out before",
    )
    .json(0);
    lab.script = Some(saturating(116));
    let after = without_toolkit(
        &lab,
        "run fadd.toml --backend gpu --screen --json --out after",
    )
    .json(0);
    assert_eq!(
        (&after["bits"][0]["bit"], &after["bits"][0]["hidden"]),
        (&116.into(), &true.into())
    );
    for (bundles, meaning) in [("before after", "gained"), ("after before", "lost")] {
        let history = lab.flipper(&format!("compare {bundles} --json")).json(3);
        let bits = history["comparisons"][0]["bits"].as_array().unwrap();
        assert_eq!(
            (bits.len(), &bits[0]["bit"], &bits[0]["meaning"]),
            (1, &116.into(), &meaning.into())
        );
    }
}

#[test]
fn a_sweep_can_stop_at_its_first_fault() {
    let faulty = Script {
        rules: vec![(FADD ^ 1 << 72, Action::Fail(715))],
        ..Script::default()
    };
    let lab = fadd_lab(faulty, "72,73");
    let text = String::from_utf8(lab.read("fadd.toml")).unwrap();
    lab.write(
        "fadd.toml",
        text.replace("[measure]", "[measure]\nstop_at_failure = true"),
    );
    let results = without_toolkit(&lab, "run fadd.toml --backend gpu --json").json(4);
    assert_eq!(verdicts(&results), ["fault", "not-run"]);
}

#[test]
fn init_proposes_a_sweep_whose_inputs_show_every_modifier() {
    let lab = fadd_lab(Script::default(), "");
    let init = |words: &str| lab.flipper(&format!("init --arch sm_90 {words}"));
    let text = init("sm_90.cubin --kernel to_output --bits fadd").stdout;
    let floats = text.replace("\"u32\", len = 65536", "\"f32\", len = 64");
    lab.write("exp.toml", floats.replace("0-127", "62,63,72,73,77-80"));
    let results = without_toolkit(&lab, "run exp.toml --backend model --json").json(0);
    assert_eq!(bits_with(&results, "predicted-change").len(), 8);

    // Edge values would make an index fault, and a count of turns endless.
    let edges = |kernel: &str| {
        let text = init(&format!("sm_90.cubin --kernel {kernel} --bits FADD")).stdout;
        let buffers = text.lines().filter(|line| line.contains("len = "));
        Vec::from_iter(buffers.map(|line| line.contains("\"edges\"")))
    };
    assert_eq!(edges("to_output_after_gather")[1..3], [true, false]);
    assert!(!edges("to_loop")[1]);
    init("k.cubin --bits FMUL").fails(2, &["has no `FMUL`", "FADD"]);
    init("k.cubin --bits 0x104").fails(2, &["--bits"]);
}

#[test]
fn the_control_instructions_have_every_bit_planned_and_none_cleared() {
    plans_control_bits(&[90]);
}

#[test]
#[ignore = "slow"]
fn so_they_have_on_every_other_target() {
    plans_control_bits(&[75, 80, 100, 103, 110, 120, 121]);
}

fn plans_control_bits(targets: &[u16]) {
    let lab = Lab::without_gpu();
    for sm in targets {
        let plan = without_toolkit(
            &lab,
            &format!("run builtin:instruction-bits --dry-run --arch sm_{sm} --json"),
        )
        .json(0);
        let mutants = plan["mutants"].as_array().unwrap();
        assert_eq!(mutants.len(), 4 * 128, "sm_{sm}");
        assert!(
            mutants
                .iter()
                .all(|mutant| mutant["clearance"] != "cleared")
        );
        let is_launched =
            |id: usize| mutants[id]["withheld"].is_null() && mutants[id]["skipped"].is_null();
        // A BSSY's barrier and target, a bit of BSYNC that nobody knows, and a longer stall of it.
        assert_eq!(
            [16, 40, 256 + 40, 256 + 106].map(is_launched),
            [false, false, false, true],
            "sm_{sm}"
        );
    }
}

#[test]
#[ignore = "needs nvdisasm"]
fn most_bits_of_an_fadd_are_launched_and_a_hidden_meaning_heads_the_map() {
    let lab = fadd_lab(saturating(85), "0-127");
    let results = lab
        .flipper("run fadd.toml --backend gpu --screen --json --out map")
        .json(0);
    let bits = results["bits"].as_array().unwrap();
    let launched = Vec::from_iter(
        bits.iter()
            .filter(|bit| bit["result"] != "not-tried" && bit["result"] != "illegal"),
    );
    assert!(launched.len() >= 75 && bits.len() == 128);
    assert!(
        launched
            .iter()
            .all(|bit| bit["text"].as_str().unwrap().contains("FADD"))
    );
    assert_eq!(bits_with(&results, "fails"), [0; 0]);
    assert_eq!(bits[0]["bit"], 85);
    assert_eq!(bits.iter().filter(|bit| bit["hidden"] == true).count(), 1);
    assert_foreseen(
        &lab.flipper("run fadd.toml --dry-run --json").json(0),
        &results,
    );
}

/// Flips some bits of every instruction of these experiments' kernels, and runs each mutant that is
/// cleared in the model. Each must issue every instruction as often as the original, and for the same
/// lanes. Gives how many were cleared.
fn cleared_mutants_keep_their_paths(experiments: &[&str], sm: u16, bits: &[u8]) -> usize {
    use flipper_core::plan::{Prepared, Settings};
    use flipper_core::spec::{FileText, Spec};
    use flipper_engine::model::Model;
    use flipper_model::{End, Options};
    use flipper_sass::{Target, op};

    let mutation = |bit| {
        format!(
            "[[mutation]]\nname = '{bit}'\nselect = {{ matches = '^(@\\S+ )?[^@BW]' }}\nflip = {bit}\nscope = 'site'\n"
        )
    };
    let mutations: String = bits.iter().map(mutation).collect();
    let mut cleared = 0;
    for (name, text) in
        flipper_code::builtin::experiments().filter(|(name, _)| experiments.contains(name))
    {
        let text = text
            .split("[[mutation]]")
            .next()
            .unwrap()
            .replace("4_194_304", "1024")
            + &mutations;
        let mut specs = Spec::parse(
            FileText {
                name: name.into(),
                text,
            },
            Path::new(name),
        )
        .unwrap();
        specs.reverse();
        specs.dedup_by(|one, other| one.kernel.name == other.kernel.name);
        let settings = Settings {
            arch: Some(Target::new(sm)),
            ..Settings::default()
        };
        let prepared = Prepared::kernels(specs, &settings, None).unwrap();
        for (index, subject) in prepared.kernel_subjects().iter().enumerate() {
            let model = Model::new(subject, 1_000_000);
            let paths = |image: &[u8]| {
                let options = Options {
                    budget: 1_000_000,
                    ..Options::default()
                };
                let run = model.run(&model.program(image).unwrap(), options).unwrap();
                let issues = run
                    .coverage
                    .iter()
                    .map(|(&at, seen)| (at, seen.issued, seen.lanes));
                (run.end == End::Finished).then(|| Vec::from_iter(issues))
            };
            let Some(original) = paths(&subject.binary.bytes) else {
                continue;
            };
            for mutant in prepared
                .plan
                .applying(index)
                .filter(|mutant| mutant.is_cleared())
            {
                // The model runs no bit that it does not know, and nvdisasm may have cleared one.
                let as_run = |(at, word)| (at, op::without_unread_bits(&subject.table, word));
                let image = subject.with_words(mutant.words().into_iter().map(as_run));
                let is_same = paths(&image).as_ref() == Some(&original);
                assert!(
                    is_same,
                    "{name}, {}: {:?}",
                    subject.job.kernel, mutant.sites
                );
                cleared += 1;
            }
        }
    }
    cleared
}

#[test]
fn in_the_model_what_is_cleared_takes_the_originals_paths() {
    assert!(cleared_mutants_keep_their_paths(&["class-waits"], 90, &[15, 17, 25]) > 20);
}

#[test]
#[ignore = "slow"]
fn so_it_does_in_every_built_in_kernel() {
    let all = Vec::from_iter(flipper_code::builtin::experiments().map(|(name, _)| name));
    for (sm, bits) in [(90, [15, 17]), (120, [16, 25])] {
        let cleared = cleared_mutants_keep_their_paths(&all, sm, &bits);
        println!("sm_{sm}: {cleared} cleared");
        assert!(cleared > 500);
    }
}
