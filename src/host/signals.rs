//! Ends the children's process groups when the doctor itself is told to end.
//! The kernel ends each child with its parent, but not what that child started.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

static GROUPS: [AtomicI32; 64] = [const { AtomicI32::new(0) }; 64];

pub fn watch(group: i32) {
    let _ = GROUPS.iter().find(|slot| slot.compare_exchange(0, group, SeqCst, SeqCst).is_ok());
}

pub fn forget(group: i32) {
    let _ = GROUPS.iter().find(|slot| slot.compare_exchange(group, 0, SeqCst, SeqCst).is_ok());
}

extern "C" fn end_all(signal: i32) {
    // SAFETY: kill, signal and raise are async-signal-safe and take no pointers.
    unsafe {
        for group in GROUPS.iter().map(|slot| slot.load(SeqCst)).filter(|group| *group > 0) {
            libc::kill(-group, libc::SIGKILL);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

pub fn install() {
    let handler = end_all as extern "C" fn(i32) as libc::sighandler_t;
    // SAFETY: the handler does only async-signal-safe work.
    unsafe {
        // If the caller ignored SIGCHLD, no child's status could be read.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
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
        other => format!("signal {other}"),
    }
}
