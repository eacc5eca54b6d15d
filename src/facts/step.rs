//! What a probe was doing. A report holds it as words, which only this file reads.

use crate::base::FilePath;
use derive_visitor::DriveMut;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, DriveMut)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String", inline))]
#[serde(from = "String", into = "String")]
pub enum Step {
    /// Starting the child for this task.
    Starting(#[drive(skip)] String),
    Loading(FilePath),
    Call(#[drive(skip)] Function),
    /// Touching a file.
    Path(FilePath),
    /// Within the reading of an area of the machine.
    Reading(#[drive(skip)] String, Box<Step>),
    Deep(#[drive(skip)] DeepTest, Box<Step>),
    /// Words that are only shown.
    Other(String),
}

/// A function of one of NVIDIA's libraries.
#[derive(Clone, Debug, PartialEq)]
pub struct Function(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Describing a GPU, or making a context on it.
    OpenGpu,
    LoadCode,
    Launch,
    /// Waiting for a kernel, which is where its fault surfaces.
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeepTest {
    SetUp,
    Memory,
    Arithmetic,
    TensorCores,
    Bandwidth,
}

impl DeepTest {
    const ALL: [Self; 5] = [Self::SetUp, Self::Memory, Self::Arithmetic, Self::TensorCores, Self::Bandwidth];

    pub fn name(self) -> &'static str {
        match self {
            Self::SetUp => "set-up",
            Self::Memory => "memory",
            Self::Arithmetic => "arithmetic",
            Self::TensorCores => "tensor cores",
            Self::Bandwidth => "bandwidth",
        }
    }
}

impl Step {
    pub fn call(function: &str) -> Self {
        Self::Call(Function(function.to_owned()))
    }

    pub fn other(words: &str) -> Self {
        Self::Other(words.to_owned())
    }

    pub fn purpose(&self) -> Option<Purpose> {
        let Self::Call(Function(name)) = self else { return None };
        match name.as_str() {
            "cuModuleLoadData" | "cuLibraryGetModule" => Some(Purpose::LoadCode),
            "cuLaunchKernel" => Some(Purpose::Launch),
            "cuCtxSynchronize" | "cudaDeviceSynchronize" => Some(Purpose::Wait),
            _ if name.starts_with("cuDevice") || name == "cuCtxSetCurrent" => Some(Purpose::OpenGpu),
            _ => None,
        }
    }

    pub fn is_runtime_call(&self) -> bool {
        matches!(self, Self::Call(Function(name)) if name.starts_with("cuda"))
    }

    pub fn deep_test(&self) -> Option<DeepTest> {
        if let Self::Deep(test, _) = self { Some(*test) } else { None }
    }

    /// Whether the doctor's own child never got as far as its work.
    pub fn is_before_child(&self) -> bool {
        match self {
            Self::Reading(_, step) => step.is_before_child(),
            step => matches!(step, Self::Starting(_)),
        }
    }

    /// One that lies within no other.
    fn parse_single(words: &str) -> Self {
        let is_function = ["cu", "nvml", "nccl"].iter().any(|it| words.starts_with(it));
        if let Some(task) = words.strip_prefix("starting the ").and_then(|it| it.strip_suffix(" probe")) {
            Self::Starting(task.to_owned())
        } else if let Some(library) = words.strip_prefix("loading ") {
            Self::Loading(library.into())
        } else if words.contains('/') {
            Self::Path(words.into())
        } else if is_function && words.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            Self::call(words)
        } else {
            Self::other(words)
        }
    }
}

impl Default for Step {
    fn default() -> Self {
        Self::other("")
    }
}

impl From<String> for Step {
    fn from(words: String) -> Self {
        let within = |words| Box::new(Self::parse_single(words));
        let reading = || {
            let (area, step) = words.strip_prefix("reading the ")?.strip_suffix(')')?.split_once(" (")?;
            Some(Self::Reading(area.to_owned(), within(step)))
        };
        let deep = || {
            let (name, step) = words.split_once(": ")?;
            Some(Self::Deep(DeepTest::ALL.into_iter().find(|it| it.name() == name)?, within(step)))
        };
        reading().or_else(deep).unwrap_or_else(|| Self::parse_single(&words))
    }
}

impl From<Step> for String {
    fn from(step: Step) -> Self {
        step.to_string()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Starting(task) => write!(out, "starting the {task} probe"),
            Self::Loading(library) => write!(out, "loading {library}"),
            Self::Call(Function(words)) | Self::Other(words) => out.write_str(words),
            Self::Path(path) => write!(out, "{path}"),
            Self::Reading(area, step) => write!(out, "reading the {area} ({step})"),
            Self::Deep(test, step) => write!(out, "{}: {step}", test.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_words_are_read_as_steps_and_written_back_unchanged() {
        let within = |test| Step::Deep(test, Step::call("cuInit").into());
        for (words, step) in [
            ("cuCtxSynchronize", Step::call("cuCtxSynchronize")),
            ("loading /a/libcudart.so.13", Step::Loading("/a/libcudart.so.13".into())),
            ("reading the pattern back", Step::other("reading the pattern back")),
            (
                "reading the kernel (/a (b))",
                Step::Reading("kernel".into(), Step::Path("/a (b)".into()).into()),
            ),
            ("starting the deep test probe", Step::Starting("deep test".into())),
            ("set-up: cuInit", within(DeepTest::SetUp)),
            ("memory: cuInit", within(DeepTest::Memory)),
            ("arithmetic: cuInit", within(DeepTest::Arithmetic)),
            ("bandwidth: cuInit", within(DeepTest::Bandwidth)),
            ("a later test: cuInit", Step::other("a later test: cuInit")),
        ] {
            assert_eq!((Step::from(words.to_owned()), &*step.to_string()), (step.clone(), words));
        }
    }
}
