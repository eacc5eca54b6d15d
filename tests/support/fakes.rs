//! Builds the C libraries in `tests/fakes`, and lays them out as NVIDIA does.

use super::{ROOT, Scene, succeed};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

/// Compiles `source` once for each test run and set of flags.
pub fn compiled(source: &str, label: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("fakes");
    let output = directory.join(label);
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if built.insert(label.to_owned()) {
        std::fs::create_dir_all(&directory).unwrap();
        // Other test processes may be using the last build, so it is replaced in one step.
        let private = tempfile::tempdir_in(&directory).unwrap();
        let kernel = ["canary", "deep"]
            .map(|it| std::fs::read_to_string(format!("{ROOT}/probes/canary/{it}.cu")).unwrap())
            .concat();
        std::fs::write(private.path().join("canary.inc"), kernel.replace("extern \"C\"", "static")).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-I"]).arg(private.path()).arg(format!("{ROOT}/tests/fakes/{source}")).args(flags);
        succeed(cc.args(["-ldl", "-lm", "-o"]).arg(private.path().join("built")));
        std::fs::rename(private.path().join("built"), &output).unwrap();
    }
    output
}

pub fn library(stem: &str, soname: &str, driver: &str, cuda: u32) -> PathBuf {
    let flags = [format!("-DDRIVER=\"{driver}\""), format!("-DCUDA={cuda}"), format!("-Wl,-soname,{soname}")];
    compiled(
        &format!("{stem}.c"),
        &format!("{soname}-{driver}-{cuda}"),
        &["-shared", "-fPIC", &flags[0], &flags[1], &flags[2]],
    )
}

impl Scene {
    fn install(&self, directory: &str, stem: &str, major: u32, version: &str, cuda: u32) {
        let soname = format!("{stem}.so.{major}");
        self.copy(&format!("{directory}/{stem}.so.{version}"), library(stem, &soname, version, cuda));
        self.link(&format!("{directory}/{soname}"), format!("{stem}.so.{version}"));
    }

    /// libcuda alone, as in a compat package. Only 580.65.06 starts.
    pub fn compat(&self, directory: &str, version: &str, cuda: u32) -> String {
        self.install(directory, "libcuda", 1, version, cuda);
        self.path(directory)
    }

    /// Only its name and version count: the fake libcuda never opens it.
    pub fn ptx_compiler(&self, directory: &str, version: &str) {
        let name = "libnvidia-ptxjitcompiler.so";
        self.copy(
            &format!("{directory}/{name}.{version}"),
            library("libcudart", &format!("{name}.1"), version, 0),
        );
        self.link(&format!("{directory}/{name}.1"), format!("{name}.{version}"));
    }

    /// `code` is as NCCL gives its version.
    pub fn nccl(&self, directory: &str, code: u32) -> String {
        self.install(directory, "libnccl", 2, &format!("2.{}.{}", code / 100 % 100, code % 100), code);
        self.path(directory)
    }

    pub fn driver(&self, directory: &str, version: &str, cuda: u32) -> String {
        self.install(directory, "libnvidia-ml", 1, version, cuda);
        self.compat(directory, version, cuda)
    }

    /// A toolkit's root. Its nvcc leaves a trace if it is ever run.
    pub fn toolkit(&self, root: &str, cuda: u32) -> String {
        let release = format!("{}.{}", cuda / 1000, cuda % 1000 / 10);
        self.install(&format!("{root}/lib64"), "libcudart", cuda / 1000, &format!("{release}.1"), cuda);
        self.file(&format!("{root}/version.json"), format!(r#"{{"cuda": {{"version": "{release}.1"}}}}"#));
        self.program(&format!("{root}/bin/nvcc"), &format!(": > {}", self.path("nvcc-was-run")));
        self.path(root)
    }
}
