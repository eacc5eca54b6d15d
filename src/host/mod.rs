//! The one door to files and other processes.

pub mod channel;
pub mod fs;
pub mod process;
pub mod program;
pub mod signals;
pub mod trust;
