//! The reference experiments on a real GPU. `scripts/check_hopper.py` goes further.

use crate::*;

#[test]
#[ignore = "needs a Hopper GPU"]
fn on_gpu_the_reference_experiments_meet_their_expectations() {
    let lab = Lab::with_own_driver();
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

/// The second warp writes late, and without the barrier the first reads what was there before.
const HANDOVER: &str = r#"
extern "C" __global__ void handover(unsigned* out, unsigned turns) {
  __shared__ volatile unsigned passed[32];
  unsigned lane = threadIdx.x % 32, value = lane;
  if (threadIdx.x >= 32) {
    for (unsigned turn = 0; turn < turns; turn++) value = value * 5 + (value >> 3) + 1;
    passed[lane] = value;
  }
  __syncthreads();
  if (threadIdx.x < 32) out[lane] = passed[lane];
}"#;

#[test]
#[ignore = "needs a GPU and nvcc"]
fn on_gpu_the_last_launchs_shared_memory_does_not_hide_a_missing_barrier() {
    let lab = Lab::with_own_driver();
    lab.write("handover.cu", HANDOVER);
    let text = r#"
        [kernel]
        source = "handover.cu"
        name = "handover"
        grid = 1
        block = 64
        args = [
          { name = "out", type = "u32", len = 32, observe = "output" },
          { name = "turns", type = "u32", value = 1000 },
        ]

        [measure]
        margin = { percent = 5 }

        [[mutation]]
        name = "no barrier"
        select = { opcode = "BAR" }
        set = { guard = "!PT" }
        assume_terminates = "no thread waits, and the only loop is counted"
    "#;
    let results = lab.run(text, "--backend gpu --out bundle").json(0);
    assert_eq!(results["mutants"][0]["channels"][0], "output");
    assert_eq!(lab.npy("bundle/mutants/0/out.npy"), [0x7ff57ff5; 32]);
}
