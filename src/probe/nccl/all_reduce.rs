//! One rank of an all-reduce whose sums are checked, and which is then timed.

use super::api::{MAX, Nccl, SUM, UINT32, UniqueId};
use crate::base::FilePath;
use crate::facts::{Failure, Problem, Step};
use crate::probe::cuda::api::{DeviceAddress, Driver, Handle, Outcome, Transport};
use crate::probe::{Task, child};
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// The buffer repeats a pattern of this many bytes.
const TILE: usize = 256 << 10;
const LARGEST: usize = 256 << 20;
/// A size that takes this long fills the link, and a larger one would only cost time.
const LONG_ENOUGH_MICROSECONDS: u32 = 25_000;
const BATCH_MICROSECONDS: u32 = 150_000;

#[derive(Serialize, Deserialize)]
pub struct AllReduceTask {
    pub library: FilePath,
    pub ordinal: usize,
    pub position: usize,
    pub size: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// From the first rank. Each then waits to be sent it.
    Id(Vec<u8>),
    Ended(Result<Measured, Failure>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    pub bytes: u64,
    pub bandwidth: f64,
}

impl Task for AllReduceTask {
    const NAME: &'static str = "all-reduce";
    type Event = Event;

    fn run(self) {
        child::emit::<Self>(Event::Ended(self.join().and_then(|it| it.measure())));
        // To leave before the others have finished would fail them.
        child::receive::<()>();
    }
}

struct Member {
    driver: Driver,
    nccl: Nccl,
    communicator: Handle,
    position: u32,
    size: u32,
}

impl AllReduceTask {
    fn join(&self) -> Outcome<Member> {
        let (driver, _) = Driver::open()?;
        let (mut device, mut communicator) = (0, Handle::default());
        driver.cuInit(0)?;
        driver.cuDeviceGet(&mut device, self.ordinal as i32)?;
        driver.enter_primary_context(device)?;
        let (nccl, mut id) = (Nccl::open(&self.library)?, UniqueId([0; 128]));
        if self.position == 0 {
            nccl.ncclGetUniqueId(&mut id)?;
            child::emit::<Self>(Event::Id(id.0.to_vec()));
        }
        let waiting = Step::other("waiting for the first rank");
        child::step(&waiting);
        let sent = child::receive::<Vec<u8>>().and_then(|it| it.try_into().ok());
        let id = UniqueId(sent.ok_or(Failure::new(waiting, Problem::Garbled))?);
        nccl.ncclCommInitRank(&mut communicator, self.size as i32, id, self.position as i32)?;
        Ok(Member { driver, nccl, communicator, position: self.position as u32, size: self.size as u32 })
    }
}

fn pattern(factor: u32) -> Vec<u32> {
    (1..=TILE as u32 / 4).map(|it| it.wrapping_mul(2_654_435_761).wrapping_mul(factor)).collect()
}

impl Member {
    fn allocate(&self, bytes: usize) -> Outcome<DeviceAddress> {
        let mut address = 0;
        self.driver.allocate(&mut address, bytes).map(|()| address)
    }

    /// Returns the microseconds that it took.
    fn reduce(
        &self,
        [from, to]: [DeviceAddress; 2],
        bytes: usize,
        operation: i32,
        times: u32,
    ) -> Outcome<u32> {
        let began = Instant::now();
        for _ in 0..times {
            self.nccl.ncclAllReduce(
                from,
                to,
                bytes / 4,
                UINT32,
                operation,
                self.communicator,
                Handle::default(),
            )?;
        }
        self.driver.synchronise()?;
        Ok(began.elapsed().as_micros().clamp(1, u32::MAX.into()) as u32)
    }

    /// The ranks must make the same calls, so each choice rests on the largest of their values.
    fn largest(&self, word: DeviceAddress, own: u32) -> Outcome<u32> {
        let mut words = [own];
        self.driver.upload(word, &words)?;
        self.reduce([word, word], 4, MAX, 1)?;
        self.driver.download(&mut words, word).map(|()| words[0].max(own))
    }

    fn verify(&self, tile: DeviceAddress) -> Outcome {
        let wanted = pattern((1..=self.size).fold(0, u32::wrapping_add));
        let mut found = vec![0; wanted.len()];
        self.driver.download(&mut found, tile)?;
        let mut wrong = found.iter().zip(&wanted).enumerate().filter(|(_, (found, wanted))| found != wanted);
        let Some((index, (found, right))) = wrong.next() else { return Ok(()) };
        let first = format!("word {index}: {found:#010x} for {right:#010x}");
        let problem = Problem::WrongValues { wrong: 1 + wrong.count(), total: wanted.len(), first };
        Err(Failure::new(Step::other("reading the sums back"), problem))
    }

    fn measure(&self) -> Outcome<Measured> {
        let (word, mut free, mut total) = (self.allocate(4)?, 0, 0);
        self.driver.cuMemGetInfo_v2(&mut free, &mut total)?;
        let own_room = 1_u32 << (free / 8).clamp(TILE, LARGEST).ilog2();
        let room = (!self.largest(word, !own_room)? as usize).max(TILE);
        let buffers @ [from, to] = [self.allocate(room)?, self.allocate(room)?];
        self.driver.upload(from, &pattern(self.position + 1))?;
        for filled in (TILE.ilog2()..room.ilog2()).map(|it| 1_usize << it) {
            self.driver.cuMemcpyDtoD_v2(from + filled as u64, from, filled)?;
        }
        let mut bytes = TILE;
        let once = loop {
            // The first of each size may connect channels that the smaller ones did not need.
            self.reduce(buffers, bytes, SUM, 1)?;
            let took = self.largest(word, self.reduce(buffers, bytes, SUM, 1)?)?;
            self.verify(to + (bytes - TILE) as u64)?;
            if took >= LONG_ENOUGH_MICROSECONDS || bytes == room {
                break took;
            }
            bytes = room.min(bytes * 4);
        };
        let (times, mut best) = ((BATCH_MICROSECONDS / once).clamp(1, 20), u32::MAX);
        self.driver.upload(to, &pattern(0))?;
        for _ in 0..3 {
            best = best.min(self.largest(word, self.reduce(buffers, bytes, SUM, times)?)?);
        }
        self.verify(to)?;
        let share = 2.0 * f64::from(self.size - 1) / f64::from(self.size);
        Ok(Measured {
            bytes: bytes as u64,
            bandwidth: share * bytes as f64 * f64::from(times) / f64::from(best) / 1e3,
        })
    }
}
