//! The order in which a check reads the machine.

use super::containers::ContainersReader;
use super::kernel::KernelReader;
use super::look::look;
use super::machine::{MachineReader, NodesReader};
use super::network::NetworkReader;
use super::{deep, frameworks, nvml, stuck};
use crate::base::{FilePath, Version};
use crate::catalog::variables;
use crate::facts::{Cuda, Nvml, *};
use crate::host::beside;
use crate::probe::{Reader, Session};
use std::time::{Duration, SystemTime};

/// The deadline for one GPU, and what each further one adds: without persistence
/// mode, every GPU is started in turn.
pub const BASE_TIMEOUT: Duration = Duration::from_secs(20);
const TIMEOUT_PER_GPU: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Options {
    /// `None` decides from the machine.
    pub role: Option<Role>,
    /// For commands that ask about software, to which a missing GPU is no fault.
    pub role_without_gpu: Option<Role>,
    pub no_launch: bool,
    pub frameworks: bool,
    /// Read the network even where there is no GPU.
    pub network: bool,
    /// How long the deep test runs, if it is to.
    pub deep: Option<Duration>,
    /// Probe nothing while a child of an earlier check is stuck.
    pub periodic: bool,
    pub timeout: Option<Duration>,
    pub subject: Option<String>,
    pub policy: Policy,
    /// What to inspect in place of the Python on `PATH`.
    pub inspect: Vec<FilePath>,
}

/// The files in `options.inspect`, for a run that gave no reason to probe the machine.
pub fn files_only(session: &Session, environment: &Environment, options: &Options) -> Facts {
    let mut facts = unprobed(session, environment, options);
    facts.capture.files_only = true;
    if !options.inspect.is_empty() {
        facts.take(look(session, environment, &facts, None));
    }
    facts
}

/// The files, and of this machine only what is not stated. A driver that is itself broken gets the whole check.
pub fn for_inspection(
    session: &Session,
    environment: &Environment,
    options: &Options,
    gpus: &[Version],
    driver: Option<&Version>,
) -> Facts {
    let mut facts = unprobed(session, environment, options);
    (facts.capture.is_inspection, facts.capture.files_only) = (true, true);
    let may_have_gpu = facts.has_gpu() || facts.hardware.module.is_some();
    let policy = &mut facts.capture.policy;
    // The site's compute nodes stand in only for a machine that has no GPU.
    if !gpus.is_empty() || may_have_gpu {
        policy.compute_gpus = gpus.to_vec();
    }
    if driver.is_some() || may_have_gpu {
        policy.compute_driver = driver.cloned();
    }
    facts.take(look(session, environment, &facts, None));
    let mapped = facts.driver_in_use().and_then(|it| it.file.version.as_ref());
    let is_suspect = facts.cuda.driver.failure.is_some()
        || mapped.zip(facts.module_version()).is_some_and(|(a, b)| a != b);
    if is_suspect && facts.has_gpu() && facts.capture.policy.compute_driver.is_none() {
        let options = Options { no_launch: true, policy: facts.capture.policy, ..options.clone() };
        facts = gather(session, environment, &options);
        facts.capture.is_inspection = true;
    }
    facts.take_notes(session);
    facts
}

/// The platform and the hardware, with none of NVIDIA's code run.
fn unprobed(session: &Session, environment: &Environment, options: &Options) -> Facts {
    let mut facts = Facts { environment: environment.only(variables::is_recorded), ..Default::default() };
    (facts.platform, facts.hardware) =
        read(session, &MachineReader { environment: environment.clone() }, &mut facts.unchecked);
    if options.timeout.is_none() {
        let for_deep = options.deep.map_or(Duration::ZERO, |it| it + deep::allowance(facts.gpu_count()));
        session.set_timeout(
            BASE_TIMEOUT
                + TIMEOUT_PER_GPU * facts.gpu_count().saturating_sub(1) as u32
                + for_deep
                + frameworks::ALLOWANCE * u32::from(options.frameworks),
        );
    }
    facts.capture = Capture {
        doctor_version: env!("CARGO_PKG_VERSION").to_owned(),
        unix_time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
        role: options
            .role
            .or(options.role_without_gpu.filter(|_| !facts.has_gpu()))
            .unwrap_or_else(|| role_of(&facts)),
        no_launch: options.no_launch,
        runs_frameworks: options.frameworks,
        timeout_seconds: session.timeout().as_secs_f64(),
        subject: options.subject.clone(),
        policy: options.policy.clone(),
        inspected: options.inspect.clone(),
        ..Default::default()
    };
    facts
}

pub fn gather(session: &Session, environment: &Environment, options: &Options) -> Facts {
    let mut facts = unprobed(session, environment, options);
    // If the doctor's own children cannot start, their failures would say nothing of the machine.
    if facts.unchecked.iter().any(|it| it.step.is_before_child()) {
        facts.capture.files_only = true;
        return facts;
    }
    if options.periodic {
        facts.stuck = read(session, &stuck::StuckReader, &mut facts.unchecked);
        if !facts.stuck.is_empty() {
            return facts;
        }
    }
    // A sandbox may hide the bus and the device nodes, and its GPUs still work.
    let is_guessed = options.role.is_none()
        && facts.capture.role == Role::Login
        && facts.platform.submit_command.is_some();
    if is_guessed && options.role_without_gpu.is_none() && !nvml::gather(session, environment).gpus.is_empty()
    {
        facts.capture.role = Role::Compute;
    }
    let kernel_reader = KernelReader { release: facts.platform.kernel.clone(), thorough: false };
    let network_reader = NetworkReader::new(environment, &facts);
    let read_network = |is_wanted: bool| is_wanted.then(|| session.read(&network_reader));
    let asks_of_containers = options.subject.is_none() && !options.policy.node_only;
    let read_containers = |has_gpu: bool| {
        (has_gpu && asks_of_containers)
            .then(|| session.read(&ContainersReader(environment.clone())).ok())
            .flatten()
    };
    let of_machine = || {
        (
            session.read(&kernel_reader),
            read_network(options.network || facts.has_gpu()),
            read_containers(facts.has_gpu()),
        )
    };
    let ((kernel, network, containers), seen) =
        beside(of_machine, || look(session, environment, &facts, None));
    facts.kernel = kernel.map_err(|failure| facts.unchecked.push(failure)).unwrap_or_default();
    facts.take(seen);
    match network.or_else(|| read_network(facts.has_gpu() && !session.remaining().is_zero())) {
        Some(Ok(network)) => facts.take_network(network),
        Some(Err(failure)) => facts.unchecked.push(failure),
        None => {}
    }

    // The probes may have made device nodes that a CDI file names, so an answer that misses any is taken again.
    let misses_node = |it: &Containers| {
        it.cdi_files.iter().flat_map(|it| &it.missing).any(|it| it.is_under(&"/dev".into()))
    };
    facts.containers = containers.filter(|it| !misses_node(it)).or_else(|| read_containers(facts.has_gpu()));

    facts.appeared = appeared(session, &facts.hardware, &facts.cuda, &facts.nvml);
    if facts.is_gpu_node() && (facts.cuda.driver.failure.is_some() || facts.nvml.failure.is_some()) {
        // The failure may have been logged since, and now the slow questions are worth asking.
        let again = session.read(&KernelReader { thorough: true, ..kernel_reader });
        facts.kernel = again.unwrap_or(facts.kernel);
    }
    if options.frameworks {
        facts.frameworks = frameworks::run_all(session, environment, &frameworks::probes(&facts));
    }
    if let Some(duration) = options.deep {
        deep::add(session, environment, &mut facts, duration);
    }
    facts.take_notes(session);
    facts
}

/// Runs the probes again under `environment`, which is the original with `changes` applied.
pub fn trial(
    session: &Session,
    environment: &Environment,
    changes: Vec<Change>,
    facts: &Facts,
) -> Option<Trial> {
    let (seen, unchecked) = look(session, environment, facts, Some(&facts.software.modules));
    unchecked.is_empty().then(|| Trial {
        changes,
        frameworks: frameworks::again(session, environment, facts),
        appeared: appeared(session, &facts.hardware, &seen.cuda, &seen.nvml),
        ..seen
    })
}

pub(super) fn read<R: Reader<Output: Default>>(
    session: &Session,
    reader: &R,
    unchecked: &mut Vec<Failure>,
) -> R::Output {
    session.read(reader).map_err(|failure| unchecked.push(failure)).unwrap_or_default()
}

/// A node whose GPUs have vanished must never pass for a login node.
fn role_of(facts: &Facts) -> Role {
    let platform = &facts.platform;
    let has_driver = facts.hardware.nodes.iter().any(DeviceNode::is_gpu);
    let works = facts.has_gpu() || has_driver || facts.job().is_some() || platform.compute_daemon.is_some();
    if platform.submit_command.is_some() && !works { Role::Login } else { Role::Compute }
}

/// The nodes and modules that NVIDIA's libraries have made since `before` was read.
fn appeared(session: &Session, before: &Hardware, cuda: &Cuda, nvml: &Nvml) -> Vec<String> {
    let lacked = before.node("/dev/nvidia-uvm").is_none() || !before.nodes.iter().any(DeviceNode::is_gpu);
    let may_have_made = lacked && (cuda.driver.mapped.is_some() || nvml.mapped.is_some());
    let Some(after) = may_have_made.then(|| session.read(&NodesReader).ok()).flatten() else {
        return Vec::new();
    };
    let nodes = after.nodes.iter().filter(|node| before.node(node.path.as_str()).is_none());
    let modules = [
        ("module nvidia", after.module.is_some() && before.module.is_none()),
        ("module nvidia-uvm", after.uvm_loaded && !before.uvm_loaded),
    ];
    let modules = modules.into_iter().filter(|(_, is_new)| *is_new).map(|(name, _)| name.to_owned());
    modules.chain(nodes.map(|node| node.path.to_string())).collect()
}
