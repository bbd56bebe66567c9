//! Following the program's calls to the driver, and holding it still around a launch.
//!
//! While one launch is shown to flipper, every other thread waits at its next call. So a launch that
//! ends meanwhile has needed no other kernel and no copy.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char};
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, process};

use crate::activity;
use crate::answers::{Link, Resumed};
use crate::graph::{self, Part};
use crate::launch::Launch;
use crate::library::{Handle, Outcome};
use crate::wire::{Bytes, Event, Module, SOCKET_VARIABLE, Step};

const ENTERING: u32 = 0;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
pub struct Called {
    site: u32,
    name: *const c_char,
    arguments: *const usize,
    code: *const u32,
    symbol: *const c_char,
    context: Handle,
}

/// The calls that matter.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Launch,
    CooperativeLaunch,
    ExtendedLaunch,
    GraphLaunch,
    Instantiate,
    /// A graph takes on another's parameters.
    Update,
    /// One node of it does.
    Alter,
    DestroyGraph,
    BeginStreamCapture,
    EndStreamCapture,
    /// The first argument gets a module.
    LoadModule,
    Mark {
        is_start: bool,
    },
    /// The first argument gets an address from another process, or the second is given to one.
    ImportAddress,
    ExportAddress,
    /// The same for memory that has yet to be mapped.
    ImportMemory,
    ExportMemory,
    Map,
    /// The first argument gets the address of new memory.
    Allocate,
    /// It waits for the GPU.
    Wait,
}

impl Kind {
    /// Families of calls that each release adds to.
    fn by_name(name: &str) -> Option<Kind> {
        match name.strip_prefix("cuStream") {
            Some(rest) if rest.starts_with("Begin") && rest.contains("apture") => {
                Some(Kind::BeginStreamCapture)
            }
            Some(rest) if rest.starts_with("EndCapture") => Some(Kind::EndStreamCapture),
            _ if name.starts_with("cuMemAlloc") => Some(Kind::Allocate),
            _ if name.contains("Synchronize") || name.starts_with("cuMemcpyDtoH_") => {
                Some(Kind::Wait)
            }
            _ => None,
        }
    }

    /// By its number in `cupti_driver_cbid.h`.
    fn by_number(number: u32) -> Option<Kind> {
        Some(match number {
            307 | 442 => Kind::Launch,
            477 | 478 => Kind::CooperativeLaunch,
            652 | 653 => Kind::ExtendedLaunch,
            514 | 515 => Kind::GraphLaunch,
            513 | 578 | 643 | 656 | 657 => Kind::Instantiate,
            561 | 696 => Kind::Update,
            538 | 562 | 563 | 586 | 650 | 692 | 714 => Kind::Alter,
            516 => Kind::DestroyGraph,
            18..=21 | 682 => Kind::LoadModule,
            308 | 309 => Kind::Mark {
                is_start: number == 308,
            },
            329 | 567 | 616 => Kind::ImportAddress,
            328 | 615 => Kind::ExportAddress,
            555 => Kind::ImportMemory,
            554 => Kind::ExportMemory,
            551 => Kind::Map,
            _ => return None,
        })
    }
}

/// What the program's calls have told. No call to the driver is made while this is locked.
#[derive(Default)]
pub struct Known {
    /// Those that flipper has yet to hear of.
    pub modules: Vec<Module>,
    /// CUPTI's number for a module's handle.
    pub numbers: BTreeMap<Handle, u32>,
    pub contexts: BTreeSet<Handle>,
    /// Where each allocation and mapping starts, or once did.
    pub allocations: BTreeSet<u64>,
    /// An address in each allocation that another process can use.
    pub shared: Vec<u64>,
    /// Where each piece of memory is mapped, and those pieces that came from another process.
    mappings: BTreeMap<Handle, u64>,
    imported: BTreeSet<Handle>,
    /// The kernels and graphs that flipper has no more use for.
    done: BTreeSet<Handle>,
    /// A copy of the graph behind each that can be launched, and whether it has been altered since.
    graphs: BTreeMap<Handle, (Handle, bool)>,
    /// How many streams are being turned into graphs. To wait for the GPU would spoil them.
    stream_captures: usize,
}

/// `None` if flipper has gone. Whoever holds it holds the program still.
static LINK: LazyLock<Mutex<Option<Link>>> = LazyLock::new(|| Mutex::new(connect()));

type Held = MutexGuard<'static, Option<Link>>;

thread_local! {
    /// Whether this thread's calls are the tracer's own.
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
    /// The link, from the start of a watched launch to its end.
    static WATCHING: RefCell<Option<Held>> = const { RefCell::new(None) };
    /// The module that this thread's call has loaded.
    static LOADED: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn is_asked_for() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> = LazyLock::new(|| env::var_os(SOCKET_VARIABLE).is_some());
    *IS_ASKED_FOR
}

pub fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect() -> Option<Link> {
    let stream = UnixStream::connect(env::var_os(SOCKET_VARIABLE)?).ok()?;
    Link::new(stream).ok()
}

fn hold() -> Held {
    LINK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Readies one of the tracer's own threads.
pub fn enter(context: Handle) {
    IS_OWN.set(true);
    // If this fails, so does the next call.
    if context != 0 {
        call!(cuCtxSetCurrent(context => Handle)).ok();
    }
}

pub fn note_module(number: u32, cubin: Option<&[u8]>) {
    let mut known = known();
    match cubin {
        Some(_) => LOADED.set(Some(number)),
        // Its handles may be given out again.
        None => {
            known.numbers.retain(|_, it| *it != number);
            known.done.clear();
        }
    }
    let cubin = cubin.map(|it| Bytes(it.to_vec()));
    known.modules.push(Module { number, cubin });
}

/// Makes calls that give a module's handle, and learns its number if they load it.
pub fn noting_module<T>(
    calls: impl FnOnce() -> Outcome<T>,
    handle: fn(&T) -> Handle,
) -> Outcome<T> {
    LOADED.take();
    let result = calls()?;
    known()
        .numbers
        .extend(LOADED.take().map(|number| (handle(&result), number)));
    Ok(result)
}

pub fn forget_context(context: Handle) {
    known().contexts.remove(&context);
}

/// What `with flipper.capture():` calls. Unlike `cuProfilerStart`, it works before CUDA has started.
#[unsafe(no_mangle)]
extern "C" fn flipper_mark(is_start: bool) {
    known().done.clear();
    tell(&mut hold(), 0, &Event::Mark { is_start }, &[]);
}

fn tell(held: &mut Held, context: Handle, event: &Event, parts: &[Part]) -> Resumed {
    // A forked worker must not speak on its parent's connection.
    if held
        .as_ref()
        .is_some_and(|link| link.process != process::id())
    {
        **held = connect();
    }
    let resumed = held
        .as_mut()
        .and_then(|it| it.converse(context, event, parts).ok());
    if resumed.is_none() {
        **held = None;
    }
    resumed.unwrap_or_default()
}

/// # Safety
/// `called` is what CUPTI passes for the call of this number.
pub unsafe fn called(number: u32, called: &Called) {
    if IS_OWN.replace(true) {
        return;
    }
    // SAFETY: CUPTI names each call with a C string.
    let name = || {
        unsafe { CStr::from_ptr(called.name.as_ref()?) }
            .to_str()
            .ok()
    };
    let kind = Kind::by_number(number).or_else(|| Kind::by_name(name()?));
    let is_launch = matches!(
        kind,
        Some(Kind::Launch | Kind::CooperativeLaunch | Kind::ExtendedLaunch)
    );
    // A thread that is ending has no such variable, and watches nothing.
    let watching = WATCHING.try_with(RefCell::take).ok().flatten();
    // SAFETY: the caller's. A call that is ending has a code.
    unsafe {
        match watching {
            Some(mut held) if is_launch && called.site != ENTERING => {
                tell(
                    &mut held,
                    called.context,
                    &Event::Queued { code: *called.code },
                    &[],
                );
                activity::flush_ended();
            }
            // The driver has called itself.
            Some(held) => WATCHING.set(Some(held)),
            None if called.site == ENTERING => entering(kind, called, hold()),
            None => kind.into_iter().for_each(|kind| leaving(kind, called)),
        }
    }
    IS_OWN.set(false);
}

unsafe fn entering(kind: Option<Kind>, called: &Called, mut held: Held) {
    // SAFETY: the arguments are those of this kind of call.
    let launch = unsafe {
        match kind {
            Some(Kind::Launch) => Some(Launch::plain(called.arguments, false)),
            Some(Kind::CooperativeLaunch) => Some(Launch::plain(called.arguments, true)),
            Some(Kind::ExtendedLaunch) => Launch::extended(called.arguments),
            Some(Kind::GraphLaunch) => return show_graph(*called.arguments, called.context, held),
            Some(Kind::BeginStreamCapture) => return known().stream_captures += 1,
            Some(Kind::LoadModule) => return LOADED.set(None),
            Some(Kind::Mark { is_start }) => {
                drop(held);
                return flipper_mark(is_start);
            }
            _ => None,
        }
    };
    let Some(launch) = launch.filter(|it| is_wanted(it.handle, called.context)) else {
        return;
    };
    // The driver will refuse a handle that it cannot name.
    let Ok(call) = launch.describe() else {
        return;
    };
    let handle = launch.handle;
    let part = Part {
        step: Step::Kernel { call: call.clone() },
        launch: Some(launch),
        node: None,
    };
    let resumed = tell(&mut held, called.context, &Event::Kernel { call }, &[part]);
    known().done.extend((!resumed.again).then_some(handle));
    if resumed.watch {
        WATCHING.try_with(|it| it.replace(Some(held))).ok();
    }
}

fn is_wanted(handle: Handle, context: Handle) -> bool {
    let mut known = known();
    known.contexts.extend((context != 0).then_some(context));
    context != 0 && known.stream_captures == 0 && !known.done.contains(&handle)
}

fn show_graph(handle: Handle, context: Handle, mut held: Held) {
    let copy = known().graphs.get(&handle).copied();
    let Some((graph, is_altered)) = copy.filter(|_| is_wanted(handle, context)) else {
        return;
    };
    let mut parts = graph::parts(graph).unwrap_or_default();
    if is_altered {
        parts.insert(
            0,
            Part::obstacle("nodes that were changed after it was instantiated"),
        );
    }
    let steps = parts.iter().map(|it| it.step.clone()).collect();
    let resumed = tell(&mut held, context, &Event::Graph { steps }, &parts);
    known().done.extend((!resumed.again).then_some(handle));
}

unsafe fn leaving(kind: Kind, called: &Called) {
    // SAFETY: each kind reads only the arguments that its calls have. One that worked wrote its result.
    let (worked, argument, result) = unsafe {
        let argument = |index: usize| *called.arguments.add(index);
        (*called.code == 0, argument, move || {
            *(argument(0) as *const usize)
        })
    };
    let set_graph = |handle: Handle, graph: Option<Handle>| {
        // The program may destroy or change its own.
        let copy = graph.and_then(|it| graph::copy(it).ok());
        let old = known().graphs.remove(&handle);
        known().graphs.extend(copy.map(|it| (handle, (it, false))));
        known().done.remove(&handle);
        old.map(|(graph, _)| graph::destroy(graph))
    };
    match kind {
        Kind::BeginStreamCapture if worked => {}
        Kind::BeginStreamCapture | Kind::EndStreamCapture => {
            let mut known = known();
            known.stream_captures = known.stream_captures.saturating_sub(1);
        }
        _ if !worked => {}
        Kind::Allocate => known().allocations.extend([result() as u64]),
        Kind::Wait => activity::flush_ended(),
        Kind::Instantiate => drop(set_graph(result(), Some(argument(1)))),
        Kind::Update => drop(set_graph(argument(0), Some(argument(1)))),
        Kind::DestroyGraph => drop(set_graph(argument(0), None)),
        Kind::Alter => known()
            .graphs
            .get_mut(&argument(0))
            .into_iter()
            .for_each(|it| it.1 = true),
        Kind::LoadModule => known()
            .numbers
            .extend(LOADED.take().map(|number| (result(), number))),
        Kind::ImportAddress => known().shared.push(result() as u64),
        Kind::ExportAddress => known().shared.push(argument(1) as u64),
        Kind::ImportMemory => known().imported.extend([result()]),
        Kind::ExportMemory => {
            let known = &mut *known();
            known.shared.extend(known.mappings.get(&argument(1)));
        }
        Kind::Map => {
            let (mut known, address) = (known(), argument(0) as u64);
            known.allocations.insert(address);
            known.mappings.insert(argument(3), address);
            if known.imported.contains(&argument(3)) {
                known.shared.push(address);
            }
        }
        _ => {}
    }
}
