//! What release 0.1.2 stored and printed, which every later one must keep.

use std::collections::BTreeSet;

use flipper_core::judge::Note;

use super::drift;
use crate::*;

const FIXTURES: &str = "crates/flipper/tests/fixtures/release-0.1.2";
/// Set it to a release's `target/release` to write the snapshots from that, and not check them.
const RECORD_FROM: &str = "FLIPPER_RECORD_FROM";

/// A lab with the release's experiments and the bundles that it made of them.
pub fn lab() -> Lab {
    let lab = syncs::lab();
    for name in ["flips.toml", "syncs.toml", "set.toml"] {
        fs::copy(repository(FIXTURES).join(name), lab.path(name)).unwrap();
    }
    let mut unpack = Command::new("tar");
    unpack
        .arg("-xf")
        .arg(repository(FIXTURES).join("bundles.tar.gz"));
    assert_eq!(Outcome::of(unpack.current_dir(lab.path(""))).code, 0);
    Lab {
        script: Some(pool::auditable(Vec::new())),
        ..lab
    }
}

#[test]
fn its_bundles_keep_their_verdicts_and_say_that_their_rules_are_older() {
    let lab = lab();
    let judgement = |results: &Value| {
        let mutants = results["mutants"].as_array().unwrap().iter();
        let parts = ["/verdict", "/met", "/channels", "/timing", "/sync/answer"];
        let each = mutants.map(|mutant| parts.map(|part| mutant.pointer(part).cloned()));
        (results["exit"].clone(), Vec::from_iter(each))
    };
    for name in ["syncs", "syncs-model", "set", "screened", "audit", "void"] {
        let stored = serde_json::from_slice(&lab.read(&format!("{name}/verdicts.json"))).unwrap();
        let results = flipper_store::bundle::open(&lab.path(name))
            .unwrap()
            .results;
        let is_on_rules = |note: &Note| matches!(note, Note::OlderRules { .. });
        assert!(results.notes.iter().any(is_on_rules), "{name}");
        let judged = serde_json::to_value(results).unwrap();
        assert_eq!(judgement(&judged), judgement(&stored), "{name}");
    }
}

#[test]
fn its_bundles_compare_with_themselves_and_with_this_release() {
    let lab = lab();
    lab.flipper("audit flips.toml --programs 0 --baseline audit --out new --json")
        .json(0);
    for name in ["syncs", "set"] {
        let printed = lab
            .flipper(&format!("compare {name} {name} --json"))
            .json(0);
        assert_eq!(
            drift::statuses(&printed["comparisons"][0]),
            ["same"],
            "{name}"
        );
    }
}

/// Each key that has a value, as its path and its type. All the items of an array share a path.
fn keys(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            return (fields.iter())
                .for_each(|(key, value)| keys(&format!("{path}.{key}"), value, found));
        }
        Value::Array(items) => {
            items
                .iter()
                .for_each(|item| keys(&format!("{path}[]"), item, found));
            "array"
        }
        Value::Null => "",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    found.insert(format!("{path} {kind}").trim_end().into());
}

/// Runs commands in turn. Each must print every key of its snapshot, with the same type unless the
/// release printed `null`.
fn keeps_keys(commands: &[(&str, &str)]) {
    let lab = lab();
    let mut lost = Vec::new();
    for (name, words) in commands {
        let mut command = lab.command(&format!("{words} --json"));
        let release = std::env::var_os(RECORD_FROM).map(PathBuf::from);
        if let Some(release) = &release {
            fs::remove_file(lab.path("driver/libcuda.so")).unwrap();
            fs::copy(
                release.join("libflipper_standin.so"),
                lab.path("driver/libcuda.so"),
            )
            .unwrap();
            let mut older = Command::new(release.join("flipper"));
            older.args(command.get_args()).current_dir(lab.path(""));
            older.envs(
                command
                    .get_envs()
                    .map(|(name, value)| (name, value.unwrap())),
            );
            command = older;
        }
        let printed = Outcome::of(&mut command);
        let json = serde_json::from_str(&printed.stdout);
        let mut found = BTreeSet::new();
        keys(
            "",
            &json.unwrap_or_else(|_| panic!("{words}: {}", printed.stderr)),
            &mut found,
        );
        assert!(
            !found.contains(".error.exit number"),
            "{words}: {}",
            printed.stderr
        );
        let snapshot = repository(FIXTURES).join(format!("keys/{name}.txt"));
        if release.is_some() {
            fs::write(
                &snapshot,
                Vec::from_iter(found.iter().cloned()).join("\n") + "\n",
            )
            .unwrap();
        }
        let is_within = |key: &str, line: &str| {
            line.strip_prefix(key)
                .is_some_and(|rest| rest.starts_with([' ', '.']))
        };
        for key in fs::read_to_string(snapshot).unwrap().lines() {
            if !found.contains(key) && !found.iter().any(|line| is_within(key, line)) {
                lost.push(format!("{words}: {key}"));
            }
        }
    }
    assert!(lost.is_empty(), "{}", lost.join("\n"));
}

#[test]
fn commands_on_binaries_keep_their_json_keys() {
    keeps_keys(&[
        ("scan", "scan sm_120.cubin"),
        ("explain", "explain sm_120.cubin"),
        (
            "patch",
            "patch sm_90.cubin --select at=0x280 --flip 73 -o other.cubin",
        ),
        ("diff", "diff sm_90.cubin other.cubin"),
        ("init", "init sm_90.cubin --kernel two_way --out new.toml"),
        ("trace", "trace flips.toml --mutant 1"),
    ]);
}

#[test]
fn runs_keep_their_json_keys() {
    keeps_keys(&[
        ("dry-run", "run flips.toml --dry-run"),
        ("run", "run flips.toml --shard 0/1 --out part"),
        ("merge", "merge part --out whole"),
        ("report-syncs", "report syncs"),
        ("extract", "extract whole 0 --out mutant.cubin"),
        ("publish", "publish whole --out public"),
        (
            "shrink",
            "shrink flips.toml --mutant 1 --backend model --arch sm_90 --out shrunk",
        ),
        ("doctor", "doctor"),
    ]);
}

#[test]
fn studies_keep_their_json_keys() {
    keeps_keys(&[
        (
            "audit",
            "audit flips.toml --programs 0 --baseline audit --out again",
        ),
        ("compare", "compare audit again"),
        (
            "replicate",
            "replicate --only branch-divergent --out replication",
        ),
        ("search", "report search"),
        ("pool", "pool replication audit again search --out pool"),
    ]);
}
