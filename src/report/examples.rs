//! Reports recorded on a real H100, for a first look on a machine that has no GPU.

use crate::facts::Facts;
use anyhow::Result;

pub struct Example {
    pub name: &'static str,
    pub about: &'static str,
    json: &'static str,
}

macro_rules! examples {
    ($($name:literal: $about:literal,)*) => {
        &[$(Example { name: $name, about: $about, json: include_str!(concat!("examples/", $name, ".json")) }),*]
    };
}

pub const EXAMPLES: &[Example] = examples! {
    "healthy": "a node on which kernels run",
    "shadowed-driver": "an old libcuda hides the installed driver",
    "overwritten-module": "a line in .bash_profile undoes `module load`",
    "silent-launch": "a program whose kernel never ran, under `run`",
};

impl Example {
    pub fn facts(&self) -> Result<Facts> {
        let mut facts = super::read::parse(self.json.as_bytes())?;
        facts.capture.recording =
            Some(format!("A recording from a real H100, not from this machine: {}.", self.about));
        Ok(facts)
    }
}
