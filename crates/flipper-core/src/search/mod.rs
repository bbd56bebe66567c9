//! What a search of generated programs has covered and found, and what follows from that.

mod coverage;
mod result;
mod state;

pub use coverage::{Cell, Coverage, Mutants};
pub use result::{NEEDS_MEANING, SearchResult};
pub use state::{CLASSES, CUBIN, EXPERIMENT, Finding, Kind, PTX, RUN, Setup, State};
