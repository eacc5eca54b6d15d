//! The calls into libcuda and libcudart. Each is announced before it is made and
//! its result recorded. A missing function is a failure like any other.

use crate::base::FilePath;
use crate::catalog::errors;
use crate::catalog::errors::Api;
use crate::facts::{Failure, Problem, Step};
use crate::probe::library;
use libloading::os::unix::Library;
use std::ffi::{CStr, c_char, c_void};

pub type Outcome<T = ()> = Result<T, Failure>;

/// A context, library, module or function: the driver's own pointer, never followed here.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(usize);

pub type DeviceAddress = u64;

#[derive(Clone, Copy)]
pub struct Driver(&'static Library);

#[derive(Clone, Copy)]
pub struct Runtime(&'static Library);

/// Declares C functions that return a status, as methods that return an [`Outcome`].
/// One is marked `[unsafe]` if it follows a raw pointer.
macro_rules! functions {
    ($($([$unsafety:ident])? fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub $($unsafety)? fn $name(self, $($argument: $type),*) -> Outcome {
            let name = stringify!($name);
            $crate::probe::child::step(&Step::call(name));
            // SAFETY: the signature is the one in NVIDIA's header. References are
            // valid for the call, and raw pointers are the caller's promise.
            let code = unsafe {
                let function = self.0.get::<unsafe extern "C" fn($($type),*) -> i32>(name.as_bytes());
                function.map_err(|_| $crate::probe::cuda::api::missing(name))?($($argument),*)
            };
            $crate::host::channel::tell($crate::host::channel::Message::Returned(name.to_owned(), code));
            match code {
                0 => Ok(()),
                _ => Err(Failure::new(Step::call(name), Problem::Code { code, name: self.error_name(code) })),
            }
        }
    )*};
}

pub(crate) use functions;

pub fn missing(name: &str) -> Failure {
    Failure::new(
        Step::call(name),
        Problem::NotLoaded { message: "the library has no such function".to_owned() },
    )
}

impl Driver {
    pub fn open() -> Outcome<(Self, Option<FilePath>)> {
        library::open(crate::catalog::libraries::DRIVER).map(|(library, path)| (Self(library), path))
    }

    fn error_name(self, code: i32) -> String {
        errors::name(Api::Driver, code).to_owned()
    }

    functions! {
        fn cuDriverGetVersion(version: &mut i32);
        fn cuInit(flags: u32);
        fn cuDeviceGetCount(count: &mut i32);
        fn cuDeviceGet(device: &mut i32, ordinal: i32);
        fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32);
        fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32);
        fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32);
        fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
        fn cuDevicePrimaryCtxReset(device: i32);
        fn cuCtxSetCurrent(context: Handle);
        fn cuCtxSynchronize();
        fn cuCtxEnablePeerAccess(peer: Handle, flags: u32);
        fn cuDeviceCanAccessPeer(can: &mut i32, device: i32, peer: i32);
        fn cuLibraryGetModule(module: &mut Handle, library: Handle);
        fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
        fn cuMemAllocHost_v2(address: &mut *mut u32, bytes: usize);
        fn cuMemcpyDtoD_v2(to: DeviceAddress, from: DeviceAddress, bytes: usize);
        fn cuMemcpyPeer(to: DeviceAddress, its: Handle, from: DeviceAddress, source: Handle, bytes: usize);
        fn cuMemAlloc_v2(address: &mut DeviceAddress, bytes: usize);
        [unsafe] fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32);
        [unsafe] fn cuModuleLoadData(module: &mut Handle, image: *const c_void);
        [unsafe] fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
        [unsafe] fn cuMemcpyHtoD_v2(to: DeviceAddress, from: *const u32, bytes: usize);
        [unsafe] fn cuMemcpyDtoH_v2(to: *mut u32, from: DeviceAddress, bytes: usize);
        [unsafe] fn cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
            block_z: u32, shared_bytes: u32, stream: Handle, arguments: *const *const c_void, extra: usize
        );
    }

    /// Makes it this thread's. The primary context is the one that the runtime uses, so one serves both.
    pub fn enter_primary_context(self, device: i32) -> Outcome<Handle> {
        let mut context = Handle::default();
        self.cuDevicePrimaryCtxRetain(&mut context, device)?;
        self.cuCtxSetCurrent(context)?;
        Ok(context)
    }

    pub fn device_name(self, device: i32) -> Outcome<String> {
        let mut name = [0u8; 256];
        // SAFETY: the capacity given leaves the last byte as a terminator.
        unsafe { self.cuDeviceGetName(name.as_mut_ptr(), 255, device) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Host memory that the GPU can reach directly. It is never freed.
    pub fn pinned_words(self, count: usize) -> Outcome<&'static mut [u32]> {
        let mut address = std::ptr::null_mut();
        self.cuMemAllocHost_v2(&mut address, count * size_of::<u32>())?;
        if address.is_null() {
            return Err(implausible("cuMemAllocHost", "a null address".to_owned()));
        }
        // SAFETY: the driver gave this many aligned words to us alone, and they are zeroed before use.
        unsafe {
            address.write_bytes(0, count);
            Ok(std::slice::from_raw_parts_mut(address, count))
        }
    }

    /// Loads a cubin or PTX text.
    pub fn load_module(self, image: &[u8]) -> Outcome<Handle> {
        let mut module = Handle::default();
        // SAFETY: the image is our own and whole.
        unsafe { self.cuModuleLoadData(&mut module, for_driver(image)) }?;
        Ok(module)
    }

    /// Compiles PTX into a library, which needs no context. The steps that are announced are another thread's.
    pub fn compile_unannounced(self, ptx: &[u8], name: &CStr) -> Option<Handle> {
        type Load =
            unsafe extern "C" fn(&mut Handle, *const c_void, usize, usize, u32, usize, usize, u32) -> i32;
        type GetKernel = unsafe extern "C" fn(&mut Handle, Handle, *const c_char) -> i32;
        let (mut library, mut kernel) = Default::default();
        // SAFETY: the signatures are those in NVIDIA's header, with null for both lists of options.
        // The image is our own and whole, and the name is a C string.
        let is_compiled = unsafe {
            let load = self.0.get::<Load>(b"cuLibraryLoadData").ok()?;
            let get_kernel = self.0.get::<GetKernel>(b"cuLibraryGetKernel").ok()?;
            load(&mut library, for_driver(ptx), 0, 0, 0, 0, 0, 0) == 0
                && get_kernel(&mut kernel, library, name.as_ptr()) == 0
        };
        is_compiled.then_some(library)
    }

    pub fn function(self, module: Handle, name: &CStr) -> Outcome<Handle> {
        let mut function = Handle::default();
        // SAFETY: the name is a C string.
        unsafe { self.cuModuleGetFunction(&mut function, module, name.as_ptr()) }?;
        Ok(function)
    }

    /// Each argument takes a slot of 8 bytes, of which the driver reads what the kernel declares.
    pub fn launch(self, function: Handle, grid: [u32; 3], block: [u32; 3], arguments: &[u64]) -> Outcome {
        let pointers: Vec<*const c_void> = arguments.iter().map(|it| std::ptr::from_ref(it).cast()).collect();
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        // SAFETY: the kernels are our own, and each caller passes all of a kernel's arguments.
        unsafe { self.cuLaunchKernel(function, gx, gy, gz, bx, by, bz, 0, Handle(0), pointers.as_ptr(), 0) }
    }
}

/// The driver wants a cubin aligned and PTX terminated; whole words give both.
/// Lazy loading may read the copy later, so it is kept.
fn for_driver(image: &[u8]) -> *const c_void {
    let mut words = vec![0u64; image.len() / 8 + 1];
    for (word, bytes) in words.iter_mut().zip(image.chunks(8)) {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        *word = u64::from_ne_bytes(padded);
    }
    words.leak().as_ptr().cast()
}

impl Runtime {
    pub fn open(name: &str) -> Outcome<(Self, Option<FilePath>)> {
        library::open(name).map(|(library, path)| (Self(library), path))
    }

    fn error_name(self, code: i32) -> String {
        errors::name(Api::Runtime, code).to_owned()
    }

    functions! {
        fn cudaRuntimeGetVersion(version: &mut i32);
        fn cudaGetDeviceCount(count: &mut i32);
        fn cudaSetDevice(ordinal: i32);
        fn cudaDeviceSynchronize();
        fn cudaMalloc(address: &mut DeviceAddress, bytes: usize);
        [unsafe] fn cudaMemcpy(to: usize, from: usize, bytes: usize, direction: i32);
    }
}

/// Device memory, through either library. It is freed with its context.
pub trait Transport {
    fn allocate(&self, address: &mut DeviceAddress, bytes: usize) -> Outcome;
    fn upload(&self, to: DeviceAddress, words: &[u32]) -> Outcome;
    fn download(&self, words: &mut [u32], from: DeviceAddress) -> Outcome;
    fn synchronise(&self) -> Outcome;
}

impl Transport for Driver {
    fn allocate(&self, address: &mut DeviceAddress, bytes: usize) -> Outcome {
        self.cuMemAlloc_v2(address, bytes)
    }

    fn upload(&self, to: DeviceAddress, words: &[u32]) -> Outcome {
        // SAFETY: the length is the slice's own.
        unsafe { self.cuMemcpyHtoD_v2(to, words.as_ptr(), size_of_val(words)) }
    }

    fn download(&self, words: &mut [u32], from: DeviceAddress) -> Outcome {
        // SAFETY: the length is the slice's own.
        unsafe { self.cuMemcpyDtoH_v2(words.as_mut_ptr(), from, size_of_val(words)) }
    }

    fn synchronise(&self) -> Outcome {
        self.cuCtxSynchronize()
    }
}

impl Transport for Runtime {
    fn allocate(&self, address: &mut DeviceAddress, bytes: usize) -> Outcome {
        self.cudaMalloc(address, bytes)
    }

    fn upload(&self, to: DeviceAddress, words: &[u32]) -> Outcome {
        const HOST_TO_DEVICE: i32 = 1;
        // SAFETY: the length is the slice's own.
        unsafe { self.cudaMemcpy(to as usize, words.as_ptr() as usize, size_of_val(words), HOST_TO_DEVICE) }
    }

    fn download(&self, words: &mut [u32], from: DeviceAddress) -> Outcome {
        const DEVICE_TO_HOST: i32 = 2;
        // SAFETY: the length is the slice's own.
        unsafe {
            self.cudaMemcpy(words.as_mut_ptr() as usize, from as usize, size_of_val(words), DEVICE_TO_HOST)
        }
    }

    fn synchronise(&self) -> Outcome {
        self.cudaDeviceSynchronize()
    }
}

pub fn implausible(step: &str, answer: String) -> Failure {
    Failure::new(Step::call(step), Problem::Implausible { answer })
}
