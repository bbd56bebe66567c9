//! NVIDIA SASS instruction words, their fields and their control flow.

mod chip;
mod contents;
mod control;
pub mod emit;
mod field;
mod flow;
mod graph;
mod histogram;
mod hold;
pub mod op;
mod operation;
pub mod pascal;
mod reconvergence;
mod region;
mod span;
mod table;
mod target;
mod word;

pub use chip::{BankLayout, Chip};
pub use contents::Contents;
pub use control::{Class, Control, ControlField, Opcode, illegal_stall};
pub use field::{Field, legal_stalls};
pub use flow::Flow;
pub use histogram::Histogram;
pub use hold::{Hold, Holds};
pub use operation::Operation;
pub use reconvergence::Reconvergence;
pub use region::Region;
pub use table::{CLASS_BITS, Form, Table};
pub use target::{Suffix, Target, TargetError};
pub use word::{Bit, Bits, Offset, Word};
