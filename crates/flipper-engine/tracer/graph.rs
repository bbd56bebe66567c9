//! Taking a graph apart, so that its kernels can be run one by one.

use std::collections::{BTreeSet, HashMap};
use std::ptr::null_mut;

use crate::launch::Launch;
use crate::library::{Handle, Outcome};
use crate::wire::{Span, Step};

const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST_FUNCTION: u32 = 3;
const CHILD: u32 = 4;
/// An empty node, and the waiting for and recording of an event. On an idle GPU they do nothing.
const INERT: [u32; 3] = [5, 6, 7];
const CONDITIONAL: u32 = 13;
/// Device memory and unified addresses, as the kinds of a copy's target.
const BY_ADDRESS: [u32; 2] = [2, 4];

/// One side of `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
struct Side {
    corner: [u64; 3],
    level: u64,
    kind: u32,
    host: u64,
    device: u64,
    array_and_reserved: [u64; 2],
    pitch: u64,
    height: u64,
}

#[derive(Default)]
#[repr(C)]
struct Copying {
    from: Side,
    to: Side,
    size: [u64; 3],
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Default)]
#[repr(C)]
struct Fill {
    to: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    height: u64,
}

/// A step, with what it takes to look into it and to run it.
pub struct Part {
    pub step: Step,
    pub launch: Option<Launch>,
    /// A node's graph, and the node.
    pub node: Option<(Handle, Handle)>,
}

impl Part {
    pub fn obstacle(what: impl Into<String>) -> Part {
        Part {
            step: Step::Obstacle { what: what.into() },
            launch: None,
            node: None,
        }
    }

    /// Queues a copy of the graph that has this node alone.
    pub fn run(&self) -> Outcome {
        let (graph, node) = self.node.ok_or("it is no node of a graph")?;
        let copy = copy(graph)?;
        let run = || {
            let own = fetch!(Handle, cuGraphNodeFindInClone(node => Handle, copy => Handle))?;
            for other in nodes(copy)?.into_iter().filter(|&it| it != own) {
                call!(cuGraphDestroyNode(other => Handle))?;
            }
            let ready = fetch!(Handle, cuGraphInstantiateWithFlags(copy => Handle, 0 => u64))?;
            let launched = call!(cuGraphLaunch(ready => Handle, 0 => Handle));
            // The driver frees it once it has run.
            launched.and(call!(cuGraphExecDestroy(ready => Handle)))
        };
        run().and(destroy(copy))
    }
}

pub fn copy(graph: Handle) -> Outcome<Handle> {
    fetch!(Handle, cuGraphClone(graph => Handle))
}

pub fn destroy(graph: Handle) -> Outcome {
    call!(cuGraphDestroy(graph => Handle))
}

/// The nodes that do something, those of child graphs too, each after all that it depends on.
pub fn parts(graph: Handle) -> Outcome<Vec<Part>> {
    let mut all = Vec::new();
    for node in in_order(graph)? {
        let mut kind = 0;
        call!(cuGraphNodeGetType(node => Handle, &raw mut kind => *mut u32))?;
        let launch = (kind == KERNEL)
            .then(|| Launch::of_node(node))
            .transpose()?;
        let obstacle = |what: &str| Step::Obstacle { what: what.into() };
        let step = match (kind, &launch) {
            (_, Some(launch)) => Step::Kernel {
                call: launch.describe()?,
            },
            (COPY, _) => copied(node)?
                .map_or(obstacle("a copy to the host or to an array"), |span| {
                    Step::Write { span }
                }),
            (FILL, _) => Step::Write {
                span: filled(node)?,
            },
            (CHILD, _) => {
                let mut child = 0;
                call!(cuGraphChildGraphNodeGetGraph(node => Handle, &raw mut child => *mut Handle))?;
                all.extend(parts(child)?);
                continue;
            }
            _ if INERT.contains(&kind) => continue,
            (HOST_FUNCTION, _) => obstacle("a function of the host"),
            (CONDITIONAL, _) => obstacle("a condition"),
            _ => obstacle(&format!("a node of type {kind}")),
        };
        let node = Some((graph, node));
        all.push(Part { step, launch, node });
    }
    Ok(all)
}

fn nodes(graph: Handle) -> Outcome<Vec<Handle>> {
    let mut count = 0;
    call!(cuGraphGetNodes(graph => Handle, null_mut() => *mut Handle, &raw mut count => *mut usize))?;
    let mut nodes = vec![0; count];
    if count > 0 {
        call!(cuGraphGetNodes(graph => Handle, nodes.as_mut_ptr() => *mut Handle, &raw mut count => *mut usize))?;
    }
    Ok(nodes)
}

fn in_order(graph: Handle) -> Outcome<Vec<Handle>> {
    let (nodes, mut count) = (nodes(graph)?, 0);
    let edges = |[from, to, data]: [*mut Handle; 3], count: *mut usize| call!(cuGraphGetEdges_v2(graph => Handle, from => *mut Handle, to => *mut Handle, data => *mut Handle, count => *mut usize));
    edges([null_mut(); 3], &raw mut count)?;
    let mut lists = [(); 3].map(|()| vec![0; count]);
    if count > 0 {
        edges(lists.each_mut().map(|it| it.as_mut_ptr()), &raw mut count)?;
    }
    let place: HashMap<Handle, usize> = nodes.iter().copied().zip(0..).collect();
    let (mut waits, mut followers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (from, to) in lists[0].iter().zip(&lists[1]) {
        let (&from, &to) = place
            .get(from)
            .zip(place.get(to))
            .ok_or("an edge has no node")?;
        waits[to] += 1;
        followers[from].push(to);
    }
    let mut ready = BTreeSet::from_iter((0..nodes.len()).filter(|&it| waits[it] == 0));
    let mut order = Vec::new();
    while let Some(next) = ready.pop_first() {
        order.push(nodes[next]);
        for &follower in &followers[next] {
            waits[follower] -= 1;
            ready.extend((waits[follower] == 0).then_some(follower));
        }
    }
    Ok(order)
}

/// From the first byte that a copy writes to the last, if it writes to an address.
fn copied(node: Handle) -> Outcome<Option<Span>> {
    let mut copying = Copying::default();
    call!(cuGraphMemcpyNodeGetParams(node => Handle, &raw mut copying => *mut Copying))?;
    let Copying {
        to,
        size: [width, height, depth],
        ..
    } = copying;
    let offset = |[x, y, z]: [u64; 3]| x + (y + z * to.height) * to.pitch;
    Ok(BY_ADDRESS.contains(&to.kind).then(|| Span {
        start: to.device + offset(to.corner),
        length: offset([width, height.max(1) - 1, depth.max(1) - 1]),
    }))
}

fn filled(node: Handle) -> Outcome<Span> {
    let mut fill = Fill::default();
    call!(cuGraphMemsetNodeGetParams(node => Handle, &raw mut fill => *mut Fill))?;
    Ok(Span {
        start: fill.to,
        length: (fill.height.max(1) - 1) * fill.pitch + fill.width * u64::from(fill.element_bytes),
    })
}
