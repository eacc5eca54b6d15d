//! On a machine that has NVIDIA's driver or a toolkit, the doctor would find those beside the fakes.
//! There, this tier starts itself again in a mount namespace that hides them.

use std::os::unix::process::CommandExt;
use std::process::Command;

const MARK: &str = "CUDA_DOCTOR_TESTS_ISOLATED";

/// Runs before the harness starts any thread.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = isolate;

extern "C" fn isolate() {
    let is_cached =
        std::fs::read("/etc/ld.so.cache").is_ok_and(|it| memchr::memmem::find(&it, b"libcuda").is_some());
    let is_installed =
        ["/proc/driver/nvidia", "/usr/local/cuda"].iter().any(|it| std::path::Path::new(it).exists());
    if !(is_cached || is_installed) || std::env::var_os(MARK).is_some() {
        return;
    }
    let hiding = || {
        let mut unshare = Command::new("unshare");
        unshare.args(
            ["--map-current-user", "--keep-caps"].iter().filter(|_| !rustix::process::geteuid().is_root()),
        );
        unshare
            .args(["--mount", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/hide_nvidia.sh")])
            .env(MARK, "1");
        unshare
    };
    if hiding().arg("true").status().is_ok_and(|it| it.success()) {
        let _ = hiding().args(std::env::args_os()).exec();
    }
    eprintln!(
        "This machine's own CUDA could not be hidden, so some tests will fail. Run them as root, or allow user namespaces."
    );
}
