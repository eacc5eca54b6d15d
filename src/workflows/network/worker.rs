//! Every rank's side of the check: it does as rank 0 says, with NCCL in a child.

use super::wire::{Ending, Order, Part, Reply};
use crate::base::FilePath;
use crate::facts::{Environment, Failure, Problem, Step, applied};
use crate::formats::nccl;
use crate::probe::nccl::{AllReduceTask, Event};
use crate::probe::{Next, Probe, Session};
use std::cell::RefCell;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

pub const CALL_PATIENCE: Duration = Duration::from_secs(3);

pub struct Worker<'a> {
    pub session: &'a Session,
    pub environment: &'a Environment,
    pub library: FilePath,
    /// CUDA's number for each GPU in its notes.
    pub ordinals: &'a [usize],
    pub listener: Option<TcpListener>,
    pub orders: Receiver<Order>,
    pub deadline: Instant,
}

impl Worker<'_> {
    /// Returns the job's exit code, or `None` if rank 0 was lost.
    pub fn serve(mut self, reply: impl Fn(Reply)) -> Option<u8> {
        loop {
            let mut order = self.wait()?;
            if let Order::Start(part) = &order {
                self.listener = None;
                order = self.take_part(part, &reply)?;
            }
            match order {
                Order::Exit(code) => return Some(code),
                Order::Call([next, previous]) => {
                    let own = self.listener.as_ref().and_then(|it| it.local_addr().ok());
                    let (next, previous) = crate::host::beside(|| call(next, own), || call(previous, own));
                    reply(Reply::Called([next, previous]));
                }
                _ => {}
            }
        }
    }

    fn wait(&self) -> Option<Order> {
        self.orders.recv_timeout(self.deadline.checked_duration_since(Instant::now())?).ok()
    }

    /// Returns the order that ended it.
    fn take_part(&self, part: &Part, reply: &impl Fn(Reply)) -> Option<Order> {
        let ordinal = *self.ordinals.get(part.ordinal).filter(|_| part.is_harmless())?;
        let mut environment = applied(self.environment, &part.changes);
        for (name, value) in
            [("NCCL_DEBUG", "INFO"), ("NCCL_DEBUG_SUBSYS", "INIT"), ("NCCL_DEBUG_FILE", "/dev/stderr")]
        {
            environment.set(name, value);
        }
        let task = AllReduceTask {
            library: self.library.clone(),
            ordinal,
            position: part.position,
            size: part.size,
        };
        let mut probe = Probe::start(&task, &environment, self.session).unannounced();
        let heard = RefCell::new(Err(TryRecvError::Empty));
        let until_told = |began| {
            let mut heard = heard.borrow_mut();
            if matches!(*heard, Err(TryRecvError::Empty)) {
                *heard = self.orders.try_recv();
            }
            if matches!(*heard, Err(TryRecvError::Empty)) { self.deadline } else { began }
        };
        let result = loop {
            match probe.next(until_told) {
                Next::Event(Event::Id(id)) => reply(Reply::Id(id)),
                Next::Event(Event::Ended(result)) => break result,
                Next::Done => break Err(Failure::new(Step::other("its report"), Problem::Garbled)),
                Next::Interrupted(failure) if !matches!(*heard.borrow(), Ok(Order::Id(_))) => {
                    break Err(failure);
                }
                Next::Interrupted(_) => {}
            }
            if matches!(*heard.borrow(), Ok(Order::Id(_)))
                && let Ok(Order::Id(id)) = heard.replace(Err(TryRecvError::Empty))
            {
                probe.send(&id);
            }
        };
        let log = probe.output();
        reply(Reply::Ended(Ending {
            result,
            transports: nccl::transports(&log),
            warnings: nccl::warnings(&log),
        }));
        let later = std::iter::from_fn(|| self.wait());
        heard.into_inner().into_iter().chain(later).find(|it| !matches!(it, Order::Id(_)))
    }
}

fn call(mut address: SocketAddr, own: Option<SocketAddr>) -> Option<String> {
    // A link-local address means nothing without the caller's own interface.
    if let (SocketAddr::V6(address), Some(SocketAddr::V6(own))) = (&mut address, own) {
        address.set_scope_id(own.scope_id());
    }
    TcpStream::connect_timeout(&address, CALL_PATIENCE).err().map(|it| it.kind().to_string())
}
