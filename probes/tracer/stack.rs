//! Who made a call. The doctor turns the addresses into lines afterwards.

use crate::journal::{list, quoted};
use crate::system;

/// Enough to get through CUPTI, the driver and a static runtime into the program.
const DEPTH: usize = 24;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(usize, &mut Stack) -> i32, stack: &mut Stack) -> i32;
    fn _Unwind_GetIP(context: usize) -> usize;
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Stack {
    depth: usize,
    addresses: [usize; DEPTH],
}

impl Stack {
    pub fn here() -> Self {
        extern "C" fn visit(context: usize, stack: &mut Stack) -> i32 {
            const STOP: i32 = 5;
            let Some(slot) = stack.addresses.get_mut(stack.depth) else { return STOP };
            // SAFETY: the unwinder gave us this context.
            *slot = unsafe { _Unwind_GetIP(context) };
            stack.depth += 1;
            0
        }
        let mut stack = Self::default();
        // SAFETY: `visit` has the signature that the unwinder calls.
        unsafe { _Unwind_Backtrace(visit, &mut stack) };
        stack
    }

    /// The frames outside the tracer and NVIDIA's own libraries, innermost first.
    pub fn json(&self) -> String {
        let own = system::locate(Self::here as *const () as usize).map(|(name, _)| name);
        // A return address is just past its call.
        let frames = self.addresses[..self.depth].iter().filter_map(|it| system::locate(it.checked_sub(1)?));
        let is_cudas =
            |name: &str| ["libcuda.so", "libcudart.so", "libcupti.so"].iter().any(|it| name.contains(it));
        list(frames.filter(|(name, _)| Some(*name) != own && !is_cudas(&name.to_string_lossy())).map(frame))
    }
}

pub fn frame((name, offset): (&std::ffi::CStr, usize)) -> String {
    let program = name.is_empty().then(|| std::env::current_exe().unwrap_or_default());
    let path = program.as_ref().map_or(name.to_string_lossy(), |path| path.to_string_lossy());
    format!(r#"{{"object":{},"offset":{offset},"in_program":{}}}"#, quoted(&path), program.is_some())
}
