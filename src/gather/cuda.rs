//! Drives the CUDA child, and starts another for the GPUs that one could not reach.

use crate::catalog::libraries::{DRIVER, PTX_COMPILER};
use crate::catalog::variables::{MPS_PIPE, VISIBLE_DEVICES};
use crate::facts::{Call, CanaryRun, Cuda, CudaGpu, Environment, Failure, Nvml, Problem, Software, Step};
use crate::probe::cuda::check::{CudaTask, Plan};
use crate::probe::cuda::events::{Event, Phase};
use crate::probe::{Next, Probe, Session};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// A head start that takes this long is given up, and one is begun only with time left to do without it.
const HEAD_START_PATIENCE: Duration = Duration::from_secs(2);
const HEAD_START_RESERVE: Duration = Duration::from_secs(15);

/// What the CUDA child needs from the work that runs beside it.
#[derive(Default)]
pub struct Briefing {
    /// Set as soon as the files show that loading libcuda would block for ever.
    pub doomed: OnceLock<()>,
    pub plan: OnceLock<Plan>,
}

pub struct CudaRun<'a> {
    pub session: &'a Session,
    pub environment: &'a Environment,
    pub initialise: bool,
    pub briefing: &'a Briefing,
}

impl CudaRun<'_> {
    /// In a head start, a PTX compiler that crashes or hangs takes the context down with it.
    /// A second run, with one step at a time, tells which is to blame.
    pub fn gather(&self) -> Cuda {
        let (first, stopped_in) = self.every_gpu(true);
        if stopped_in != Some(Phase::HeadStart) {
            return first;
        }
        let (second, _) = self.every_gpu(false);
        // A crash that does not come again was a crash all the same.
        if has_crash(&first) && !has_crash(&second) { first } else { second }
    }

    /// With the phase in which the last child was cut off.
    fn every_gpu(&self, head_start: bool) -> (Cuda, Option<Phase>) {
        let mut cuda = Cuda { observed: true, ..Default::default() };
        let mut skip_runtime = false;
        loop {
            let done_before = cuda.gpus.len();
            let stopped_in = self.one_child(&mut cuda, skip_runtime, head_start);
            let count = cuda.driver.gpu_count;
            let runtime_died = stopped_in == Some(Phase::Runtime);
            skip_runtime |= runtime_died;
            let advanced = runtime_died || cuda.gpus.len() > done_before;
            if cuda.gpus.len() >= count {
                return (cuda, stopped_in);
            }
            if !advanced || self.session.remaining().is_zero() {
                let failure = Some(Failure::new(Step::other("its test"), Problem::OutOfTime));
                let untested = (cuda.gpus.len()..count).map(|index| CudaGpu {
                    index,
                    failure: failure.clone(),
                    ..Default::default()
                });
                cuda.gpus.extend(untested);
                return (cuda, stopped_in);
            }
        }
    }

    /// Returns the phase in which the child was cut off, if it was.
    fn one_child(&self, cuda: &mut Cuda, skip_runtime: bool, head_start: bool) -> Option<Phase> {
        let is_first = cuda.gpus.is_empty() && !skip_runtime;
        let task = CudaTask { initialise: self.initialise };
        let mut probe = Probe::start(&task, &tuned(self.environment), self.session);
        let mut phase = Phase::Driver;
        let stopped_in = loop {
            let more_to_do = match phase {
                Phase::Driver | Phase::HeadStart => false,
                Phase::Runtime => true,
                Phase::Gpu(index, _) => index + 1 < cuda.driver.gpu_count,
            };
            let give_up_at = |began| match phase {
                Phase::HeadStart => began + HEAD_START_PATIENCE,
                _ => self.give_up_at(began, more_to_do),
            };
            match probe.next(give_up_at) {
                Next::Event(Event::Ready) => {
                    let plan = self.briefing.plan.wait().clone();
                    let runtime = plan.runtime.filter(|_| !skip_runtime);
                    let head_start = head_start
                        && plan.head_start
                        && suits_head_start(cuda)
                        && self.session.remaining() > HEAD_START_RESERVE;
                    probe.send(&Plan { runtime, head_start, first_gpu: cuda.gpus.len(), ..plan });
                }
                Next::Event(Event::Enter(next)) => phase = next,
                Next::Event(Event::Driver(driver)) if is_first => cuda.driver = driver,
                Next::Event(Event::Runtime(runtime)) if is_first => cuda.runtime = Some(runtime),
                Next::Event(Event::Gpu(gpu)) => {
                    let index = gpu.index;
                    *gpu_at(cuda, index) = gpu;
                }
                Next::Event(Event::Call { name, code }) => {
                    let gpu = match phase {
                        Phase::Gpu(index, _) => Some(index),
                        Phase::HeadStart => Some(0),
                        Phase::Driver | Phase::Runtime => None,
                    };
                    cuda.calls.push(Call { name, gpu, code });
                }
                Next::Event(_) => {}
                Next::Done => break None,
                Next::Interrupted(failure) => {
                    if is_first || matches!(phase, Phase::Gpu(..) | Phase::HeadStart) {
                        blame(cuda, phase, failure);
                    }
                    break Some(phase);
                }
            }
        };
        cuda.printed.extend(probe.finish().into_iter().filter(|_| is_first));
        stopped_in
    }

    /// While other GPUs wait their turn, one step may take only a third of what is left.
    fn give_up_at(&self, began: Instant, more_to_do: bool) -> Instant {
        let deadline = self.session.deadline();
        let share = match more_to_do {
            _ if self.briefing.doomed.get().is_some() => Duration::ZERO,
            true => deadline.saturating_duration_since(began) / 3,
            false => return deadline,
        };
        deadline.min(began + share.max(Duration::from_millis(400)))
    }
}

fn has_crash(cuda: &Cuda) -> bool {
    cuda.gpus.iter().flat_map(CudaGpu::failures).any(Failure::is_crash)
}

/// It has been seen to work only with one GPU, and from CUDA 13 on.
fn suits_head_start(cuda: &Cuda) -> bool {
    cuda.driver.gpu_count == 1 && cuda.driver.cuda_version.as_ref().is_some_and(|it| it.major() >= 13)
}

/// Whether nothing in the files or the variables gives reason to doubt the PTX compiler.
pub fn trusts_ptx_compiler(software: &Software, environment: &Environment) -> bool {
    let version_of =
        |name| software.winner(name).filter(|it| it.file.is_usable()).and_then(|it| it.file.version.as_ref());
    // Loaded eagerly, code that does not compile would fail the context.
    let is_eager =
        environment.iter().any(|(name, value)| name.starts_with("CUDA_MODULE_") && value != "LAZY");
    let is_switched = environment.forces_jit() || environment.jit_off_switch().is_some();
    version_of(PTX_COMPILER).is_some_and(|it| Some(it) == version_of(DRIVER)) && !is_eager && !is_switched
}

/// One connection halves the time to make a context, and does not change whether a kernel can run.
fn tuned(environment: &Environment) -> Environment {
    let mut tuned = for_own_kernels(environment);
    tuned.set("CUDA_DEVICE_MAX_CONNECTIONS", "1");
    tuned
}

pub fn for_own_kernels(environment: &Environment) -> Environment {
    let mut tuned = environment.clone();
    // The PTX compiler must really run, and write nothing into the user's home.
    tuned.set("CUDA_CACHE_DISABLE", "1");
    // A faulting canary must neither wait for a debugger nor leave a core dump.
    tuned.unset("CUDA_DEVICE_WAITS_ON_EXCEPTION");
    tuned.unset("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
    // The driver would write over the user's own log.
    tuned.unset("CUDA_LOG_FILE");
    tuned
}

/// As a client of MPS, a check of the node would queue behind the jobs, and then end their server.
pub fn without_mps(environment: &Environment) -> Environment {
    let mut alone = environment.clone();
    alone.set(MPS_PIPE, "/nonexistent");
    alone
}

fn gpu_at(cuda: &mut Cuda, index: usize) -> &mut CudaGpu {
    while cuda.gpus.len() <= index {
        cuda.gpus.push(CudaGpu { index: cuda.gpus.len(), ..Default::default() });
    }
    &mut cuda.gpus[index]
}

fn blame(cuda: &mut Cuda, phase: Phase, failure: Failure) {
    match phase {
        Phase::Driver => cuda.driver.failure = Some(failure),
        Phase::Runtime => cuda.runtime.get_or_insert_default().failure = Some(failure),
        Phase::HeadStart => {
            let step = Step::other("cuDevicePrimaryCtxRetain or cuLibraryLoadData");
            gpu_at(cuda, 0).failure = Some(Failure { step, ..failure })
        }
        Phase::Gpu(index, None) => gpu_at(cuda, index).failure = Some(failure),
        Phase::Gpu(index, Some(route)) => {
            gpu_at(cuda, index).runs.push(CanaryRun { route, failure: Some(failure) })
        }
    }
}

/// With MIG on, a process may see only one instance, and none of the whole GPUs.
/// Each of the others that this environment allows gets a child of its own.
pub fn add_unreached_by_mig(run: &CudaRun, nvml: &Nvml, cuda: &mut Cuda) {
    if !cuda.driver.initialised || nvml.gpus.iter().all(|gpu| gpu.mig.is_none()) {
        return;
    }
    let whole = nvml.gpus.iter().filter(|gpu| gpu.mig.is_none()).map(|gpu| &gpu.uuid);
    let instances = nvml.gpus.iter().flat_map(|gpu| gpu.instances()).map(|part| &part.uuid);
    for uuid in instances.chain(whole).filter(|uuid| !uuid.0.is_empty()) {
        let names_it = |entry: &str| entry.len() > 4 && uuid.0.starts_with(entry.trim());
        let allowed = run.environment.get(VISIBLE_DEVICES).is_none_or(|list| list.split(',').any(names_it));
        // An older driver gives an instance its parent's UUID; that one is simply tested twice.
        if let Some(tested) = cuda.gpus.iter_mut().find(|gpu| gpu.uuid.same_as(uuid)) {
            tested.uuid = uuid.clone();
        } else if allowed {
            let mut environment = run.environment.clone();
            environment.set(VISIBLE_DEVICES, &uuid.0);
            let mut alone = CudaRun { environment: &environment, ..*run }.gather();
            let gpu =
                alone.gpus.pop().unwrap_or(CudaGpu { failure: alone.driver.failure, ..Default::default() });
            cuda.gpus.push(CudaGpu { index: cuda.gpus.len(), uuid: uuid.clone(), ..gpu });
        }
    }
}
