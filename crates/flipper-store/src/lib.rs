//! The folders that hold results: writing, checking, migrating and redacting them.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod bundle;
pub mod envelope;
pub mod publish;
