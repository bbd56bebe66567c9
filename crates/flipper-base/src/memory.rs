//! The cap on this process's memory.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// The lowest of the limits that `ulimit`, a container or a batch system has set, in bytes.
pub fn cap() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    let of_group = |group: &Path| {
        let file = Path::new("/sys/fs/cgroup").join(group).join("memory.max");
        fs::read_to_string(file).ok()?.trim().parse().ok()
    };
    let groups = own.into_iter().flat_map(|own| Path::new(own).ancestors());
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    limits
        .into_iter()
        .chain(groups.map(of_group))
        .flatten()
        .min()
}
