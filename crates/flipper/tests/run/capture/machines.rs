//! Captures on machines and of programs that are unlike a plain program on x86-64 Linux.

use std::fs;
use std::process::Command;

use flipper_standin::{Action, Script};
use serde_json::{Value, json};

use super::{LOAD, entry, lab, lab_with, replays};
use crate::common::Outcome;
use crate::{Lab, says, verdicts};

/// Where DGX Spark and WSL2 have been seen to put a process's first allocation.
const SPARK: u64 = 0x3_2ee0_0000;
const WSL2: u64 = 36 << 30;

impl Lab {
    /// Captures these steps, and checks that the program computed what it does on its own.
    fn capture_faithfully(&self, flags: &str, steps: &str) -> Value {
        let outcome = self.capture(flags, steps);
        assert!(
            outcome.stderr.contains(&self.alone(steps)),
            "{}",
            outcome.stderr
        );
        outcome.json(0)
    }

    /// Builds a CUPTI whose `cuptiSubscribe` has this body.
    fn add_cupti(&self, name: &str, body: &str) {
        self.write("cupti.c", format!("int cuptiSubscribe() {{ {body} }}"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "cupti.c", "-o", name]);
        assert!(cc.current_dir(self.path("")).status().unwrap().success());
    }

    fn capture_with(&self, variable: &str, value: &str) -> Outcome {
        let mut command = self.command("capture --json --out it -- ./program kernels.cubin count");
        command.env(variable, self.path(value));
        Outcome::of(&mut command)
    }
}

fn seeing_the_host() -> Lab {
    lab_with(Script {
        sees_host_memory: true,
        ..Script::default()
    })
}

#[test]
fn low_fixed_addresses_are_reserved_beside_the_context_or_else_allocated() {
    for (first_address, grants_no_address) in [(SPARK, false), (WSL2, true)] {
        let lab = lab_with(Script {
            first_address: Some(first_address),
            grants_no_address,
            ..Script::default()
        });
        let capture = lab.capture("", "table count").json(0);
        assert_eq!(
            replays(&capture),
            ["count 1 exact", "through_table 1 exact"]
        );
        let launch = lab.json_file("it/launches/through_table.json");
        assert_eq!(launch["regions"][0]["address"], first_address);
    }
}

#[test]
fn a_launch_whose_addresses_cannot_be_had_is_refused_alone() {
    let lab = lab_with(Script {
        grants_no_address: true,
        ..Script::default()
    });
    let capture = lab.capture("", "table variables").json(0);
    assert_eq!(
        replays(&capture),
        ["through_table 1 refused", "with_variables 1 exact"]
    );
    says(
        &entry(&capture, "through_table")["reason"],
        "does not grant the addresses",
    );
}

#[test]
fn windows_is_given_no_hint_that_could_hang_it() {
    let lab = lab();
    fs::create_dir_all(lab.path("root/dev/dxg")).unwrap();
    assert_eq!(
        replays(&lab.capture("", "table").json(1)),
        ["through_table 1 refused"]
    );
}

#[test]
fn the_users_cupti_comes_first_and_each_failure_is_named() {
    let lab = lab();
    lab.add_cupti("chosen.so", "return 2;");
    fs::rename(
        lab.path("driver/libcupti.so.13"),
        lab.path("driver/libcupti.so"),
    )
    .unwrap();
    lab.add_cupti("driver/libcupti.so.12", "return 15;");
    let failures = [
        "chosen.so: cuptiSubscribe returned error 2",
        "libcupti.so.12: cuptiSubscribe returned error 15",
    ];
    let outcome = lab.capture_with("FLIPPER_CUPTI", "chosen.so");
    outcome.fails(0, &failures);
    assert!(outcome.stderr.find(failures[0]) < outcome.stderr.find(failures[1]));
    fs::remove_dir_all(lab.path("it")).unwrap();

    // Triton keeps its copies in folders of their own.
    let folder = lab.path("toolkit/lib/cupti-blackwell");
    fs::create_dir_all(&folder).unwrap();
    fs::remove_file(lab.path("driver/libcupti.so")).unwrap();
    std::os::unix::fs::symlink(lab.path("driver/libcuda.so"), folder.join("libcupti.so")).unwrap();
    lab.capture_with("CUDA_HOME", "toolkit")
        .fails(0, &failures[1..]);
}

#[test]
fn a_cupti_that_could_crash_or_has_crashed_is_named() {
    let lab = lab();
    lab.add_cupti("crashing.so", "__builtin_trap();");
    let outcome = lab.capture_with("FLIPPER_CUPTI", "crashing.so");
    outcome.fails(1, &["crashing.so does not suit", "FLIPPER_CUPTI"]);

    fs::create_dir_all(lab.path("root/dev/nvgpu/igpu0")).unwrap();
    lab.capture("", "table")
        .fails(1, &["/dev/nvgpu/igpu0/prof", "as root"]);
}

#[test]
fn of_a_huge_pool_only_the_tensors_that_a_launch_points_at_are_recorded() {
    let lab = lab();
    assert_eq!(
        replays(&lab.capture("", "pool tensors near").json(0)),
        ["with_unread 1 exact"]
    );
    let regions = &lab.json_file("it/launches/with_unread.json")["regions"];
    assert_eq!(regions.as_array().unwrap().len(), 1);
    assert_eq!(regions[0]["before"]["bytes"], 512);
}

#[test]
#[ignore = "slow"]
fn without_tensors_a_window_is_recorded_and_a_step_outside_it_is_named() {
    let capture = lab().capture("--window-mib 1", "pool near far").json(0);
    assert_eq!(replays(&capture), ["far 1 refused", "with_unread 1 exact"]);
    says(&entry(&capture, "far")["reason"], "--window-mib");
}

#[test]
fn pointers_at_odd_offsets_of_a_packed_table_are_followed() {
    let capture = lab().capture_faithfully("", "{ rows }");
    assert_eq!(replays(&capture), ["through_packed 1 exact"]);
}

#[test]
fn a_pointer_to_the_host_refuses_only_a_launch_that_uses_it() {
    for memory in ["pin ", ""] {
        let steps = format!("{memory}unused-host used-host");
        let capture = seeing_the_host().capture_faithfully("--launch 1-2", &steps);
        assert_eq!(
            replays(&capture),
            ["with_optional 1 exact", "with_optional 2 refused"]
        );
        says(&capture["kernels"], "in the host's memory");
    }
}

#[test]
fn the_program_is_not_held_long_for_a_launch_that_may_wait_for_the_host() {
    let lab = lab_with(Script {
        rules: vec![(lab().word("await", LOAD), Action::Hang)],
        sees_host_memory: true,
        ..Script::default()
    });
    let capture = lab.capture("--timeout 1h", "pin await-host leave").json(1);
    says(
        &entry(&capture, "await")["reason"],
        "might wait for a write there",
    );
}

#[test]
fn a_node_gets_no_extra_launch_that_could_not_be_undone() {
    let steps = "{ unread-host used-host } { printing } { surface }";
    let capture = seeing_the_host().capture_faithfully("", steps);
    assert_eq!(entry(&capture, "with_unread")["replay"], "exact");
    for (kernel, reason) in [
        (
            "with_optional",
            "the host's memory, which could not be put back",
        ),
        ("printing", "it may print"),
        ("to_surface", "writes to a surface"),
    ] {
        assert_eq!(entry(&capture, kernel)["replay"], "refused");
        says(&entry(&capture, kernel)["reason"], reason);
    }
}

#[test]
fn a_node_that_finds_an_array_by_its_distance_changes_it_only_once() {
    let outcome = lab().capture("", "{ by-distance }");
    assert!(outcome.stderr.contains(&lab().alone("{ by-distance }")));
    // Where the array is a near neighbour, it is recorded too.
    let lab = lab_with(Script {
        first_address: Some(SPARK),
        ..Script::default()
    });
    assert_eq!(
        replays(&lab.capture_faithfully("", "by-distance")),
        ["far 1 exact"]
    );
}

#[test]
#[ignore = "slow"]
fn another_chips_cubin_gets_no_change_of_class_and_no_probe_that_was_not_read_back() {
    let mut lab = lab_with(Script {
        sm: Some(120),
        ..Script::default()
    });
    lab.script.as_mut().unwrap().sm = Some(121);
    lab.capture("", "diverge").fails(0, &["may translate"]);
    let plan = lab.flipper("run it --dry-run --json").json(0);
    let join = plan["mutants"][0]["sites"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    let [before, after] = ["before", "after"]
        .map(|key| u128::from_str_radix(join[key].as_str().unwrap(), 16).unwrap());
    let screen = "run it --screen --json";
    assert_eq!(verdicts(&lab.flipper(screen).json(0)), ["inconclusive"]);

    // As nvlink does, it keeps a BSSY's class and restores a BSYNC's.
    lab.script.as_mut().unwrap().rules = vec![(after, Action::Replace(before))];
    let halved = lab.flipper(screen).json(0);
    assert_eq!(verdicts(&halved), ["withheld"]);
    says(&halved["mutants"][0]["reason"], "another chip's");

    // Where no probe can be read back, the model says what ran.
    lab.script.as_mut().unwrap().rules.clear();
    let text = "[kernel]\nlaunch = \"it/launches/diverge.json\"\n[[mutation]]\nname = \"off\"\n\
                select = { family = \"barrier\" }\noff = true\n";
    let sites = &lab.run(text, "--read-back reporter").json(0)["mutants"][0]["sites"];
    assert!(
        sites
            .as_array()
            .unwrap()
            .iter()
            .all(|site| site["probed"].is_null()),
        "{sites}"
    );
}

#[test]
fn launch_attributes_are_replayed_or_named() {
    let mut lab = lab();
    let capture = lab.capture("", "attributes").json(0);
    let left_out = json!(["attribute 99", "the L2 cache's access window"]);
    assert_eq!(entry(&capture, "through_table")["left_out"], left_out);

    lab.script.as_mut().unwrap().attribute_log = Some(lab.path("attributes"));
    let results = lab.flipper("run it --out run --json").json(0);
    assert_eq!(results["experiments"][0]["recorded"]["left_out"], left_out);
    let log = fs::read_to_string(lab.path("attributes")).unwrap();
    let replayed = Vec::from_iter(log.lines().filter(|line| line.starts_with("through_table")));
    assert!(replayed.len() > 1);
    for line in replayed {
        assert_eq!(line, "through_table 4=[1, 1, 1] 5=[2, 0, 0] 11=[2, 1, 1]");
    }
}

#[test]
fn a_tile_kernel_is_launched_with_a_block_of_one_and_modelled_with_its_own() {
    let lab = lab_with(Script {
        has_tile_kernels: true,
        ..Script::default()
    });
    let capture = lab.capture("", "tile").json(0);
    assert_eq!(replays(&capture), ["tile 1 exact"]);
    let results = lab.flipper("run it --out run --json").json(0);
    let model = &results["experiments"][0]["model"];
    assert_eq!(
        (&model["end"], &model["disagreement"]),
        (&json!("finished"), &Value::Null)
    );
}

#[test]
fn a_newer_kind_of_stream_capture_is_left_undisturbed() {
    let capture = lab().capture_faithfully("", "[ table ] table");
    assert_eq!(replays(&capture), ["through_table 1 exact"]);
}

#[test]
fn forked_workers_keep_their_launches_and_their_times() {
    let capture = lab().capture("--launch 1-2", "fork table").json(0);
    assert_eq!(
        replays(&capture),
        ["through_table 1 exact", "through_table 2 exact"]
    );
    assert_eq!(entry(&capture, "through_table")["launches"], 2);
    assert_eq!(capture["cut_short"], true);
}

#[test]
fn a_later_launch_stands_in_for_one_that_changed_nothing() {
    let lab = lab();
    let capture = lab.capture("", "clamp clamp clamp-low").json(0);
    assert_eq!(replays(&capture), ["clamp 3 exact"]);
    assert_ne!(entry(&capture, "clamp")["writes"], "unchanged");
    assert_eq!(fs::read_dir(lab.path("it/launches")).unwrap().count(), 1);
}
