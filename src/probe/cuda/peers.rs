//! The child that copies from each GPU to every other, and checks what arrives.

use super::api::{DeviceAddress, Driver, Outcome};
use super::workbench::{Workbench, bandwidth, fresh_seed};
use crate::facts::{Failure, PeerCopy};
use crate::probe::{Task, child};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct PeersTask {
    pub ordinals: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Sent before the copy and again after it, so that a hang has a pair.
    Pair(PeerCopy),
    Failed(Failure),
}

impl Task for PeersTask {
    const NAME: &'static str = "copies between GPUs";
    type Event = Event;

    fn run(self) {
        if let Err(failure) = self.test() {
            child::emit::<Self>(Event::Failed(failure));
        }
    }
}

struct End {
    bench: Workbench,
    buffer: DeviceAddress,
    size: usize,
}

impl PeersTask {
    fn test(&self) -> Outcome {
        let (driver, _) = Driver::open()?;
        driver.cuInit(0)?;
        let ends = self.ordinals.iter().map(|ordinal| {
            let bench = Workbench::on(driver, *ordinal as i32)?;
            let size = (bench.memory()?.0 / 16).min(64 << 20) & !0xfff;
            Ok((*ordinal, End { buffer: bench.allocate(size)?, bench, size }))
        });
        let ends = ends.collect::<Outcome<Vec<_>>>()?;
        for ((from, source), (to, target)) in
            ends.iter().flat_map(|a| ends.iter().map(move |b| (a, b))).filter(|(a, b)| a.0 != b.0)
        {
            let mut pair = PeerCopy { from: *from, to: *to, ..Default::default() };
            child::emit::<Self>(Event::Pair(pair.clone()));
            pair.failure = copy(driver, source, target, &mut pair).err();
            child::emit::<Self>(Event::Pair(pair));
        }
        Ok(())
    }
}

fn copy(driver: Driver, source: &End, target: &End, pair: &mut PeerCopy) -> Outcome {
    let (size, seed, mut can) = (source.size.min(target.size), fresh_seed(), 0);
    driver.cuCtxSetCurrent(source.bench.context)?;
    driver.cuDeviceCanAccessPeer(&mut can, source.bench.device, target.bench.device)?;
    // A GPU takes only so many peers, and the copy works without.
    pair.is_direct = can != 0 && driver.cuCtxEnablePeerAccess(target.bench.context, 0).is_ok();
    source.bench.fill(source.buffer, size, seed, 0)?;
    let copy = || {
        driver.cuMemcpyPeer(target.buffer, target.bench.context, source.buffer, source.bench.context, size)
    };
    pair.bandwidth = Some(bandwidth(driver, size, copy)?);
    driver.cuCtxSetCurrent(target.bench.context)?;
    target.bench.verify(target.buffer, size, seed, 0)
}
