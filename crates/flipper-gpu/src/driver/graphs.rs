//! CUDA graphs, which queue many launches with one call.

use std::ptr::null_mut;

use cudarc::driver::sys;

use super::{Driver, Function, Handle, Result, Shape};

/// A graph that can be launched, with the one that it was made from, whose nodes name its own.
pub struct Graph {
    source: Handle,
    ready: Handle,
}

/// One launch of a graph.
#[derive(Clone, Copy)]
pub struct GraphNode(Handle);

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub(super) struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    arguments: *const *const u8,
    unused: [Handle; 3],
}

impl KernelNode {
    fn new(function: Function, shape: Shape, arguments: &[*const u8]) -> KernelNode {
        KernelNode {
            function: function.0,
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            arguments: arguments.as_ptr(),
            unused: [null_mut(); 3],
        }
    }
}

impl Driver {
    /// Makes a graph of the launches and copies that `queue` queues. None of them runs.
    pub fn record_graph(&self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let (stream, mut source, mut ready) = (self.side_stream()?, null_mut(), null_mut());
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        call!(self, cuStreamBeginCapture_v2(stream.0, mode as i32))?;
        self.stream.set(stream.0);
        let queued = queue();
        self.stream.set(null_mut());
        queued.and(call!(self, cuStreamEndCapture(stream.0, &mut source)))?;
        self.close_stream(stream)?;
        call!(self, cuGraphInstantiateWithFlags(&mut ready, source, 0))?;
        Ok(Graph { source, ready })
    }

    /// The nodes that launch a function.
    pub fn nodes_of(&self, graph: &Graph, function: Function) -> Result<Vec<GraphNode>> {
        let (mut count, mut found) = (0, Vec::new());
        call!(self, cuGraphGetNodes(graph.source, null_mut(), &mut count))?;
        let mut nodes = vec![null_mut(); count];
        call!(
            self,
            cuGraphGetNodes(graph.source, nodes.as_mut_ptr(), &mut count)
        )?;
        for node in nodes {
            let (mut kind, mut kernel) = (0, KernelNode::new(function, Shape::ONE_THREAD, &[]));
            call!(self, cuGraphNodeGetType(node, &mut kind))?;
            if kind == sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as i32 {
                call!(self, cuGraphKernelNodeGetParams_v2(node, &mut kernel))?;
                found.extend((kernel.function == function.0).then_some(GraphNode(node)));
            }
        }
        Ok(found)
    }

    /// Sets what these nodes launch from now on. A graph that is already queued is not changed.
    /// `arguments` must have the number and sizes that the kernel declares.
    pub fn set_nodes(
        &self,
        graph: &Graph,
        nodes: &[GraphNode],
        function: Function,
        shape: Shape,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let pointers = Vec::from_iter(arguments.iter().map(|bytes| bytes.as_ref().as_ptr()));
        let kernel = KernelNode::new(function, shape, &pointers);
        nodes.iter().try_for_each(|node| {
            call!(
                self,
                cuGraphExecKernelNodeSetParams_v2(graph.ready, node.0, &kernel)
            )
        })
    }

    pub fn queue_graph(&self, graph: &Graph) -> Result<()> {
        call!(self, cuGraphLaunch(graph.ready, null_mut()))
    }

    pub fn close_graph(&self, graph: Graph) -> Result<()> {
        call!(self, cuGraphExecDestroy(graph.ready))?;
        call!(self, cuGraphDestroy(graph.source))
    }
}
