//! Readers for cubins and the containers that hold them.
//!
//! A [`Container`] lists the GPU code in a file of any kind and unpacks it. A [`Cubin`] reads one
//! such piece, and gives its [`Kernel`]s.

mod collection;
mod concat;
mod container;
mod cubin;
mod entry;
mod error;
mod fatbin;
mod host;
mod info;
mod kernel;
mod lines;
mod mercury;
mod pack;
mod search;
mod section;
mod source;
mod splice;
mod trim;
mod unpack;

pub use container::{Container, Image, MAX_FILE_BYTES};
pub use cubin::Cubin;
pub use entry::{Entry, Kind};
pub use error::Error;
pub use kernel::{Kernel, Param, WarpSync};
pub use lines::Lines;
pub use section::{Code, Data, Relocation, Symbol};
pub use splice::{Fate, Splice};
pub use unpack::{MAX_CUBIN_BYTES, Unpacker};
