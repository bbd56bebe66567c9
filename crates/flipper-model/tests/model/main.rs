//! The model against hardware recordings, against nvdisasm, and on broken code.

mod common;
mod corpus;
mod reference;
