//! Queuing a load's timed launches as one CUDA graph.
//!
//! The host takes longer to queue a short kernel than the GPU takes to run it. With a graph, a load
//! takes about half as long.

use crate::driver::{Driver, Failure, Function, Graph, GraphNode, Shape};
use crate::stopwatch::Stopwatch;
use crate::support::Support;

/// The arguments with which the placeholder does nothing.
const NO_WAIT: [[u8; 4]; 1] = [[0; 4]];

/// Some launches with all that goes between them. Where the kernel belongs, the graph holds a
/// placeholder from the worker's own module, so that it never names a module that has been unloaded.
pub struct LaunchGraph {
    graph: Graph,
    places: Vec<GraphNode>,
}

/// What to launch.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: Function,
    pub shape: Shape,
    pub arguments: &'a [Vec<u8>],
}

pub fn queue_placeholder(driver: &Driver, support: &Support) -> Result<(), Failure> {
    driver.queue_launch(support.wait, Shape::ONE_THREAD, &NO_WAIT)
}

impl LaunchGraph {
    /// Records what `queue` queues, which must be so many placeholders. `None` if the driver cannot.
    pub fn record(
        driver: &Driver,
        support: &Support,
        placeholders: usize,
        queue: impl FnOnce() -> Result<(), Failure>,
    ) -> Option<LaunchGraph> {
        let graph = driver.record_graph(queue).ok()?;
        let places = driver.nodes_of(&graph, support.wait).ok()?;
        (places.len() == placeholders).then_some(LaunchGraph { graph, places })
    }

    /// Queues it with `call` for each placeholder. It gives false, with nothing queued, if the driver
    /// does not take that kernel into a graph.
    pub fn queue(
        &self,
        driver: &Driver,
        support: &Support,
        call: Call<'_>,
        stopwatch: &mut Stopwatch,
    ) -> Result<bool, Failure> {
        let LaunchGraph { graph, places } = self;
        let is_set =
            (driver.set_nodes(graph, places, call.function, call.shape, call.arguments)).is_ok();
        if is_set {
            stopwatch.time_graph(driver, support, graph)?;
        }
        driver.set_nodes(graph, places, support.wait, Shape::ONE_THREAD, &NO_WAIT)?;
        Ok(is_set)
    }

    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.close_graph(self.graph)
    }
}
