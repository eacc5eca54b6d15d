//! What NVML answered. A field is `None` where the GPU does not support it.

use super::{Failure, FilePath, GpuUuid, Printed, Version};
use crate::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nvml {
    pub mapped: Option<FilePath>,
    pub driver_version: Option<Version>,
    pub failure: Option<Failure>,
    pub gpus: Vec<NvmlGpu>,
    pub printed: Vec<Printed>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NvmlGpu {
    pub index: u32,
    /// The first query that failed for a reason other than "not supported".
    pub failure: Option<Failure>,
    pub name: String,
    pub uuid: GpuUuid,
    pub serial: Option<String>,
    pub pci_address: String,
    /// NVML's number for the product line; 5 is GeForce.
    pub brand: Option<u32>,
    pub compute_capability: Option<Version>,
    pub compute_mode: ComputeMode,
    pub memory: Option<Memory>,
    pub processes: Vec<GpuProcess>,
    /// The MIG instances, when MIG is on.
    pub mig: Option<Vec<MigInstance>>,
    /// Since the driver was loaded.
    pub uncorrected_ecc_errors: Option<u64>,
    pub remapped_rows: Option<RemappedRows>,
    pub retirement_pending: Option<bool>,
    /// NVML's number for what the GPU needs; 0 is nothing.
    pub recovery_action: Option<u64>,
    pub fabric: Option<Fabric>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ComputeMode {
    #[default]
    Shared,
    Exclusive,
    Prohibited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
}

impl Memory {
    /// A context takes about 500 MiB on a large GPU, and less on a small one.
    pub fn is_nearly_full(self) -> bool {
        self.free < (1 << 30).min(self.total / 8)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuProcess {
    pub pid: u32,
    pub name: Option<String>,
    pub user_id: Option<u32>,
    pub memory: Option<u64>,
}

impl GpuProcess {
    pub fn describe(&self) -> String {
        let name = self.name.as_deref().unwrap_or("not visible from here");
        let memory = self.memory.map(|bytes| format!(", {}", text::size(bytes)));
        format!("process {} ({name}{})", self.pid, memory.unwrap_or_default())
    }

    /// The MPS server holds an exclusive GPU on behalf of its clients.
    fn is_mps_server(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        name.starts_with("nvidia-cuda-mps")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MigInstance {
    pub uuid: GpuUuid,
    pub memory: Option<Memory>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemappedRows {
    pub corrected: u32,
    pub uncorrected: u32,
    pub pending: bool,
    pub failed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fabric {
    /// 1 is not started, 2 in progress and 3 completed.
    pub state: u8,
    pub status: u32,
}

impl NvmlGpu {
    pub fn is_held_exclusively(&self) -> bool {
        self.compute_mode == ComputeMode::Exclusive
            && self.processes.iter().any(|process| !process.is_mps_server())
    }

    pub fn is_nearly_full(&self) -> bool {
        self.mig.is_none() && self.memory.is_some_and(Memory::is_nearly_full)
    }

    pub fn instances(&self) -> &[MigInstance] {
        self.mig.as_deref().unwrap_or_default()
    }

    /// Whether `uuid` is this GPU or one of its MIG instances.
    pub fn holds(&self, uuid: &GpuUuid) -> bool {
        self.uuid.same_as(uuid) || self.instances().iter().any(|part| part.uuid.same_as(uuid))
    }

    pub fn label(&self) -> String {
        match self.pci_address.as_str() {
            "" => format!("GPU {}", self.index),
            address => format!("GPU {} ({address})", self.index),
        }
    }
}

impl Nvml {
    /// The GPUs and instances where a context of ours could harm another process.
    pub fn busy(&self) -> Vec<GpuUuid> {
        let whole = self.gpus.iter();
        let whole = whole.filter(|gpu| gpu.is_held_exclusively() || gpu.is_nearly_full());
        let instances = self.gpus.iter().flat_map(NvmlGpu::instances);
        let instances = instances.filter(|part| part.memory.is_some_and(Memory::is_nearly_full));
        let uuids = whole.map(|gpu| &gpu.uuid).chain(instances.map(|part| &part.uuid));
        uuids.cloned().collect()
    }

    pub fn gpu_holding(&self, uuid: &GpuUuid) -> Option<&NvmlGpu> {
        self.gpus.iter().find(|gpu| gpu.holds(uuid))
    }
}
