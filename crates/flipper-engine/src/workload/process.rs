//! Running programs under deadlines, so that nothing which they start outlives their run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use flipper_base::error::{Error, Result};
use flipper_base::family::Family;
use flipper_base::text::printable;
use flipper_core::judge::workload::RunFailure;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::Monitor;

/// What a program that takes turns prints before and after its timed part.
const READY: &str = "flipper: ready";
const DONE: &str = "flipper: done";
const MAX_STDOUT_BYTES: u64 = 64 << 20;
const STDERR_TAIL_BYTES: u64 = 300;
/// How long a killed process may take to go.
const GRACE: Duration = Duration::from_secs(20);
/// How often a wait looks whether the run has been cancelled.
const GLANCE: Duration = Duration::from_millis(100);
/// The signals that no crash gives.
const FROM_OUTSIDE: [Signal; 4] = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP];
/// A shell whose command dies of a signal exits with this plus its number.
const SHELL_SIGNAL: i32 = 128;

pub struct ProcessEnd {
    pub failure: Option<RunFailure>,
    /// Whether it died of a signal that something else sent.
    pub was_killed: bool,
    /// Without the lines that mark a turn.
    pub stdout: Vec<u8>,
    /// Of its turn, or else of the whole run.
    pub elapsed: Duration,
}

/// Starts the commands together. With `turns`, each then does its timed part while all the others
/// wait. Start-up, the turn and the exit each have `timeout`. `None` means that `end` came first.
pub fn wave(
    commands: Vec<Command>,
    turns: bool,
    timeout: Duration,
    end: Instant,
    monitor: &Monitor,
) -> Result<Option<Vec<ProcessEnd>>> {
    monitor.check()?;
    let started = commands
        .into_iter()
        .map(|command| Process::start(command, turns, timeout, end, monitor));
    let mut all: Vec<Process<'_>> = started.collect::<Result<_>>()?;
    if turns {
        all.iter_mut()
            .try_for_each(|process| process.expect(READY))?;
        all.iter_mut().try_for_each(Process::take_turn)?;
        for process in &mut all {
            (process.child.stdin, process.since) = (None, Instant::now());
        }
    }
    let ended: Vec<ProcessEnd> = all.iter_mut().map(Process::finish).collect::<Result<_>>()?;
    monitor.check()?;
    let is_cut = Instant::now() >= end && ended.iter().any(|ended| ended.failure.is_some());
    Ok((!is_cut).then_some(ended))
}

struct Process<'a> {
    child: Child,
    family: Family,
    monitor: &'a Monitor,
    marks: Receiver<(&'static str, Instant)>,
    stdout: Receiver<io::Result<Vec<u8>>>,
    exit: Receiver<Instant>,
    stderr: File,
    /// When its present stage began.
    since: Instant,
    timeout: Duration,
    end: Instant,
    turn: Option<Duration>,
    /// What it failed to do in time, and the mark that it left out.
    late: Option<String>,
    unmarked: Option<&'static str>,
    exited: Option<Instant>,
    reaped: bool,
}

impl<'a> Process<'a> {
    fn start(
        mut command: Command,
        turns: bool,
        timeout: Duration,
        end: Instant,
        monitor: &'a Monitor,
    ) -> Result<Process<'a>> {
        let family = Family::of(&mut command);
        let program = command.get_program().display().to_string();
        let failed = |error| Error::failed(format!("cannot start `{program}`: {error}"));
        let stderr = tempfile::tempfile().map_err(failed)?;
        let (pipe, writer) = io::pipe().map_err(failed)?;
        command
            .stdin(if turns { Stdio::piped() } else { Stdio::null() })
            .stdout(writer)
            .stderr(stderr.try_clone().map_err(failed)?)
            .process_group(0);
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call. Without it a flipper that is killed
        // would leave the program on the GPU.
        unsafe {
            command.pre_exec(|| {
                Ok(process::set_parent_process_death_signal(Some(
                    Signal::KILL,
                ))?)
            });
        }
        let since = Instant::now();
        let child = command.spawn().map_err(failed)?;
        let ((mark, marks), (send_stdout, stdout)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || send_stdout.send(read(pipe, mark)));
        let (pid, (send_exit, exit)) = (Pid::from_child(&child), mpsc::channel());
        thread::spawn(move || {
            // It stays a zombie, so that no other group can get its number before it is killed.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            process::waitid(WaitId::Pid(pid), options).ok();
            send_exit.send(Instant::now())
        });
        Ok(Process {
            child,
            family,
            monitor,
            marks,
            stdout,
            exit,
            stderr,
            since,
            timeout,
            end,
            turn: None,
            late: None,
            unmarked: None,
            exited: None,
            reaped: false,
        })
    }

    /// Waits until the present stage's deadline, or until the run is cancelled.
    fn receive<T>(&self, receiver: &Receiver<T>) -> Result<T, RecvTimeoutError> {
        let deadline = self.end.min(self.since + self.timeout);
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match receiver.recv_timeout(left.min(GLANCE)) {
                Err(RecvTimeoutError::Timeout) if left > GLANCE && !self.monitor.is_cancelled() => {
                }
                result => return result,
            }
        }
    }

    /// Waits for a mark, and stops the process if it gives none.
    fn expect(&mut self, wanted: &'static str) -> Result<()> {
        match self.receive(&self.marks) {
            Ok((mark, at)) if mark == wanted && at >= self.since => {
                self.turn = Some(at - self.since);
                return Ok(());
            }
            Ok(_) => self.unmarked = Some(wanted),
            Err(RecvTimeoutError::Timeout) => self.late = Some(format!("print `{wanted}`")),
            Err(RecvTimeoutError::Disconnected) => {
                self.unmarked = Some(wanted);
                self.exited = self.receive(&self.exit).ok();
            }
        }
        self.stop()
    }

    fn take_turn(&mut self) -> Result<()> {
        let Some(stdin) = self.child.stdin.as_mut().filter(|_| !self.reaped) else {
            return Ok(());
        };
        self.since = Instant::now();
        // A program that has gone shows as one that leaves out its mark.
        stdin.write_all(b"\n").ok();
        self.expect(DONE)
    }

    /// Kills it and all that it started, and waits until it has gone.
    fn stop(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.reaped, true) {
            return Ok(());
        }
        let pid = Pid::from_child(&self.child);
        process::kill_process_group(pid, Signal::STOP).ok();
        self.family.kill(pid);
        process::kill_process_group(pid, Signal::KILL).ok();
        self.child.kill().ok();
        if self.exited.is_none() && self.exit.recv_timeout(GRACE).is_err() {
            return Err(Error::failed(format!(
                "process {} was killed but has not gone; the GPU may need attention",
                self.child.id()
            )));
        }
        self.child.wait().map(drop).map_err(Error::failed)
    }

    fn finish(&mut self) -> Result<ProcessEnd> {
        if !self.reaped {
            self.exited = self.receive(&self.exit).ok();
            self.late = self.exited.is_none().then(|| "end".into());
            self.stop()?;
        }
        self.monitor.check()?;
        let status = self.child.wait().map_err(Error::failed)?;
        let signal = status
            .signal()
            .or(status.code().map(|code| code - SHELL_SIGNAL));
        let stdout = self.stdout.recv_timeout(GRACE).unwrap_or_else(|_| {
            Err(io::Error::other(
                "a process that flipper cannot find holds it open",
            ))
        });
        let cause = match (&self.late, &stdout, self.unmarked) {
            (Some(late), ..) => {
                let timeout = humantime::format_duration(self.timeout);
                Some(format!("it did not {late} within {timeout}"))
            }
            (_, Err(error), _) => Some(format!("its stdout could not be read: {error}")),
            _ if self.exited.is_some() && !status.success() => {
                Some(format!("it ended with {status}{}", self.last_words()))
            }
            (.., Some(mark)) => Some(format!("it did not print `{mark}` at its turn")),
            _ => None,
        };
        let whole = self
            .exited
            .map(|at| at.saturating_duration_since(self.since));
        Ok(ProcessEnd {
            was_killed: self.exited.is_some()
                && FROM_OUTSIDE
                    .iter()
                    .any(|other| Some(other.as_raw()) == signal),
            failure: cause.map(|cause| RunFailure {
                hang: self.late.is_some(),
                cause,
            }),
            stdout: stdout.unwrap_or_default(),
            elapsed: self.turn.or(whole).unwrap_or_default(),
        })
    }

    /// The end of stderr.
    fn last_words(&self) -> String {
        let (mut file, mut tail) = (&self.stderr, Vec::new());
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let start = SeekFrom::Start(length.saturating_sub(STDERR_TAIL_BYTES));
        file.seek(start)
            .and_then(|_| file.read_to_end(&mut tail))
            .ok();
        match String::from_utf8_lossy(&tail).trim() {
            "" => String::new(),
            text => format!(": {}", printable(text)),
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.stop().ok();
    }
}

fn read(pipe: impl Read, marks: Sender<(&'static str, Instant)>) -> io::Result<Vec<u8>> {
    let mut pipe = BufReader::new(pipe.take(MAX_STDOUT_BYTES + 1));
    let mut text = Vec::new();
    loop {
        let start = text.len();
        if pipe.read_until(b'\n', &mut text)? == 0 {
            return match pipe.get_ref().limit() {
                0 => Err(io::Error::other("it is over the limit of 64 MiB")),
                _ => Ok(text),
            };
        }
        let line = text[start..].trim_ascii();
        if let Some(mark) = [READY, DONE]
            .into_iter()
            .find(|mark| mark.as_bytes() == line)
        {
            marks.send((mark, Instant::now())).ok();
            text.truncate(start);
        }
    }
}
