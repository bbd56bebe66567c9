//! Readers for cubins and the containers that hold them.

mod cubin;
mod error;
mod info;
mod kernel;
mod section;

pub use cubin::Cubin;
pub use error::Error;
pub use kernel::{Kernel, Param};
pub use section::{Code, Data, Relocation, Symbol};
