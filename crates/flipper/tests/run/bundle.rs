//! Bundles: what they hold, and that every released format still opens.

use sha2::{Digest, Sha256};

use crate::loader::two_mutants;
use crate::*;

/// A lab with a copy of a released bundle's plan and observations in `bundle`.
pub fn with_fixture(name: &str) -> Lab {
    let lab = Lab::without_gpu();
    fs::create_dir(lab.path("bundle")).unwrap();
    for file in ["plan.json", "observations.jsonl", "verdicts.json"] {
        fs::copy(
            repository("crates/flipper/tests/fixtures")
                .join(name)
                .join(file),
            lab.path("bundle").join(file),
        )
        .unwrap();
    }
    lab
}

/// Whether `new` has all that `old` has, unchanged.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        (Value::Number(new), Value::Number(old)) => {
            (new.as_f64().unwrap() - old.as_f64().unwrap()).abs()
                <= 1e-9 * old.as_f64().unwrap().abs()
        }
        _ => new == old,
    }
}

fn stored(lab: &Lab, name: &str) -> Value {
    serde_json::from_slice(&lab.read(name)).unwrap()
}

#[test]
fn format_1_gives_the_verdicts_that_it_was_written_with() {
    let lab = with_fixture("format-1");
    let results = lab.flipper("report bundle --json").json(0);
    assert!(holds(&results, &stored(&lab, "bundle/verdicts.json")));
    assert_eq!(
        verdicts(&results)[7..],
        [&["no-effect"; 14][..], &["effect"]].concat()
    );
    says(&results["notes"], "not a Blackwell result");
}

#[test]
fn taking_any_piece_of_evidence_from_a_real_bundle_takes_its_no_effects() {
    type Spoil = fn(&mut Value);
    let spoilers: [(&str, &str, Spoil); 5] = [
        ("not delivered", "mutant", |record| {
            record["trial"]["loads"][50]["code"] = serde_json::json!({"restored": [0]})
        }),
        ("not reached", "mutant", |record| {
            record["probes"] = vec![false; 9].into()
        }),
        ("not sensitive", "planted", |record| {
            record["trial"]["loads"] = Value::Array(Vec::new())
        }),
        ("not quiet", "quiet", |record| {
            record["trial"]["loads"] = Value::Array(Vec::new())
        }),
        ("not equivalent", "mutant", |record| {
            drop(record["trial"]["loads"].as_array_mut().unwrap().pop())
        }),
    ];
    for (reason, kind, spoil) in spoilers {
        let lab = with_fixture("format-1");
        let text = String::from_utf8(lab.read("bundle/observations.jsonl")).unwrap();
        let lines = text.lines().map(|line| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            if record["record"] == kind {
                spoil(&mut record);
            }
            record.to_string() + "\n"
        });
        lab.write("bundle/observations.jsonl", lines.collect::<String>());
        let results = lab.flipper("report bundle --json").json(0);
        assert_eq!(verdicts(&results)[7..21], ["inconclusive"; 14], "{reason}");
        says(&results["mutants"][7]["reason"], reason);
    }
}

#[test]
fn a_bundle_holds_its_images_and_recomputes_to_the_same_results() {
    for lab in [Lab::new(Script::default()), Lab::without_gpu()] {
        let results = lab.run(&two_mutants(), "--out bundle").json(0);
        assert_eq!(lab.flipper("report bundle --json").json(0), results);
        assert!(holds(&results, &stored(&lab, "bundle/verdicts.json")));

        let plan = stored(&lab, "bundle/plan.json");
        let sha256 = plan["mutants"][0]["sha256"].as_str().unwrap();
        let image = lab.read(&format!("bundle/images/{}.cubin", &sha256[..16]));
        assert_eq!(hex::encode(Sha256::digest(&image)), sha256);
        assert!(goblin::elf::Elf::parse(&image).is_ok());
        let changed = image
            .iter()
            .zip(lab.read("sm_90.cubin"))
            .map(|(a, b)| (a ^ b).count_ones());
        assert_eq!(changed.sum::<u32>(), 1);
    }
}

#[test]
fn a_bundle_never_overwrites() {
    let lab = Lab::without_gpu();
    let folders: std::collections::HashSet<String> = (0..3)
        .map(|_| lab.run(TWO_WAY, "").json(0)["bundle"].to_string())
        .collect();
    assert_eq!(folders.len(), 3);
    lab.run(TWO_WAY, "--out bundle").json(0);
    let before = lab.read("bundle/plan.json");
    lab.run(&two_mutants(), "--out bundle")
        .fails(2, &["bundle", "not empty"]);
    assert_eq!(lab.read("bundle/plan.json"), before);
    lab.run(TWO_WAY, "--out two_way.toml")
        .fails(1, &["two_way.toml"]);
}

#[test]
fn a_damaged_or_later_bundle_is_named_and_a_cut_one_opens() {
    let lab = Lab::new(Script::default());
    lab.run(&two_mutants(), "--out bundle").json(0);
    let text = String::from_utf8(lab.read("bundle/observations.jsonl")).unwrap();
    lab.write(
        "bundle/observations.jsonl",
        &text[..text.rfind("\"times\"").unwrap()],
    );
    let results = lab.flipper("report bundle --json").json(0);
    says(&results["mutants"][1]["reason"], "stopped before it");
    lab.write(
        "bundle/observations.jsonl",
        text.replace("\"id\":1", "\"id\":9"),
    );
    lab.flipper("report bundle")
        .fails(1, &["observations.jsonl, line", "no mutant 9"]);
    lab.write("bundle/plan.json", "{\"format\": 99}");
    lab.flipper("report bundle")
        .fails(1, &["plan.json", "format 99"]);
}
