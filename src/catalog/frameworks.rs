//! Python frameworks, as their wheels lay them out, and NVIDIA's wheels.

pub struct Framework {
    pub name: &'static str,
    /// The names of the packages that install it. `*` matches anything.
    pub packages: &'static [&'static str],
    /// Its files that use CUDA, below the site directory, in the order in which it loads them.
    pub files: &'static [&'static str],
    /// The libraries that the last of those opens by name, without `lib`.
    pub opens: &'static [&'static str],
    /// Other packages install it for use on the CPU, so a want of CUDA says little.
    pub is_often_for_cpu: bool,
}

pub const TORCH: &str = "PyTorch";
pub const JAX: &str = "JAX";
pub const TENSORFLOW: &str = "TensorFlow";
pub const CUPY: &str = "CuPy";
pub const NUMBA: &str = "Numba";
pub const TRITON: &str = "Triton";
pub const ONNXRUNTIME: &str = "onnxruntime";
pub const BITSANDBYTES: &str = "bitsandbytes";

pub const FRAMEWORKS: &[Framework] = &[
    Framework {
        name: TORCH,
        packages: &["torch"],
        files: &["torch/lib/libtorch_global_deps.so", "torch/lib/libtorch_cuda.so"],
        opens: &[],
        is_often_for_cpu: false,
    },
    Framework {
        name: JAX,
        packages: &["jax-cuda*-pjrt", "jaxlib"],
        files: &["jax_plugins/xla_cuda*/xla_cuda_plugin.so"],
        opens: &["cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn"],
        is_often_for_cpu: true,
    },
    Framework {
        name: TENSORFLOW,
        packages: &["tensorflow", "tensorflow-gpu", "tf-nightly", "tensorflow-cpu"],
        files: &["tensorflow/libtensorflow_cc.so.2", "tensorflow/libtensorflow_framework.so.2"],
        opens: &["cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn"],
        is_often_for_cpu: true,
    },
    Framework {
        name: CUPY,
        packages: &["cupy-cuda*", "cupy"],
        files: &["cupy_backends/cuda/api/runtime.*.so", "cupy_backends/cuda/libs/cublas.*.so"],
        opens: &["nvrtc"],
        is_often_for_cpu: false,
    },
    Framework {
        name: NUMBA,
        packages: &["numba-cuda", "numba"],
        files: &[],
        opens: &[],
        is_often_for_cpu: true,
    },
    Framework {
        name: TRITON,
        packages: &["triton", "pytorch-triton"],
        files: &[],
        opens: &[],
        is_often_for_cpu: true,
    },
    Framework {
        name: ONNXRUNTIME,
        packages: &["onnxruntime-gpu", "onnxruntime"],
        files: &[
            "onnxruntime/capi/libonnxruntime_providers_shared.so",
            "onnxruntime/capi/libonnxruntime_providers_cuda.so",
        ],
        opens: &[],
        is_often_for_cpu: true,
    },
    Framework {
        name: BITSANDBYTES,
        packages: &["bitsandbytes"],
        files: &[],
        opens: &[],
        is_often_for_cpu: true,
    },
];

pub fn named(name: &str) -> Option<&'static Framework> {
    FRAMEWORKS.iter().find(|it| it.name == name)
}

/// The soname of a library in a major release of CUDA. cuDNN has releases of its own.
pub fn soname(library: &str, cuda: u32) -> String {
    let version = match (library, cuda) {
        ("cudart", 11) => "11.0".to_owned(),
        ("nvrtc", 11) => "11.2".to_owned(),
        ("cusolver", 11) => "11".to_owned(),
        ("cufft" | "cusolver", _) => cuda.saturating_sub(1).to_string(),
        ("cusparse", 13) => "12".to_owned(),
        _ => cuda.to_string(),
    };
    format!("lib{library}.so.{version}")
}

/// The component of NVIDIA's wheels that holds a library: `cuda-runtime` for `libcudart`.
pub fn wheel_component(stem: &str) -> Option<String> {
    Some(match stem.strip_prefix("lib")? {
        "cudart" => "cuda-runtime".to_owned(),
        "cublasLt" => "cublas".to_owned(),
        "nvvm" => "cuda-nvcc".to_owned(),
        name @ ("nvrtc" | "cupti") => format!("cuda-{name}"),
        name if name.starts_with("cudnn") => "cudnn".to_owned(),
        name => name.to_ascii_lowercase(),
    })
}

/// From CUDA 13 the names have no suffix, but for the libraries that are released on their own.
pub fn wheel_name(component: &str, cuda: u32) -> String {
    match cuda {
        13.. if component == "cuda-nvcc" => "nvidia-nvvm".to_owned(),
        13.. if !RELEASED_APART.contains(&component) => format!("nvidia-{component}"),
        _ => format!("nvidia-{component}-cu{cuda}"),
    }
}

/// Their wheels for different majors of CUDA hold the same files.
pub const RELEASED_APART: &[&str] = &["cudnn", "nccl", "cusparselt", "nvshmem"];

/// PyTorch's builds, the newest first: the CUDA release, and the oldest and newest GPU.
pub const TORCH_BUILDS: &[((u32, u32), u32, u32)] =
    &[((13, 0), 75, 129), ((12, 8), 75, 129), ((12, 6), 50, 90), ((11, 8), 37, 90)];
