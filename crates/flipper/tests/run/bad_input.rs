//! Each mistake gets its own message and exit code, before any launch.

use crate::*;

#[track_caller]
fn refused(lab: &Lab, text: &str, code: i32, parts: &[&str]) {
    lab.run(text, "").fails(code, parts);
    assert!(!lab.path("flipper-runs").exists());
}

#[test]
fn mistakes_in_the_experiment_file_exit_2_and_show_the_line() {
    let lab = Lab::new(Script::default());
    let good = TWO_WAY.to_owned() + &mutation("0x280", "flip = [73]");
    for (from, to, message) in [
        (
            "block = 32",
            "blokc = 32",
            "unknown key `blokc`; did you mean `block`?",
        ),
        ("[measure]", "[Measure]", "did you mean `measure`?"),
        ("grid = 1", "grid = ", "exp.toml:5"),
        (
            "grid = 1",
            "grid = 0",
            "`grid` must be a whole number from 1",
        ),
        ("grid = 1\n", "", "`grid` is missing"),
        ("block = 32", "block = [64, 32]", "at most 1024 threads"),
        (
            "\"two_way\"",
            "\"two_ways\"",
            "no kernel `two_ways`; did you mean `two_way`?",
        ),
        (
            "  { name = \"n\", type = \"u32\", value = 20 },\n",
            "",
            "takes 5 arguments (of 8, 8, 8, 8, 4 bytes), but 4",
        ),
        (
            "\"u32\", value",
            "\"u64\", value",
            "takes 4 bytes, but this u64 value has 8",
        ),
        (
            "value = 20",
            "len = 20",
            "takes 4 bytes, but a buffer's address has 8",
        ),
        ("value = 20", "value = -1", "-1 does not fit in u32"),
        ("\"u64\"", "\"long\"", "`type` must be one of"),
        ("name = \"in\"", "name = \"../in\"", "letters, digits"),
        (
            "name = \"in\"",
            "name = \"OUT\"",
            "two arguments are called",
        ),
        (
            "len = 64",
            "len = 99999999999",
            "`len` must be a whole number",
        ),
        ("\"iota\"", "[]", "empty list"),
        ("{ cycles = 5 }", "5", "like { cycles = 5 }"),
        ("{ cycles = 5 }", "{ cycles = nan }", "above 0"),
        (
            "{arch}",
            "sm_120",
            "no code for sm_90: it holds cubins for sm_120",
        ),
        (
            "at = [0x280]",
            "opcode = \"BREAK\"",
            "matches nothing in `two_way`",
        ),
        (
            "at = [0x280]",
            "at = [0x280, 0x9000]",
            "matches nothing at 0x9000",
        ),
        ("at = [0x280]", "at = [0x281]", "multiple of 0x10"),
        ("at = [0x280]", "matches = \"(\"", "regex"),
        ("flip = [73]", "flip = [128]", "no bit 128"),
        (
            "flip = [73]",
            "flip = [73]\nadd = { stall = 1 }",
            "not both",
        ),
        (
            "flip = [73]",
            "set = { class = \"reliable\" }",
            "sm_90 has no barrier classes",
        ),
        (
            "flip = [73]",
            "set = { guard = \"PT\" }",
            "it changes nothing",
        ),
        ("flip = [73]", "add = { stall = 9 }", "illegal"),
        (
            "flip = [73]",
            "flip = [73]\nexpect = \"same\"",
            "`expect` must be one of",
        ),
        (
            "flip = [73]",
            "flip = [73]\nassume_terminates = true",
            "the reason why",
        ),
    ] {
        assert!(good.contains(from), "{from}");
        refused(
            &lab,
            &good.replacen(from, to, 1),
            2,
            &[message, "exp.toml:"],
        );
    }
}

#[test]
fn a_break_cannot_be_reconvergent() {
    let lab = Lab::without_gpu();
    let mutation = "[[mutation]]\nname = 'm'\nselect = { class = 'reliable' }\nset = { class = 'reconvergent' }";
    refused(
        &lab,
        &(TWO_WAY.replace("two_way", "nested_break") + mutation),
        2,
        &["a BREAK cannot be RECONVERGENT"],
    );
}

#[test]
fn a_block_or_grid_that_the_kernel_forbids_is_refused_with_the_right_one() {
    let lab = Lab::without_gpu();
    lab.add_sample("required-block.cubin");
    lab.add_sample("ptxas13.4-sm_120.cubin");
    for (file, name, grid, block, message) in [
        (
            "required-block",
            "req",
            "2",
            "128",
            "must be launched with block = [64, 2, 1]",
        ),
        (
            "required-block",
            "req",
            "3",
            "[64, 2]",
            "clusters of [2, 1, 1]",
        ),
        ("ptxas13.4-sm_120", "bounded", "1", "1024", "allows at most"),
    ] {
        let args = "args = [{ name = 'out', type = 'u32', len = 4096 }]";
        let text = format!(
            "[kernel]\ncubin = '{file}.cubin'\nname = '{name}'\ngrid = {grid}\nblock = {block}\n{args}"
        );
        refused(&lab, &text, 2, &[message]);
    }
}

#[test]
fn unreadable_files_exit_1_and_are_named() {
    let lab = Lab::new(Script::default());
    lab.add_sample("truncated.cubin");
    refused(
        &lab,
        &TWO_WAY.replace("{arch}", "truncated"),
        1,
        &["truncated.cubin", "truncated: "],
    );
    refused(
        &lab,
        &TWO_WAY.replace("{arch}", "absent"),
        1,
        &["absent.cubin", "No such file"],
    );
    lab.write("in.bin", [0; 127]);
    refused(
        &lab,
        &TWO_WAY.replace("fill = \"iota\"", "file = \"in.bin\""),
        1,
        &["in.bin", "127 bytes"],
    );
    lab.flipper("run absent.toml")
        .fails(1, &["absent.toml", "No such file"]);
    lab.flipper("run sm_90.cubin")
        .fails(1, &["sm_90.cubin", "not UTF-8"]);
    lab.flipper("run /dev/zero").fails(1, &["over the limit"]);
    lab.flipper("run builtin:barriers")
        .fails(2, &["builtin:barrier-class"]);
    lab.flipper("run two_way.toml --arch sm_120")
        .fails(2, &["cannot run on this GPU"]);
}

#[test]
fn a_file_as_people_save_it_plans_the_same() {
    let lab = Lab::without_gpu();
    let clean = TWO_WAY.to_owned()
        + &mutation(
            "0x280",
            "flip = [73]\nscope = \"region\"\nexpect = \"no-effect\"",
        );
    let plan = |text: &str| {
        let mut plan = lab.run(text, "--dry-run").json(0);
        plan["experiments"][0]["text"].take();
        plan
    };
    let shouted = ["u32", "iota", "output", "region", "no-effect", "sm_90"].iter();
    let shouted = shouted.fold(clean.clone(), |text, word| {
        text.replace(
            &format!("\"{word}\""),
            &format!("\"{}\"", word.to_uppercase()),
        )
    });
    for variant in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.trim_end().to_owned(),
        shouted,
    ] {
        assert_eq!(plan(&variant), plan(&clean));
    }
}

#[test]
fn inputs_come_from_lists_and_files_alike() {
    let lab = Lab::without_gpu();
    lab.run(TWO_WAY, "--out iota").json(0);
    npyz::to_file_1d(lab.path("in.NPY"), 0..32u32).unwrap();
    lab.write(
        "in.bin",
        (0..32u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
    );
    let list = format!("fill = {:?}", Vec::from_iter(0..32));
    for (index, fill) in ["file = \"in.NPY\"", "file = \"in.bin\"", &list]
        .into_iter()
        .enumerate()
    {
        lab.run(
            &TWO_WAY.replace("fill = \"iota\"", fill),
            &format!("--out {index}"),
        )
        .json(0);
        assert_eq!(
            lab.npy(&format!("{index}/baseline/out.npy")),
            lab.npy("iota/baseline/out.npy")
        );
    }
}
