//! What a search of generated programs has covered and found, and what follows from that.

mod coverage;
mod result;
mod state;

pub use coverage::{Cell, MutantCounts, SearchCoverage};
pub use result::{NEEDS_MEANING, SearchResult};
pub use state::{
    CLASSES, CUBIN, EXPERIMENT, FindingKind, PTX, RUN, SearchFinding, SearchState, Setup,
};
