use crate::base::{FilePath, Shell, text};
use crate::catalog::variables;
use derive_visitor::DriveMut;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// A set of variables as a value, so that a trial of a fix, a module's
/// environment and the doctor's own all go through the same code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, DriveMut)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn non_empty(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// The driver reads its switches as numbers, so `0` and `false` are both off.
    pub fn is_on(&self, name: &str) -> bool {
        let value = self.get(name).unwrap_or_default().trim_start();
        value.chars().take_while(char::is_ascii_digit).any(|digit| digit != '0')
    }

    /// Whether the driver has been told to refuse precompiled code.
    pub fn forces_jit(&self) -> bool {
        self.is_on("CUDA_FORCE_PTX_JIT") || self.is_on("CUDA_FORCE_JIT")
    }

    /// The variable that switches the driver's PTX compiler off, if any is on.
    pub fn jit_off_switch(&self) -> Option<&'static str> {
        variables::JIT_OFF_SWITCHES.iter().copied().find(|name| self.is_on(name))
    }

    pub fn path(&self, name: &str) -> Option<FilePath> {
        self.non_empty(name).map(FilePath::from)
    }

    /// A list variable's entries, split as its reader splits them.
    pub fn entries(&self, name: &str) -> Vec<&str> {
        self.non_empty(name)
            .map(|value| value.split(variables::separators(name)).collect())
            .unwrap_or_default()
    }

    pub fn has_entry(&self, name: &str, entry: &FilePath) -> bool {
        let entries = self.entries(name);
        entries.iter().any(|text| entry.same_as(&(*text).into()))
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| keep(name)).collect()
    }

    pub fn shell(&self) -> Shell {
        self.path("SHELL").and_then(|path| Shell::named(path.name())).unwrap_or(Shell::Bash)
    }

    pub fn native(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.iter().map(|(name, value)| (text::to_os(name), text::to_os(value)))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        Self(pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }
}
