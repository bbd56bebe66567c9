//! Seeded PTX programs for one warp, with divergent control flow and known outputs.
//!
//! [`Programs`] gives the programs of a seed. A [`Program`] gives its PTX, its right outputs, and the
//! smaller programs to shrink it to. This crate knows nothing of machine code, so those outputs are a
//! check on a compiler, a GPU and the warp model alike.
//!
//! Every program ends and is free of races. Paths depend only on the lane and on loop counters, every
//! loop is counted, a lane writes only its own words, and a sync names only lanes that all
//! come to it equally often.
//!
//! A seed's programs are the same in every release: users' audits are compared by them.

mod evaluate;
pub mod expressions;
mod generate;
mod ptx;
mod random;
mod shrink;
mod steer;
mod syntax;

pub use evaluate::Expected;
pub use ptx::Clock;
pub use steer::Programs;
pub use syntax::Program;
