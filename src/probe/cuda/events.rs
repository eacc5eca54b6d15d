//! What the canary's child tells its parent.

use crate::facts;
use crate::facts::{CudaGpu, Route};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Event {
    Call {
        name: String,
        code: i32,
    },
    /// Whom to blame if the child now hangs or dies.
    Enter(Phase),
    Driver(facts::Driver),
    Runtime(facts::Runtime),
    Gpu(CudaGpu),
    Ready,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Driver,
    Runtime,
    Gpu(usize, Option<Route>),
    /// One thread makes the context while another compiles the PTX, so either may be to blame.
    HeadStart,
}
