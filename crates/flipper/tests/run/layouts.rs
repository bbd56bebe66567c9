//! `init` and `run` on files as other tools write them.

use super::own::{lab, text};
use super::*;

#[test]
fn every_layout_goes_from_init_to_a_mutants_cubin() {
    for name in [
        "unlinked-first.so",
        "sectionless.so",
        "cupy-cache.cubin",
        "concat.fatbin",
        "clang-rdc.o",
    ] {
        let lab = lab();
        let sample = repository("crates/flipper-cubin/tests/samples").join(name);
        fs::copy(sample, lab.path(name)).unwrap();
        lab.flipper(&format!("init {name} --arch sm_120 -o exp.toml --json"))
            .json(0);
        let run = lab.flipper("run exp.toml --backend model --json --out run");
        // The model does not run relocatable code.
        run.json(if name == "clang-rdc.o" { 4 } else { 0 });
        lab.flipper("extract run 0 -o mutant.cubin --json").json(0);
        let mutant = lab.read("mutant.cubin");
        let is_relocatable = flipper_cubin::Cubin::parse(&mutant)
            .unwrap()
            .is_relocatable();
        assert_eq!(is_relocatable, name == "clang-rdc.o");
        assert_eq!(is_relocatable, run.stderr.contains("relocatable"));
    }
}

#[test]
fn a_data_file_is_taken_for_what_it_is() {
    let lab = lab();
    let fixtures = repository("crates/flipper-core/tests/npy");
    fs::copy(fixtures.join("archive.npz"), lab.path("in.npz")).unwrap();
    fs::copy(fixtures.join("fortran.npy"), lab.path("in.bin")).unwrap();
    let with = |file: &str| {
        let text = TWO_WAY.replace("len = 32, fill = \"iota\"", &format!("file = \"{file}\""));
        lab.run(&text, "--dry-run --backend model")
    };
    with("in.npz").fails(1, &["in.npz", "zip archive"]);
    assert_eq!(
        with("in.bin").json(0)["experiments"][0]["arguments"][1]["len"],
        24
    );
}

#[test]
fn a_triton_entrys_json_is_read_or_named() {
    const JSON: &str = "cache/entry/softmax.json";
    let lab = lab();
    let good = text(&lab, JSON);
    lab.write(JSON, format!("\u{feff}{good}\r\n"));
    let page = lab.flipper("init cache --kernel s*max --json").json(0);
    says(&page["text"], "shared_bytes = 16");
    lab.flipper("init cache --kernel s*min")
        .fails(2, &["no Triton cache entry for `s*min`"]);

    let utf_16 = format!("\u{feff}{good}");
    let utf_16 = Vec::from_iter(utf_16.encode_utf16().flat_map(u16::to_le_bytes));
    for (bytes, cause) in [
        (&b""[..], "EOF"),
        (&good.as_bytes()[..20], "EOF"),
        (b"{}", "missing field `num_warps`"),
        (&utf_16, "UTF-16"),
    ] {
        lab.write(JSON, bytes);
        for path in ["cache", "cache/entry/softmax.cubin", JSON] {
            lab.flipper(&format!("init {path}"))
                .fails(1, &[JSON, cause]);
        }
    }
    fs::remove_file(lab.path(JSON)).unwrap();
    lab.flipper("init cache").fails(1, &[JSON, "No such file"]);
}
