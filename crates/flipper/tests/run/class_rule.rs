//! `audit`, against a driver whose compiler stops following the class rule.

use crate::audit::{checks, experiment};
use crate::*;

const STOPPED: &str = "stopped following the class rule";

/// Audits a driver that compiles everything to the built-in cubin with this patch.
fn audit(lab: &mut Lab, patch: Option<&str>, out: &str, flags: &str) -> Outcome {
    let mut compiled = repository("cubins/barriers/sm_120.cubin");
    if let Some(patch) = patch {
        lab.write("whole.cubin", fs::read(compiled).unwrap());
        assert_eq!(
            lab.flipper(&format!("patch whole.cubin {patch} -o {out}.cubin"))
                .code,
            0
        );
        compiled = lab.path(&format!("{out}.cubin"));
    }
    lab.script = Some(Script {
        compiled: Some(compiled),
        ..Script::default()
    });
    lab.write("exp.toml", experiment());
    lab.flipper(&format!("audit exp.toml --out {out} {flags}"))
}

#[test]
fn a_compiler_that_leaves_the_rule_is_told_from_one_that_merely_changes() {
    let mut lab = Lab::new(Script::default());
    let healthy = audit(&mut lab, None, "base", "");
    assert!(healthy.code == 0 && !healthy.words().contains("class rule"));
    let compared = "--baseline base --json";

    let uniform = "--kernel three_classes --select family=branch --set mode=u";
    let changed = audit(&mut lab, Some(uniform), "changed", compared).json(3);
    says(
        &checks(&changed["comparison"], "same"),
        "the class rule fits",
    );

    let promising = "--select holds=warp-sync,yield --set class=reconvergent";
    let left = audit(&mut lab, Some(promising), "left", compared).json(3);
    let drift = checks(&left["comparison"], "drift");
    says(&drift, STOPPED);
    says(&drift, "is reconvergent, not plain");

    // An exception that the baseline has too is no drift, but it takes no baseline to be told of it.
    let again = audit(&mut lab, Some(promising), "again", "--baseline left");
    assert!(
        again.code == 0 && !again.words().contains(STOPPED),
        "{}",
        again.stdout
    );
    let alone = audit(&mut lab, Some(promising), "alone", "");
    assert!(
        alone.words().contains("The class rule fits only"),
        "{}",
        alone.stdout
    );
}
