//! One file for each form of output.

pub mod explanation;
pub mod json;
mod layers;
pub mod libs;
pub mod modules;
pub mod run;
mod style;
pub mod text;

pub use style::Style;
