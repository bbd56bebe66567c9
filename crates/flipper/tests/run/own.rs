//! People's own kernels: `source`, `init`, structs, globals, shared memory and clusters.

use std::os::unix::fs::PermissionsExt;

use super::*;

const STALL: &str =
    "\n[[mutation]]\nname = \"stall\"\nselect = { at = 0x10 }\nadd = { stall = 1 }\n";

/// A lab with the stand-in driver, the fixtures, and a Triton cache of one entry.
pub fn lab() -> Lab {
    let lab = Lab::new(Script::default());
    fs::create_dir_all(lab.path("cache/entry")).unwrap();
    for (from, to) in [("own", ""), ("triton", "cache/entry")] {
        for file in fs::read_dir(repository("crates/flipper/tests/fixtures").join(from))
            .unwrap()
            .map(Result::unwrap)
        {
            fs::copy(file.path(), lab.path(to).join(file.file_name())).unwrap();
        }
    }
    lab
}

pub fn text(lab: &Lab, name: &str) -> String {
    String::from_utf8(lab.read(name)).unwrap()
}

/// Runs flipper with the lab's own cache of cubins, and these variables.
pub fn compiling(lab: &Lab, words: &str, variables: &[(&str, PathBuf)]) -> Outcome {
    let mut command = lab.command(words);
    command
        .env("XDG_CACHE_HOME", lab.path("cubins"))
        .envs(variables.iter().cloned());
    Outcome::of(&mut command)
}

/// The expected values follow from `kernels.cu`, and an H100 gave them too.
fn check_outputs(lab: &Lab, backend: &str) {
    for (kernel, buffer, expected) in [
        ("structs", "p.out", vec![65001, 65111, 65221, 65331]),
        ("globals", "out", vec![10, 30, 30, 70]),
        ("globals", "total", vec![6]),
        ("dynamic", "out", (0..32).rev().collect()),
    ] {
        let out = format!("{backend}-{kernel}-{buffer}");
        // A variable that leaked from launch to launch would make the run void.
        lab.flipper(&format!(
            "run {kernel}.toml --json --backend {backend} --out {out}"
        ))
        .json(0);
        assert_eq!(lab.npy(&format!("{out}/baseline/{buffer}.npy")), expected);
    }
}

#[test]
fn structs_globals_and_shared_memory_reach_the_kernel() {
    let lab = lab();
    check_outputs(&lab, "model");
    check_outputs(&lab, "gpu");
}

#[test]
fn fields_and_globals_can_be_swept() {
    let lab = lab();
    lab.run(
        &(text(&lab, "structs.toml") + "[sweep]\np.range.first = [0, 7]"),
        "--backend model --out a",
    )
    .json(0);
    assert_eq!(lab.npy("a/baseline/1/p.out.npy")[0], 60008);
    lab.run(
        &(text(&lab, "globals.toml") + "[sweep]\noffset = [0, 50]"),
        "--backend model --out b",
    )
    .json(0);
    assert_eq!(lab.npy("b/baseline/1/out.npy")[0], 57);
}

#[test]
fn clusters_are_unmodelled() {
    let lab = lab();
    let results = lab
        .run(&(text(&lab, "ranks.toml") + STALL), "--backend model")
        .json(4);
    assert_eq!(verdicts(&results), ["unmodelled"]);
    says(&results["experiments"][0]["model"], "clusters");
}

#[test]
fn a_launch_that_does_not_fit_the_kernel_is_refused() {
    let lab = lab();
    for (file, from, to, complaint) in [
        (
            "structs",
            ", align = 16",
            "",
            "takes 64 bytes, but this struct has 56",
        ),
        ("structs", "align = 16", "align = 12", "a power of two"),
        (
            "structs",
            "\"scale\"",
            "\"in\"",
            "two arguments are called `p.in`",
        ),
        ("structs", "\"struct\"", "\"u8\"", "`fields` goes with"),
        (
            "globals",
            "\"offset\"",
            "\"ofset\"",
            "did you mean `offset`",
        ),
        ("globals", "[10, 20]", "10", "has 8 bytes, but this has 4"),
        (
            "globals",
            "value = [10, 20]",
            "len = 2, observe = \"output\"",
            "`__constant__`",
        ),
        ("ranks", "cluster = 4", "cluster = 3", "must be a multiple"),
        (
            "ranks",
            "cluster = 4",
            "cluster = [8, 4]",
            "at most 16 blocks",
        ),
        (
            "ranks",
            "cluster = 4",
            "flags = [\"-O3\"]",
            "goes with `source`",
        ),
        ("ranks", "cubin = ", "source = ", "a .cu or .ptx file"),
        (
            "ranks",
            "cubin = \"kernels.cubin\"",
            "source = \"kernels.cu\"\nflags = \"-Ix\"",
            "`include`",
        ),
    ] {
        lab.run(
            &text(&lab, &format!("{file}.toml")).replace(from, to),
            "--dry-run",
        )
        .fails(2, &[complaint]);
    }
}

#[test]
fn what_init_writes_plans_as_it_stands() {
    let lab = lab();
    fs::create_dir(lab.path("sub")).unwrap();
    for (number, words) in [
        "kernels.cubin --kernel structs",
        "kernels.cubin --kernel globals",
        "sm_90.cubin --kernel two_way",
        "sm_120.cubin --kernel nested_break",
        "cache",
        "cache/entry/softmax.json",
    ]
    .iter()
    .enumerate()
    {
        let page = lab
            .flipper(&format!("init {words} -o sub/{number}.toml --json"))
            .json(0);
        assert_eq!(
            text(&lab, &format!("sub/{number}.toml"))
                .matches("# GUESS")
                .count(),
            page["guesses"].as_array().unwrap().len()
        );
        let plan = lab
            .flipper(&format!(
                "run sub/{number}.toml --dry-run --backend model --json"
            ))
            .json(0);
        assert!(plan["mutants"][0]["sha256"].is_string(), "{words}");
    }
    lab.flipper("init kernels.cubin")
        .fails(2, &["several kernels", "structs(char, Params)"]);
    lab.flipper("init kernels.cubin --kernel x")
        .fails(2, &["no kernel `x`", "ranks"]);
    lab.flipper("init sub").fails(2, &["no Triton cache entry"]);
    let before = lab.read("ranks.toml");
    lab.flipper("init cache -o ranks.toml")
        .fails(2, &["never overwrites"]);
    assert_eq!(lab.read("ranks.toml"), before);
}

#[test]
fn init_reads_a_triton_entry() {
    let lab = lab();
    let page = lab
        .flipper("init cache --kernel softmax -o exp.toml --json")
        .json(0);
    assert_eq!(
        page["guesses"],
        serde_json::json!(["grid", "out", "inp", "stride", "n_cols"])
    );
    for part in [
        "block = 128",
        "shared_bytes = 16",
        "multiples of 16",
        "profile_scratch",
    ] {
        says(&page["text"], part);
    }
    lab.flipper("run exp.toml --backend model --out run --json")
        .json(0);
    let out: Vec<f32> = npyz::NpyFile::new(&lab.read("run/baseline/out.npy")[..])
        .unwrap()
        .into_vec()
        .unwrap();
    assert!((out[..32].iter().sum::<f32>() - 1.0).abs() < 1e-5);

    let metadata = text(&lab, "cache/entry/softmax.json");
    lab.write(
        "cache/entry/softmax.json",
        metadata.replace("grid\": false", "grid\": true"),
    );
    lab.flipper("init cache").fails(1, &["cooperative launch"]);
}

#[test]
fn a_compiler_is_found_recorded_and_spared() {
    let lab = lab();
    let only_here = [
        ("PATH", lab.path("bin")),
        ("CUDA_HOME", lab.path("none")),
        ("CONDA_PREFIX", lab.path("none")),
    ];
    let plan = || compiling(&lab, "run exp.toml --dry-run --json", &only_here);
    lab.write(
        "exp.toml",
        text(&lab, "ranks.toml").replace("cubin = \"kernels.cubin\"", "source = \"k.ptx\""),
    );
    plan().fails(1, &["k.ptx", "No such file"]);
    lab.write("k.ptx", "good\n");
    plan().fails(1, &["pip install nvidia-cuda-nvcc"]);

    fs::create_dir(lab.path("bin")).unwrap();
    // Written by another process, so that no thread of this one holds it open when it is run.
    lab.write(
        "script",
        r#"#!/bin/sh
[ "$1" = --version ] && echo "release 1.2, V1.2.3" && exit
echo "$1" >> calls
read -r line < "$2"
[ "$line" = bad ] && echo "line 1: syntax error" >&2 && exit 1
/bin/cp kernels.cubin "$4"
"#,
    );
    fs::set_permissions(lab.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(
        Command::new("cp")
            .args([lab.path("script"), lab.path("bin/ptxas")])
            .status()
            .unwrap()
            .success()
    );
    let calls_after_plan = || {
        assert_eq!(plan().json(0)["experiments"][0]["compiler"], "ptxas 1.2.3");
        text(&lab, "calls").matches("-arch=sm_90").count()
    };
    assert_eq!([calls_after_plan(), calls_after_plan()], [1, 1]);
    for file in fs::read_dir(lab.path("cubins/flipper")).unwrap() {
        fs::write(file.unwrap().path(), [0; 99]).unwrap();
    }
    assert_eq!(calls_after_plan(), 2);
    lab.write("k.ptx", "edited\n");
    assert_eq!(calls_after_plan(), 3);
    lab.write("k.ptx", "bad\n");
    plan().fails(1, &["k.ptx", "line 1: syntax error"]);
}

fn check_headers_are_never_stale(compiler: &str) {
    let lab = lab();
    fs::create_dir(lab.path("inc")).unwrap();
    lab.write(
        "k.cu",
        "#include <stdint.h>\n#include \"a.h\"\n__global__ void k(uint32_t* out) { *out = A + B; }",
    );
    lab.write("exp.toml", format!(
        "[kernel]\nsource = \"k.cu\"\ncompiler = \"{compiler}\"\nflags = \"-DB=100\"\ninclude = \"inc\"\nname = \"k\"\ngrid = 1\nblock = 1\n\
         args = {{ name = \"out\", type = \"u32\", len = 1, observe = \"output\" }}"
    ));
    let run = |out: &str| {
        compiling(
            &lab,
            &format!("run exp.toml --backend model --json --out {out}"),
            &[],
        )
    };
    for (value, header) in [(1, "inc/a.h"), (2, "inc/a.h"), (3, "a.h")] {
        lab.write(header, format!("#define A {value}"));
        run(&value.to_string()).json(0);
        assert_eq!(lab.npy(&format!("{value}/baseline/out.npy")), [100 + value]);
    }
    assert!(text(&lab, "1/plan.json").contains(&format!("\"compiler\": \"{compiler} 1")));
    lab.write("a.h", "");
    run("bad").fails(1, &["k.cu(3)", "\"A\" is undefined"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_sees_every_edit() {
    check_headers_are_never_stale("nvcc");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_sees_every_edit() {
    check_headers_are_never_stale("nvrtc");
}

#[test]
#[ignore = "needs nvcc"]
fn init_takes_source_to_a_prediction() {
    let lab = lab();
    fs::copy(
        repository("docs/tutorial/collatz.cu"),
        lab.path("collatz.cu"),
    )
    .unwrap();
    for (name, words, part) in [
        ("a", "collatz.cu", "\"limit\\\", type = \\\"i32"),
        ("b", "kernels.cu --kernel structs", "align = 16"),
    ] {
        says(
            &compiling(
                &lab,
                &format!("init {words} --arch sm_120 -o {name}.toml --json"),
                &[],
            )
            .json(0),
            part,
        );
        let results = compiling(
            &lab,
            &format!("run {name}.toml --backend model --json"),
            &[],
        )
        .json(0);
        assert_eq!(results["mutants"][0]["sites"][0]["ran"], true);
    }
}

#[test]
fn the_library_starts_no_worker_in_a_program_that_cannot_serve() {
    let lab = lab();
    let error = flipper::Run::new(lab.path("ranks.toml"), lab.path("out"))
        .on_gpu()
        .unwrap_err();
    assert!(error.to_string().contains("serve_if_worker"));
}
