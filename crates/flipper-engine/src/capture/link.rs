//! Talks to the tracer in one process of the program.

use std::io::{self, BufReader, BufWriter};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::wire::{Bytes, Event, Request, Span, Wire, send};

/// Why a launch is not recorded, as the end of a sentence about it.
pub enum Refusal {
    /// A later launch of its kernel may fare better.
    ForNow(String),
    Final(String),
    /// The process has gone.
    Gone,
}

pub type Asked<T = ()> = Result<T, Refusal>;

impl From<io::Error> for Refusal {
    fn from(_: io::Error) -> Refusal {
        Refusal::Gone
    }
}

impl Refusal {
    pub fn reason(&self) -> &str {
        match self {
            Refusal::ForNow(why) | Refusal::Final(why) => why,
            Refusal::Gone => "the program ended in the middle of it",
        }
    }
}

pub struct Link {
    from: BufReader<UnixStream>,
    to: BufWriter<UnixStream>,
}

impl Link {
    pub fn new(stream: UnixStream) -> io::Result<Link> {
        Ok(Link {
            from: BufReader::new(stream.try_clone()?),
            to: BufWriter::new(stream),
        })
    }

    /// Waits until the program is held still.
    pub fn event(&mut self) -> io::Result<Event> {
        Event::get(&mut self.from)
    }

    /// Lets the program go on. With `again` the tracer tells of later launches of the same kernel.
    pub fn resume(&mut self, again: bool) -> io::Result<()> {
        let watch = false;
        send(&mut self.to, &Request::Resume { watch, again })
    }

    /// Lets the program make its launch, and has it held again as soon as that is queued.
    pub fn resume_and_watch(&mut self) -> io::Result<()> {
        let (watch, again) = (true, true);
        send(&mut self.to, &Request::Resume { watch, again })
    }

    /// `T` must be the answer that the request names.
    pub fn ask<T: Wire>(&mut self, request: Request) -> Asked<T> {
        send(&mut self.to, &request)?;
        let answer = Result::<T, String>::get(&mut self.from)?;
        answer.map_err(|cause| Refusal::Final(format!("the driver would not show it: {cause}")))
    }

    pub fn read(&mut self, span: &Span) -> Asked<Vec<u8>> {
        self.ask(Request::Read { span: span.clone() })
            .map(|Bytes(bytes)| bytes)
    }

    /// Whether all of the program's work on its GPUs ends in time.
    pub fn is_idle(&mut self, timeout: Duration) -> Asked<bool> {
        let milliseconds = timeout.as_millis() as u64;
        self.ask(Request::Idle { milliseconds })
    }
}
