//! Ends the children's process groups when the doctor itself is told to end.
//! The kernel ends each child with its parent, but not what that child started.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP];

static GROUPS: [AtomicI32; 128] = [const { AtomicI32::new(0) }; 128];

static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static DEFERRED: AtomicI32 = AtomicI32::new(0);

/// From now on the first signal is only noted, so that long work can wind up. A second ends the doctor at once.
pub fn defer() {
    IS_DEFERRING.store(true, SeqCst);
}

pub fn is_pending() -> bool {
    DEFERRED.load(SeqCst) != 0
}

/// Ends the doctor by the signal that was noted, if any, so that the shell's loop around it ends too.
pub fn deliver() {
    if is_pending() {
        end_all(DEFERRED.load(SeqCst));
    }
}

/// Has `deliver` end the doctor by this signal, as the program that it ran was ended.
pub fn end_by(signal: i32) {
    // A core of the doctor would replace the program's.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    IS_DEFERRING.store(false, SeqCst);
    DEFERRED.store(signal, SeqCst);
}

/// Forgets a signal that the program has already dealt with.
pub fn dismiss() {
    DEFERRED.store(0, SeqCst);
}

pub fn is_crash(signal: i32) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS]
        .contains(&signal)
}

pub fn watch(group: i32) {
    replace(0, group);
}

fn replace(old: i32, new: i32) {
    let _ = GROUPS.iter().find(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok());
}

/// The group is asked to end, and given a moment for it. It is kept as a negative number.
pub fn spare(group: i32) {
    replace(group, -group);
}

pub fn forget(group: i32) {
    replace(group, 0);
    replace(-group, 0);
}

extern "C" fn end_all(signal: i32) {
    if IS_DEFERRING.swap(false, SeqCst) {
        return DEFERRED.store(signal, SeqCst);
    }
    // SAFETY: kill, sleep, signal and raise are async-signal-safe and take no pointers.
    unsafe {
        let groups = || GROUPS.iter().map(|slot| slot.load(SeqCst));
        if groups().filter(|group| *group < 0 && libc::kill(*group, libc::SIGTERM) == 0).count() > 0 {
            libc::sleep(1);
        }
        for group in groups().filter(|group| *group != 0) {
            libc::kill(-group.abs(), libc::SIGKILL);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

extern "C" fn do_nothing(_: i32) {}

/// Runs `work` with the signals that end the doctor held back until it is done.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read.
    unsafe {
        let (mut held, mut earlier) = std::mem::zeroed();
        libc::sigemptyset(&mut held);
        ENDING.iter().for_each(|signal| _ = libc::sigaddset(&mut held, *signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut earlier);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, std::ptr::null_mut());
        result
    }
}

pub fn install() {
    let handler = end_all as extern "C" fn(i32) as libc::sighandler_t;
    // SAFETY: the handler does only async-signal-safe work.
    unsafe {
        // If the caller ignored SIGCHLD, no child's status could be read.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Past `ulimit -f`, a write is to fail and not to kill. Unlike ignoring, a handler is not inherited.
        if libc::signal(libc::SIGXFSZ, do_nothing as extern "C" fn(i32) as libc::sighandler_t)
            == libc::SIG_IGN
        {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
        for signal in ENDING {
            if libc::signal(signal, handler) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn name(signal: i32) -> String {
    match signal {
        libc::SIGSEGV => "SIGSEGV".to_owned(),
        libc::SIGBUS => "SIGBUS".to_owned(),
        libc::SIGABRT => "SIGABRT".to_owned(),
        libc::SIGILL => "SIGILL".to_owned(),
        libc::SIGFPE => "SIGFPE".to_owned(),
        libc::SIGKILL => "SIGKILL".to_owned(),
        libc::SIGINT => "SIGINT".to_owned(),
        libc::SIGTERM => "SIGTERM".to_owned(),
        libc::SIGHUP => "SIGHUP".to_owned(),
        libc::SIGXCPU => "SIGXCPU".to_owned(),
        other => format!("signal {other}"),
    }
}
