//! `audit`, against a driver in which each kind of drift is planted.

use goblin::elf::Elf;
use quick_junit::Report;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::*;

/// In `two_way`: the join at 0x280, the same with bit 73, and a multiplication in a loop.
const JOIN: u128 = 0x000fea00_03800000_00000000_00007941;
pub const FLIPPED: u128 = JOIN | 1 << 73;
const MULTIPLY: u128 = 0x000fc600_078e0208_00000005_09097824;

/// The word with a stall of 11 cycles.
pub fn slower(word: u128) -> u128 {
    word & !(15 << 105) | 11 << 105
}

pub fn experiment() -> String {
    TWO_WAY.to_owned() + &mutation("0x280", "flip = [73]")
}

fn driver(rules: Vec<(u128, Action)>) -> Script {
    Script {
        compiled: Some(repository("cubins/barriers/sm_120.cubin")),
        rules,
        ..Script::default()
    }
}

/// A lab that holds the audit `base` of a healthy driver.
fn audited(text: &str) -> Lab {
    let lab = Lab::new(driver(Vec::new()));
    lab.write("exp.toml", text);
    lab.flipper("audit exp.toml --out base --json").json(0);
    lab
}

impl Lab {
    fn audit(&mut self, script: Script, out: &str) -> Outcome {
        self.script = Some(script);
        self.flipper(&format!(
            "audit exp.toml --baseline base --json --out {out}"
        ))
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn junit(&self, bundle: &str) -> Report {
        Report::deserialize_from_str(&self.text(&format!("{bundle}/junit.xml"))).unwrap()
    }
}

/// The checks of a comparison that have this status.
pub fn checks(comparison: &Value, status: &str) -> Value {
    let all = comparison["checks"].as_array().unwrap().iter();
    all.filter(|check| check["status"] == status)
        .cloned()
        .collect()
}

#[test]
fn the_same_driver_shows_no_drift_and_is_recorded() {
    let mut lab = audited(&experiment());
    let audit = lab.audit(driver(Vec::new()), "again").json(0);
    says(&audit["comparison"]["summary"], "No drift. ");
    for kind in [
        "ending", "code", "output", "mask", "effect", "cost", "compiler",
    ] {
        says(
            &checks(&audit["comparison"], "same"),
            &format!("\"kind\":\"{kind}\""),
        );
    }
    let hash = hex::encode(Sha256::digest(lab.read("driver/libcuda.so")));
    assert_eq!(audit["driver_sha256"], hash);
    assert!(lab.text("again/summary.md").contains(&hash));
    let report = lab.junit("again");
    assert_eq!((report.failures, report.errors), (0, 0));
    let offline = lab.flipper("compare base again --json").json(0);
    assert_eq!(offline["comparisons"][0], audit["comparison"]);
    assert!(
        lab.text("base/summary.md")
            .contains("drift was not looked for")
    );
}

#[test]
fn each_kind_of_drift_exits_3_and_is_named() {
    let mut lab = audited(&experiment());
    let patch = "patch sm_120.cubin --select class=reliable --set class=plain -o other.cubin";
    fs::copy(
        repository("cubins/barriers/sm_120.cubin"),
        lab.path("sm_120.cubin"),
    )
    .unwrap();
    assert_eq!(lab.flipper(patch).code, 0);
    let compiler = Script {
        compiled: Some(lab.path("other.cubin")),
        ..Script::default()
    };
    let rule = |word, action| driver(vec![(word, action)]);
    let runs_as = |word, other| rule(word, Action::RunAs(other));
    for (kind, script, detail) in [
        ("output", runs_as(MULTIPLY, MULTIPLY | 2 << 32), "out["),
        ("mask", runs_as(FLIPPED, FLIPPED | 1 << 15), "not ffffffff"),
        ("effect", runs_as(FLIPPED, slower(FLIPPED)), "from 0 to +"),
        (
            "cost",
            runs_as(MULTIPLY, slower(MULTIPLY)),
            "cycles, beyond",
        ),
        (
            "code",
            rule(FLIPPED, Action::Replace(JOIN)),
            "original bits at 0x280",
        ),
        (
            "ending",
            rule(FLIPPED, Action::Refuse(200)),
            "now is rejected",
        ),
        ("compiler", compiler, "BSSY.RELIABLE from 1 to 0"),
    ] {
        let audit = lab.audit(script, kind).json(3);
        let mut drift = audit["comparison"]["drift"].as_array().unwrap().clone();
        // Lanes that do not rejoin also take longer.
        drift.retain(|found| kind != "mask" || found != "effect");
        assert_eq!(drift, [kind]);
        says(&checks(&audit["comparison"], "drift"), detail);
        assert!(
            lab.text(&format!("{kind}/summary.md"))
                .contains(&format!("| **drift** | {kind} |"))
        );
        assert!(lab.junit(kind).failures > 1, "{kind}");
    }
}

#[test]
fn what_could_not_be_measured_is_never_no_drift() {
    let mut lab = audited(&experiment());
    let unreadable = Script {
        hides_code: true,
        ..driver(Vec::new())
    };
    for (out, script, code, why) in [
        ("no-compiler", Script::default(), 4, "did not compile it"),
        ("unreadable", unreadable, 4, "could not read it back"),
        (
            "void",
            driver(vec![(MULTIPLY, Action::Fail(700))]),
            5,
            "the original failed",
        ),
    ] {
        let audit = lab.audit(script, out).json(code);
        says(&checks(&audit["comparison"], "inconclusive"), why);
        assert!(!lab.text(&format!("{out}/summary.md")).contains("No drift"));
        assert!(lab.junit(out).errors > 0);
    }
}

#[test]
fn a_clock_that_sees_nothing_cannot_clear_an_effect() {
    let mut lab = Lab::new(Script {
        blind_events: true,
        ..driver(Vec::new())
    });
    lab.write(
        "exp.toml",
        experiment().replace(", observe = \"cycles\"", ""),
    );
    lab.flipper("audit exp.toml --out base --json").json(5);
    let audit = lab.audit(lab.script.clone().unwrap(), "again").json(5);
    says(
        &checks(&audit["comparison"], "inconclusive"),
        "sensitivity control failed",
    );
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let mut lab = audited(&experiment());
    let blackwell = Script {
        sm: Some(120),
        ..Script::default()
    };
    lab.flipper("audit --baseline nowhere --out new")
        .fails(1, &["nowhere"]);
    lab.flipper("audit --out base").fails(2, &["not empty"]);
    lab.flipper("audit --mercury --out new")
        .fails(2, &["sm_100 or later"]);
    lab.flipper("audit exp.toml --mercury --out new")
        .fails(2, &["needs sm_100 or later"]);
    lab.flipper("audit --baseline base --out new")
        .fails(2, &["nothing to compare"]);
    lab.audit(blackwell, "new")
        .fails(2, &["--allow-mixed=gpus,cubins"]);
    assert!(!lab.path("new").exists());
    Lab::without_gpu().flipper("audit").fails(1, &["no GPU"]);
}

#[test]
#[ignore = "slow"]
fn the_standard_suite_has_a_plan_on_every_architecture() {
    let mut lab = audited(TWO_WAY);
    for sm in [75, 80, 89, 90, 100, 103, 110, 120, 121] {
        lab.script = Some(Script {
            sm: Some(sm),
            ..Script::default()
        });
        // The baseline is held against the plan, before the first launch.
        lab.flipper("audit --baseline base --allow-mixed")
            .fails(2, &["nothing to compare"]);
    }
}

#[test]
fn names_stay_text_in_xml_and_markdown() {
    let name = r"<b>&]]>`` [x](y)\n# \u0001\uffff";
    let mut lab = audited(&format!("name = \"{name}\"\n{}", experiment()));
    lab.audit(driver(vec![(FLIPPED, Action::Replace(JOIN))]), "new")
        .json(3);
    for bundle in ["base", "new"] {
        let cases = &lab.junit(bundle).test_suites[0].test_cases;
        assert!(cases[1].name.as_str().starts_with("<b>&]]>`` [x](y)"));
        assert!(
            !lab.text(&format!("{bundle}/junit.xml"))
                .contains(['\u{1}', '\u{ffff}'])
        );
        assert!(
            lab.text(&format!("{bundle}/summary.md"))
                .contains("``` <b>&]]>`` ``` `[x](y)` `#`")
        );
    }
}

/// A lab whose audit `arm` ran a built-in kernel with and without its Mercury sections.
fn mercury_arm() -> (Lab, Value, [String; 2]) {
    let lab = Lab::new(Script {
        sm: Some(120),
        ..driver(Vec::new())
    });
    let suite = fs::read_to_string(repository("experiments/barrier-class.toml")).unwrap();
    let kernel = suite.split("[[mutation]]").next().unwrap();
    let kernel = kernel.replace("also =", "# also =");
    let flip = "[[mutation]]\nname = \"m\"\nselect = { class = \"plain\" }\nset = { class = \"reliable\" }";
    lab.write("exp.toml", format!("{kernel}{flip}"));
    let audit = lab
        .flipper("audit exp.toml --mercury --out arm --json")
        .json(0);
    let images = ["arm", "arm/mercury"].map(|bundle| {
        let plan: Value =
            serde_json::from_slice(&lab.read(&format!("{bundle}/plan.json"))).unwrap();
        format!(
            "{bundle}/images/{:.16}.cubin",
            plan["experiments"][0]["sha256"].as_str().unwrap()
        )
    });
    (lab, audit, images)
}

#[test]
fn the_mercury_arm_loses_those_sections_and_nothing_else() {
    let (lab, audit, images) = mercury_arm();
    assert_eq!(
        (&audit["mercury"]["exit"], &audit["mercury"]["drift"]),
        (&json!(0), &json!([]))
    );
    says(&checks(&audit["mercury"], "same"), "\"kind\":\"effect\"");
    let [mut whole, stripped] = images.map(|image| {
        let bytes = lab.read(&image);
        let elf = Elf::parse(&bytes).unwrap();
        let sections = elf.section_headers.iter().map(|header| {
            let contents = header.file_range().map(|range| bytes[range].to_vec());
            (
                elf.shdr_strtab[header.sh_name].to_owned(),
                header.clone(),
                contents,
            )
        });
        sections.collect::<Vec<_>>()
    });
    assert!(stripped.len() < whole.len());
    whole.retain(|(name, ..)| !name.contains("merc."));
    assert_eq!(stripped, whole);
}

#[test]
#[ignore = "needs cuobjdump and nvdisasm"]
fn nvidias_tools_read_the_same_code_without_mercury() {
    let (lab, _, images) = mercury_arm();
    let dump = |flag, image: &String| {
        let output = Command::new("cuobjdump")
            .arg(flag)
            .arg(lab.path(image))
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    };
    let [whole, stripped] = images.each_ref().map(|image| dump("-sass", image));
    assert!(whole.contains("BSSY.RELIABLE"));
    assert_eq!(whole, stripped);
    let has_capsule = images
        .each_ref()
        .map(|image| dump("-elf", image).contains("capmerc"));
    assert_eq!(has_capsule, [true, false]);
}
