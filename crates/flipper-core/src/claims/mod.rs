//! The claims of Alpin Dale's "Characterizing Warp Divergence from Pascal to Blackwell" (arXiv
//! 2607.23402) and flipper's own, and what a run says of each.

mod claim;
mod scorecard;
mod table;

pub use claim::Estimate;
pub use scorecard::{
    Answer, Claim, Counted, Finding, Margins, Scorecard, Searched, Status, Support, Widened,
};
pub use table::{Author, CLAIMS, HEADLINE, Needs, Statement};
