//! One look at an environment: its files, NVML and the canary, all at once.

use super::cuda::{Briefing, CudaRun};
use super::inspect::InspectReader;
use super::modules::read_modules;
use super::software::read_software;
use super::{cuda, nvml};
use crate::base::FilePath;
use crate::catalog::libraries::DRIVER;
use crate::catalog::variables;
use crate::diagnosis::rules::access::job::JOB_WITHOUT_GPU;
use crate::facts::*;
use crate::host::beside;
use crate::probe::Session;
use crate::probe::cuda::check::Plan;

/// With the areas that could not be read.
pub type Seen = (Trial, Vec<Failure>);

impl Facts {
    pub(super) fn take(&mut self, (seen, unchecked): Seen) {
        *self = self.during(&seen);
        self.unchecked.extend(unchecked);
    }

    /// What the children came across on their way.
    pub fn take_notes(&mut self, session: &Session) {
        self.stalled = session.stalled();
        let withheld = session.withheld().into_iter().filter(|it| !self.withheld.contains(it));
        self.withheld.extend(withheld.collect::<Vec<_>>());
    }
}

/// All that depends on the environment. Programs and Python packages are read while the probes run.
pub fn look(session: &Session, environment: &Environment, facts: &Facts, modules: Option<&[Module]>) -> Seen {
    let capture = &facts.capture;
    let reader = InspectReader {
        environment: environment.clone(),
        paths: capture.inspected.clone(),
        is_thorough: capture.runs_frameworks,
    };
    let inspect = || if capture.policy.node_only { Ok(Vec::new()) } else { session.read(&reader) };
    let (inspections, (mut seen, mut unchecked)) =
        beside(inspect, || probe(session, environment, facts, modules));
    match inspections {
        Ok(inspections) => seen.inspections = inspections,
        // A Python that was only come across, and is slow to read, does not cost the machine its verdict.
        Err(_) if capture.inspected.is_empty() && !capture.runs_frameworks => {}
        Err(failure) => unchecked.push(failure),
    }
    (seen, unchecked)
}

/// `cuInit` is the slowest step, so the files and NVML are read while it runs.
fn probe(session: &Session, environment: &Environment, facts: &Facts, modules: Option<&[Module]>) -> Seen {
    let capture = &facts.capture;
    let initialise = capture.role == Role::Compute && !capture.files_only;
    let asks_nvml = initialise || (capture.is_inspection && capture.policy.compute_gpus.is_empty());
    let briefing = Briefing::default();
    let for_cuda =
        if capture.policy.idle_only { cuda::without_mps(environment) } else { environment.clone() };
    let run = CudaRun { session, environment: &for_cuda, initialise, briefing: &briefing };
    let files = || {
        let found = match modules {
            Some(modules) => read_software(session, environment, modules.to_vec(), false),
            None => read_modules(session, environment, capture.subject.is_some())
                .and_then(|modules| read_software(session, environment, modules, false)),
        };
        let blocks = |name| {
            found.iter().filter_map(|it| it.winner(name)).any(|it| it.file.defect == Some(Defect::Pipe))
        };
        let stalls = |entry: &&str| session.stalled().iter().any(|it| FilePath::from(*entry).is_under(it));
        if blocks(DRIVER) || environment.entries(variables::LIBRARY_PATH).iter().any(stalls) {
            let _ = briefing.doomed.set(());
        }
        found
    };
    let brief = || {
        let (nvml, software) =
            beside(|| if asks_nvml { nvml::gather(session, environment) } else { Default::default() }, files);
        let runtime = software
            .iter()
            .flat_map(|it| &it.runtime)
            .find(|it| !it.untrusted && it.file.defect != Some(Defect::Pipe) && !capture.files_only);
        let _ = briefing.plan.set(Plan {
            runtime: runtime.map(|it| it.name.clone().unwrap_or_else(|| it.file.path.to_string())),
            launch: !(capture.no_launch || (capture.policy.idle_only && nvml.was_cut_short())),
            busy: spared(environment, facts, &nvml),
            first_gpu: 0,
            head_start: session.stalled().is_empty()
                && software.as_ref().is_ok_and(|it| cuda::trusts_ptx_compiler(it, environment)),
        });
        (nvml, software)
    };
    let ((nvml, software), mut cuda) = beside(brief, || run.gather());
    cuda::add_unreached_by_mig(&run, &nvml, &mut cuda);
    let mut unchecked = Vec::new();
    let software = software.map_err(|failure| unchecked.push(failure)).unwrap_or_default();
    let environment = environment.only(variables::is_recorded);
    (
        Trial {
            appeared: Vec::new(),
            changes: Vec::new(),
            environment,
            software,
            nvml,
            cuda,
            inspections: Vec::new(),
            frameworks: Vec::new(),
        },
        unchecked,
    )
}

/// The GPUs on which nothing is launched.
fn spared(environment: &Environment, facts: &Facts, nvml: &Nvml) -> Vec<GpuUuid> {
    let policy = &facts.capture.policy;
    let has_none = is_unfenced_without_gpu(environment, &facts.platform, &facts.hardware, nvml)
        && !policy.ignores(JOB_WITHOUT_GPU.id);
    let others = if has_none { nvml.gpus.iter().collect() } else { other_jobs_gpus(environment, nvml) };
    others.into_iter().flat_map(NvmlGpu::uuids).cloned().chain(nvml.busy(policy.idle_only)).collect()
}
