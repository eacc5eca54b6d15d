//! What the doctor's caller had ignored or closed, which the program must find so too.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Bit N - 1 stands for signal N.
static IGNORED: AtomicU64 = AtomicU64::new(0);
/// Bit N stands for descriptor N.
static CLOSED: AtomicU64 = AtomicU64::new(0);

const SIGNALS: std::ops::RangeInclusive<i32> = 1..=64;
const STREAMS: std::ops::RangeInclusive<i32> = 0..=2;

/// Rust's start-up ignores SIGPIPE and opens /dev/null on a closed stream, so this runs before it.
#[used]
// SAFETY: the section holds functions that take nothing, which the loader calls once.
#[unsafe(link_section = ".init_array")]
static NOTE: extern "C" fn() = note;

extern "C" fn note() {
    for signal in SIGNALS {
        // SAFETY: a zeroed sigaction is a valid one, and a null action changes nothing.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action
        };
        IGNORED.fetch_or(u64::from(action.sa_sigaction == libc::SIG_IGN) << (signal - 1), SeqCst);
    }
    for stream in STREAMS {
        // SAFETY: takes no pointer, and changes nothing.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0;
        CLOSED.fetch_or(u64::from(is_closed) << stream, SeqCst);
    }
}

pub fn is_ignored(signal: i32) -> bool {
    IGNORED.load(SeqCst) >> (signal - 1) & 1 == 1
}

/// For a child between fork and exec.
pub fn restore() {
    for signal in SIGNALS.filter(|it| is_ignored(*it)) {
        // SAFETY: takes no pointer.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    for stream in STREAMS.filter(|it| CLOSED.load(SeqCst) >> it & 1 == 1) {
        // SAFETY: only the exec follows, so nothing here uses the stream again.
        unsafe { libc::close(stream) };
    }
}
