//! Ctrl-C, SIGTERM and SIGHUP: stop soon, leave nothing behind, and end as the signal would have.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io, thread};

use flipper_base::family::Family;
use flipper_base::temporary;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// How long a run has to wind down by itself. Its bundle can be resumed either way.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    caught: Arc<AtomicUsize>,
    cancelled: Arc<AtomicBool>,
    /// Whether a run is watching `cancelled`.
    is_watched: AtomicBool,
}

fn state() -> &'static State {
    static STATE: OnceLock<State> = OnceLock::new();
    STATE.get_or_init(State::default)
}

pub fn catch() -> io::Result<()> {
    let mut wanted = vec![SIGINT, SIGTERM];
    wanted.extend((!is_under_nohup()).then_some(SIGHUP));
    for &signal in &wanted {
        flag::register_usize(signal, state().caught.clone(), signal as usize)?;
        flag::register(signal, state().cancelled.clone())?;
    }
    let mut signals = Signals::new(wanted)?;
    thread::Builder::new().spawn(move || {
        for (earlier, _) in signals.forever().enumerate() {
            if earlier > 0 || !state().is_watched.load(Ordering::SeqCst) {
                end_if_caught();
            }
            thread::spawn(|| {
                thread::sleep(GRACE);
                end_if_caught()
            });
        }
    })?;
    Ok(())
}

/// The flag that a signal sets.
pub fn cancelled() -> Arc<AtomicBool> {
    state().is_watched.store(true, Ordering::SeqCst);
    state().cancelled.clone()
}

/// After a signal, this does not return.
pub fn end_if_caught() {
    if let signal @ 1.. = state().caught.load(Ordering::SeqCst) {
        Family::everyone().kill(rustix::process::getpid());
        temporary::remove_all();
        let _ = low_level::emulate_default_handler(signal as i32);
    }
}

fn is_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}
