//! `nvidia-smi -q`, as text or as XML, whole or a part of it.

use super::gpus::{bytes, number};
use crate::base::{PciAddress, Version};
use crate::facts::{ComputeMode, GpuUuid, Memory, Nvml, NvmlGpu, Slowdown, Source};

/// Headings by which a pasted part is known.
const PARTS: [&str; 8] = [
    "Remapped Rows",
    "Clocks Event Reasons",
    "Clocks Throttle Reasons",
    "ECC Errors",
    "Retired Pages",
    "GPU Link Info",
    "GPU Reset Status",
    "Fabric",
];

#[derive(Default)]
pub struct Query {
    is_text: bool,
    is_xml: bool,
    /// What a launcher put before each line.
    label: String,
    /// Each heading's depth and name.
    path: Vec<(usize, String)>,
    gpu: Option<usize>,
    begun: usize,
    pub attached: Option<usize>,
}

impl Query {
    pub fn is_cut_short(&self) -> bool {
        self.is_xml || self.attached.is_some_and(|it| self.begun < it && self.begun > 0)
    }

    pub fn line(&mut self, line: &str, nvml: &mut Nvml) -> Option<Source> {
        if self.is_xml || line.contains("<nvidia_smi_log") {
            self.xml(line, nvml);
        } else if let Some((label, _)) = line.split_once("==============NVSMI LOG") {
            *self = Self { is_text: true, label: label.to_owned(), ..Default::default() };
        } else {
            self.text(line.strip_prefix(&self.label).unwrap_or(line), nvml)?;
        }
        Some(Source::SmiQuery)
    }

    fn begin(&mut self, address: Option<PciAddress>, nvml: &mut Nvml) {
        (self.gpu, nvml.observed) = (nvml.place_of(self.begun as u32, address), true);
        self.begun += 1;
        // The counts are sums, and this may be a second reading.
        self.gpu.into_iter().for_each(|it| {
            (nvml.gpus[it].uncorrected_ecc_errors, nvml.gpus[it].retired_pages) = (None, None)
        });
    }

    fn text(&mut self, line: &str, nvml: &mut Nvml) -> Option<()> {
        let (depth, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some(address) = line.strip_prefix("GPU ").and_then(PciAddress::parse) {
            (self.is_text, self.path) = (true, Vec::new());
            self.begin(Some(address), nvml);
            return Some(());
        }
        let is_a_part = PARTS.contains(&line) || (line.starts_with("HW ") && line.ends_with(": Active"));
        self.is_text = (self.is_text || is_a_part) && !line.starts_with("____");
        if !self.is_text || line.is_empty() || line.len() > 200 {
            return None;
        }
        if is_a_part && self.gpu.is_none() {
            self.begin(None, nvml);
        }
        let (key, value) =
            line.split_once(": ").map_or((line, None), |(key, value)| (key, Some(value.trim())));
        // A paste may have lost its indentation, and then a heading holds until the next.
        self.path.retain(|it| it.0 < depth || (depth == 0 && value.is_some()));
        self.enter(depth, key);
        let (value, before) = (value?, self.gpu.map(|it| nvml.gpus[it].clone()));
        self.set(value, nvml);
        self.path.pop();
        // A heading alone may be any log's line. A part is known once it has said something of a GPU.
        (self.gpu.map(|it| &nvml.gpus[it]) != before.as_ref()).then_some(())
    }

    fn enter(&mut self, depth: usize, name: &str) {
        self.path.truncate(16);
        self.path
            .push((depth, name.trim().chars().take(64).collect::<String>().to_lowercase().replace('_', " ")));
    }

    /// nvidia-smi writes no comments or nested text, and a cut-off file must still give what it holds.
    fn xml(&mut self, line: &str, nvml: &mut Nvml) {
        for (tag, value) in line.split('<').skip(1).filter_map(|it| it.split_once('>')) {
            match tag.split(' ').next().unwrap_or_default() {
                "nvidia_smi_log" => *self = Self { is_xml: true, ..Default::default() },
                "/nvidia_smi_log" => self.is_xml = false,
                "gpu" => {
                    self.path.clear();
                    self.begin(tag.split('"').nth(1).and_then(PciAddress::parse), nvml);
                }
                name if name.starts_with('/') => drop(self.path.pop()),
                name if tag.ends_with('/') || name.starts_with(['?', '!']) => {}
                name => {
                    self.enter(0, name);
                    // With no closing tag, the value itself may be cut.
                    if line.contains(&format!("</{name}>")) {
                        self.set(value.trim(), nvml);
                    }
                }
            }
        }
    }

    fn set(&mut self, value: &str, nvml: &mut Nvml) {
        let name = |back: usize| self.path.iter().rev().nth(back).map_or("", |it| it.1.as_str());
        match (name(0), self.gpu) {
            ("driver version", _) => {
                nvml.driver_version = Version::parse(value).or(nvml.driver_version.take())
            }
            ("attached gpus", _) => self.attached = number(value),
            _ if self.path.iter().any(|it| it.1.starts_with("mig device") || it.1.ends_with("processes")) => {
            }
            (key, Some(gpu)) => {
                let gpu = &mut nvml.gpus[gpu];
                identity(gpu, name(1), key, value);
                memory(gpu, [name(2), name(1)], key, value);
                links(gpu, name(1), key, value);
            }
            _ => {}
        }
    }
}

fn identity(gpu: &mut NvmlGpu, heading: &str, key: &str, value: &str) {
    let known = || Some(value.chars().take(96).collect::<String>()).filter(|it| it != "N/A");
    match (
        heading,
        key.trim_start_matches("clocks event reason ").trim_start_matches("clocks throttle reason "),
        value,
    ) {
        (_, "product name", _) => gpu.name_it(value),
        (_, "product brand", _) => {
            gpu.brand =
                [("Tesla", 2), ("GeForce", 5), ("NVIDIA", 14)].iter().find(|it| it.0 == value).map(|it| it.1)
        }
        (_, "gpu uuid" | "uuid", _) => gpu.uuid = GpuUuid(known().unwrap_or_default()),
        (_, "serial number" | "serial", _) => gpu.serial = known(),
        (_, "vbios version", _) => gpu.vbios = known(),
        (_, "multigpu board", _) => gpu.shares_its_card = value == "Yes",
        (_, "persistence mode", "Enabled" | "Disabled") => gpu.persistence = Some(value == "Enabled"),
        (_, "compute mode", "Prohibited") => gpu.compute_mode = ComputeMode::Prohibited,
        (_, "compute mode", "Exclusive_Process") => gpu.compute_mode = ComputeMode::Exclusive,
        ("mig mode", "current" | "current mig", "Enabled") => gpu.has_mig(),
        (_, "gpu current temp" | "gpu temp", _) if !value.contains("Error") => {
            gpu.temperature = number(value)
        }
        (_, "hw thermal slowdown", "Active") => slowed(gpu, Slowdown::Heat),
        (_, "hw power brake slowdown", "Active") => slowed(gpu, Slowdown::PowerBrake),
        (_, "hw slowdown", "Active") => slowed(gpu, Slowdown::Other),
        (_, "gpu recovery action", _) => {
            let actions = ["None", "Reset", "Reboot", "Drain P2P", "Drain and Reset", "Recover IMEX Domain"];
            let action =
                value.trim_start_matches("GPU ").trim_start_matches("Node ").trim_end_matches(" Required");
            gpu.recovery_action =
                actions.iter().position(|it| it.eq_ignore_ascii_case(action)).map(|it| it as u64);
        }
        (_, "reset required", "Yes") | (_, _, "GPU requires reset") => gpu.recovery_action = Some(1),
        (_, "drain and reset recommended", "Yes") => gpu.recovery_action = Some(4),
        (_, _, "Unknown Error" | "ERR!" | "GPU is lost") => gpu.lacks_answer(key),
        _ => {}
    }
}

fn slowed(gpu: &mut NvmlGpu, reason: Slowdown) {
    if !gpu.slowdowns.contains(&reason) {
        gpu.slowdowns.push(reason);
    }
}

fn memory(gpu: &mut NvmlGpu, headings: [&str; 2], key: &str, value: &str) {
    let add =
        |sum: &mut Option<u64>| *sum = number(value).map(|it| sum.unwrap_or(0).saturating_add(it)).or(*sum);
    let is_yes = value == "Yes";
    match (headings, key) {
        // A value that was cut short lacks its unit.
        ([_, "fb memory usage"], "total") if value.ends_with("MiB") => {
            gpu.memory = bytes(value).map(|total| Memory { total, free: total })
        }
        ([_, "fb memory usage"], "free") => {
            gpu.memory.iter_mut().for_each(|it| it.free = bytes(value).unwrap_or(it.free))
        }
        ([_, "volatile"], _) if key.contains("uncorrectable") => add(&mut gpu.uncorrected_ecc_errors),
        (["volatile", "double bit"], "total") => add(&mut gpu.uncorrected_ecc_errors),
        (_, "sram threshold exceeded") => gpu.sram_worn_out = is_yes,
        (_, "channel repair pending" | "tpc repair pending") => gpu.repair_pending |= is_yes,
        ([_, "retired pages"], "single bit ecc" | "double bit ecc") | (_, "retired count") => {
            add(&mut gpu.retired_pages)
        }
        ([_, "retired pages"], _) if key.starts_with("pending") && value != "N/A" => {
            gpu.retirement_pending = Some(is_yes)
        }
        ([_, "remapped rows"], _) if value != "N/A" => {
            let rows = gpu.remapped_rows.get_or_insert_default();
            match key {
                "correctable error" | "remapped row corr" => rows.corrected = number(value).unwrap_or(0),
                "uncorrectable error" | "remapped row unc" => rows.uncorrected = number(value).unwrap_or(0),
                "pending" | "remapped row pending" => rows.pending = is_yes,
                "remapping failure occurred" | "remapped row failure" => rows.failed = is_yes,
                _ => {}
            }
        }
        _ => {}
    }
}

fn links(gpu: &mut NvmlGpu, heading: &str, key: &str, value: &str) {
    let count = number(value).unwrap_or(0);
    let mut complain = |bits| gpu.fabric.iter_mut().for_each(|it| it.health_mask |= bits);
    match (heading, key, value) {
        ("health", "bandwidth", "Degraded") => complain(1),
        ("health", "route recovery in progress", "True") => complain(1 << 2),
        ("health", "route unhealthy", "True") => complain(1 << 4),
        ("health", "access timeout recovery", "True") => complain(1 << 6),
        ("health", "incorrect configuration", _)
            if value.starts_with("Incorrect")
                || value.contains("artition")
                || value.starts_with("Insufficient") =>
        {
            complain(2 << 8)
        }
        ("fabric", "state", _) => {
            let state = ["Not Started", "In Progress", "Completed"].iter().position(|it| *it == value);
            gpu.fabric = state.map(|it| crate::facts::Fabric { state: it as u8 + 1, ..Default::default() });
        }
        ("fabric", "status", _) if !"Success".starts_with(value) && value != "N/A" => gpu
            .fabric
            .iter_mut()
            .for_each(|it| it.status = if value.eq_ignore_ascii_case("Not Supported") { 3 } else { 999 }),
        ("pcie generation", "max", _) | (_, "max link gen", _) => {
            gpu.pcie.get_or_insert_default().most_generation = count
        }
        ("pcie generation", "current", _) | (_, "current link gen", _) => {
            gpu.pcie.get_or_insert_default().generation = count
        }
        ("link width", "max", _) | (_, "max link width", _) => {
            gpu.pcie.get_or_insert_default().most_width = count
        }
        ("link width", "current", _) | (_, "current link width", _) if value.ends_with('x') => {
            gpu.pcie.get_or_insert_default().width = count
        }
        _ => {}
    }
}
