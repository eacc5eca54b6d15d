//! The child that loads libcuda and libcudart and runs the canary.

use super::api::{Driver, Handle, Outcome, Runtime, implausible};
use super::canary;
use super::events::{Event, Phase};
use crate::base::{PciAddress, Version};
use crate::facts;
use crate::facts::{CanaryRun, CudaGpu, Failure, GpuUuid, Purpose, Route, Step};
use crate::host::beside;
use crate::probe::child;
use crate::probe::task::Task;
use serde::{Deserialize, Serialize};

/// No machine has more, so a larger count is a lie.
const MOST_GPUS: i32 = 256;

#[derive(Serialize, Deserialize)]
pub struct CudaTask {
    /// False on a login node, where the libraries are loaded and no more.
    pub initialise: bool,
}

/// Sent once the child is [`Event::Ready`], since it comes from work done meanwhile.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The name or path of the libcudart to load.
    pub runtime: Option<String>,
    pub launch: bool,
    pub busy: Vec<GpuUuid>,
    /// GPUs before this one were dealt with by an earlier child.
    pub first_gpu: usize,
    /// Whether the PTX may be compiled while the context is made.
    pub head_start: bool,
}

fn emit(event: Event) {
    child::emit::<CudaTask>(event);
}

impl Task for CudaTask {
    const NAME: &'static str = "CUDA";
    type Event = Event;

    fn returned(name: String, code: i32) -> Option<Event> {
        Some(Event::Call { name, code })
    }

    fn run(self) {
        let mut seen = facts::Driver::default();
        let started = start_driver(&mut seen, self.initialise);
        seen.failure = started.as_ref().err().cloned();
        emit(Event::Driver(seen.clone()));
        emit(Event::Ready);
        let Some(plan) = child::receive::<Plan>() else { return };
        let runtime = plan.runtime.as_deref().and_then(|name| start_runtime(name, self.initialise));
        let (Ok(driver), Some(driver_cuda)) = (started, &seen.cuda_version) else { return };

        let bench = Bench { driver, runtime, driver_cuda, plan: &plan };
        for index in plan.first_gpu..seen.gpu_count {
            emit(Event::Enter(Phase::Gpu(index, None)));
            let mut gpu = CudaGpu { index, ..Default::default() };
            gpu.failure = bench.examine(&mut gpu, index + 1 == seen.gpu_count).err();
            let faulted = gpu.failures().any(is_fault);
            emit(Event::Gpu(gpu));
            // A fault can poison the whole process, so the next GPU gets a new one.
            if faulted {
                break;
            }
        }
        child::step(&Step::other("releasing the GPU"));
    }
}

fn is_fault(failure: &Failure) -> bool {
    failure.step.purpose() == Some(Purpose::Wait)
}

fn release_of(step: &str, number: i32) -> Outcome<Version> {
    match number {
        1000..100_000 => Ok(Version::from_cuda_integer(number as u32)),
        _ => Err(implausible(step, format!("version {number}"))),
    }
}

fn start_driver(seen: &mut facts::Driver, initialise: bool) -> Outcome<Driver> {
    let (driver, mapped) = Driver::open()?;
    seen.mapped = mapped;
    emit(Event::Driver(seen.clone()));
    let mut number = 0;
    let version = driver.cuDriverGetVersion(&mut number);
    let version = version.and_then(|()| release_of("cuDriverGetVersion", number));
    seen.cuda_version = version.clone().ok();
    emit(Event::Driver(seen.clone()));
    if !initialise {
        return version.map(|_| driver);
    }
    // If both fail, cuInit's answer is the one that programs report.
    driver.cuInit(0)?;
    version?;
    let mut count = 0;
    driver.cuDeviceGetCount(&mut count)?;
    if !(1..=MOST_GPUS).contains(&count) {
        return Err(implausible("cuDeviceGetCount", format!("{count} GPUs")));
    }
    seen.initialised = true;
    seen.gpu_count = count as usize;
    Ok(driver)
}

/// Tried even when the driver failed, since its error is the one that users see.
fn start_runtime(name: &str, initialise: bool) -> Option<Runtime> {
    emit(Event::Enter(Phase::Runtime));
    let mut seen = facts::Runtime::default();
    let started = Runtime::open(name).and_then(|(runtime, mapped)| {
        seen.mapped = mapped;
        emit(Event::Runtime(seen.clone()));
        if initialise {
            // CUDA 11 will not give its version without a working driver.
            let mut number = 0;
            let asked = runtime.cudaRuntimeGetVersion(&mut number);
            seen.version = asked.and_then(|()| release_of("cudaRuntimeGetVersion", number)).ok();
            runtime.cudaGetDeviceCount(&mut 0)?;
            seen.initialised = true;
        }
        Ok(runtime)
    });
    seen.failure = started.as_ref().err().cloned();
    emit(Event::Runtime(seen));
    started.ok()
}

struct Bench<'a> {
    driver: Driver,
    runtime: Option<Runtime>,
    driver_cuda: &'a Version,
    plan: &'a Plan,
}

impl Bench<'_> {
    fn examine(&self, gpu: &mut CudaGpu, is_last: bool) -> Outcome {
        let mut device = 0;
        self.driver.cuDeviceGet(&mut device, gpu.index as i32)?;
        let capability = self.describe(gpu, device)?;
        gpu.left_alone = self.plan.launch && self.plan.busy.iter().any(|it| it.same_as(&gpu.uuid));
        emit(Event::Gpu(gpu.clone()));
        if gpu.left_alone || !self.plan.launch {
            return Ok(());
        }
        let library = self.make_context(gpu.index, device)?;
        self.run_routes(gpu, canary::precompiled_for(&capability, self.driver_cuda), library);
        emit(Event::Enter(Phase::Gpu(gpu.index, None)));
        if !is_last {
            // Gives the memory back early. A GPU that cannot has already failed a run.
            let _ = self.driver.cuDevicePrimaryCtxReset(device);
        }
        Ok(())
    }

    /// Gives the PTX as a library, if it was compiled meanwhile.
    fn make_context(&self, index: usize, device: i32) -> Outcome<Option<Handle>> {
        let make = || self.driver.enter_primary_context(device);
        if !self.plan.head_start {
            return make().map(|_| None);
        }
        emit(Event::Enter(Phase::HeadStart));
        let (library, made) = beside(|| canary::compile(self.driver), make);
        emit(Event::Enter(Phase::Gpu(index, None)));
        made.map(|_| library)
    }

    fn describe(&self, gpu: &mut CudaGpu, device: i32) -> Outcome<Version> {
        const PCI_DOMAIN_BUS_DEVICE: [i32; 3] = [50, 33, 34];
        const CAPABILITY_MAJOR_MINOR: [i32; 2] = [75, 76];
        let attribute = |id| {
            let mut value = 0;
            self.driver.cuDeviceGetAttribute(&mut value, id, device).map(|()| value as u32)
        };
        gpu.name = self.driver.device_name(device)?;
        if let [Ok(domain), Ok(bus), Ok(slot)] = PCI_DOMAIN_BUS_DEVICE.map(attribute) {
            gpu.pci_address = PciAddress::new(domain, bus, slot, 0);
        }
        // Only the second version tells MIG instances apart.
        let mut uuid = [0; 16];
        let asked = self.driver.cuDeviceGetUuid_v2(&mut uuid, device);
        if asked.or_else(|_| self.driver.cuDeviceGetUuid(&mut uuid, device)).is_ok() {
            let hex = format!("{:032x}", u128::from_be_bytes(uuid));
            let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
            gpu.uuid = GpuUuid(format!("GPU-{}", groups.join("-")));
        }
        let [major, minor] = CAPABILITY_MAJOR_MINOR.map(attribute);
        let (major, minor) = (major?, minor?);
        if !(1..100).contains(&major) || minor > 99 {
            return Err(implausible("cuDeviceGetAttribute", format!("compute capability {major}.{minor}")));
        }
        Ok(gpu.compute_capability.insert(Version::new(major, minor)).clone())
    }

    /// PTX goes last where it can, since a broken PTX compiler may crash the process.
    fn run_routes(&self, gpu: &mut CudaGpu, precompiled: Option<&[u8]>, library: Option<Handle>) {
        let mut runtime = self.runtime;
        for (route, image) in [(Route::Precompiled, precompiled), (Route::Ptx, Some(canary::PTX))] {
            let Some(image) = image else { continue };
            let kernel = attempt(gpu, route, || {
                let compiled = library
                    .filter(|_| route == Route::Ptx)
                    .and_then(|it| canary::load_compiled(self.driver, it));
                let kernel = compiled.map_or_else(|| canary::load(self.driver, image), Ok)?;
                canary::run(self.driver, kernel, &self.driver).map(|()| kernel)
            });
            if let Some(kernel) = kernel
                && let Some(runtime) = runtime.take()
            {
                let ordinal = gpu.index as i32;
                attempt(gpu, Route::Runtime, || {
                    runtime.cudaSetDevice(ordinal)?;
                    canary::run(self.driver, kernel, &runtime)
                });
            }
            if gpu.failures().any(is_fault) {
                return;
            }
        }
    }
}

fn attempt<T>(gpu: &mut CudaGpu, route: Route, run: impl FnOnce() -> Outcome<T>) -> Option<T> {
    emit(Event::Enter(Phase::Gpu(gpu.index, Some(route))));
    let outcome = run();
    gpu.runs.push(CanaryRun { route, failure: outcome.as_ref().err().cloned() });
    emit(Event::Gpu(gpu.clone()));
    outcome.ok()
}
