//! The model against hardware recordings, against nvdisasm, and on broken code.

mod cases;
mod common;
mod corpus;
mod endings;
mod generated;
mod late_lane;
mod meanings;
mod nvdisasm;
mod pipelines;
mod probes;
mod proofs;
mod races;
mod reference;
mod robustness;
