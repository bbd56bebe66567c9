//! A warp interpreter for SASS on the CPU.
//!
//! A [`Program`] is a kernel made ready to run. [`run`] launches it over a [`Memory`] under one
//! [`Schedule`], and says how it ended and which lanes ran each instruction. The barrier classes
//! act alike, unless the program is given a [`Meaning`].

mod block;
mod copies;
mod driver;
mod float;
mod grid;
mod groups;
mod lanes;
mod launch;
mod link;
mod lower;
mod mbarrier;
mod meaning;
mod memory;
mod narrow;
mod outcome;
mod overlay;
mod program;
mod proof;
mod races;
mod registers;
mod schedule;
mod spaces;
mod tensor;
mod warp;

pub use block::USUAL_POISON;
pub use driver::MODULE_GLOBALS;
pub use grid::{BlockPath, Rehearsal, Rehearsed, run};
pub use launch::{Launch, Options};
pub use meaning::{Hypothesis, Meaning, UnknownMeaning};
pub use memory::Memory;
pub use outcome::{Coverage, End, Run, Step};
pub use overlay::{Contents, Overlay, Uses};
pub use program::Program;
pub use proof::{Dependent, Disturbance, Influence, Proof, Skeleton, Usage};
pub use races::{Between, Race, Races, Search};
pub use registers::lacks_register;
pub use schedule::Schedule;
