//! Queuing a load's timed launches as CUDA graphs.
//!
//! The host takes longer to queue a short kernel than the GPU takes to run it, and a graph is
//! quicker to queue. But the GPU can start on none of a graph until all of it is queued. So there
//! are two: the GPU runs a short one while the host queues the rest.

use std::ops::Range;

use crate::driver::{Driver, Failure, Function, Graph, GraphNode, Shape};
use crate::stopwatch::Stopwatch;
use crate::support::Support;

/// The arguments with which the placeholder does nothing.
const NO_WAIT: [[u8; 4]; 1] = [[0; 4]];
/// The opening graph has one of so many launches.
const OPENING_ONE_IN: usize = 3;

/// The timed launches of a batch.
pub struct LaunchGraphs {
    opening: LaunchGraph,
    rest: LaunchGraph,
}

/// Some launches with all that goes between them. Where the kernel belongs, the graph holds a
/// placeholder from the worker's own module, so that it never names a module that has been unloaded.
struct LaunchGraph {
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

impl LaunchGraphs {
    /// Records what `queue` queues for each of two or more slots, which must have one placeholder.
    /// It gives `None` if the driver cannot.
    pub fn record(
        driver: &Driver,
        support: &Support,
        slots: Range<usize>,
        mut queue: impl FnMut(usize) -> Result<(), Failure>,
    ) -> Option<LaunchGraphs> {
        let mut record = |mut slots: Range<usize>| {
            let launches = slots.len();
            let graph = driver
                .record_graph(|| slots.try_for_each(&mut queue))
                .ok()?;
            let places = driver.nodes_of(&graph, support.wait).ok()?;
            (places.len() == launches).then_some(LaunchGraph { graph, places })
        };
        let middle = slots.start + slots.len().div_ceil(OPENING_ONE_IN);
        Some(LaunchGraphs {
            opening: record(slots.start..middle)?,
            rest: record(middle..slots.end)?,
        })
    }

    /// Queues and times them, with `call` for each placeholder. It gives false, with nothing queued,
    /// if the driver does not take that kernel into a graph.
    pub fn queue(
        &self,
        driver: &Driver,
        support: &Support,
        call: Call<'_>,
        stopwatch: &mut Stopwatch,
    ) -> Result<bool, Failure> {
        let LaunchGraphs { opening, rest } = self;
        if opening.fill(driver, call).is_err() {
            return opening.empty(driver, support).map(|()| false);
        }
        stopwatch.hold_for_graphs(driver, support)?;
        stopwatch.start(driver, support)?;
        driver.queue_graph(&opening.graph)?;
        let launches = opening.places.len() + rest.places.len();
        stopwatch.note_opening(opening.places.len() as f64 / launches as f64);
        rest.fill(driver, call)?;
        driver.queue_graph(&rest.graph)?;
        stopwatch.stop(driver, support)?;
        opening.empty(driver, support)?;
        rest.empty(driver, support).map(|()| true)
    }

    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.close_graph(self.opening.graph)?;
        driver.close_graph(self.rest.graph)
    }
}

impl LaunchGraph {
    fn fill(&self, driver: &Driver, call: Call<'_>) -> Result<(), Failure> {
        let LaunchGraph { graph, places } = self;
        driver.set_nodes(graph, places, call.function, call.shape, call.arguments)
    }

    /// Puts the placeholders back.
    fn empty(&self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        let LaunchGraph { graph, places } = self;
        driver.set_nodes(graph, places, support.wait, Shape::ONE_THREAD, &NO_WAIT)
    }
}
