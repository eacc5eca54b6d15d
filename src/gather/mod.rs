//! Reads the machine into [`Facts`]. It records and never judges, and it takes the
//! environment as an argument: the doctor's own variables play no part.

mod cuda;
pub mod deep;
mod inspect;
mod kernel;
mod look;
mod machine;
pub mod module_command;
mod modules;
mod nvml;
mod origins;
pub mod run;
mod software;
mod stuck;
pub mod subject;
mod trust;

pub use trust::untrusted;

use crate::catalog::variables;
use crate::facts::*;
use crate::probe::cuda::CudaTask;
use crate::probe::cuda::{deep::DeepTask, peers::PeersTask};
use crate::probe::nvml::NvmlTask;
use crate::probe::{Reader, Reading, Session, child};
use inspect::InspectReader;
use kernel::KernelReader;
use look::look;
use machine::{MachineReader, NodesReader};
use modules::ModulesReader;
use origins::OriginsReader;
use software::SoftwareReader;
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

/// Runs the child's task called `name`, and does not return if there is one.
pub fn serve_child(name: &str, pipe: i32) {
    child::serve::<CudaTask>(name, pipe);
    child::serve::<NvmlTask>(name, pipe);
    child::serve::<DeepTask>(name, pipe);
    child::serve::<PeersTask>(name, pipe);
    child::serve::<Reading<stuck::StuckReader>>(name, pipe);
    child::serve::<Reading<run::tools::ToolsReader>>(name, pipe);
    child::serve::<Reading<run::records::RecordsReader>>(name, pipe);
    child::serve::<Reading<MachineReader>>(name, pipe);
    child::serve::<Reading<NodesReader>>(name, pipe);
    child::serve::<Reading<KernelReader>>(name, pipe);
    child::serve::<Reading<SoftwareReader>>(name, pipe);
    child::serve::<Reading<ModulesReader>>(name, pipe);
    child::serve::<Reading<InspectReader>>(name, pipe);
    child::serve::<Reading<OriginsReader>>(name, pipe);
    child::serve::<Reading<subject::ModuleCommandReader>>(name, pipe);
    child::serve::<Reading<trust::TrustReader>>(name, pipe);
}

/// The files in `options.inspect`, for a run that gave no reason to probe the machine.
pub fn files_only(session: &Session, environment: &Environment, options: &Options) -> Facts {
    let mut facts = unprobed(session, environment, options);
    facts.capture.files_only = true;
    if !options.inspect.is_empty() {
        facts.take(look(session, environment, &facts.capture, None));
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
    facts.take(look(session, environment, &facts.capture, None));
    let mapped = facts.driver_in_use().and_then(|it| it.file.version.as_ref());
    let is_suspect = facts.cuda.driver.failure.is_some()
        || mapped.zip(facts.module_version()).is_some_and(|(a, b)| a != b);
    if is_suspect && facts.has_gpu() && facts.capture.policy.compute_driver.is_none() {
        let options = Options { no_launch: true, policy: facts.capture.policy, ..options.clone() };
        facts = gather(session, environment, &options);
        facts.capture.is_inspection = true;
    }
    facts.stalled = session.stalled();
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
            BASE_TIMEOUT + TIMEOUT_PER_GPU * facts.gpu_count().saturating_sub(1) as u32 + for_deep,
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
    if facts.unchecked.iter().any(|it| it.step.contains("(starting the")) {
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
    let (kernel, seen) =
        beside(|| session.read(&kernel_reader), || look(session, environment, &facts.capture, None));
    facts.kernel = kernel.map_err(|failure| facts.unchecked.push(failure)).unwrap_or_default();
    facts.take(seen);

    if facts.hardware.node("/dev/nvidia-uvm").is_none()
        || !facts.hardware.nodes.iter().any(DeviceNode::is_gpu)
    {
        let loaded_nvidia_code = facts.cuda.driver.mapped.is_some() || facts.nvml.mapped.is_some();
        let after = loaded_nvidia_code.then(|| session.read(&NodesReader).ok()).flatten();
        facts.appeared = after.map(|after| appeared(&facts.hardware, &after)).unwrap_or_default();
    }
    if facts.is_gpu_node() && (facts.cuda.driver.failure.is_some() || facts.nvml.failure.is_some()) {
        // The failure may have been logged since, and now the slow questions are worth asking.
        let again = session.read(&KernelReader { thorough: true, ..kernel_reader });
        facts.kernel = again.unwrap_or(facts.kernel);
    }
    if let Some(duration) = options.deep {
        deep::add(session, environment, &mut facts, duration);
    }
    facts.stalled = session.stalled();
    facts
}

/// Reads what only serves to say who is to blame.
pub fn add_origins(session: &Session, environment: &Environment, facts: &mut Facts) {
    if facts.software.modules.iter().any(|module| module.is_about_cuda() && !module.complete)
        && let Ok(software) = read_modules(session, environment, true)
            .and_then(|modules| read_software(session, environment, modules, false))
    {
        facts.software = software;
    }
    facts.origins = read(session, &OriginsReader { environment: environment.clone() }, &mut facts.unchecked);
    facts.stalled = session.stalled();
}

/// Runs the probes again under `environment`, which is the original with `changes` applied.
pub fn trial(
    session: &Session,
    environment: &Environment,
    changes: Vec<Change>,
    facts: &Facts,
) -> Option<Trial> {
    let seen = look(session, environment, &facts.capture, Some(&facts.software.modules));
    let environment = environment.only(variables::is_recorded);
    let trial = Trial {
        changes,
        environment,
        software: seen.software,
        nvml: seen.nvml,
        cuda: seen.cuda,
        inspections: seen.inspections,
    };
    seen.unchecked.is_empty().then_some(trial)
}

/// The files alone, with nothing of NVIDIA's loaded.
pub fn software(session: &Session, environment: &Environment, everywhere: bool) -> Result<Software, Failure> {
    read_software(session, environment, read_modules(session, environment, everywhere)?, everywhere)
}

fn read_modules(
    session: &Session,
    environment: &Environment,
    thorough: bool,
) -> Result<Vec<Module>, Failure> {
    match environment.non_empty("LOADEDMODULES") {
        Some(_) => session.read(&ModulesReader { environment: environment.clone(), thorough }),
        None => Ok(Vec::new()),
    }
}

fn read_software(
    session: &Session,
    environment: &Environment,
    modules: Vec<Module>,
    everywhere: bool,
) -> Result<Software, Failure> {
    session.read(&SoftwareReader { environment: environment.clone(), modules, everywhere })
}

/// Runs both at once, or `first` and then `second` where no thread can be had.
fn beside<A: Send, B>(first: impl Fn() -> A + Sync, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| match std::thread::Builder::new().spawn_scoped(scope, &first) {
        Ok(thread) => {
            let second = second();
            (thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
        }
        Err(_) => (first(), second()),
    })
}

fn read<R: Reader<Output: Default>>(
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

fn appeared(before: &Hardware, after: &Hardware) -> Vec<String> {
    let nodes = after.nodes.iter().filter(|node| before.node(node.path.as_str()).is_none());
    let modules = [
        ("module nvidia", after.module.is_some() && before.module.is_none()),
        ("module nvidia-uvm", after.uvm_loaded && !before.uvm_loaded),
    ];
    let modules = modules.into_iter().filter(|(_, is_new)| *is_new).map(|(name, _)| name.to_owned());
    modules.chain(nodes.map(|node| node.path.to_string())).collect()
}

/// `PATH`, less the Windows drives that WSL2 adds, which are slow and hold nothing for Linux.
fn program_directories(environment: &Environment) -> impl Iterator<Item = FilePath> {
    let on_wsl = environment.non_empty("WSL_DISTRO_NAME").is_some();
    let entries = environment.entries("PATH").into_iter();
    let entries =
        entries.filter(move |entry| !(on_wsl && entry.starts_with("/mnt/") && entry.get(6..7) == Some("/")));
    entries.map(|entry| if entry.is_empty() { ".".into() } else { entry.into() })
}

/// The file that a shell would run for `name`.
fn on_path(environment: &Environment, name: &str) -> Option<FilePath> {
    program_directories(environment).find_map(|it| crate::host::fs::program_in(&it, name))
}
