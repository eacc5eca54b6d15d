//! Passes on the signals that were sent to the doctor alone.
//!
//! A terminal, `timeout` and Slurm signal the program themselves, and nothing in a signal says who else
//! got it. So an idle witness stands beside the program: what reached it has reached the program too.
//! A second stands outside the group, for a program that has left it.

use super::inherited;
use crate::formats::system_files;
use libc::{
    SIGABRT, SIGALRM, SIGBUS, SIGCHLD, SIGCONT, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGIO, SIGPIPE, SIGPROF,
    SIGPWR, SIGQUIT, SIGSEGV, SIGSTKFLT, SIGSYS, SIGTERM, SIGTRAP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG,
    SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH, SIGXCPU, SIGXFSZ,
};
use rustix::event::{PollFd, PollFlags};
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, getpgid};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const ENDING: [i32; 5] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGXCPU];
const OTHERS: [i32; 17] = [
    SIGSTKFLT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGIO, SIGPWR, SIGURG, SIGWINCH,
    SIGXFSZ, SIGTRAP, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU,
];
/// The kernel also raises these for what the doctor itself does.
const FAULTS: [i32; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGPIPE];
/// For a sender that goes from process to process.
const GRACE: Duration = Duration::from_millis(50);

static PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note(signal: i32) {
    // SAFETY: write is async-signal-safe, and the interrupted code gets its errno back.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(PIPE.load(SeqCst), [signal as u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

extern "C" fn note_if_sent(signal: i32, info: &libc::siginfo_t, _: usize) {
    // SAFETY: a code of zero or less says that the sender is filled in. The calls are async-signal-safe.
    unsafe {
        if info.si_code <= 0 && info.si_pid() != libc::getpid() {
            note(signal);
        } else if signal != SIGPIPE {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Gives the action that was in force.
fn catch(signal: i32) -> libc::sigaction {
    // SAFETY: a zeroed sigaction is a valid one. Each handler is async-signal-safe, and has the form that its flags state.
    unsafe {
        let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = match FAULTS.contains(&signal) {
            true => (note_if_sent as *const () as usize, libc::SA_RESTART | libc::SA_SIGINFO),
            false => (note as *const () as usize, libc::SA_RESTART),
        };
        libc::sigaction(signal, &action, &mut earlier);
        earlier
    }
}

/// It blocks every signal, so each stays pending where /proc shows it.
struct Witness(Child);

impl Witness {
    /// One in the doctor's group, and one outside.
    fn pair() -> [Option<Self>; 2] {
        [false, true].map(Self::start)
    }

    fn start(is_apart: bool) -> Option<Self> {
        let mut command = Command::new("/bin/cat");
        if is_apart {
            command.process_group(0);
        }
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: between fork and exec this only sets the mask, from a set that it has filled.
        unsafe {
            command.pre_exec(|| {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
                Ok(())
            })
        };
        command.spawn().ok().map(Self)
    }

    /// Bit N - 1 stands for signal N.
    fn heard(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        u64::from_str_radix(system_files::field(&status, "ShdPnd", ':')?, 16).ok()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Relay {
    noted: OwnedFd,
    _written: OwnedFd,
    earlier: Vec<(i32, libc::sigaction)>,
    witnesses: [Option<Witness>; 2],
    pub told_to_end: Option<Instant>,
}

impl Relay {
    pub fn start() -> std::io::Result<Self> {
        let (noted, written) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        PIPE.store(written.as_raw_fd(), SeqCst);
        let witnesses = Witness::pair();
        let signals =
            ENDING.into_iter().chain(OTHERS).chain(FAULTS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        // A program may handle what its caller ignores, as under nohup. These two say whether the terminal may be used.
        let is_left = |it: &i32| [SIGTTIN, SIGTTOU].contains(it) && inherited::is_ignored(*it);
        let earlier = signals.chain([SIGCHLD]).filter(|it| !is_left(it)).map(|it| (it, catch(it)));
        Ok(Self { noted, _written: written, earlier: earlier.collect(), witnesses, told_to_end: None })
    }

    pub fn witnesses(&self) -> Vec<Pid> {
        self.witnesses.iter().flatten().map(|it| Pid::from_child(&it.0)).collect()
    }

    fn take_noted(&mut self) -> Vec<i32> {
        let mut bytes = [0; 256];
        let count = rustix::io::read(&self.noted, &mut bytes).unwrap_or(0);
        let signals: Vec<i32> =
            bytes[..count].iter().map(|it| i32::from(*it)).filter(|it| *it != SIGCHLD).collect();
        if signals.iter().any(|it| ENDING.contains(it) && !inherited::is_ignored(*it)) {
            self.told_to_end.get_or_insert_with(Instant::now);
        }
        signals
    }

    pub fn has_heard_end(&mut self) -> bool {
        self.take_noted();
        self.told_to_end.is_some()
    }

    /// Waits for signals, or for a child's end. `program` must not have been reaped.
    pub fn pass_on(&mut self, program: Pid, patience: Duration) {
        let _ = rustix::event::poll(
            &mut [PollFd::new(&self.noted, PollFlags::IN)],
            patience.try_into().ok().as_ref(),
        );
        let mut signals = self.take_noted();
        if signals.is_empty() {
            return;
        }
        std::thread::sleep(GRACE);
        let witnesses = std::mem::replace(&mut self.witnesses, Witness::pair());
        signals.extend(self.take_noted());
        // With no witness, only the terminal's usual signals are taken to have reached the program.
        let from_terminal = || {
            let is_in_front = rustix::termios::tcgetpgrp(std::io::stdin()).ok() == getpgid(None).ok();
            if is_in_front { 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1) | 1 << (SIGTSTP - 1) } else { 0 }
        };
        let [in_group, outside] = witnesses.map(|it| it?.heard());
        let (in_group, outside) = (in_group.unwrap_or_else(from_terminal), outside.unwrap_or(0));
        let (group, number) = (getpgid(Some(program)).ok(), program.as_raw_nonzero().get());
        for signal in signals {
            let reached = |heard: u64| heard >> (signal - 1) & 1 == 1;
            let target = match reached(in_group) {
                _ if reached(outside) => continue,
                true if group == getpgid(None).ok() => continue,
                true if group == Some(program) => -number,
                _ => number,
            };
            // SAFETY: takes no pointer.
            unsafe { libc::kill(target, signal) };
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        for (signal, earlier) in &self.earlier {
            // SAFETY: puts back what `sigaction` gave.
            unsafe { libc::sigaction(*signal, earlier, std::ptr::null_mut()) };
        }
    }
}
