//! The children. All reading of files, and all of NVIDIA's code, runs in them:
//! either can hang or crash, and the parent must live to say so.

pub mod child;
pub mod cuda;
mod library;
pub mod nvml;
mod reader;
mod session;
mod supervisor;

pub use reader::{Reader, Reading};
pub use session::Session;
pub use supervisor::{Next, Probe};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A job for a child: the doctor's own binary, started again with [`child::FLAG`].
pub trait Task: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Event: Serialize + DeserializeOwned;

    /// Runs in the child, which reports through [`child::emit`].
    fn run(self);
}
