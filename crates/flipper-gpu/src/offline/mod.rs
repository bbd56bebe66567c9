//! A driver's PTX compiler as a library, which needs no GPU and compiles for any chip that it knows.
//!
//! It runs in a process of its own, so that its crash or hang ends only that.

mod library;

use std::io::{self, BufReader, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::protocol::{receive, send};

/// Why a compiler gave no code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum NoCode {
    /// With what it said.
    #[error("{0}")]
    Refused(String),
    /// With how its process ended.
    #[error("the compiler crashed ({0})")]
    Crashed(String),
    /// It was killed at its deadline.
    #[error("the compiler did not end within {0:?}")]
    Hung(Duration),
}

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    ptx: &'a str,
    options: Vec<String>,
}

type Reply = Result<ByteBuf, NoCode>;

/// A process that has loaded the library. It dies with the thread that started it.
pub struct CompilerProcess {
    child: Child,
    socket: BufReader<UnixStream>,
    frame: Vec<u8>,
}

impl CompilerProcess {
    /// `command` must give a program that calls [`serve_compiler`].
    pub fn start(mut command: Command) -> io::Result<CompilerProcess> {
        let (ours, theirs) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(theirs));
        Ok(CompilerProcess {
            child: command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
            socket: BufReader::new(ours),
            frame: Vec::new(),
        })
    }

    /// The options are ptxas's. After anything but a refusal, the process is gone.
    pub fn compile(
        &mut self,
        ptx: &str,
        options: Vec<String>,
        deadline: Duration,
    ) -> Result<Vec<u8>, NoCode> {
        match self.ask(&Request { ptx, options }, deadline) {
            Ok(reply) => reply.map(ByteBuf::into_vec),
            Err(error) => Err(match (self.stop(), error.kind()) {
                (_, ErrorKind::WouldBlock | ErrorKind::TimedOut) => NoCode::Hung(deadline),
                (Ok(status), _) => NoCode::Crashed(status.to_string()),
                (Err(error), _) => NoCode::Crashed(error.to_string()),
            }),
        }
    }

    fn ask(&mut self, request: &Request<'_>, deadline: Duration) -> io::Result<Reply> {
        let stream = self.socket.get_ref();
        stream.set_write_timeout(Some(deadline))?;
        stream.set_read_timeout(Some(deadline))?;
        send(stream, &[request])?;
        receive(&mut self.socket, &mut self.frame)
    }

    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.child.kill().and_then(|()| self.child.wait())
    }
}

impl Drop for CompilerProcess {
    fn drop(&mut self) {
        // Nothing more is wanted of it, so how it ended does not matter.
        let _ = self.stop();
    }
}

/// Serves a [`CompilerProcess`] on standard input, until that leaves.
pub fn serve_compiler(library: &Path) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut reader, mut frame) = (BufReader::new(&stream), Vec::new());
    let compiler = library::CompilerLibrary::open(library);
    loop {
        let Request { ptx, options } = receive(&mut reader, &mut frame)?;
        let compiler = compiler.as_ref().map_err(String::clone);
        let cubin = compiler.and_then(|compiler| compiler.compile(ptx, &options));
        let reply: Reply = cubin.map(ByteBuf::from).map_err(NoCode::Refused);
        send(&stream, &[reply])?;
    }
}

#[test]
fn a_compiler_that_crashes_or_hangs_ends_only_its_own_process() {
    let compile = |script: &str, deadline| {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let mut process = CompilerProcess::start(command).unwrap();
        process.compile("", Vec::new(), deadline)
    };
    let (short, long) = (Duration::from_millis(20), Duration::from_secs(60));
    assert_eq!(compile("exec sleep 60", short), Err(NoCode::Hung(short)));
    assert!(matches!(
        compile("kill -SEGV $$", long),
        Err(NoCode::Crashed(_))
    ));
}
