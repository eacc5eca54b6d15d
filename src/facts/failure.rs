use crate::facts::Step;
use derive_visitor::DriveMut;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A step of a probe that did not go as it should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, DriveMut)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Failure {
    /// The call or action, such as `cuInit`.
    pub step: Step,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, DriveMut)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Problem {
    /// The call returned an error.
    Code {
        code: i32,
        #[drive(skip)]
        name: String,
    },
    /// The loader refused the library, or a function is missing from it.
    NotLoaded {
        message: String,
    },
    /// The call reported success with an answer that cannot be true.
    Implausible {
        answer: String,
    },
    NothingWritten,
    WrongValues {
        wrong: usize,
        total: usize,
        first: String,
    },
    GuardOverwritten {
        words: usize,
    },
    Hung {
        milliseconds: u64,
    },
    Crashed {
        signal: String,
    },
    Exited {
        status: i32,
    },
    /// The doctor could not start its child, so nothing is known.
    NotStarted {
        reason: String,
    },
    /// The deadline came too soon to call the step a hang.
    OutOfTime,
    /// The child said something that the doctor could not read, so nothing is known.
    Garbled,
    /// The doctor was told to end.
    Interrupted,
    /// From a later release.
    #[serde(other)]
    Unknown,
}

impl Failure {
    pub fn new(step: Step, problem: Problem) -> Self {
        Self { step, problem }
    }

    pub fn code(&self) -> Option<i32> {
        match self.problem {
            Problem::Code { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Whether the process got no answer at all.
    pub fn is_hang_or_crash(&self) -> bool {
        matches!(self.problem, Problem::Hung { .. }) || self.is_crash()
    }

    /// The child ended before its work did.
    pub fn is_crash(&self) -> bool {
        matches!(self.problem, Problem::Crashed { .. } | Problem::Exited { .. })
    }

    /// True when it says nothing about the machine.
    pub fn is_inconclusive(&self) -> bool {
        matches!(
            self.problem,
            Problem::NotStarted { .. } | Problem::OutOfTime | Problem::Garbled | Problem::Interrupted
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ", self.step)?;
        match &self.problem {
            Problem::Code { code, name } => write!(out, "returned {code} ({name})"),
            Problem::NotLoaded { message } => write!(out, "failed: {message}"),
            Problem::Implausible { answer } => write!(out, "reported success but gave {answer}"),
            Problem::NothingWritten => write!(out, "found nothing written"),
            Problem::WrongValues { wrong, total, first } => {
                write!(out, "found {wrong} of {total} values wrong, first {first}")
            }
            Problem::GuardOverwritten { words } => {
                write!(out, "found {words} guard words overwritten")
            }
            Problem::Hung { milliseconds } => {
                write!(out, "did not return in {:.1} s", *milliseconds as f64 / 1e3)
            }
            Problem::Crashed { signal } => write!(out, "crashed with {signal}"),
            Problem::Exited { status } => write!(out, "ended the process with status {status}"),
            Problem::NotStarted { reason } => write!(out, "could not be started: {reason}"),
            Problem::Garbled => write!(out, "was followed by a message that could not be read"),
            Problem::Unknown => write!(out, "failed in a way that only a later cuda-doctor knows"),
            Problem::Interrupted => write!(out, "was interrupted"),
            Problem::OutOfTime => write!(out, "was cut short by the deadline"),
        }
    }
}

/// What a library wrote to standard output or error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, DriveMut)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Printed {
    pub step: Step,
    pub text: String,
}
