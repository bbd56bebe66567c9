//! A kernel's data: element types, initial contents, `.npy` files and comparison.

mod checker;
mod compare;
pub mod data_file;
mod edges;
mod element;
mod fill;
pub mod npy;
mod set;

pub use checker::{CheckedBuffer, Checker};
pub use compare::{Difference, Tolerance, difference};
pub use element::{Element, Number};
pub use fill::{Fill, FloatRange};
pub use set::{Column, set_difference};
