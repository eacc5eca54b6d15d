//! Everything that the rules read, as plain data that can be saved and judged elsewhere.

mod cuda;
mod deep;
mod environment;
mod failure;
mod inspection;
mod job;
mod kernel;
mod machine;
mod nvml;
mod origin;
mod path;
mod policy;
mod run;
mod search;
mod software;
mod trial;
mod version;

pub use cuda::*;
pub use deep::*;
pub use environment::Environment;
pub use failure::*;
pub use inspection::*;
pub use job::*;
pub use kernel::*;
pub use machine::*;
pub use nvml::*;
pub use origin::*;
pub use path::FilePath;
pub use policy::*;
pub use run::*;
pub use search::*;
pub use software::*;
pub use trial::*;
pub use version::Version;

use crate::catalog::libraries::DRIVER;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Facts {
    pub capture: Capture,
    pub platform: Platform,
    /// Only the variables that `catalog::variables` allows.
    pub environment: Environment,
    pub hardware: Hardware,
    /// Device nodes and modules that appeared while the probes ran.
    pub appeared: Vec<String>,
    pub kernel: Kernel,
    pub software: Software,
    pub nvml: Nvml,
    pub cuda: Cuda,
    pub deep: Option<Deep>,
    /// Children of earlier checks that cannot be killed. With any, nothing was probed.
    pub stuck: Vec<StuckProbe>,
    /// What the program did, under `run`.
    pub run: Option<Run>,
    /// The paths given to `inspect`, the program of a run, or the Python on `PATH`.
    pub inspections: Vec<Inspection>,
    /// Read only when a finding needs someone to blame.
    pub origins: Origins,
    pub trials: Vec<Trial>,
    /// Paths that a fix would have loaded as root, though another user controls them.
    pub untrusted: Vec<FilePath>,
    /// Paths that did not answer in time.
    pub stalled: Vec<FilePath>,
    /// Areas that could not be read at all.
    pub unchecked: Vec<Failure>,
}

/// How and when the facts were taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Capture {
    pub doctor_version: String,
    pub unix_time: u64,
    pub role: Role,
    pub no_launch: bool,
    pub timeout_seconds: f64,
    /// Whose environment was examined, where it was not the doctor's own.
    pub subject: Option<String>,
    pub policy: Policy,
    /// Taken by `inspect`, and so judged by its files.
    pub is_inspection: bool,
    /// The machine gave no reason to be probed.
    pub files_only: bool,
    /// What was inspected; with none, the Python on `PATH` was.
    pub inspected: Vec<FilePath>,
    pub is_redacted: bool,
    /// Says so, if this is one of the recordings that travel with the doctor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    #[serde(skip)]
    pub is_replay: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Compute,
    Login,
}

/// An observation that may not have been possible.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Observed<T> {
    Present(T),
    #[default]
    Absent,
    Unreadable {
        source: FilePath,
        reason: String,
    },
}

impl<T> Observed<T> {
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }
}

impl Capture {
    /// Whether `cuda-doctor fix` would look at the same things.
    pub fn is_plain_check(&self) -> bool {
        self.subject.is_none() && self.inspected.is_empty()
    }
}

impl Facts {
    pub fn job(&self) -> Option<Job> {
        Job::of(&self.environment)
    }

    /// False after a run or an inspection that gave no reason to probe the machine.
    pub fn is_probed(&self) -> bool {
        !self.capture.files_only
            && self.stuck.is_empty()
            && self.run.as_ref().is_none_or(|run| run.machine_checked)
    }

    /// Whether a traced program or its launcher set this, so that no change in the shell would last.
    pub fn is_set_by_program(&self, variable: &str) -> bool {
        self.run.iter().flat_map(|run| &run.own_variables).any(|it| it == variable)
    }

    /// Whether anything shows a GPU. A sandbox may hide all sources but one.
    pub fn has_gpu(&self) -> bool {
        self.gpu_count() > 0
    }

    pub fn gpu_count(&self) -> usize {
        let by_module = self.hardware.module.as_ref().map_or(0, |it| it.gpus.len());
        let on_pci = self.hardware.pci_gpus().count();
        // /dev/dxg serves every vendor's GPU, and a stale /dev/nvidia0 outlives its GPU.
        let by_platform = self.platform.jetson.is_some()
            || (self.platform.wsl && self.driver_copies().any(is_wsl_driver))
            || (self.hardware.pci.value().is_none() && self.hardware.nodes.iter().any(DeviceNode::is_gpu));
        let counts = [on_pci, by_module, self.nvml.gpus.len(), self.cuda.gpus.len()];
        counts.into_iter().fold(usize::from(by_platform), usize::max)
    }

    /// The PCI address of every GPU that any source names.
    pub fn gpu_addresses(&self) -> Vec<String> {
        let on_pci = self.hardware.pci_gpus().map(|gpu| &gpu.address);
        let by_module = self.hardware.module.iter().flat_map(|module| &module.gpus);
        let by_nvml = self.nvml.gpus.iter().map(|gpu| &gpu.pci_address);
        let all = on_pci.chain(by_module).chain(by_nvml).filter(|address| !address.is_empty());
        crate::text::distinct(all.cloned())
    }

    /// Whether kernels are expected to run here and could.
    pub fn is_gpu_node(&self) -> bool {
        self.capture.role == Role::Compute && self.has_gpu()
    }

    /// WSL2 and Jetson have no ordinary kernel module, and version numbers of their own.
    pub fn has_ordinary_driver(&self) -> bool {
        !self.platform.wsl && self.platform.jetson.is_none()
    }

    /// The version of the loaded kernel module.
    pub fn module_version(&self) -> Option<&Version> {
        let loaded = self.hardware.module.as_ref();
        let version = loaded.and_then(|module| module.version.as_ref());
        let version = version.or(self.nvml.driver_version.as_ref());
        version.filter(|_| self.has_ordinary_driver())
    }

    /// The module that the running kernel would load.
    pub fn module_on_disk(&self) -> Option<&ModuleFile> {
        let mut modules = self.kernel.modules_on_disk.iter();
        modules.find(|module| module.kernel == self.platform.kernel)
    }

    /// The libcuda that programs get. What the probe mapped outranks the prediction.
    pub fn driver_in_use(&self) -> Option<&Candidate> {
        let search = self.software.search(DRIVER)?;
        let mapped = self.cuda.driver.mapped.as_ref();
        let is_mapped = |it: &&Candidate| mapped.is_some_and(|path| path.same_as(&it.file.path));
        search.candidates.iter().find(is_mapped).or(search.winner())
    }

    /// Every libcuda found, on the search path or off it.
    pub fn driver_copies(&self) -> impl Iterator<Item = &LibraryFile> {
        let on_path = self.software.search(DRIVER).into_iter();
        let on_path = on_path.flat_map(|search| &search.candidates);
        let on_path = on_path.map(|candidate| &candidate.file);
        on_path.chain(&self.software.unreached_drivers)
    }

    /// The release of the runtime in use, from the library itself if it would say.
    pub fn runtime_version(&self) -> Option<Version> {
        let asked = self.cuda.runtime.as_ref().and_then(|it| it.version.as_ref());
        let read = self.software.runtime.as_ref().and_then(|it| it.file.version.as_ref());
        asked.or(read).map(Version::release)
    }
}

pub fn is_wsl_driver(file: &LibraryFile) -> bool {
    file.real.is_under(&"/usr/lib/wsl".into())
}

fn gpu_label(index: impl std::fmt::Display, pci_address: &str) -> String {
    match pci_address {
        "" => format!("GPU {index}"),
        address => format!("GPU {index} ({address})"),
    }
}
