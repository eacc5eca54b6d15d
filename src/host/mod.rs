//! The one door to files and other processes.

use crate::base::Version;
pub mod attempt;
mod beside;
pub mod channel;
pub mod fs;
pub mod logging;
pub mod process;
pub mod program;
pub mod scratch;
pub mod signals;
mod statx;
pub mod trust;

pub use beside::beside;

/// The version of the C library that the doctor itself runs on.
pub fn glibc_version() -> Option<Version> {
    // SAFETY: the function returns a C string that lives as long as the process.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    Version::leading(version.to_str().ok()?)
}
