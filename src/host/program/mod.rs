//! Running the user's own program, which keeps its streams, terminal and signals.

mod caught;
mod family;
mod inherited;
mod job_control;
mod relay;

use super::process::Ending;
use super::signals;
use crate::base::FilePath;
use family::Family;
use job_control::JobControl;
use relay::Relay;
use rustix::process::{Pid, Signal};
use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::{Duration, Instant};

/// Real CUDA programs take longer than this to start.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How long a program that was told to end may take before that is remarked on.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Finished {
    pub ending: Ending,
    /// It was told to end, or died of a signal that is no crash.
    pub was_interrupted: bool,
    /// By process number, the programs that were seen with libcuda and without the tracer.
    pub untraced: BTreeMap<u32, FilePath>,
    pub outlived: Vec<FilePath>,
}

/// Becomes the program, and returns only if that fails.
pub fn exec(command: &mut Command) -> std::io::Error {
    // SAFETY: this makes system calls only.
    unsafe {
        command.pre_exec(|| {
            inherited::restore();
            Ok(())
        })
    }
    .exec()
}

/// `libraries` are the audit library and the tracer. `lingers` is called once if the program goes on after it was told to end.
pub fn run(
    mut command: Command,
    libraries: [&FilePath; 2],
    lingers: impl FnOnce(),
) -> std::io::Result<Finished> {
    let mut relay = Relay::start()?;
    let mut family = Family::found(libraries);
    // SAFETY: between fork and exec this makes system calls only.
    unsafe {
        command.pre_exec(|| {
            inherited::restore();
            // SIGKILL cannot be passed on.
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
        })
    };
    let mut child = command.spawn()?;
    let (program, mut lingers) = (Pid::from_child(&child), Some(lingers));
    let job_control = JobControl::of(program);
    let mut next_look = Instant::now() + LOOK_EVERY;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        relay.pass_on(program, next_look.saturating_duration_since(Instant::now()));
        job_control.follow();
        if Instant::now() >= next_look {
            let began = Instant::now();
            family.look(Some(program), &relay.witnesses());
            // However large the job, looking takes at most a fiftieth of one core.
            next_look = Instant::now() + LOOK_EVERY.max(began.elapsed() * 50);
        }
        if let Some(lingers) =
            lingers.take_if(|_| relay.told_to_end.is_some_and(|it| it.elapsed() > PATIENCE))
        {
            lingers();
        }
    };
    relay.finish(program);
    let was_interrupted =
        relay.told_to_end.is_some() || status.signal().is_some_and(|it| !signals::is_crash(it));
    // A launcher that ends the job must not cost this rank its report.
    signals::defer();
    let outlived = family.remaining(&relay.witnesses());
    let ending = status.signal().map_or(Ending::Exited(status.code().unwrap_or(1)), Ending::Signalled);
    Ok(Finished { ending, was_interrupted, untraced: std::mem::take(&mut family.untraced), outlived })
}
