//! A kernel's data: element types, initial contents, `.npy` files and comparison.

mod compare;
mod element;
mod fill;
pub mod npy;

pub use compare::{Difference, Tolerance, difference};
pub use element::{Element, Number};
pub use fill::Fill;
