//! `inspect`, and the check's look at Python and the compiler, on files built by the C compiler.

use crate::support::{Outcome, Scene, succeed};
use std::process::Command;

/// A container for each list of (kind, architecture), as C source.
fn device_code(containers: &[&[(u8, u8)]]) -> String {
    let container = |entries: &&[(u8, u8)]| {
        let body = entries.iter().flat_map(|(kind, sm)| {
            let mut entry = [0; 80];
            (entry[0], entry[4], entry[8], entry[24], entry[26], entry[28]) = (*kind, 64, 16, 7, 8, *sm);
            entry[64..].copy_from_slice(b"\x7fELF.text.kernel");
            entry
        });
        [
            &[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0][..],
            &(entries.len() as u64 * 80).to_le_bytes(),
            &body.collect::<Vec<u8>>(),
        ]
        .concat()
    };
    let bytes = format!("{:?}", containers.iter().flat_map(container).collect::<Vec<u8>>());
    format!(
        "__attribute__((section(\".nv_fatbin\"), used)) const unsigned char code[] = {{{}}};\n",
        bytes.trim_matches(['[', ']'])
    )
}

const CUBIN: u8 = 2;
const PTX: u8 = 1;
pub const SITE: &str = "venv/lib/python3.12/site-packages";

impl Scene {
    pub fn build(&self, name: &str, source: &str, flags: &[&str]) -> String {
        let (source, output) = (self.file("source.c", source), self.file(name, ""));
        succeed(Command::new("cc").args([&source, "-Wl,--no-as-needed", "-o", &output]).args(flags));
        output
    }

    pub fn library(&self, name: &str, source: &str, flags: &[&str]) -> String {
        let soname = format!("-Wl,-soname,{}", name.rsplit('/').next().unwrap());
        self.build(name, source, &[&["-shared", "-fPIC", &soname], flags].concat())
    }

    /// Its interpreter leaves a trace if it is ever run.
    pub fn venv(&self, packages: &[&str]) -> String {
        self.program("venv/bin/python3", &format!(": > {}", self.path("python-was-run")));
        self.file("venv/pyvenv.cfg", "version = 3.12.1\r\ninclude-system-site-packages = false\n");
        packages.iter().for_each(|it| drop(self.file(&format!("{SITE}/{it}.dist-info/INSTALLER"), "pip\n")));
        self.path("venv")
    }

    pub fn inspect(&self, path: &str, flags: &[&str]) -> Outcome {
        self.check(&[&["inspect", path], flags].concat())
    }
}

#[test]
fn the_verdict_follows_the_gpu_and_the_driver() {
    let scene = Scene::new();
    let program = scene.build("program", &(device_code(&[&[(CUBIN, 80), (PTX, 80)]]) + "int main() {}"), &[]);
    for (gpu, driver, outcome, summary) in [
        ("8.9", "535", "runs-natively", "0 skipped"),
        ("H100", "570.26", "runs-after-jit", "0 skipped"),
        ("sm_90", "535.104.05", "will-not-run", "1 skipped ptx-too-new"),
        ("T4", "580", "will-not-run", "1 skipped no-code-for-gpu"),
    ] {
        let seen = scene.inspect(&program, &["--gpu", gpu, "--driver", driver]);
        assert_eq!(seen.is(summary).json()["predictions"][0]["outcome"], outcome);
    }
    scene
        .inspect(&program, &["--gpu", "T4"])
        .says("-gencode arch=compute_75,code=sm_75")
        .says("older than all");
    let needs = scene.run(&["inspect", &program]);
    assert!(
        needs.code == 0
            && needs.stdout.contains("A100, RTX 30 and RTX 40 natively")
            && needs.stdout.contains("570 or later for its PTX"),
        "{}",
        needs.stdout
    );
}

#[test]
fn some_kernels_for_one_architecture_are_no_fault() {
    let scene = Scene::new();
    let library =
        scene.library("libmine.so", &device_code(&[&[(CUBIN, 80), (CUBIN, 90)], &[(CUBIN, 80)]]), &[]);
    scene.inspect(&library, &["--gpu", "9.0"]).is("0 skipped").says("some-kernels-lack-code");
}

#[test]
fn a_file_that_is_no_program_gets_one_line() {
    let scene = Scene::new();
    let whole = std::fs::read(scene.build("whole", &(device_code(&[&[(CUBIN, 80)]]) + "int main() {}"), &[]))
        .unwrap();
    let mut foreign = whole.clone();
    foreign[18] = 21;
    let at = whole.windows(4).position(|it| it == [0x50, 0xed, 0x55, 0xba]).unwrap();
    let mut damaged = whole.clone();
    damaged[at + 12] = 0xff;
    succeed(Command::new("mkfifo").arg(scene.path("fifo")));
    for (path, reason) in [
        (scene.file("cut", &whole[..whole.len() - 100]), "is truncated"),
        (scene.file("foreign", foreign), "is for another processor"),
        (scene.file("damaged", damaged), "has damaged or unknown device code"),
        (scene.file("notes", "hello"), "is not a Linux program"),
        (scene.program("script", ""), "is a script"),
        (scene.directory("folder"), "is a directory"),
        (scene.path("fifo"), "is not a regular file"),
        (scene.path("absent"), "does not exist"),
    ] {
        let seen = scene.run(&["inspect", "-q", &path]);
        assert!(
            seen.code == 2
                && seen.stdout.starts_with(&format!("{path} {reason}"))
                && seen.stdout.lines().count() == 1,
            "{}",
            seen.stdout
        );
    }
    scene.inspect("absent", &[]).is("2 skipped file-not-inspected");
}

#[test]
fn each_cubin_in_a_folder_is_judged() {
    let scene = Scene::new();
    for name in ["sm_80.cubin", "sm_90.cubin"] {
        scene
            .copy(&format!("kernels/{name}"), format!("{}/probes/canary/built/{name}", crate::support::ROOT));
    }
    let outcome = scene.inspect(&scene.path("kernels"), &["--gpu", "H100"]);
    outcome.is("1 skipped no-code-for-gpu").says("sm_80.cubin");
    assert_eq!(outcome.json()["predictions"].as_array().unwrap().len(), 2);

    // A library beside them picks its own.
    scene.library(
        "kernels/libpicker.so",
        "",
        &[&format!("{}/libcuda.so.1", scene.driver("driver", "580.65.06", 13000))],
    );
    let beside = scene.inspect(&scene.path("kernels"), &["--gpu", "H100"]);
    assert_eq!(beside.code, 0);
    assert!(beside.stdout.contains("libpicker.so") && !beside.stdout.contains(".cubin"));
}

#[test]
fn a_program_that_does_not_load_is_explained_by_run_too() {
    let mut scene = Scene::with_fake_gpu();
    let runtime = scene.toolkit("other", 12090) + "/lib64";
    let program = scene.build("program", "int main() {}", &[&format!("{runtime}/libcudart.so.12")]);
    scene
        .inspect(&program, &["--gpu", "9.0"])
        .is("1 skipped library-missing")
        .says("libcudart.so.12: not found");
    scene.set("CUDA_HOME", scene.path("other")).run(&["run", "-o", "run.json", &program]);
    let report = std::fs::read_to_string(scene.path("run.json")).unwrap();
    Outcome { code: 127, stdout: report, stderr: String::new() }
        .is("127 skipped library-missing")
        .says(&format!("Add {runtime} to"));
    scene
        .prepend("LD_LIBRARY_PATH", &runtime)
        .inspect(&program, &["--gpu", "9.0", "--driver", "470.82"])
        .is("1 skipped program-needs-newer-driver");
}

/// PyTorch with NCCL from a wheel. `tags` chooses between RUNPATH and RPATH.
pub fn install_torch(scene: &Scene, tags: &str) -> String {
    let nccl =
        scene.library(&format!("{SITE}/nvidia/nccl/lib/libnccl.so.2"), "void ncclCommRegister() {}", &[]);
    let source = device_code(&[&[(CUBIN, 90)]]) + "void ncclCommRegister(); void f() { ncclCommRegister(); }";
    scene.library(
        &format!("{SITE}/torch/lib/libtorch_cuda.so"),
        &source,
        &[&nccl, &format!("-Wl,{tags},-rpath,$ORIGIN/../../nvidia/nccl/lib")],
    );
    scene.venv(&["torch-2.5.1", "nvidia_nccl_cu12-2.21.5"])
}

#[test]
fn the_check_reads_the_python_on_path_and_fix_cures_it() {
    let mut scene = Scene::with_fake_gpu();
    let venv = install_torch(&scene, "--enable-new-dtags");
    scene.prepend("PATH", format!("{venv}/bin")).check(&[]).is("0 proven");
    scene.library("old/libnccl.so.2", "void ncclBroadcast() {}", &[]);
    scene.file("home/.bashrc", format!("export LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH\n", scene.path("old")));
    let healthy = scene.get("LD_LIBRARY_PATH");
    scene.prepend("LD_LIBRARY_PATH", scene.path("old"));
    scene
        .check(&[])
        .is("0 proven library-symbol-missing:launch")
        .says("undefined symbol: ncclCommRegister")
        .says(".bashrc:1");
    assert_eq!(scene.run(&["fix", "--shell", "bash"]).stdout, format!("export LD_LIBRARY_PATH={healthy};\n"));
    scene.inspect(&venv, &["--gpu", "9.0"]).is("1 skipped library-symbol-missing");
    // An RPATH outranks the library path.
    install_torch(&scene, "--disable-new-dtags");
    scene.check(&[]).is("0 proven");
    assert!(!std::path::Path::new(&scene.path("python-was-run")).exists());
}

#[test]
fn what_a_framework_loads_by_full_path_cannot_be_shadowed() {
    let mut scene = Scene::new();
    let venv = scene.venv(&["jax_cuda12_pjrt-0.6.0", "nvidia_cudnn_cu12-9.8.0.87"]);
    for name in
        ["cudart.so.12", "cublas.so.12", "cufft.so.11", "cusolver.so.11", "cusparse.so.12", "cudnn.so.9"]
    {
        scene.library(&format!("{SITE}/nvidia/all/lib/lib{name}"), "", &[]);
    }
    scene.library(
        &format!("{SITE}/jax_plugins/xla_cuda12/xla_cuda_plugin.so"),
        "",
        &["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvidia/all/lib"],
    );
    scene.link(
        "old/libcudnn.so.9",
        scene.copy("old/libcudnn.so.9.1.0", scene.path(&format!("{SITE}/nvidia/all/lib/libcudnn.so.9"))),
    );
    scene
        .set("LD_LIBRARY_PATH", scene.path("old"))
        .inspect(&venv, &[])
        .is("0 skipped library-family-mixed")
        .says("cuDNN 9.1 hides the 9.8");
    scene.file(
        &format!("{SITE}/jax_plugins/xla_cuda12/__init__.py"),
        "  _load(\"cudnn\", [\"libcudnn.so.9\"])\n",
    );
    scene.inspect(&venv, &[]).is("0 skipped");
}

#[test]
fn packages_that_hold_no_cuda_or_hide_each_other() {
    let mut scene = Scene::new();
    let venv = scene.venv(&["torch-2.5.1", "onnxruntime-1.20.0"]);
    scene
        .inspect(&venv, &["--gpu", "H100", "--driver", "550"])
        .is("1 skipped framework-cpu-only framework-cpu-only")
        .says("whl/cu124");
    install_torch(&scene, "--enable-new-dtags");
    scene.venv(&["nvidia_cublas_cu12-12.4", "nvidia_cublas-13.0"]);
    scene.file("home/.local/lib/python3.12/site-packages/nvidia_nccl_cu12-2.18.1.dist-info/INSTALLER", "");
    scene.inspect(&venv, &["--gpu", "H100"]).is("0 skipped");
    scene.venv(&["nvidia_nccl_cu11-2.21.5"]);
    scene.inspect(&venv, &["--gpu", "H100"]).is("0 skipped wheels-overwrite-each-other");

    // Without its configuration it is a Python like a module's, which reads the user's packages first.
    std::fs::remove_dir_all(scene.path(&format!("{SITE}/nvidia_nccl_cu11-2.21.5.dist-info"))).unwrap();
    std::fs::remove_file(scene.path("venv/pyvenv.cfg")).unwrap();
    scene
        .inspect(&venv, &["--gpu", "H100"])
        .is("0 skipped user-packages-shadow")
        .says("export PYTHONNOUSERSITE=1");
    scene.set("PYTHONNOUSERSITE", "1").inspect(&venv, &["--gpu", "H100"]).is("0 skipped");
}

#[test]
fn a_host_compiler_that_nvcc_refuses_is_replaced_by_one_that_it_accepts() {
    let mut scene = Scene::with_fake_gpu();
    scene.file("cuda-13.0/include/crt/host_config.h", "#if __GNUC__ > 95\n");
    scene.link("bin/gcc", scene.program("bin/gcc-95", ""));
    scene.prepend("PATH", scene.path("cuda-13.0/bin")).check(&[]).is("0 proven");
    scene.link("bin/gcc", scene.program("bin/gcc-96", ""));
    let older = scene.program("bin/g++-95", "");
    scene.check(&[]).is("0 proven host-compiler-too-new:launch").says(&format!("-ccbin {older}"));
    scene.set("NVCC_APPEND_FLAGS", "--allow-unsupported-compiler").check(&[]).is("0 proven");
    assert!(!std::path::Path::new(&scene.path("nvcc-was-run")).exists());
}

#[test]
fn nvidias_libraries_do_not_vouch_for_the_programs_own() {
    let mut scene = Scene::new();
    let [own, nvidias] = [("libmine.so", 80), ("libcublas.so.12", 90)]
        .map(|(name, sm)| scene.library(name, &device_code(&[&[(CUBIN, sm)]]), &[]));
    let program = scene.build("program", "int main() {}", &[&own, &nvidias]);
    scene
        .set("LD_LIBRARY_PATH", scene.path(""))
        .inspect(&program, &["--gpu", "H100"])
        .is("1 skipped no-code-for-gpu")
        .says("libmine.so, which program loads");
    scene.inspect(&program, &["--gpu", "A100"]).is("0 skipped no-code-for-gpu");
}
