//! Looking for a compiler's bugs with the second series of programs, in the model and on a GPU.

mod compiler;
mod files;
mod hunt;
mod launch;
mod ledger;
mod trial;

pub use compiler::{Built, Compiler, EMPTY_KERNEL, Optimisation, Session};
pub use files::{File, Kept};
pub use hunt::Hunt;
pub use ledger::Progress;
