//! Reads the machine into [`crate::facts::Facts`]. It records and never judges, and it takes the
//! environment as an argument: the doctor's own variables play no part.

pub mod acknowledgements;
mod blame;
mod check;
mod children;
mod containers;
mod cuda;
pub mod deep;
mod driver_packaging;
pub mod frameworks;
mod inspect;
mod kernel;
mod look;
mod machine;
pub mod module_command;
pub mod module_site;
mod modules;
mod network;
mod nvml;
mod origins;
mod programs;
pub mod run;
pub mod slurm;
mod software;
mod stuck;
pub mod subject;
mod trust;

pub use blame::{Start, add_origins};
pub use check::{BASE_TIMEOUT, Options, files_only, for_inspection, gather, trial};
pub use children::serve_child;
pub use containers::ContainersReader;
pub use inspect::wheel::Unpacked;
pub use kernel::KernelReader;
pub use software::installed;
pub use trust::{Tool, confined_for, untrusted};
