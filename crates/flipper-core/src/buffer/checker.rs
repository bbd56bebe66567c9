//! The user's own program that says whether two launches' outputs agree.
//!
//! A run has thousands of launches to judge, so the program is started once. For each pair it reads a
//! folder's path from its input, and prints `same` or `differs`.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use flipper_base::family::Family;
use flipper_base::temporary::Temporary;
use flipper_base::text::printable;
use rustix::process::Pid;
use tempfile::TempDir;

use super::{Difference, Element, npy};
use crate::spec::PinnedChecker;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How much of an answer, and of the end of what it wrote to stderr, is kept.
const ANSWER_BYTES: u64 = 1000;
const STDERR_LINES: usize = 10;
const ONE_LINE: &str = "it must print one line for each that it reads";
const SIDES: [&str; 2] = ["original", "found"];

pub struct Checker {
    command: Vec<String>,
    folder: PathBuf,
    pub pinned: PinnedChecker,
    /// The files for the bundle to keep, by their names there.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// It is started when two launches' bytes first differ.
    running: Mutex<Option<Running>>,
    failure: OnceLock<String>,
}

/// One of the buffers that it judges.
pub struct CheckedBuffer<'a> {
    pub name: &'a str,
    pub element: Element,
    /// What a launch starts with,
    pub initial: &'a [u8],
    /// and what the original and the other launch left.
    pub sides: [&'a [u8]; 2],
}

struct Running {
    child: Child,
    family: Family,
    questions: ChildStdin,
    answers: Receiver<String>,
    scratch: Temporary<TempDir>,
}

impl Checker {
    pub fn new(command: Vec<String>, folder: &Path) -> Checker {
        let (pinned, files) = PinnedChecker::of(&command, folder);
        Checker {
            pinned,
            files,
            command,
            folder: folder.to_owned(),
            running: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    /// Why it cannot be used. From then on all buffers differ, and no verdict may rest on that.
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub fn difference(&self, buffers: &[CheckedBuffer<'_>]) -> Option<Difference> {
        let unequal = buffers
            .iter()
            .find(|buffer| buffer.sides[0] != buffer.sides[1])?;
        let how = match self.ask(buffers) {
            Ok(None) => return None,
            Ok(Some(why)) if why.is_empty() => "the checker finds a difference".into(),
            Ok(Some(why)) => format!("the checker finds a difference: {why}"),
            Err(cause) => {
                let command = printable(&self.command.join(" "));
                let failure = || format!("the checker `{command}` {cause}");
                self.failure.get_or_init(failure).clone()
            }
        };
        let bytewise = super::difference(unequal.name, unequal.element, None, false, unequal.sides);
        bytewise.map(|difference| Difference {
            how: Some(how),
            ..difference
        })
    }

    fn ask(&self, buffers: &[CheckedBuffer<'_>]) -> Result<Option<String>, String> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = self.failure() {
            return Err(failure.clone());
        }
        let running = match &mut *running {
            Some(running) => running,
            none => none.insert(self.start(buffers)?),
        };
        running.ask(buffers, |buffer| buffer.sides[1])
    }

    /// A checker that passes everything would make every mutant a null, and one that answers twice
    /// would answer for the wrong launch. So it is first asked questions whose answers are known.
    fn start(&self, buffers: &[CheckedBuffer<'_>]) -> Result<Running, String> {
        if PinnedChecker::of(&self.command, &self.folder).0 != self.pinned {
            return Err("was changed after the run was planned".into());
        }
        let mut running = Running::new(&self.command, &self.folder)
            .map_err(|error| format!("cannot be started: {error}"))?;
        if buffers
            .iter()
            .all(|buffer| buffer.sides[0] == buffer.initial)
        {
            return Ok(running);
        }
        if running.ask(buffers, |buffer| buffer.initial)?.is_none() {
            let why =
                "says `same` of buffers that the kernel never wrote, so it would hide any change";
            return Err(why.into());
        }
        if running.ask(buffers, |buffer| buffer.sides[0])?.is_some() {
            return Err(format!(
                "says that the original differs from itself; {ONE_LINE}"
            ));
        }
        match running.ask(buffers, |buffer| buffer.initial)? {
            Some(_) => Ok(running),
            None => Err(format!("gave two answers to the same question; {ONE_LINE}")),
        }
    }
}

impl Running {
    fn new(words: &[String], folder: &Path) -> io::Result<Running> {
        let scratch = Temporary::new(tempfile::tempdir)?;
        for side in SIDES {
            fs::create_dir(scratch.path().join(side))?;
        }
        let mut command = Command::new(&words[0]);
        let family = Family::of(&mut command);
        let (output, writer) = io::pipe()?;
        let mut child = command
            .args(&words[1..])
            .current_dir(folder)
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(writer)
            .stderr(fs::File::create(scratch.path().join("stderr"))?)
            .process_group(0)
            .spawn()?;
        let (send, answers) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            let lines = std::iter::from_fn(|| {
                let mut line = Vec::new();
                let read = (&mut output)
                    .take(ANSWER_BYTES)
                    .read_until(b'\n', &mut line)
                    .ok()?;
                if !line.ends_with(b"\n") {
                    output.skip_until(b'\n').ok()?;
                }
                (read > 0).then(|| String::from_utf8_lossy(&line).into_owned())
            });
            lines.into_iter().try_for_each(|line| send.send(line))
        });
        Ok(Running {
            questions: child.stdin.take().expect("it is piped"),
            child,
            family,
            answers,
            scratch,
        })
    }

    /// `None` if the original's buffers and those `found` agree, and otherwise the checker's words.
    fn ask<'a>(
        &mut self,
        buffers: &[CheckedBuffer<'a>],
        found: impl Fn(&CheckedBuffer<'a>) -> &'a [u8],
    ) -> Result<Option<String>, String> {
        let folder = self.scratch.path();
        for buffer in buffers {
            for (side, bytes) in SIDES.into_iter().zip([buffer.sides[0], found(buffer)]) {
                let path = folder.join(side).join(format!("{}.npy", buffer.name));
                // A new file spares the flush that file systems make of one that is overwritten.
                fs::remove_file(&path).ok();
                let written = fs::File::create(&path)
                    .and_then(|mut file| npy::write(buffer.element, bytes, &mut file));
                written.map_err(|error| format!("cannot be given {}: {error}", path.display()))?;
            }
        }
        // An answer that came unasked would be taken for the next pair's.
        if let Ok(line) = self.answers.try_recv() {
            return Err(format!(
                "printed `{}` unasked; {ONE_LINE}",
                printable(line.trim())
            ));
        }
        // If it has ended, the missing answer says so.
        writeln!(self.questions, "{}", folder.display()).ok();
        match self.answers.recv_timeout(TIMEOUT) {
            Ok(line) => read_answer(&line),
            Err(RecvTimeoutError::Timeout) => Err(format!(
                "gave no answer in {TIMEOUT:?}; it must flush its output after each line"
            )),
            Err(RecvTimeoutError::Disconnected) => Err(format!(
                "ended without an answer; it must answer each line that it reads{}",
                self.last_words()
            )),
        }
    }

    fn last_words(&self) -> String {
        let said = fs::read(self.scratch.path().join("stderr")).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        let last = Vec::from_iter(said.lines().rev().take(STDERR_LINES));
        last.iter().rev().flat_map(|line| ["\n  ", line]).collect()
    }
}

fn read_answer(line: &str) -> Result<Option<String>, String> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let (word, why) = line.split_once([':', ' ']).unwrap_or((line, ""));
    match word.to_ascii_lowercase().as_str() {
        "same" if why.is_empty() => Ok(None),
        "differs" => Ok(Some(printable(why.trim()))),
        _ => Err(format!(
            "printed `{}`, where `same`, `differs` or `differs: WHY` is wanted",
            printable(line)
        )),
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.family.kill(Pid::from_child(&self.child));
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checker").field(&self.command).finish()
    }
}
