//! The children that load libcuda.

pub(super) mod api;
mod arithmetic;
mod canary;
pub mod check;
pub mod deep;
pub mod events;
mod load;
pub mod pattern;
pub mod peers;
mod tensor;
pub mod workbench;
