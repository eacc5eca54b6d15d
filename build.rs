//! Compiles the two libraries that `run` puts into a program, for the binary to embed.
//! They have no manifest, since `cargo package` would drop a folder that had one.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=probes/tracer");
    println!("cargo::rerun-if-changed=probes/audit");
    compile("tracer", &[]);
    // It runs inside the loader, where no other library can be relied on.
    compile("audit", &["-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,--no-undefined"]);
}

fn compile(name: &str, flags: &[&str]) {
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    // Under `cargo clippy` the wrapper is clippy, so these sources are linted too.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut words = wrapper.into_iter().chain([variable("RUSTC")]);
    let mut rustc = Command::new(words.next().unwrap_or_default());
    rustc.args(words).arg(format!("probes/{name}/lib.rs")).arg("--target").arg(variable("TARGET"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--crate-name", name]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Cforce-unwind-tables"]);
    rustc.arg("-Wclippy::undocumented_unsafe_blocks").args(flags);
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", Path::new(&linker).display()));
    }
    rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join(format!("{name}.so")));
    assert!(rustc.status().is_ok_and(|status| status.success()), "cannot compile probes/{name}");
}
