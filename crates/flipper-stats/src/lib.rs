//! From timing samples to effect, no effect or inconclusive.
//!
//! Two loads of the same code can differ by more than a real effect does, so the unit of evidence
//! is a [`Block`] of four fresh loads, not a launch. Measure blocks in the order that
//! [`block_order`] gives, and call [`decide_typical`] after each. [`decide`] is the test of
//! releases 0.1.0 and 0.1.1:
//!
//! ```
//! use flipper_stats::{Block, Conclusion, LAUNCHES, LOOKS, decide_typical};
//!
//! let load = |cycles: f64| vec![cycles; LAUNCHES];
//! let block = Block {
//!     original: [load(1000.0), load(1001.0)],
//!     mutant: [load(1002.0), load(1001.0)],
//! };
//! let timing = decide_typical(&vec![block; LOOKS[0]], 5.0, 1).unwrap();
//! assert_eq!((timing.conclusion, timing.estimate), (Conclusion::Effect, 1.0));
//! ```

mod block;
mod contrast;
mod decision;
mod order;
mod rank;
mod spread;

pub use block::{Block, LAUNCHES};
pub use contrast::{Contrast, Movement, contrast};
pub use decision::{Conclusion, FOUR_LOOKS, LOOKS, Timing, decide, decide_series, decide_typical};
pub use order::{Arm, block_order};
pub use rank::median;
pub use spread::hidden_slow_share;
