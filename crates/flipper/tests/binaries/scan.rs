use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{SM_120, Scratch, column, flipper, read, sample};

fn renamed(old: &str, new: &str) -> Vec<u8> {
    let pattern = regex::bytes::Regex::new(&regex::escape(old)).unwrap();
    let new = regex::bytes::NoExpand(new.as_bytes());
    pattern
        .replace_all(&read(&sample(SM_120)), new)
        .into_owned()
}

#[test]
fn counts_equal_cuobjdumps() {
    let expected: Value = serde_json::from_slice(&read(&sample("expected.json"))).unwrap();
    for (name, totals) in expected.as_object().unwrap() {
        let scan = flipper("scan --json", &[&sample(name)]).json();
        assert_eq!(
            (&scan["totals"], &scan["illegal"]),
            (totals, &json!([])),
            "{name}"
        );
    }
}

#[test]
fn the_table_and_the_csv_census_hold_the_same_counts() {
    let file = sample("relocatable.cubin");
    let table = flipper("scan", &[&file]).stdout;
    let cells: Vec<&str> = table.split_whitespace().take(5).collect();
    assert_eq!(cells, ["sm_120", "BRA", "2", "BSSY.RECONVERGENT", "1"]);
    let csv = flipper("scan --csv --census", &[&file]).stdout;
    assert!(csv.starts_with("target,mnemonic,count\nsm_120,BRA,2\n"));
}

#[test]
fn arch_names_a_build_and_gpu_names_a_chip() {
    let file = sample("four-targets.fatbin");
    for (flag, targets) in [
        ("--arch sm_100", &["sm_100", "sm_100a"][..]),
        ("--arch sm_100a", &["sm_100a"]),
        ("--arch sm_120", &["sm_120"]),
        ("--gpu sm_103", &["sm_100", "sm_103"]),
    ] {
        let scan = flipper(&format!("scan --json {flag}"), &[&file]).json();
        assert!(
            scan["totals"].as_object().unwrap().keys().eq(targets),
            "{flag}"
        );
    }
    flipper("scan --arch sm_90", &[&file]).expect(2, "it holds cubins for sm_100, sm_100a");
}

#[test]
fn ids_are_unique_and_do_not_depend_on_the_filter() {
    let file = sample("four-targets.fatbin");
    let all = flipper("scan --json --sites", &[&file]).json();
    let ids: HashSet<&Value> = column(&all["sites"], "id").into_iter().collect();
    assert_eq!(ids.len(), 4 * 149);
    let some = flipper("scan --json --arch sm_103 --select opcode=BREAK", &[&file]).json();
    assert_eq!(some["totals"], json!({ "sm_103": { "BREAK.RELIABLE": 2 } }));
    let site = &some["sites"][1];
    assert!(all["sites"].as_array().unwrap().contains(site));
    let one = flipper("scan --json --site", &[site["id"].as_str().unwrap(), &file]).json();
    assert_eq!(one["sites"], json!([site]));
}

#[test]
fn names_are_demangled_and_stay_text() {
    let scratch = Scratch::new();
    let scan = |name: &str, flag: &str| {
        let file = scratch.write("named.cubin", renamed("partial", name));
        flipper(&format!("scan --select family=warp-sync {flag}"), &[&file]).stdout
    };
    assert!(scan("_Z2fnPi", "--kernel fn").contains("sm_120 fn(int*)\n"));
    assert!(scan("=1+\"a\",", "--csv").contains(r#","'=1+""a"",","#));
    assert!(!scan("\x1b[2Jabc", "").contains('\x1b'));
}

#[test]
fn an_illegal_word_is_counted_and_marked() {
    let file = sample("illegal-class.cubin");
    let scan = flipper("scan --json", &[&file]).json();
    assert_eq!(scan["targets"]["sm_120"]["illegal"], 1);
    assert_eq!(column(&scan["illegal"], "offset"), [0x60]);
    let listed = flipper("scan --sites", &[&file]);
    listed.expect(0, "is illegal");
    assert_eq!(
        listed
            .stdout
            .matches("(illegal: this form of BSSY has no class 3)")
            .count(),
        1
    );
}

#[test]
fn a_new_chip_is_marked_and_a_new_family_is_skipped() {
    let scratch = Scratch::new();
    let relative = flipper("scan --json", &[&scratch.retargeted(129)]);
    relative.expect(0, "sm_129 is unvalidated");
    assert_eq!(relative.json()["targets"]["sm_129"]["validated"], false);
    let stranger = flipper("scan --json", &[&scratch.retargeted(200)]);
    stranger.expect(1, "skipped cubin 1 (sm_200): flipper has no table");
}

#[test]
fn ptx_is_listed_as_skipped() {
    let scratch = Scratch::new();
    let ptx = sample("ptx-only.fatbin");
    flipper("scan", &[&ptx]).expect(1, "only PTX");
    let both = scratch.write(
        "both.fatbin",
        [read(&ptx), read(&sample("zstd.fatbin"))].concat(),
    );
    assert!(
        column(&flipper("scan --json", &[&both]).json()["skipped"], "kind")
            .contains(&&json!("PTX"))
    );
}

#[test]
fn bad_input_names_the_file_and_the_cause() {
    let scratch = Scratch::new();
    let mut garbled = read(&sample("zstd.fatbin"));
    garbled[200..400].fill(0xff);
    for (file, cause) in [
        (sample("truncated.cubin"), "truncated.cubin: truncated"),
        (
            scratch.write("garbled", garbled),
            "garbled: cubin 1 (sm_120): damaged",
        ),
        (scratch.write("empty", ""), "it is empty"),
        (scratch.path("absent"), "absent: No such file"),
        ("/bin/sh".to_owned(), "no GPU code"),
    ] {
        let outcome = flipper("scan", &[&file]);
        outcome.expect(1, cause);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn selecting_nothing_is_an_error() {
    let file = sample(SM_120);
    flipper("scan --kernel plain --select family=barrier", &[&file])
        .expect(2, "no instruction matches");
    flipper("scan --kernel plan", &[&file]).expect(2, "no kernel matches `--kernel plan`");
    flipper("scan --select kind=barrier", &[&file]).expect(2, "`kind` is not one of");
}

#[test]
fn a_deep_scan_finds_code_among_other_data() {
    let scratch = Scratch::new();
    let cubin = sample(SM_120);
    let blob = scratch.write("blob", [b"header".to_vec(), read(&cubin)].concat());
    let totals = |flags, file| flipper(flags, &[file]).json()["totals"].take();
    assert_eq!(
        totals("scan --json --deep", &blob),
        totals("scan --json", &cubin)
    );
}

#[test]
fn a_selection_by_text_says_how_much_it_could_not_read() {
    let scratch = Scratch::new();
    let mut bytes = read(&sample(SM_120));
    let cubin = flipper_cubin::Cubin::parse(&bytes).unwrap();
    let first = cubin.kernel("plain").unwrap().unwrap().file_offset;
    bytes[first..first + 2].fill(0);
    let file = scratch.write("unknown-opcode", bytes);
    flipper("scan --kernel plain --select opcode=EXIT", &[&file])
        .expect(0, "warning: 1 instructions that flipper cannot decode");
    assert_eq!(flipper("scan --select opcode=BRA", &[&file]).stderr, "");
}

#[test]
fn pascal_is_counted_as_nvdisasm_12_8_lists_it() {
    let file = sample("ptxas12.9-sm_60.cubin");
    assert_eq!(
        flipper("scan --json", &[&file]).json()["totals"]["sm_60"],
        json!({"BRK": 68, "PBK": 2, "SSY": 7, "SYNC": 16})
    );
    flipper("scan --sites", &[&file]).expect(1, "counted but not listed");
}

#[test]
fn an_instruction_whose_operands_are_not_decoded_is_selected_by_name() {
    let scratch = Scratch::new();
    let mut bytes = read(&sample(SM_120));
    let cubin = flipper_cubin::Cubin::parse(&bytes).unwrap();
    let first = cubin.kernel("plain").unwrap().unwrap().file_offset;
    // nvdisasm reads this as `UCGABAR_WAIT`.
    let word = 0x000f_c200_0800_0000_0000_0000_0000_7dc7_u128;
    bytes[first..first + 16].copy_from_slice(&word.to_le_bytes());
    let file = scratch.write("cluster-barrier", bytes);
    for select in ["opcode=ucgabar_wait", "matches=^UCGABAR"] {
        let scan = flipper(&format!("scan --json --sites --select {select}"), &[&file]);
        assert_eq!(scan.stderr, "");
        let sites = scan.json()["sites"].take();
        assert_eq!(sites.as_array().unwrap().len(), 1);
        assert_eq!(sites[0]["mnemonic"], "UCGABAR_WAIT");
    }
    flipper("scan --kernel plain --select matches=EXIT", &[&file])
        .expect(0, "warning: 1 instructions that flipper cannot decode");
}

#[test]
fn a_folder_and_a_wheel_count_as_their_files_do() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("package/lib")).unwrap();
    let library = "host.o";
    scratch.write("package/a.cubin", read(&sample(SM_120)));
    scratch.write("package/lib/kernels.o", read(&sample(library)));
    scratch.write("package/__init__.py", "");
    let (folder, wheel) = (scratch.path("package"), scratch.path("package.whl"));
    let zipped = crate::run("python3", "-m zipfile -c", &[&wheel, &folder]);
    assert_eq!(zipped.code, 0, "{}", zipped.stderr);
    std::os::unix::fs::symlink("kernels.o", scratch.path("package/lib/link.o")).unwrap();

    let sites = |path: &str| flipper("scan --sites --json", &[path]).json()["sites"].take();
    let alone = [sites(&sample(SM_120)), sites(&sample(library))];
    let words = [column(&alone[0], "word"), column(&alone[1], "word")].concat();
    for path in [&folder, &wheel] {
        let all = sites(path);
        assert_eq!(column(&all, "word"), words);
        assert!(all[0]["place"].as_str().unwrap().ends_with("a.cubin"));
        assert!(flipper("explain --json", &[path]).json()["total"].as_u64() > Some(0));
    }
    scratch.write("package/cut.cubin", &read(&sample(SM_120))[..999]);
    flipper("scan", &[&folder]).expect(1, "cut.cubin");
    scratch.write("package.whl", &read(&wheel)[..999]);
    flipper("scan", &[&wheel]).expect(1, "damaged");
}
