//! Libraries and files that hang, crash, print or lie.

use crate::support::{DOCTOR, Scene, succeed};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

fn with_fault(fault: &str) -> Scene {
    let mut scene = Scene::with_fake_gpu();
    scene.set("FAKE_FAULTS", fault);
    scene
}

/// The live processes that have this scene's variables.
pub fn survivors(scene: &Scene) -> usize {
    let home = format!("HOME={}", scene.get("HOME"));
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| std::fs::read(it.ok()?.path().join("environ")).ok());
    environments.filter(|it| String::from_utf8_lossy(it).contains(&home)).count()
}

/// A killed process takes a moment to go.
pub fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..500).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        condition()
    })
}

#[test]
fn each_becomes_a_finding_that_names_the_step() {
    for (fault, summary, step) in [
        ("hang-init", "1 skipped driver-hang", "cuInit"),
        ("crash-init", "1 skipped driver-crash", "cuInit crashed with SIGABRT"),
        ("exit-init", "1 skipped driver-crash", "cuInit ended the process"),
        ("crash-runtime", "1 failed driver-crash", "the runtime crashes in cudaGetDeviceCount"),
        ("lie-count", "1 skipped driver-implausible-answer", "cuDeviceGetCount"),
        ("lie-alloc", "1 failed driver-implausible-answer", "a null address"),
        ("print-init", "0 proven", "a library printed text during cuInit"),
        ("hang-nvml", "0 proven nvml-unusable", "nvmlInit did not return"),
        ("crash-ecc", "0 proven nvml-unusable", "nvmlDeviceGetTotalEccErrors crashed"),
    ] {
        let scene = with_fault(fault);
        scene.check(&["--timeout", "3"]).is(summary).says(step);
        assert!(eventually(|| survivors(&scene) == 0), "{fault} left a process");
    }
}

#[test]
fn an_unexplained_code_is_admitted_to_be_so() {
    Scene::with_fake_gpu()
        .set("FAKE_INIT", "4242")
        .check(&[])
        .is("1 skipped driver-init-failed")
        .says("not established")
        .says("4242");
}

#[test]
fn a_deadline_too_short_to_judge_is_no_verdict() {
    let outcome = with_fault("hang-init").check(&["--timeout", "0.01"]);
    assert_eq!(
        (outcome.code, outcome.says("check-incomplete").json()["verdict"].as_str()),
        (2, Some("unknown"))
    );
}

#[test]
fn interrupting_the_doctor_ends_its_children() {
    let scene = with_fault("hang-init");
    let mut doctor = scene.command(DOCTOR, &[]).spawn().unwrap();
    assert!(eventually(|| survivors(&scene) >= 3));
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", doctor.id())]));
    assert!(!doctor.wait().unwrap().success());
    assert!(eventually(|| survivors(&scene) == 0));
}

#[test]
fn a_fifo_named_libcuda_is_diagnosed_and_fixed() {
    let mut scene = Scene::with_fake_gpu();
    let directory = scene.directory("pipe");
    succeed(Command::new("mkfifo").arg(scene.path("pipe/libcuda.so.1")));
    scene
        .prepend("LD_LIBRARY_PATH", directory)
        .check(&[])
        .is("1 skipped driver-library-broken:launch")
        .says("a FIFO");
}

#[test]
fn odd_path_entries_are_a_note() {
    let mut scene = Scene::with_fake_gpu();
    succeed(Command::new("mkfifo").arg(scene.path("fifo")));
    let entries = [scene.link("loop", "loop"), scene.path("fifo")];
    scene
        .prepend("PATH", entries.join(":"))
        .check(&[])
        .is("0 proven")
        .says("path-unreadable")
        .says("is a loop of links")
        .says("is not a directory");
}

#[test]
fn bytes_that_are_not_utf8_survive_to_the_fix() {
    let mut scene = Scene::with_fake_gpu();
    let odd = [scene.path("caf").as_bytes(), b"\xe9\x1b[2J"].concat();
    std::fs::rename(scene.compat("old", "535.54.03", 12020), OsStr::from_bytes(&odd)).unwrap();
    scene
        .prepend("LD_LIBRARY_PATH", OsStr::from_bytes(b"/kept\xff"))
        .prepend("LD_LIBRARY_PATH", OsStr::from_bytes(&odd));
    scene.check(&[]).is("1 skipped driver-shadowed:launch").says(r"caf\xe9\u{1b}[2J");
    assert!(!scene.run(&[]).stdout.contains('\x1b'));
    let script = scene.command(DOCTOR, &["fix", "--shell", "bash"]).output().unwrap().stdout;
    assert!(script.starts_with(b"export LD_LIBRARY_PATH='/kept\xff:"));
}
