//! Running with no GPU.

use crate::*;

#[test]
fn the_first_command_says_that_it_is_a_model() {
    let outcome = Lab::without_gpu().flipper("run builtin:barrier-class");
    outcome.fails(0, &["Using the CPU model"]);
    assert!(outcome.words().contains("not hardware results"));
    assert!(!outcome.stdout.contains("no-effect"));
}

#[test]
fn on_every_target_each_region_diverges_and_the_control_bites() {
    for sm in [90, 100, 103, 110, 120, 121] {
        let results = Lab::without_gpu()
            .flipper(&format!("run builtin:barrier-class --json --arch sm_{sm}"))
            .json(0);
        assert_eq!(results["backend"], "model");
        let ran = results["mutants"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|mutant| mutant["verdict"] != "skipped" && mutant["experiment"] == 0);
        let ran: Vec<&Value> = ran.collect();
        let (control, flips) = ran.split_last().unwrap();
        assert_eq!(
            (flips.len(), &control["verdict"]),
            (14, &"predicted-effect".into()),
            "sm_{sm}"
        );
        for flip in flips {
            assert_eq!(flip["verdict"], "unmodelled");
            assert!(
                flip["sites"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|site| site["ran"] == true),
                "{flip}"
            );
            says(&flip["reason"], "1 of 1 join met a split warp");
            let sites = flip["sites"].as_array().unwrap();
            assert!(sites.iter().all(|site| site["met_split"] == true), "{flip}");
            assert!(flip["timing"].is_null() && flip["met"].is_null());
        }
    }
}

#[test]
fn the_reference_kernels_give_the_outputs_and_masks_that_an_h100_gave() {
    for (name, crc, expected) in [
        (
            "two_way",
            0xe6a6454c,
            &[
                "unmodelled",
                "unmodelled",
                "unmodelled",
                "predicted-same",
                "predicted-effect",
            ][..],
        ),
        (
            "nested_break",
            0xfc09f11d,
            &["skipped", "skipped", "unmodelled", "predicted-effect"],
        ),
    ] {
        let lab = Lab::without_gpu();
        let results = lab
            .flipper(&format!("run {name}.toml --json --arch sm_90 --out bundle"))
            .json(0);
        assert_eq!(verdicts(&results), expected);
        let out: Vec<u8> = lab
            .npy("bundle/baseline/out.npy")
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect();
        assert_eq!(crc32fast::hash(&out), crc);
        assert_eq!(lab.npy("bundle/baseline/mask.npy")[..32], [u32::MAX; 32]);
        assert!(!lab.path("bundle/baseline/cycles.npy").exists());
    }
}

#[test]
fn hangs_and_faults_are_explained_and_no_expectation_is_judged() {
    let text = [
        TWO_WAY,
        &mutation("0x3a0", "set = { guard = \"PT\" }\nexpect = \"no-effect\""),
        &mutation("0x460", "flip = [62]"),
    ];
    let results = Lab::without_gpu().run(&text.concat(), "").json(0);
    assert_eq!(verdicts(&results), ["predicted-hang", "predicted-fault"]);
    says(&results["mutants"][0]["reason"], "ffffffff");
    says(&results["mutants"][1]["reason"], "0x460");
}

#[test]
fn an_unsound_experiment_is_void_in_the_model_too() {
    let results = Lab::without_gpu()
        .run(
            &TWO_WAY.replace(
                "len = 32, observe = \"output\"",
                "len = 16, observe = \"output\"",
            ),
            "",
        )
        .json(5);
    says(&results["experiments"][0]["void"], "faults in the model");
    says(&results["experiments"][0]["void"], "out");
}

#[test]
fn a_run_that_skips_every_mutation_says_that_it_tested_nothing() {
    let results = Lab::without_gpu()
        .flipper("run two_way.toml --arch sm_120 --json")
        .json(0);
    assert_eq!(verdicts(&results), ["skipped"; 5]);
    says(&results["notes"], "nothing was tested");
}

#[test]
fn a_run_whose_original_the_model_cannot_run_is_no_pass() {
    for flags in ["--arch sm_80", "--model-budget 10"] {
        let outcome = Lab::without_gpu().flipper(&format!("run builtin:barrier-class {flags}"));
        outcome.fails(4, &[]);
        let limit = "Main limit: The model cannot run the original";
        assert!(outcome.words().contains(limit), "{}", outcome.stdout);
    }
}

#[test]
fn scopes_share_the_sites_out() {
    let lab = Lab::without_gpu();
    for (scope, expected) in [
        ("all", "[[128,224,416,640,704,944]]"),
        ("region", "[[128,640],[224,416],[704,944]]"),
        ("site", "[[128],[224],[416],[640],[704],[944]]"),
    ] {
        let mutation = format!(
            "[[mutation]]\nname = 'm'\nselect = {{ family = 'barrier' }}\nflip = [72]\nscope = '{scope}'"
        );
        let plan = lab
            .run(&(TWO_WAY.to_owned() + &mutation), "--dry-run --arch sm_90")
            .json(0);
        let offsets = |mutant: &Value| {
            Value::from_iter(
                mutant["sites"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|site| site["offset"].clone()),
            )
        };
        assert_eq!(
            Value::from_iter(plan["mutants"].as_array().unwrap().iter().map(offsets)).to_string(),
            expected
        );
    }
}

#[test]
fn a_dry_run_shows_each_word_and_writes_nothing() {
    let lab = Lab::without_gpu();
    let listing = lab.flipper("run nested_break.toml --dry-run").stdout;
    assert!(
        listing.contains("- 000fea00038001000000000000017941  BSYNC.RELIABLE B1"),
        "{listing}"
    );
    assert!(listing.contains("+ 000fea00038000000000000000017941  BSYNC B1"));
    assert!(!lab.path("flipper-runs").exists());
}

#[test]
fn a_dry_run_says_what_is_launched_on_its_authors_word() {
    let words = "run builtin:barrier-class --dry-run --arch sm_90";
    let listing = Lab::without_gpu().flipper(words).stdout;
    let reason = "Assumed to end, as it removes a wait";
    assert_eq!(listing.matches(reason).count(), 1, "{listing}");
}

#[test]
fn a_mistyped_folder_is_named_before_a_flag_that_needs_one() {
    let outcome = Lab::without_gpu().flipper("run nosuch --budget 5s");
    assert!(outcome.stderr.contains("nosuch"), "{}", outcome.stderr);
}

#[test]
fn a_kernel_is_found_inside_any_container() {
    let lab = Lab::without_gpu();
    for file in [
        "lz4.fatbin",
        "zstd.fatbin",
        "four-targets.fatbin",
        "host.o",
        "archive.a",
    ] {
        lab.add_sample(file);
        let kernel = format!("[kernel]\ncubin = '{file}'\nname = 'noargs'\ngrid = 1\nblock = 32");
        let results = lab.run(&kernel, "").json(0);
        assert_eq!(
            results["experiments"][0]["model"]["end"], "finished",
            "{file}"
        );
    }
}

#[test]
fn trace_shows_where_the_mutant_parts_from_the_original() {
    let lab = Lab::without_gpu();
    let trace = lab
        .flipper("trace nested_break.toml --arch sm_90 --mutant 3 --json")
        .json(0);
    let rejoins = |side: &str| {
        let stretches = trace[side]["stretches"].as_array().unwrap().windows(2);
        stretches
            .filter(|pair| pair[0]["then"] == "rejoin")
            .map(|pair| pair[1]["lanes"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(rejoins("original"), ["a2a22a2a", "ffffffff"]);
    assert_eq!(rejoins("mutant"), ["ffffffff"]);
    let shown = lab
        .flipper("trace nested_break.toml --arch sm_90 --mutant 3")
        .stdout;
    assert!(
        shown.contains("▐▐▐▐▐▐▐▐▐▐▐▐▐▐▐▐") && shown.contains('≠'),
        "{shown}"
    );
    lab.flipper("trace nested_break.toml --warp 1")
        .fails(2, &["warps 0 to 0"]);
    lab.flipper("trace nested_break.toml --mutant bit")
        .fails(2, &["did you mean `bit 72`"]);
}

#[test]
fn a_sweep_runs_every_combination() {
    let lab = Lab::without_gpu();
    let sweep = "[sweep]\nkernel = ['k_way', 'k_way_flat']\nin.modulo = [1, 4]\nn = [500]\ngrid = [{ per_sm = 1 }]";
    let results = lab
        .run(&(TWO_WAY.to_owned() + sweep), "--out bundle")
        .json(0);
    let cases = results["experiments"].as_array().unwrap();
    let lanes = cases
        .iter()
        .map(|case| case["model"]["active_lanes"].as_f64().unwrap().round());
    assert_eq!(lanes.collect::<Vec<_>>(), [32.0, 8.0, 32.0, 32.0]);
    assert_eq!(
        (&cases[1]["case"]["in.modulo"], &cases[2]["kernel"]),
        (&4.into(), &"k_way_flat".into())
    );
    assert_eq!(
        lab.npy("bundle/baseline/1/out.npy"),
        lab.npy("bundle/baseline/3/out.npy")
    );

    for (sweep, message) in [
        ("blok = [1]", "did you mean `block`"),
        ("n = 5", "a list of values"),
        ("n = [1, -7]", "-7 does not fit"),
        ("in.size = [1]", "unknown key `size`"),
    ] {
        lab.run(&format!("{TWO_WAY}[sweep]\n{sweep}"), "")
            .fails(2, &[message, sweep]);
    }
}
