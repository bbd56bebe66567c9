//! Graphs of kernels, fills and host functions, in which each node depends on the one before it.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::slice;

use crate::api::launch;
use crate::machine::{INVALID_VALUE, Machine, Outcome};

const STREAM_CAPTURE_INVALIDATED: i32 = 901;

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kernel {
    function: u64,
    shape: [u32; 7],
    arguments: usize,
    rest: [u64; 3],
}

/// `CUDA_MEMSET_NODE_PARAMS`, for bytes in one row.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fill {
    to: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: usize,
    height: usize,
}

#[derive(Clone, Copy)]
enum Node {
    Kernel(Kernel),
    Fill(Fill),
    Host,
}

/// Whether a stream's launches are being turned into a graph.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum StreamCapture {
    #[default]
    Off,
    On,
    Spoilt,
}

impl StreamCapture {
    /// What waiting for the GPU does to it.
    pub fn disturb(&mut self) -> Outcome {
        if *self == StreamCapture::Off {
            return Ok(());
        }
        *self = StreamCapture::Spoilt;
        Err(STREAM_CAPTURE_INVALIDATED)
    }
}

/// A graph that can be launched is a copy like any other.
#[derive(Default)]
pub struct Graphs {
    graphs: BTreeMap<u64, Vec<u64>>,
    /// Each with the node that it is a copy of.
    nodes: BTreeMap<u64, (Node, u64)>,
    handles: u64,
}

impl Graphs {
    fn create(&mut self) -> u64 {
        self.handles += 1;
        self.graphs.insert(self.handles, Vec::new());
        self.handles
    }

    fn of(&self, graph: u64) -> Outcome<Vec<u64>> {
        self.graphs.get(&graph).cloned().ok_or(INVALID_VALUE)
    }

    fn node(&self, node: u64) -> Outcome<Node> {
        Ok(self.nodes.get(&node).ok_or(INVALID_VALUE)?.0)
    }

    fn add(&mut self, graph: u64, node: Node, original: u64) -> Outcome<u64> {
        self.handles += 1;
        self.graphs
            .get_mut(&graph)
            .ok_or(INVALID_VALUE)?
            .push(self.handles);
        self.nodes.insert(self.handles, (node, original));
        Ok(self.handles)
    }

    fn copy(&mut self, graph: u64) -> Outcome<u64> {
        let copy = self.create();
        for node in self.of(graph)? {
            self.add(copy, self.node(node)?, node)?;
        }
        Ok(copy)
    }

    fn destroy(&mut self, graph: u64) -> Outcome {
        let nodes = self.graphs.remove(&graph).ok_or(INVALID_VALUE)?;
        self.nodes.retain(|node, _| !nodes.contains(node));
        Ok(())
    }
}

/// Gives a list as the driver does: its length alone if there is no room for it.
unsafe fn give(list: &[u64], to: *mut u64, count: &mut usize) {
    *count = list.len();
    if !to.is_null() {
        // SAFETY: the caller has asked for the length, and made room.
        unsafe { to.copy_from(list.as_ptr(), list.len()) };
    }
}

fn run(machine: &mut Machine, graph: u64) -> Outcome {
    for node in machine.graphs.of(graph)? {
        // After a fault nothing more runs.
        if machine.sticky != 0 {
            break;
        }
        match machine.graphs.node(node)? {
            Node::Kernel(kernel) => {
                let [x, y, z, i, j, k, shared] = kernel.shape;
                let shape = ([x, y, z], [i, j, k], shared);
                // SAFETY: the node has its own copies of the arguments.
                unsafe { launch(machine, kernel.function, shape, kernel.arguments as _) }?
            }
            Node::Fill(fill) => machine.bytes(fill.to, fill.width)?.fill(fill.value as u8),
            Node::Host => {}
        }
    }
    Ok(())
}

entry_points! { machine;
    fn cuGraphCreate(graph: &mut u64, _flags: u32) { *graph = machine.graphs.create() }
    fn cuGraphAddKernelNode_v2(node: &mut u64, graph: u64, _after: u64, _count: usize, given: &Kernel) {
        let sizes = machine.functions[&given.function].params.iter().map(|param| param.size as usize);
        let values = sizes.enumerate().map(|(index, size)| {
            let value = *(given.arguments as *const *const u8).add(index);
            slice::from_raw_parts(value, size).to_vec().leak().as_ptr()
        });
        let arguments = Vec::from_iter(values).leak().as_ptr() as usize;
        *node = machine.graphs.add(graph, Node::Kernel(Kernel { arguments, ..*given }), 0)?
    }
    fn cuGraphAddMemsetNode(node: &mut u64, graph: u64, _after: u64, _count: usize, fill: &Fill, _context: u64) {
        *node = machine.graphs.add(graph, Node::Fill(*fill), 0)?
    }
    fn cuGraphAddHostNode(node: &mut u64, graph: u64, _after: u64, _count: usize, _function: u64) {
        *node = machine.graphs.add(graph, Node::Host, 0)?
    }
    fn cuGraphClone(copy: &mut u64, graph: u64) { *copy = machine.graphs.copy(graph)? }
    fn cuGraphDestroy(graph: u64) { machine.graphs.destroy(graph)? }
    fn cuGraphGetNodes(graph: u64, nodes: *mut u64, count: &mut usize) { give(&machine.graphs.of(graph)?, nodes, count) }
    fn cuGraphGetEdges_v2(graph: u64, from: *mut u64, to: *mut u64, _data: u64, count: &mut usize) {
        let nodes = machine.graphs.of(graph)?;
        give(&nodes[..nodes.len().saturating_sub(1)], from, count);
        give(nodes.get(1..).unwrap_or_default(), to, count)
    }
    fn cuGraphNodeGetType(node: u64, kind: &mut u32) {
        *kind = match machine.graphs.node(node)? {
            Node::Kernel(_) => 0,
            Node::Fill(_) => 2,
            Node::Host => 3,
        }
    }
    fn cuGraphKernelNodeGetParams_v2(node: u64, kernel: &mut Kernel) {
        let Node::Kernel(own) = machine.graphs.node(node)? else { return Err(INVALID_VALUE) };
        *kernel = own
    }
    fn cuGraphMemsetNodeGetParams(node: u64, fill: &mut Fill) {
        let Node::Fill(own) = machine.graphs.node(node)? else { return Err(INVALID_VALUE) };
        *fill = own
    }
    fn cuGraphNodeFindInClone(found: &mut u64, node: u64, copy: u64) {
        let mut nodes = machine.graphs.of(copy)?.into_iter();
        *found = nodes.find(|copied| machine.graphs.nodes[copied].1 == node).ok_or(INVALID_VALUE)?
    }
    fn cuGraphDestroyNode(node: u64) {
        machine.graphs.graphs.values_mut().for_each(|nodes| nodes.retain(|&other| other != node))
    }
}

traced_entry_points! { machine;
    643 fn cuGraphInstantiateWithFlags(ready: *mut u64, graph: u64, _flags: u64) { *ready = machine.graphs.copy(graph)? }
    846 fn cuStreamBeginRecaptureToGraph(_stream: u64) { machine.stream_capture = StreamCapture::On }
    497 fn cuStreamEndCapture(_stream: u64) {
        if std::mem::take(&mut machine.stream_capture) != StreamCapture::On { return Err(STREAM_CAPTURE_INVALIDATED) }
    }
    514 fn cuGraphLaunch(ready: u64, _stream: u64) { run(machine, ready)? }
    516 fn cuGraphExecDestroy(ready: u64) { machine.graphs.destroy(ready)? }
}
