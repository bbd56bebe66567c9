//! From timing samples to effect, no effect or inconclusive.
//!
//! Two loads of the same code can differ by more than a real effect does, so the unit of evidence
//! is a [`Block`] of four fresh loads, not a launch. Measure blocks in the order that
//! [`block_order`] gives, and call [`decide`] after each:
//!
//! ```
//! use flipper_stats::{Block, Conclusion, LAUNCHES, LOOKS, decide};
//!
//! let load = |cycles: f64| vec![cycles; LAUNCHES];
//! let block = Block {
//!     original: [load(1000.0), load(1001.0)],
//!     mutant: [load(1002.0), load(1001.0)],
//! };
//! let timing = decide(&vec![block; LOOKS[0]], 5.0, 1).unwrap();
//! assert_eq!((timing.conclusion, timing.estimate), (Conclusion::Effect, 1.0));
//! ```

mod block;
mod contrast;
mod decision;
mod order;
mod rank;

pub use block::{Block, LAUNCHES};
pub use contrast::{Contrast, Movement, contrast};
pub use decision::{Conclusion, LOOKS, Timing, decide};
pub use order::{Arm, block_order};
pub use rank::median;
