//! Cutting a cubin down to one kernel.

mod common;

use std::process::Command;

use common::sample;
use flipper_cubin::Cubin;

const SAMPLES: [&str; 5] = [
    "ptxas12.8-sm_90.cubin",
    "ptxas13.0-sm_90.cubin",
    "ptxas12.8-sm_120a.cubin",
    "ptxas13.4-sm_100a.cubin",
    "ptxas13.4-sm_120.cubin",
];

#[test]
fn one_kernel_stays_as_it_was_and_the_others_go() {
    for bytes in SAMPLES.map(sample) {
        let whole = Cubin::parse(&bytes).unwrap();
        for name in whole.kernel_names() {
            let before = whole.kernel(name).unwrap().unwrap();
            let trimmed = whole.with_only(&before).unwrap();
            assert!(trimmed.len() < bytes.len(), "{name}");
            let cubin = Cubin::parse(&trimmed).unwrap();
            assert_eq!(cubin.kernel_names(), [name]);
            assert_eq!(cubin.target(), whole.target());
            let after = cubin.kernel(name).unwrap().unwrap();
            assert_eq!((after.code, &after.params), (before.code, &before.params));
            assert_eq!(
                (after.registers, after.stack_bytes, after.shared_bytes),
                (before.registers, before.stack_bytes, before.shared_bytes)
            );
            assert_eq!(cubin.data(&after).unwrap(), whole.data(&before).unwrap());
            // An audit's second arm takes the Mercury copy out, so it must still be in its place.
            let has_mercury = |it: &Cubin<'_>| it.without_mercury().unwrap().is_some();
            assert_eq!(has_mercury(&cubin), has_mercury(&whole));
        }
    }
}

#[test]
#[ignore = "needs cuobjdump and nvdisasm"]
fn nvidias_tools_read_the_kernel_as_before() {
    let folder = tempfile::tempdir().unwrap();
    let dump = |bytes: &[u8], flags: &[&str]| {
        let path = folder.path().join("it.cubin");
        std::fs::write(&path, bytes).unwrap();
        let output = Command::new("cuobjdump")
            .args(flags)
            .arg(path)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };
    for bytes in SAMPLES.map(sample) {
        let whole = Cubin::parse(&bytes).unwrap();
        let name = whole.kernel_names()[1];
        let trimmed = whole
            .with_only(&whole.kernel(name).unwrap().unwrap())
            .unwrap();
        for what in ["-sass", "-res-usage"] {
            let flags = [what, "-fun", name];
            assert_eq!(dump(&trimmed, &flags), dump(&bytes, &flags));
            assert_eq!(dump(&trimmed, &[what]).matches("Function ").count(), 1);
        }
    }
}
