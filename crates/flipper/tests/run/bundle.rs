//! Bundles: what they hold, and that every released format still opens.

use sha2::{Digest, Sha256};

use crate::loader::two_mutants;
use crate::*;

/// A lab with a copy of a released bundle in `bundle`.
pub fn with_finished_fixture(name: &str) -> Lab {
    let lab = Lab::without_gpu();
    lab.add_recorded(name, "bundle");
    lab
}

/// The same without `verdicts.json`, so that a test may edit its plan and observations.
pub fn with_fixture(name: &str) -> Lab {
    let lab = with_finished_fixture(name);
    fs::remove_file(lab.path("bundle/verdicts.json")).unwrap();
    lab
}

impl Lab {
    /// Gives an edited bundle the hashes and checks that `docs/bundle.md` describes, as if flipper
    /// had written it so.
    pub fn reseal(&self, bundle: &str) {
        let name = format!("{bundle}/observations.jsonl");
        let (mut log, mut check) = (String::new(), String::new());
        for line in String::from_utf8(self.read(&name)).unwrap().lines() {
            let mut record: Value = line.parse().unwrap();
            record.as_object_mut().unwrap().remove("check");
            let mut body = record.to_string();
            body.pop();
            if record["record"] == "file" {
                let file = &record["name"];
                let bytes = self.read(&format!("{bundle}/{}", file.as_str().unwrap()));
                let hash = hex::encode(Sha256::digest(bytes));
                body = format!(r#"{{"record":"file","name":{file},"sha256":"{hash}""#);
            }
            check = hex::encode(&Sha256::digest(check + &body)[..8]);
            log += &format!("{body},\"check\":\"{check}\"}}\n");
        }
        self.write(&name, log);
        self.reseal_envelope(bundle);
    }

    /// The same for `flipper.json`, if the folder has one.
    pub fn reseal_envelope(&self, folder: &str) {
        let Ok(text) = fs::read_to_string(self.path(folder).join("flipper.json")) else {
            return;
        };
        let mut envelope: Value = text.parse().unwrap();
        envelope.as_object_mut().unwrap().remove("sha256");
        envelope["files"]
            .as_object_mut()
            .unwrap()
            .retain(|name, hash| {
                let bytes = fs::read(self.path(folder).join(name));
                let rehash = |bytes| *hash = hex::encode(Sha256::digest(bytes)).into();
                bytes.map(rehash).is_ok()
            });
        envelope["sha256"] = hex::encode(Sha256::digest(envelope.to_string())).into();
        self.write(&format!("{folder}/flipper.json"), envelope.to_string());
    }

    /// Makes a bundle that of a run which was killed just before it first logged `text`.
    pub fn kill_before(&self, bundle: &str, text: &str) {
        let name = format!("{bundle}/observations.jsonl");
        let log = String::from_utf8(self.read(&name)).unwrap();
        self.write(&name, &log[..log.find(text).unwrap()]);
        fs::remove_file(self.path(&format!("{bundle}/verdicts.json"))).ok();
    }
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
    let lab = with_finished_fixture("format-1");
    let mut results = lab.flipper("report bundle --json").json(0);
    let note = results["notes"].as_array_mut().unwrap().remove(0);
    says(
        &note,
        "Release 0.1.0 made this bundle, and its rules judge it. They could miss",
    );
    assert!(holds(&results, &stored(&lab, "bundle/verdicts.json")));
    assert_eq!(
        verdicts(&results)[7..],
        [&["no-effect"; 14][..], &["effect"]].concat()
    );
    says(&results["notes"], "not a Blackwell result");
}

#[test]
fn format_2_gives_the_verdicts_that_it_was_written_with() {
    for fixture in ["format-2", "workload-2"] {
        let lab = with_finished_fixture(fixture);
        let mut results = lab.flipper("report bundle --json").json(0);
        let notes = results["notes"].as_array_mut().unwrap();
        notes.retain(|note| {
            !note
                .as_str()
                .unwrap()
                .starts_with("Release 0.1.2 made this bundle")
        });
        assert!(holds(&results, &stored(&lab, "bundle/verdicts.json")));
        assert!(verdicts(&results).contains(&"effect"));
    }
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
fn a_killed_run_opens_and_an_impossible_or_later_bundle_is_named() {
    let lab = Lab::new(Script::default());
    lab.run(&two_mutants(), "--out bundle").json(0);
    let text = String::from_utf8(lab.read("bundle/observations.jsonl")).unwrap();
    let log = "bundle/observations.jsonl";
    lab.write(log, text.replace("\"id\":1", "\"id\":9"));
    lab.reseal("bundle");
    lab.flipper("report bundle")
        .fails(1, &["observations.jsonl, line", "no mutant 9"]);
    lab.write(log, text.replace("baseline/out.npy", "../exp.toml"));
    lab.reseal("bundle");
    lab.flipper("report bundle").fails(1, &["leads out of"]);

    lab.write(log, text);
    lab.kill_before("bundle", "\"id\":1");
    let report = lab.flipper("report bundle --json");
    report.fails(0, &["not finished"]);
    says(&report.json(0)["mutants"][1]["reason"], "stopped before it");
    lab.write("bundle/plan.json", "{\"format\": 99}");
    lab.flipper("report bundle")
        .fails(1, &["plan.json", "format 99"]);
}

#[test]
fn past_the_limit_only_originals_are_kept_and_any_mutant_can_be_written_out() {
    let lab = Lab::without_gpu();
    let mut large = lab.read("sm_90.cubin");
    large.resize(8 << 20, 0);
    lab.write("large.cubin", &large);
    let each = "[[mutation]]\nname = 'm'\nselect.matches = '^IMAD'\nflip = [116]\nscope = 'site'";
    let text = TWO_WAY.replace("{arch}", "large") + each;
    let count = verdicts(&lab.run(&text, "--shard 0/2 --out 0").json(0)).len();
    assert!((5..=8).contains(&count), "only the whole plan is too large");
    lab.run(&text, "--shard 1/2 --out 1").json(0);
    lab.flipper("merge 0 1 --out all --json").json(0);
    for images in ["0/images", "all/images"] {
        assert_eq!(fs::read_dir(lab.path(images)).unwrap().count(), 1);
    }
    let written = lab.flipper("extract all 3 -o 3.cubin --json").json(0);
    let image = lab.read("3.cubin");
    assert_eq!(written["sha256"], hex::encode(Sha256::digest(&image)));
    assert_eq!(
        written["sha256"],
        stored(&lab, "1/plan.json")["mutants"][3]["sha256"]
    );
    assert_eq!(image.iter().zip(large).filter(|(a, b)| *a != b).count(), 1);
    lab.flipper("extract all 2 -o 3.cubin")
        .fails(1, &["3.cubin"]);
    lab.flipper("extract all 999 -o x")
        .fails(2, &["numbered from 0"]);
    assert_eq!(lab.read("3.cubin"), image);
}

#[test]
fn a_mutant_written_out_of_format_1_is_the_one_that_it_kept() {
    let lab = with_fixture("format-1");
    let written = lab.flipper("extract bundle 21 -o m --json").json(0);
    let kept = format!(
        "bundle/images/{:.16}.cubin",
        written["sha256"].as_str().unwrap()
    );
    assert_eq!(lab.read("m"), lab.read(&kept));
    lab.flipper("extract bundle 0 -o x")
        .fails(2, &["no cubin", "sm_100"]);
    let plan = String::from_utf8(lab.read("bundle/plan.json")).unwrap();
    lab.write("bundle/plan.json", plan.replace("f941", "e941"));
    lab.flipper("extract bundle 21 -o x")
        .fails(1, &["plan.json", "SHA-256"]);
}
