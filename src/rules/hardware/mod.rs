//! The GPUs themselves.

pub mod fabric;
pub mod memory;
pub mod presence;

use super::prelude::*;
use crate::formats::kernel_log;

/// The latest logged Xid among `numbers` for the GPU at `address`.
fn logged_xid<'a>(facts: &'a Facts, address: &str, numbers: &[u32]) -> Option<&'a str> {
    let lines = facts.kernel.log_lines().iter().rev().map(|line| line.text.as_str());
    lines.into_iter().find(|line| {
        kernel_log::xid(line).is_some_and(|it| it.is_of(address) && numbers.contains(&it.number))
    })
}

/// A GPU in this state can keep the whole driver from starting.
fn trouble_at(address: &str) -> [Symptom; 2] {
    [Symptom::GpuAt(address.to_owned()), Symptom::Start]
}
