//! What `run` does around a program. Tracing itself needs a GPU: see `tests/gpu/programs.sh`.

use crate::misbehaviour::eventually;
use crate::support::{DOCTOR, Outcome, Scene, fakes, succeed};
use std::path::Path;
use std::process::Command;

/// The outcome with the report in place of the program's output.
pub fn reported(scene: &Scene, command: &[&str]) -> Outcome {
    let outcome = scene.run(&[&["run", "--json", "-o", "report.json", "--"], command].concat());
    Outcome {
        stdout: std::fs::read_to_string(scene.path("report.json")).unwrap_or(outcome.stdout),
        ..outcome
    }
}

#[test]
fn the_program_keeps_its_arguments_streams_and_status() {
    let mut scene = Scene::new();
    let (temporary, input) = (scene.directory("tmp"), scene.file("input", "in\n"));
    let script = r#"read line; printf '%s|' "$line" "$@"; echo err >&2; exit 7"#;
    let mut command = scene
        .set("TMPDIR", &temporary)
        .command(DOCTOR, &["run", "/bin/sh", "-c", script, "sh", "a b", "--json", ""]);
    let outcome = Outcome::of(command.stdin(std::fs::File::open(input).unwrap()));
    assert_eq!((outcome.code, &*outcome.stdout), (7, "in|a b|--json||"));
    assert!(
        outcome.stderr.starts_with("err\nnote[run-not-observed]")
            && outcome.stderr.ends_with("The program exited 7.\n")
    );
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
    assert_eq!(scene.run(&["run", "/bin/sh", "-c", "kill -USR1 $$"]).code, 138);
    let absent = scene.run(&["run", "./absent"]);
    assert!(absent.code == 2 && absent.stderr.contains("cannot run ./absent"));
}

#[test]
fn a_signal_to_the_doctor_reaches_the_program() {
    let scene = Scene::new();
    let script = "trap 'exit 9' TERM; : > ready; while :; do /bin/sleep 0.05; done";
    let mut doctor =
        scene.command(DOCTOR, &["run", "-q", "-o", "/dev/null", "/bin/sh", "-c", script]).spawn().unwrap();
    assert!(eventually(|| Path::new(&scene.path("ready")).exists()));
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", doctor.id())]));
    assert_eq!(doctor.wait().unwrap().code(), Some(9));
}

#[test]
fn a_driver_hidden_by_a_launcher_is_diagnosed_in_the_programs_environment() {
    let scene = Scene::with_fake_gpu();
    let old = scene.compat("old", "535.54.03", 12020);
    let program = fakes::compiled("uses_driver.c", "uses-driver", &[]);
    let launcher = scene
        .program("launch", &format!("export LD_LIBRARY_PATH={old}:$LD_LIBRARY_PATH\n{}", program.display()));
    scene.check(&[]).is("0 proven");
    reported(&scene, &[&launcher]).is("1 skipped driver-shadowed:launch").says(&old);
}

#[test]
fn a_run_that_was_not_seen_is_never_healthy() {
    let mut scene = Scene::with_fake_gpu();
    let program = fakes::compiled("uses_driver.c", "uses-driver", &[]);
    let program = program.to_str().unwrap();
    let verdict = |outcome: &Outcome| outcome.is("0 skipped").json()["verdict"].clone();
    assert_eq!(
        verdict(reported(&scene, &["/usr/bin/env", "-i", program]).says("never asked for libcuda")),
        "unknown"
    );
    assert_eq!(verdict(reported(&scene, &[program]).says("not seen to use it")), "unknown");
    scene.set("CUDA_INJECTION64_PATH", "/their/profiler.so");
    assert_eq!(verdict(reported(&scene, &[program]).says("stepped aside")), "unknown");
    assert_eq!(
        scene.run(&["run", "/bin/sh", "-c", "echo $CUDA_INJECTION64_PATH"]).stdout,
        "/their/profiler.so\n"
    );
}

#[test]
fn a_library_with_much_thread_local_storage_still_loads() {
    let scene = Scene::new();
    let source = scene.file("tls.c", "__thread char held[8000] __attribute__((tls_model(\"initial-exec\"))); int main(void) { return held[5]; }");
    let library = scene.path("libtls.so");
    succeed(Command::new("cc").args(["-shared", "-fPIC", &source, "-o", &library]));
    succeed(Command::new("cc").args([&library, "-o", &scene.path("program")]));
    let outcome = scene.run(&["run", "./program"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}
