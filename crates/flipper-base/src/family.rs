//! Ending a process together with all that it started, whatever groups or sessions they moved to.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, getpid, kill_process};

/// It is inherited, so it tells a family's members once their parent has gone.
const VARIABLE: &str = "FLIPPER_FAMILY";

/// The processes that descend from a command.
pub struct Family {
    /// How their value of the variable starts.
    mark: String,
}

struct Status {
    pid: Pid,
    parent: i32,
    /// In ticks since boot.
    start: u64,
}

impl Family {
    /// Marks a command. All marks have one length, so that every run gets the same stack.
    pub fn of(command: &mut Command) -> Family {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let mark = format!("{}{number:08x}", Family::everyone().mark);
        command.env(VARIABLE, &mark);
        Family { mark }
    }

    /// All families of this process together.
    pub fn everyone() -> Family {
        let mark = format!("{:08x}", std::process::id());
        Family { mark }
    }

    /// Kills the marked processes, and all that descend from them or from `head`. They are all
    /// stopped first, so that none starts another or is orphaned meanwhile.
    pub fn kill(&self, head: Pid) {
        let entry = format!("{VARIABLE}={}", self.mark);
        let is_marked = |pid: Pid| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            (environment.split(|&byte| byte == 0))
                .any(|variable| variable.starts_with(entry.as_bytes()))
        };
        let since = Status::of(head).map_or(0, |status| status.start);
        let (mut members, mut stopped) = (HashSet::from([head.as_raw_pid()]), Vec::new());
        loop {
            let known = stopped.len();
            for Status { pid, parent, .. } in Status::all().filter(|status| status.start >= since) {
                if (members.contains(&parent) || is_marked(pid))
                    && pid != getpid()
                    && members.insert(pid.as_raw_pid())
                {
                    kill_process(pid, Signal::STOP).ok();
                    stopped.push(pid);
                }
            }
            if stopped.len() == known {
                break;
            }
        }
        for pid in stopped {
            kill_process(pid, Signal::KILL).ok();
        }
    }
}

impl Status {
    fn all() -> impl Iterator<Item = Status> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            Status::of(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?)
        })
    }

    /// See proc_pid_stat(5). A name may hold anything, so the fields are counted from its end.
    fn of(pid: Pid) -> Option<Status> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut fields = text.rsplit_once(')')?.1.split_whitespace();
        let (parent, start) = (fields.nth(1)?.parse().ok()?, fields.nth(17)?.parse().ok()?);
        Some(Status { pid, parent, start })
    }
}
