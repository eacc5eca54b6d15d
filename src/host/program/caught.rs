//! Catches the signals that reach the doctor while the program runs, and notes who sent each.

use super::inherited;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTTIN, SIGTTOU};
use rustix::event::{PollFd, PollFlags};
use rustix::pipe::PipeFlags;
use rustix::process::Pid;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// Unless another process sent it, one of these is the doctor's own crash.
const FAULTS: [i32; 5] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS];

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// Small enough for a pipe to take whole.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Caught {
    pub signal: i32,
    code: i32,
    sender: i64,
    value: usize,
}

impl Caught {
    /// By a process, and not by the kernel.
    fn was_sent(&self) -> bool {
        self.code <= 0
    }

    pub fn is_from(&self, process: Pid) -> bool {
        self.was_sent() && self.sender == i64::from(process.as_raw_nonzero().get())
    }

    /// `target` is a process, or a group as a negative number.
    pub fn send_to(&self, target: i32) {
        // SAFETY: neither call follows a pointer; the value is only handed on.
        unsafe {
            match self.code {
                libc::SI_QUEUE if target > 0 => {
                    libc::sigqueue(target, self.signal, libc::sigval { sival_ptr: self.value as _ })
                }
                _ => libc::kill(target, self.signal),
            }
        };
    }
}

extern "C" fn note(signal: i32, info: &libc::siginfo_t, _: usize) {
    // SAFETY: any bits are a valid number and value. The calls are async-signal-safe, and the interrupted code gets its errno back.
    unsafe {
        let (sender, value) = (info.si_pid().into(), info.si_value().sival_ptr as usize);
        let caught = Caught { signal, code: info.si_code, sender, value };
        let errno = *libc::__errno_location();
        if FAULTS.contains(&signal) && !caught.was_sent() {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        libc::write(PIPE.load(SeqCst), (&raw const caught).cast(), size_of::<Caught>());
        *libc::__errno_location() = errno;
    }
}

/// A signal's action, which is put back when this is dropped.
pub struct Action {
    signal: i32,
    earlier: libc::sigaction,
}

impl Action {
    pub fn ignoring(signal: i32) -> Self {
        Self::set(signal, libc::SIG_IGN)
    }

    pub fn by_default(signal: i32) -> Self {
        Self::set(signal, libc::SIG_DFL)
    }

    /// Also unblocks it, for good: the program decides for itself when to take a signal.
    fn noting(signal: i32) -> Self {
        let action = Self::set(signal, note as *const () as usize);
        // SAFETY: the set is initialised before it is read.
        unsafe {
            let mut only = std::mem::zeroed();
            libc::sigemptyset(&mut only);
            libc::sigaddset(&mut only, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        }
        action
    }

    fn set(signal: i32, handler: libc::sighandler_t) -> Self {
        // SAFETY: a zeroed sigaction is a valid one. The only handler is `note`, which has the form that the flags state.
        unsafe {
            let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART | libc::SA_SIGINFO);
            libc::sigaction(signal, &action, &mut earlier);
            Self { signal, earlier }
        }
    }
}

impl Drop for Action {
    fn drop(&mut self) {
        // SAFETY: puts back what `sigaction` gave.
        unsafe { libc::sigaction(self.signal, &self.earlier, std::ptr::null_mut()) };
    }
}

pub struct Catcher {
    /// Dropped first, so that no handler writes to a closed pipe.
    _actions: Vec<Action>,
    noted: OwnedFd,
    _written: OwnedFd,
}

impl Catcher {
    /// Even what the caller ignores, as under nohup, since the program may handle it.
    pub fn start() -> std::io::Result<Self> {
        let (noted, written) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        PIPE.store(written.as_raw_fd(), SeqCst);
        let is_left = |signal: i32| match signal {
            SIGKILL | SIGSTOP => true,
            // Ignored or blocked, these give leave to use the terminal from the background.
            SIGTTIN | SIGTTOU => inherited::is_ignored(signal) || inherited::is_blocked(signal),
            _ => false,
        };
        let signals = (1..=SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(|it| !is_left(*it));
        Ok(Self { _actions: signals.map(Action::noting).collect(), noted, _written: written })
    }

    /// Until any signal comes, a child's end included.
    pub fn wait(&self, patience: Duration) {
        let _ = rustix::event::poll(
            &mut [PollFd::new(&self.noted, PollFlags::IN)],
            patience.try_into().ok().as_ref(),
        );
    }

    /// Leaves out those that are about the doctor's own children and its own writes.
    pub fn take(&self) -> Vec<Caught> {
        let mut all = [Caught::default(); 256];
        // SAFETY: the buffer's size is its own, and any bytes are a valid `Caught`.
        let bytes = unsafe { libc::read(self.noted.as_raw_fd(), all.as_mut_ptr().cast(), size_of_val(&all)) };
        let is_own = |it: &Caught| {
            it.is_from(rustix::process::getpid()) || (it.signal == libc::SIGCHLD && !it.was_sent())
        };
        all.into_iter().take(bytes.max(0) as usize / size_of::<Caught>()).filter(|it| !is_own(it)).collect()
    }
}
