//! One file for each form of output.

pub mod json;
mod layers;
pub mod libs;
pub mod modules;
mod style;
pub mod text;

pub use style::Style;
