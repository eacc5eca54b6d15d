//! Where drivers and toolkits are installed. `*` matches within one name, so
//! looking here never becomes a crawl.

/// Directories that hold libcuda on some platform without being on the search path.
pub const DRIVER_DIRECTORIES: &[&str] = &[
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/lib/wsl/lib",
    "/.singularity.d/libs",
    "/run/opengl-driver/lib",
    "/cm/local/apps/cuda*/libs/current/lib64",
    "/opt/cray/nvidia/default/lib64",
    "/home/kubernetes/bin/nvidia/lib64",
    "/run/nvidia/driver/usr/lib64",
    "/run/nvidia/driver/usr/lib/*-linux-gnu",
    "/usr/lib64",
    "/usr/lib64/nvidia",
    "/usr/lib/nvidia*",
    "/usr/lib/*-linux-gnu/nvidia",
    "/usr/lib/*-linux-gnu/nvidia/current",
    "/usr/lib/aarch64-linux-gnu/tegra",
    "/opt/nvidia/l4t-gpu-libs/*",
];

/// The toolkit that build tools fall back on.
pub const DEFAULT_TOOLKIT: &str = "/usr/local/cuda";

pub const TOOLKIT_ROOTS: &[&str] = &[
    "/usr/local/cuda*",
    "/opt/cuda*",
    "/opt/cuda/*",
    "/opt/nvidia/cuda*",
    "/usr/lib/cuda",
    "/usr/lib/nvidia-cuda-toolkit",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/*",
    "/cm/shared/apps/cuda*/toolkit/*",
];

/// Patterns below the directory that a variable names.
pub const TOOLKIT_ROOTS_BY_VARIABLE: &[(&str, &str)] = &[
    ("SPACK_ROOT", "opt/spack/*/cuda-*"),
    ("SPACK_ROOT", "opt/spack/*/*/cuda-*"),
    ("EASYBUILD_PREFIX", "software/CUDA*/*"),
    ("EASYBUILD_INSTALLPATH", "software/CUDA*/*"),
    ("NVHPC_ROOT", "cuda/*"),
];

/// Where a toolkit keeps its libraries, below its root.
pub const LIBRARY_SUBDIRECTORIES: &[&str] = &["lib64", "lib", "targets/*/lib", "lib/*-linux-gnu"];

/// Where a toolkit keeps a forward-compatibility driver, below its root.
pub const COMPAT_SUBDIRECTORIES: &[&str] = &["compat", "compat/lib", "compat/lib.real", "cuda-compat"];

/// Whether a directory holds the system's own libraries, which must not be moved
/// ahead of the user's.
pub fn is_system_library_directory(path: &str) -> bool {
    let rest = path.strip_prefix("/usr").unwrap_or(path).trim_end_matches('/');
    matches!(rest, "/lib" | "/lib64")
        || rest.strip_prefix("/lib/").is_some_and(|it| it.ends_with("-linux-gnu") && !it.contains('/'))
}
