//! The reference experiments on a real GPU. `scripts/check_hopper.py` goes further.

use crate::*;

#[test]
#[ignore = "needs a Hopper GPU"]
fn on_gpu_the_reference_experiments_meet_their_expectations() {
    let lab = Lab {
        script: None,
        ..Lab::without_gpu()
    };
    for file in [
        "two_way.toml",
        "nested_break.toml",
        "partial_sync.toml",
        "builtin:barrier-class",
    ] {
        let results = lab
            .flipper(&format!("run {file} --backend gpu --arch sm_90 --json"))
            .json(0);
        assert!(verdicts(&results).contains(&"effect"));
    }
}
