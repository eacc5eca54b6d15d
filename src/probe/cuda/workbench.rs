//! A context with the deep test's kernels loaded.

use super::api::{DeviceAddress, Driver, Handle, Outcome, Transport};
use crate::facts::{Failure, Problem, Step};
use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

const PTX: &[u8] = include_bytes!("../../../probes/canary/built/deep.ptx");

pub struct Workbench {
    pub driver: Driver,
    pub device: i32,
    pub context: Handle,
    module: Handle,
    tally: DeviceAddress,
    pub multiprocessors: u32,
}

pub fn fresh_seed() -> u32 {
    RandomState::new().hash_one(()) as u32
}

impl Workbench {
    pub fn on(driver: Driver, ordinal: i32) -> Outcome<Self> {
        const MULTIPROCESSORS: i32 = 16;
        let mut device = 0;
        driver.cuDeviceGet(&mut device, ordinal)?;
        let context = driver.enter_primary_context(device)?;
        let mut bench =
            Self { driver, device, context, module: driver.load_module(PTX)?, tally: 0, multiprocessors: 0 };
        bench.tally = bench.allocate(64)?;
        bench.multiprocessors = bench.attribute(MULTIPROCESSORS)?.clamp(1, 1024);
        Ok(bench)
    }

    pub fn attribute(&self, id: i32) -> Outcome<u32> {
        let mut value = 0;
        self.driver.cuDeviceGetAttribute(&mut value, id, self.device).map(|()| value as u32)
    }

    /// What is free, and the whole.
    pub fn memory(&self) -> Outcome<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        self.driver.cuMemGetInfo_v2(&mut free, &mut total).map(|()| (free, total))
    }

    /// A plain allocation: managed memory could spill into the host's.
    pub fn allocate(&self, bytes: usize) -> Outcome<DeviceAddress> {
        let mut address = 0;
        self.driver.allocate(&mut address, bytes).map(|()| address)
    }

    pub fn kernel(&self, name: &CStr) -> Outcome<Handle> {
        self.driver.function(self.module, name)
    }

    fn launch(&self, name: &CStr, buffer: DeviceAddress, bytes: usize, seed: u32, flip: u32) -> Outcome {
        let arguments = [buffer, (bytes / size_of::<u32>()) as u64, seed.into(), flip.into(), self.tally];
        self.driver.launch(self.kernel(name)?, [self.multiprocessors * 8, 1, 1], [256, 1, 1], &arguments)?;
        self.driver.synchronise()
    }

    pub fn fill(&self, buffer: DeviceAddress, bytes: usize, seed: u32, flip: u32) -> Outcome {
        self.launch(c"fill", buffer, bytes, seed, flip)
    }

    pub fn verify(&self, buffer: DeviceAddress, bytes: usize, seed: u32, flip: u32) -> Outcome {
        let mut tally = [0; 5];
        self.driver.upload(self.tally, &tally)?;
        self.launch(c"verify", buffer, bytes, seed, flip)?;
        self.driver.download(&mut tally, self.tally)?;
        let ([right, index, found, wanted, wrong], total) = (tally, bytes / size_of::<u32>());
        let problem = match wrong {
            0 if right as usize == total => return Ok(()),
            0 => Problem::Implausible { answer: format!("{right} words checked of {total}") },
            _ => {
                let first = format!(
                    "at {:#x}: {found:#010x} for {wanted:#010x}",
                    buffer.wrapping_add(u64::from(index) * 4)
                );
                Problem::WrongValues { wrong: wrong as usize, total, first }
            }
        };
        Err(Failure::new(Step::other("reading the pattern back"), problem))
    }
}

/// In GB/s. The best of several batches, since other work on the host can only slow one.
pub fn bandwidth(driver: Driver, bytes: usize, mut copy: impl FnMut() -> Outcome) -> Outcome<f64> {
    const BATCH: usize = 8;
    let (started, mut best) = (Instant::now(), 0.0);
    for batch in 0..20 {
        let began = Instant::now();
        (0..BATCH).try_for_each(|_| copy())?;
        driver.synchronise()?;
        best = f64::max(best, (BATCH * bytes) as f64 / began.elapsed().as_secs_f64() / 1e9);
        if batch > 0 && started.elapsed() > Duration::from_millis(100) {
            break;
        }
    }
    Ok(best)
}
