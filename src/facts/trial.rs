//! A change of variables, and what the probes saw with it applied.

use super::{Cuda, Environment, Facts, FilePath, Inspection, Nvml, Software};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    pub variable: String,
    pub edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Edit {
    Set { value: String },
    Unset,
    Remove { entry: FilePath },
    Prepend { entry: FilePath },
    Append { entry: FilePath },
    InsertBefore { entry: FilePath, before: FilePath },
    Replace { entry: FilePath, with: FilePath },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Trial {
    /// Applied to the original environment, in this order.
    pub changes: Vec<Change>,
    pub environment: Environment,
    pub software: Software,
    pub nvml: Nvml,
    pub cuda: Cuda,
    pub inspections: Vec<Inspection>,
}

impl Facts {
    /// The same machine as it looked during `trial`.
    pub fn during(&self, trial: &Trial) -> Self {
        let leads_to = |environment: &Environment, path: &FilePath| {
            let mut entries =
                ["PATH", "LD_LIBRARY_PATH"].into_iter().flat_map(|name| environment.entries(name));
            entries.any(|entry| FilePath::from(entry).is_under(path))
        };
        let still_met =
            |path: &&FilePath| leads_to(&trial.environment, path) || !leads_to(&self.environment, path);
        Self {
            stalled: self.stalled.iter().filter(still_met).cloned().collect(),
            environment: trial.environment.clone(),
            software: trial.software.clone(),
            nvml: trial.nvml.clone(),
            cuda: trial.cuda.clone(),
            inspections: trial.inspections.clone(),
            trials: Vec::new(),
            // The program is not run again.
            run: None,
            ..self.clone()
        }
    }
}
