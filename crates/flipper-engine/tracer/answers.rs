//! Answering flipper while the program is held still.

use std::ffi::{CString, c_char};
use std::io::{self, BufReader, BufWriter};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fs, mem, thread};

use crate::capture::{self, known};
use crate::graph::Part;
use crate::launch::Launch;
use crate::library::{Handle, Outcome};
use crate::wire::{Bytes, Event, Home, Request, Span, Wire, send};
use crate::{memory, tensors};

const REGISTERS: u32 = 4;
const CARVEOUT: u32 = 9;

pub struct Link {
    from: BufReader<UnixStream>,
    to: BufWriter<UnixStream>,
    /// A wait for the GPU that passed its deadline, and may still go on.
    overdue: Option<Receiver<Outcome>>,
    /// The process that made the connection.
    pub process: u32,
}

/// How flipper has let the program go on.
#[derive(Default)]
pub struct Resumed {
    pub watch: bool,
    pub again: bool,
}

impl Link {
    pub fn new(stream: UnixStream) -> io::Result<Link> {
        Ok(Link {
            from: BufReader::new(stream.try_clone()?),
            to: BufWriter::new(stream),
            overdue: None,
            process: std::process::id(),
        })
    }

    /// Tells of an event and answers for its `parts`. It does so on a thread of its own, since CUPTI
    /// reports no module that is loaded from within one of its callbacks.
    pub fn converse(
        &mut self,
        context: Handle,
        event: &Event,
        parts: &[Part],
    ) -> io::Result<Resumed> {
        thread::scope(|scope| {
            let answering = thread::Builder::new().spawn_scoped(scope, || {
                capture::enter(context);
                let mut saved = Vec::new();
                let resumed =
                    send(&mut self.to, event).and_then(|()| self.answer(parts, &mut saved));
                // This must happen even if flipper has gone.
                if let Err(cause) = restore(&saved) {
                    fs::write(
                        crate::file("error"),
                        format!(
                            "the program's memory could not be put back after a graph: {cause}"
                        ),
                    )
                    .ok();
                }
                resumed
            })?;
            answering.join().unwrap_or(Err(io::ErrorKind::Other.into()))
        })
    }

    fn answer(&mut self, parts: &[Part], saved: &mut Vec<(Span, Bytes)>) -> io::Result<Resumed> {
        let part = |step: u32| {
            parts
                .get(step as usize)
                .ok_or("there is no such step".to_owned())
        };
        let launch = |step| {
            part(step)?
                .launch
                .as_ref()
                .ok_or("that step is no kernel".to_owned())
        };
        loop {
            match Request::get(&mut self.from)? {
                Request::Idle { milliseconds } => {
                    let is_idle = self.wait(Duration::from_millis(milliseconds));
                    self.reply(is_idle)
                }
                Request::Home { step } => self.reply(launch(step).and_then(home)),
                Request::Modules => {
                    let modules = mem::take(&mut known().modules);
                    self.reply(Ok(modules))
                }
                Request::Parameters { step, layout } => {
                    self.reply(launch(step).and_then(|it| it.parameters(&layout)))
                }
                Request::Variable { step, name } => {
                    self.reply(launch(step).and_then(|it| variable(it, name)))
                }
                Request::Locate { addresses } => {
                    let shared = known().shared.clone();
                    self.reply(memory::locate(&addresses, &shared))
                }
                Request::Allocations { within } => {
                    let addresses = within.start..within.start + within.length;
                    let starts = Vec::from_iter(known().allocations.range(addresses).copied());
                    let shared = known().shared.clone();
                    self.reply(memory::locate(&starts, &shared))
                }
                Request::Tensors { allocation } => self.reply(Ok(tensors::within(&allocation))),
                Request::SeesHostMemory => self.reply(memory::sees_host_memory()),
                Request::Maps => self.reply(
                    fs::read("/proc/self/maps")
                        .map(Bytes)
                        .map_err(|it| it.to_string()),
                ),
                Request::Read { span } => self.reply(memory::read(&span)),
                Request::Save { span } => {
                    self.reply(memory::read(&span).map(|bytes| saved.push((span, bytes))))
                }
                Request::Run { step } => self.reply(part(step).and_then(Part::run)),
                Request::Resume { watch, again } => return Ok(Resumed { watch, again }),
            }?
        }
    }

    fn reply(&mut self, answer: Outcome<impl Wire>) -> io::Result<()> {
        send(&mut self.to, &answer)
    }

    /// Whether the work of every context ends in time. No call of the driver's has a deadline.
    fn wait(&mut self, deadline: Duration) -> Outcome<bool> {
        // Work that has outlasted one deadline is not given another at each launch.
        self.overdue.take_if(|it| it.try_recv().is_ok());
        if self.overdue.is_some() {
            return Ok(false);
        }
        let (contexts, (sender, ended)) = (known().contexts.clone(), mpsc::channel());
        let synchronize = |context| {
            capture::enter(context);
            call!(cuCtxSynchronize())
        };
        let waiting = move || sender.send(contexts.into_iter().try_for_each(synchronize));
        thread::Builder::new()
            .spawn(waiting)
            .map_err(|it| it.to_string())?;
        let outcome = ended.recv_timeout(deadline).ok();
        self.overdue = outcome.is_none().then_some(ended);
        outcome.map_or(Ok(false), |it| it.map(|()| true))
    }
}

/// Puts back all that it can of what has changed. The first copy of any byte is the program's own, so
/// it goes last.
fn restore(saved: &[(Span, Bytes)]) -> Outcome {
    let mut outcome = Ok(());
    for (span, bytes) in saved.iter().rev() {
        if memory::read(span).as_ref() != Ok(bytes) {
            let written = memory::write(span.start, bytes);
            outcome = outcome.and(written).and(call!(cuCtxSynchronize()));
        }
    }
    outcome
}

fn home(launch: &Launch) -> Outcome<Home> {
    let (function, module) = capture::noting_module(|| launch.function(), |it| it.1)?;
    let attribute = |key: u32| fetch!(i32, cuFuncGetAttribute(key => u32, function => Handle));
    let number = known().numbers.get(&module).copied();
    Ok(Home {
        module: number,
        registers: attribute(REGISTERS)? as u32,
        kernels: fetch!(u32, cuModuleGetFunctionCount(module => Handle)).unwrap_or(0),
        carveout: attribute(CARVEOUT)?.try_into().ok(),
    })
}

fn variable(launch: &Launch, name: String) -> Outcome<Span> {
    let ((_, module), mut length) = (launch.function()?, 0);
    let name = CString::new(name).unwrap_or_default();
    let start = fetch!(u64, cuModuleGetGlobal_v2(&raw mut length => *mut u64, module => Handle, name.as_ptr() => *const c_char))?;
    Ok(Span { start, length })
}
