//! Names of files and flags stay text, though nvcc pastes them into shell commands.

use serde_json::json;

use crate::*;

/// Does with its arguments what nvcc does, and with the source's real path.
const CARELESS_NVCC: &str = r#"#!/bin/sh
[ "$1" = --version ] && echo "release 1.2, V1.2.3" && exit
for word; do
  sh -c ": \"$word\" \"$(realpath -qe -- "$word")\""
  [ "$last" = -o ] && cp "$CUBIN" "$word"
  last=$word
done
exit 0
"#;
const NAMES: [&str; 6] = [
    "k$(touch $MARK)",
    "k`touch $MARK`",
    "k$HOME",
    "k'; touch $MARK; ', &",
    "k\\",
    "@k",
];
/// These can name a folder, but no source.
const BREAKING_NAMES: [&str; 2] = ["k\"; touch $MARK; \"", "k\ntouch $MARK\n"];

struct Case<'a> {
    lab: &'a Lab,
    nvcc_folder: Option<PathBuf>,
}

impl Case<'_> {
    /// Plans `folder/source`, whose headers are beside it and in `folder/include`.
    fn plan(&self, folder: &str, source: &str, include: &str, flags: &[&str]) -> Outcome {
        let lab = self.lab;
        fs::create_dir_all(lab.path(folder).join(include)).unwrap();
        lab.write(&format!("{folder}/a.h"), "#define A 1");
        lab.write(&format!("{folder}/{include}/b.h"), "#define B 2");
        lab.write(
            &format!("{folder}/{source}"),
            "#include \"a.h\"\n#include <b.h>\nextern \"C\" __global__ void two_way(\
             int* out, int*, int*, long*, int) { *out = A + B; }",
        );
        let (source, include, flags) = (json!(source), json!(include), json!(flags));
        let keys = format!("source = {source}\ninclude = {include}\nflags = {flags}");
        let text = TWO_WAY.replace("cubin = \"{arch}.cubin\"", &keys);
        let file = format!("{folder}/exp.toml");
        lab.write(
            &file,
            text.replace("[kernel]", "[kernel]\ncompiler = 'nvcc'"),
        );
        let mut command = lab.command("run --dry-run --json --arch sm_90");
        let path = std::env::var_os("PATH").unwrap();
        let path = self
            .nvcc_folder
            .iter()
            .cloned()
            .chain(std::env::split_paths(&path));
        command
            .arg(file)
            .env("PATH", std::env::join_paths(path).unwrap())
            .env("XDG_CACHE_HOME", lab.path("cache"))
            .env("CUBIN", lab.path("sm_90.cubin"))
            .env("MARK", lab.path("mark"));
        let outcome = Outcome::of(&mut command);
        assert!(!lab.path("mark").exists(), "{folder} {keys}");
        outcome
    }

    fn check(&self) {
        for name in NAMES {
            self.plan(name, &format!("{name}.cu"), name, &[]).json(0);
        }
        for name in BREAKING_NAMES {
            self.plan(name, "k.cu", name, &[]).json(0);
            self.plan(".", &format!("{name}.cu"), "inc", &[])
                .fails(1, &["rename it"]);
        }
        self.plan(".", "k.cu", NAMES[0], &[]).json(0);
        let target = self.lab.path(NAMES[0]).join(format!("{}.cu", NAMES[0]));
        std::os::unix::fs::symlink(target, self.lab.path("link.cu")).unwrap();
        self.plan(".", "link.cu", "inc", &[]).json(0);
        for flags in [
            &["-DX=$(touch $MARK)"][..],
            &["-Xptxas", "-v; touch $MARK"],
            &["-Xcompiler=-wrapper,touch,mark"],
            &["-ccbin", "touch"],
            &["--run"],
        ] {
            self.plan(".", "k.cu", "inc", flags)
                .fails(2, &["k.cu", flags[0], "refused"]);
        }
    }
}

#[test]
fn no_name_or_flag_is_run_by_a_compiler_that_uses_a_shell() {
    let lab = Lab::without_gpu();
    fs::create_dir(lab.path("bin")).unwrap();
    // Installed by another process, so that no thread of this one holds it open when it is run.
    lab.write("script", CARELESS_NVCC);
    let mut install = Command::new("install");
    install.args([lab.path("script"), lab.path("bin/nvcc")]);
    assert!(install.status().unwrap().success());
    let nvcc_folder = Some(lab.path("bin"));
    Case {
        lab: &lab,
        nvcc_folder,
    }
    .check();
}

#[test]
#[ignore = "needs nvcc"]
fn no_name_or_flag_is_run_by_nvcc() {
    let case = Case {
        lab: &Lab::without_gpu(),
        nvcc_folder: None,
    };
    case.check();
    let text = [
        "-DX=\"; touch mark; \"",
        "-DY=\\\"; touch mark; \\\"",
        "-DZ='(1 << 4)&'",
    ];
    case.plan(".", "k.cu", "inc", &text).json(0);
    let odd_quote = case.plan(".", "k.cu", "inc", &["-DX=\"; touch mark; #"]);
    assert!(odd_quote.code <= 1, "{}", odd_quote.stderr);
}
