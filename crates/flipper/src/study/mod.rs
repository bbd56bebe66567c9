//! What is asked of the engine.

pub mod audit;
pub mod campaign;
pub mod capture;
pub mod init;
pub mod pool;
pub mod publish;
pub mod replicate;
pub mod search;
pub mod self_test;
pub mod shrink;
pub mod stored;
pub mod trace;
