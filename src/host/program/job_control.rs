//! A shell knows only the doctor, so the doctor stops when the program does, and hands on the terminal.

use super::caught::Action;
use rustix::fs::FileType;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgid, getpid, getsid, kill_process_group, waitid,
};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use std::fs::File;

pub struct JobControl {
    program: Pid,
    /// Only where the doctor leads its group, and no later command of a pipeline may need it.
    terminal: Option<File>,
}

impl JobControl {
    pub fn of(program: Pid) -> Self {
        let is_piped = rustix::fs::fstat(std::io::stdout())
            .is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo);
        let may_lend = getpgid(None) == Ok(getpid()) && !is_piped;
        Self { program, terminal: may_lend.then(|| File::open("/dev/tty").ok()).flatten() }
    }

    fn move_terminal(&self, from: Pid, to: Pid) -> bool {
        let terminal = self.terminal.as_ref().filter(|it| tcgetpgrp(it) == Ok(from));
        let Some(terminal) = terminal else { return false };
        let _ignored = Action::ignoring(libc::SIGTTOU);
        let _ = tcsetpgrp(terminal, to);
        true
    }

    pub fn follow(&self) {
        // Alone, a program that makes itself a group's leader, as `timeout` does, would already be the one in front.
        let has_left =
            getpgid(Some(self.program)) == Ok(self.program) && getsid(Some(self.program)) == getsid(None);
        if has_left && self.move_terminal(getpid(), self.program) {
            let _ = kill_process_group(self.program, Signal::CONT);
        }
        let stop =
            waitid(WaitId::Pid(self.program), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG).ok().flatten();
        // Whoever sent SIGSTOP would continue only the program.
        if let Some(signal) = stop.and_then(|it| it.stopping_signal()).filter(|it| *it != libc::SIGSTOP) {
            let _stops = Action::by_default(signal);
            // SAFETY: takes no pointer.
            unsafe { libc::raise(signal) };
        }
    }
}

impl Drop for JobControl {
    fn drop(&mut self) {
        self.move_terminal(self.program, getpid());
    }
}
