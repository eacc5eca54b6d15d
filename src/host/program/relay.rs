//! Passes on the signals that were sent to the doctor alone.
//!
//! A terminal, `timeout` and Slurm signal the program themselves, and nothing in a signal says who else
//! got it. So an idle witness stands beside the program: what reached it has reached the program too.
//! A second stands outside the group, for a program that has left it.

use super::caught::{Catcher, Caught};
use super::inherited;
use crate::formats::system_files;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXCPU};
use rustix::process::{Pid, getpgid, getppid};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const ENDING: [i32; 5] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGXCPU];
/// For a sender that goes from process to process.
const GRACE: Duration = Duration::from_millis(50);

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
    catcher: Catcher,
    witnesses: [Option<Witness>; 2],
    pub told_to_end: Option<Instant>,
}

impl Relay {
    pub fn start() -> std::io::Result<Self> {
        Ok(Self { witnesses: Witness::pair(), catcher: Catcher::start()?, told_to_end: None })
    }

    pub fn witnesses(&self) -> Vec<Pid> {
        self.witnesses.iter().flatten().map(|it| Pid::from_child(&it.0)).collect()
    }

    fn take_caught(&mut self, program: Pid) -> Vec<Caught> {
        let caught = self.catcher.take();
        let ends = |it: &Caught| {
            ENDING.contains(&it.signal) && !inherited::is_ignored(it.signal) && !it.is_from(program)
        };
        if caught.iter().any(ends) {
            self.told_to_end.get_or_insert_with(Instant::now);
        }
        caught
    }

    /// Waits for signals, or for a child's end. `program` must not have been reaped.
    pub fn pass_on(&mut self, program: Pid, patience: Duration) {
        self.catcher.wait(patience);
        self.route(program, |_| true);
    }

    /// Once the program is reaped, only what it sent last has anywhere to go.
    pub fn finish(&mut self, program: Pid) {
        self.route(program, |it| it.is_from(program));
    }

    fn route(&mut self, program: Pid, is_wanted: impl Fn(&Caught) -> bool) {
        let mut caught: Vec<Caught> = self.take_caught(program).into_iter().filter(&is_wanted).collect();
        if caught.is_empty() {
            return;
        }
        std::thread::sleep(GRACE);
        let witnesses = std::mem::replace(&mut self.witnesses, Witness::pair());
        caught.extend(self.take_caught(program).into_iter().filter(is_wanted));
        // With no witness, only the terminal's usual signals are taken to have reached the program.
        let from_terminal = || {
            let is_in_front = rustix::termios::tcgetpgrp(std::io::stdin()).ok() == getpgid(None).ok();
            if is_in_front { 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1) | 1 << (SIGTSTP - 1) } else { 0 }
        };
        let [in_group, outside] = witnesses.map(|it| it?.heard());
        // With no witness, what the program sent to its whole group could not be told from what it sent to its parent.
        let caller = in_group.and(getppid());
        let (in_group, outside) = (in_group.unwrap_or_else(from_terminal), outside.unwrap_or(0));
        let (group, number) = (getpgid(Some(program)).ok(), program.as_raw_nonzero().get());
        for caught in caught {
            let reached = |heard: u64| heard >> (caught.signal - 1) & 1 == 1;
            let target = match (reached(in_group), caller) {
                _ if reached(outside) => continue,
                // It meant its parent, which without the doctor would be the caller.
                (false, Some(caller)) if caught.is_from(program) => caller.as_raw_nonzero().get(),
                _ if caught.is_from(program) => continue,
                (true, _) if group == getpgid(None).ok() => continue,
                (true, _) if group == Some(program) => -number,
                _ => number,
            };
            caught.send_to(target);
        }
    }
}
