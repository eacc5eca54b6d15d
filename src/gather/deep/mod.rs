//! Drives `check --deep`: a child for each GPU, all at once, and then one for the pairs.

pub mod build;
mod curves;

use super::kernel::KernelReader;
use super::nvml;
use crate::base::lists;
use crate::catalog::variables::VISIBLE_DEVICES;
use crate::facts::{
    CudaGpu, Deep, DeepGpu, DeepTest, Environment, Facts, Failure, NvmlGpu, PeerCopy, Problem, Slowdown,
    Step, Throttle,
};
use crate::host::beside;
use crate::host::signals;
use crate::probe::cuda::deep::{DeepTask, Event};
use crate::probe::cuda::peers;
use crate::probe::cuda::peers::PeersTask;
use crate::probe::{Next, Probe, Session, Task};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// No single call takes this long on a working GPU, so a burn-in of hours need not wait out its deadline.
const LONGEST_STEP: Duration = Duration::from_secs(60);

/// A step that the deadline cuts off sooner than this was only slow.
const SHORTEST_HANG_MILLISECONDS: u64 = 5000;

/// What the deadline grows by, beyond the duration itself.
pub fn allowance(gpus: usize) -> Duration {
    Duration::from_secs(40 + (5 * gpus + gpus * gpus / 2) as u64)
}

pub fn add(session: &Session, environment: &Environment, facts: &mut Facts, duration: Duration) {
    let sound: Vec<&CudaGpu> = facts.cuda.gpus.iter().filter(|gpu| gpu.is_sound()).collect();
    if sound.is_empty() {
        facts.deep = Some(Deep::default());
        return;
    }
    let environment = &super::cuda::for_own_kernels(&super::cuda::without_mps(environment));
    let host_link = Mutex::new(());
    // With MIG on anywhere, no one process sees every GPU, and each must be asked for by its UUID.
    let has_mig = facts.nvml.gpus.iter().any(|it| it.mig.is_some());
    let loaded: Vec<&NvmlGpu> =
        facts.nvml.gpus.iter().filter(|it| sound.iter().any(|gpu| it.holds(&gpu.uuid))).collect();
    signals::defer();
    let finished = OnceLock::new();
    let is_over = || finished.get().is_some();
    // Slowdowns and the link's true speed show only under load.
    let survey = || {
        let due = Instant::now() + duration.mul_f64(0.9);
        while Instant::now() < due && !is_over() {
            std::thread::sleep(Duration::from_millis(20));
        }
        nvml::gather(session, environment)
    };
    let one = |gpu: &CudaGpu| {
        let mut environment = environment.clone();
        if has_mig {
            environment.set(VISIBLE_DEVICES, &gpu.uuid.0);
        }
        let task = DeepTask {
            ordinal: if has_mig { 0 } else { gpu.index as i32 },
            seconds: duration.as_secs_f64(),
            has_grace: facts.nvml.gpu_holding(&gpu.uuid).is_some_and(NvmlGpu::has_grace),
        };
        test(session, &environment, gpu, &task, &host_link)
    };
    let all = || (all_at_once(&sound, &one), finished.set(())).0;
    let record = || curves::record(session, environment, &loaded, duration, is_over);
    // Without threads the load must come first, since the others wait for its end.
    let (gpus, (curves, under_load)) = beside(all, || beside(record, survey));
    let passed: Vec<usize> = gpus.iter().filter(|it| it.failure.is_none()).map(|it| it.index).collect();
    let pairs =
        if passed.len() > 1 && !has_mig { copy_between(session, environment, passed) } else { Vec::new() };
    // The program takes the first GPU, which must not be one that was refused.
    let build = facts
        .software
        .build
        .as_ref()
        .filter(|_| sound[0].index == 0 && !signals::is_pending() && !session.remaining().is_zero())
        .map(|it| build::trial(session, environment, it, &[], true));

    // The load may have brought out errors that were not there before it.
    let after = nvml::survey(session, environment, true);
    if after.failure.is_none() && !after.gpus.iter().flat_map(|it| &it.failure).any(Failure::is_inconclusive)
    {
        facts.nvml.gpus = after.gpus;
    }
    for (gpu, loaded) in facts.nvml.gpus.iter_mut().zip(under_load.gpus) {
        (gpu.pcie, gpu.temperature) = (loaded.pcie.or(gpu.pcie), loaded.temperature.or(gpu.temperature));
        gpu.slowdowns.extend(loaded.slowdowns);
    }
    let deep = Deep { gpus, pairs, build, curves };
    for gpu in &mut facts.nvml.gpus {
        // One reading can catch the moment at which the clocks change.
        let lasted =
            |throttle| deep.curve_of(&gpu.pci_address).is_some_and(|it| it.samples_under(throttle) > 1);
        let kinds = [(Throttle::Heat, Slowdown::Heat), (Throttle::PowerBrake, Slowdown::PowerBrake)];
        let sampled = kinds.into_iter().filter(|(throttle, _)| lasted(*throttle)).map(|(_, kind)| kind);
        gpu.slowdowns = lists::distinct(gpu.slowdowns.iter().copied().chain(sampled));
    }
    facts.deep = Some(deep);
    if let Ok(kernel) =
        session.read(&KernelReader { release: facts.platform.kernel.clone(), thorough: false })
    {
        facts.kernel.log = kernel.log;
    }
}

/// Neither Ctrl-C nor the deadline says anything against a GPU.
fn next<T: Task>(probe: &mut Probe<T>, session: &Session) -> Next<T::Event> {
    let cut_short = |step, problem| Next::Interrupted(Failure::new(step, problem));
    let give_up_at =
        |began| if signals::is_pending() { began } else { session.deadline().min(began + LONGEST_STEP) };
    match probe.next(give_up_at) {
        // Slurm and systemd signal the children too.
        Next::Interrupted(failure) if signals::is_pending() => cut_short(failure.step, Problem::Interrupted),
        Next::Interrupted(Failure {
            step,
            problem: Problem::Hung { milliseconds: ..SHORTEST_HANG_MILLISECONDS },
        }) => cut_short(step, Problem::OutOfTime),
        next => next,
    }
}

fn all_at_once(gpus: &[&CudaGpu], test: &(impl Fn(&CudaGpu) -> DeepGpu + Sync)) -> Vec<DeepGpu> {
    let Some((first, rest)) = gpus.split_first() else { return Vec::new() };
    let (own, others) = beside(|| test(first), || all_at_once(rest, test));
    [vec![own], others].concat()
}

fn test(
    session: &Session,
    environment: &Environment,
    gpu: &CudaGpu,
    task: &DeepTask,
    host_link: &Mutex<()>,
) -> DeepGpu {
    let mut probe = Probe::start(task, environment, session);
    let bar = session.bar(&gpu.label(), 1000);
    let (mut seen, mut stage, mut turn) = (DeepGpu::default(), DeepTest::SetUp, None);
    loop {
        match next(&mut probe, session) {
            Next::Event(Event::Progress(test, done)) => {
                bar.set_position((done * 1000.0) as u64);
                bar.set_message(test.name());
                stage = test;
            }
            Next::Event(Event::Measured(measured)) => seen = measured,
            Next::Event(Event::WantsHostLink) => {
                turn = Some(host_link.lock().unwrap_or_else(PoisonError::into_inner));
                probe.send(&());
            }
            Next::Done => break,
            Next::Interrupted(failure) => {
                seen.failure = seen.failure.or(Some(failure));
                break;
            }
        }
    }
    drop(turn);
    bar.finish_and_clear();
    let failure = seen.failure.take().map(|it| Failure::new(Step::Deep(stage, it.step.into()), it.problem));
    DeepGpu { index: gpu.index, failure, ..seen }
}

fn copy_between(session: &Session, environment: &Environment, ordinals: Vec<usize>) -> Vec<PeerCopy> {
    let bar = session.bar("copies between GPUs", (ordinals.len() * (ordinals.len() - 1)) as u64);
    let first = PeerCopy { from: ordinals[0], to: ordinals[1], ..Default::default() };
    let mut probe = Probe::start(&PeersTask { ordinals }, environment, session);
    let mut pairs = vec![first];
    let failure = loop {
        match next(&mut probe, session) {
            Next::Event(peers::Event::Pair(pair)) => {
                pairs.retain(|it| (it.from, it.to) != (pair.from, pair.to));
                pairs.push(pair);
                bar.set_position(pairs.len() as u64);
            }
            Next::Done => break None,
            Next::Event(peers::Event::Failed(failure)) | Next::Interrupted(failure) => break Some(failure),
        }
    };
    bar.finish_and_clear();
    if let Some(last) = pairs.last_mut() {
        let untried =
            last.bandwidth.is_none().then(|| Failure::new(Step::other("the copy"), Problem::OutOfTime));
        last.failure = last.failure.take().or(failure).or(untried);
    }
    pairs
}
