//! What the doctor's caller had ignored, blocked or closed, which the program must find so too.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Bit N - 1 stands for signal N.
static IGNORED: AtomicU64 = AtomicU64::new(0);
static BLOCKED: OnceLock<libc::sigset_t> = OnceLock::new();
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
    // SAFETY: a zeroed set is a valid one, and a null set changes nothing.
    BLOCKED.get_or_init(|| unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        blocked
    });
    for stream in STREAMS {
        // SAFETY: takes no pointer, and changes nothing.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0;
        CLOSED.fetch_or(u64::from(is_closed) << stream, SeqCst);
    }
}

pub fn is_ignored(signal: i32) -> bool {
    IGNORED.load(SeqCst) >> (signal - 1) & 1 == 1
}

pub fn is_blocked(signal: i32) -> bool {
    // SAFETY: the set is initialised.
    BLOCKED.get().is_some_and(|blocked| unsafe { libc::sigismember(blocked, signal) } == 1)
}

/// For the moment before exec.
pub fn restore() {
    if let Some(blocked) = BLOCKED.get() {
        // SAFETY: the set is initialised.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, blocked, std::ptr::null_mut()) };
    }
    for signal in SIGNALS.filter(|it| is_ignored(*it)) {
        // SAFETY: takes no pointer.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    for stream in STREAMS.filter(|it| CLOSED.load(SeqCst) >> it & 1 == 1) {
        // SAFETY: only the exec follows, so nothing here uses the stream again.
        unsafe { libc::close(stream) };
    }
}
