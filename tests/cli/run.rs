//! What `run` does around a program. Tracing itself needs a GPU: see `tests/gpu/programs.sh`.

use crate::misbehaviour::eventually;
use crate::support::{DOCTOR, Outcome, Scene, fakes, succeed};
use std::os::unix::process::{CommandExt, ExitStatusExt};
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

#[test]
fn the_doctor_dies_as_the_program_did_after_its_report() {
    let scene = Scene::new();
    for (name, number) in [("INT", 2), ("SEGV", 11), ("KILL", 9)] {
        let script = format!("ulimit -c 0; kill -{name} $$");
        let output = scene.command(DOCTOR, &["run", "/bin/sh", "-c", &script]).output().unwrap();
        assert_eq!((output.status.signal(), output.status.core_dumped()), (Some(number), false));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("ended by SIG{name}")));
    }
}

fn with_signals(setup: &str) -> String {
    format!("'{}' {setup}", fakes::compiled("with_signals.c", "with-signals", &[]).display())
}

#[test]
fn each_signal_arrives_once_whoever_else_was_sent_it() {
    let scene = Scene::new();
    // A real-time signal is queued, so a second one cannot merge with the first.
    let counter = scene.build(
        "program",
        r#"#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        volatile int count;
        void add(int signal) { count++; }
        int main(void) {
            for (int number = 1; number <= 64; number++) signal(number, add);
            sigset_t none = {0};
            sigprocmask(SIG_SETMASK, &none, NULL);
            fclose(fopen("ready", "w"));
            for (int turn = 0; !count && turn < 5000; turn++) usleep(1000);
            for (int turn = 0; turn < 30; turn++) usleep(10000);
            return count;
        }"#,
        &[],
    );
    let arrivals = |setup: &str, signal: &str, whom: &str| {
        let script = format!(r#"exec {} "$0" run -q -o /dev/null "$1""#, with_signals(setup));
        let mut doctor =
            scene.command("/bin/sh", &["-c", &script, DOCTOR, &counter]).process_group(0).spawn().unwrap();
        assert!(eventually(|| std::fs::remove_file(scene.path("ready")).is_ok()));
        succeed(Command::new("sh").args(["-c", &format!("kill -{signal} {whom}{}", doctor.id())]));
        doctor.wait().unwrap().code()
    };
    for whom in ["-", ""] {
        for signal in ["TERM", "40", "XCPU", "PIPE", "SEGV", "BUS", "ILL", "FPE", "SYS", "16", "CHLD"] {
            assert_eq!(arrivals("", signal, whom), Some(1), "{signal} to {whom}PID");
        }
        assert_eq!(arrivals("i1", "HUP", whom), Some(1), "an ignored HUP to {whom}PID");
        assert_eq!(arrivals("b15", "TERM", whom), Some(1), "a blocked TERM to {whom}PID");
    }
}

#[test]
fn what_the_caller_ignored_blocked_or_closed_stays_so() {
    let scene = Scene::new();
    let look = scene.build(
        "look",
        r#"#include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        int main(void) {
            sigset_t blocked;
            sigprocmask(SIG_BLOCK, NULL, &blocked);
            for (int number = 1; number <= 64; number++) {
                if (signal(number, SIG_DFL) == SIG_IGN) printf("ignored %d, ", number);
                if (sigismember(&blocked, number) == 1) printf("blocked %d, ", number);
            }
            for (int stream = 0; stream < 3; stream++)
                if (fcntl(stream, F_GETFD) < 0) printf("closed %d, ", stream);
        }"#,
        &[],
    );
    // Under the limit, the tracer cannot be written and the program runs untraced.
    for (limit, doctor) in [("unlimited", ""), ("unlimited", r#""$0" run"#), ("8", r#""$0" run"#)] {
        let signals = with_signals("i1 i13 i17 i22 i40 b12");
        let script = format!(r#"ulimit -f {limit}; exec {signals} {doctor} "$1" <&- 2>&-"#);
        assert_eq!(
            Outcome::of(&mut scene.command("/bin/sh", &["-c", &script, DOCTOR, &look])).stdout,
            "ignored 1, blocked 12, ignored 13, ignored 17, ignored 22, ignored 40, closed 0, closed 2, ",
            "{script}"
        );
    }
}

#[test]
fn a_signal_for_the_programs_parent_reaches_the_caller() {
    for then in ["/bin/sleep 0.3", ":"] {
        let script = format!(
            r#"trap 'echo caller' USR1; "$0" run /bin/sh -c 'kill -USR1 $PPID; {then}; echo program'"#
        );
        let outcome =
            Outcome::of(&mut Scene::new().command("/bin/sh", &["-c", &format!("{script}; echo $?"), DOCTOR]));
        assert_eq!(outcome.stdout, "program\ncaller\n0\n");
    }
}

#[test]
fn a_queued_signal_keeps_its_value() {
    let scene = Scene::new();
    let program = scene.build(
        "program",
        r#"#include <signal.h>
        #include <unistd.h>
        void leave(int signal, siginfo_t *info, void *context) { _exit(info->si_value.sival_int); }
        int main(void) {
            pid_t doctor = getppid();
            sigaction(40, &(struct sigaction){.sa_sigaction = leave, .sa_flags = SA_SIGINFO}, 0);
            return fork() ? sleep(5) : sigqueue(doctor, 40, (union sigval){77});
        }"#,
        &[],
    );
    assert_eq!(scene.run(&["run", &program]).code, 77);
}

#[test]
fn a_signal_that_the_caller_ignores_does_not_count_as_the_jobs_end() {
    let script = r#"trap '' HUP; exec "$0" run --json -o /dev/stdout /bin/sh -c '(kill -HUP $PPID) & wait; /bin/sleep 0.2'"#;
    let outcome = Outcome::of(&mut Scene::new().command("/bin/sh", &["-c", script, DOCTOR]));
    assert_eq!((outcome.code, &outcome.json()["facts"]["run"]["was_interrupted"]), (0, &false.into()));
}

#[test]
fn a_job_that_was_ended_starts_no_check() {
    let scene = Scene::with_fake_gpu();
    let program = fakes::compiled("uses_driver.c", "uses-driver", &[]);
    let checked = |signal: &str| {
        let script = format!("ulimit -c 0; {}; kill -{signal} $$", program.display());
        reported(&scene, &["/bin/sh", "-c", &script]).json()["facts"]["run"]["machine_checked"] == true
    };
    assert_eq!((checked("TERM"), checked("SEGV")), (false, true));
}

#[test]
fn sanitizers_and_the_smallest_threads_start() {
    let scene = Scene::new();
    let source = r#"#include <pthread.h>
        #include <stdio.h>
        void *rest(void *it) { return it; }
        int main(int count, char **words) {
            pthread_attr_t small;
            pthread_t thread;
            pthread_attr_init(&small), pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
            printf("%d %s %d", count, words[2], pthread_create(&thread, &small, rest, 0));
            return pthread_join(thread, 0);
        }"#;
    let huge = scene.library("libhuge.so", "__thread char held[900000] __attribute__((tls_model(\"initial-exec\"))); int first(void) { return *held; }", &[]);
    let rpath = format!("-Wl,-rpath,{}", scene.path(""));
    let of_sanitizer = source.replace("PTHREAD_STACK_MIN", "4 << 20");
    for (source, flag) in [(source, "-O"), (&of_sanitizer, &huge)] {
        let program = scene.build("program", source, &["-pthread", "-include", "limits.h", &rpath, flag]);
        let outcome = scene.run(&["run", &program, "", "b c"]);
        assert_eq!((outcome.code, &*outcome.stdout), (0, "3 b c 0"), "{}", outcome.stderr);
    }
}

#[test]
fn a_child_out_of_sight_is_named_and_a_late_one_is_left_in_peace() {
    let mut scene = Scene::with_fake_gpu();
    let temporary = scene.directory("tmp");
    scene.set("TMPDIR", &temporary);
    let source = "#include <dlfcn.h>\n#include <unistd.h>\nint main(void) { return !dlopen(\"libcuda.so.1\", RTLD_NOW) || sleep(2); }";
    let program = scene.build("program", source, &["-ldl"]);
    let cleared = r#"/usr/bin/env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$0""#;
    reported(&scene, &["/bin/sh", "-c", cleared, &program]).says("not traced").says(&program);

    let late = "(while [ ! -e go ]; do /bin/sleep 0.1; done; /bin/mv go done) >late.log 2>&1 &";
    reported(&scene, &["/bin/sh", "-c", late]).says("still running");
    scene.file("go", "");
    assert!(eventually(|| Path::new(&scene.path("done")).exists()));
    assert_eq!(std::fs::read_to_string(scene.path("late.log")).unwrap(), "");
    assert!(eventually(|| std::fs::read_dir(&temporary).unwrap().count() == 0));
}

#[test]
fn ranks_that_share_a_file_all_stand_in_it_and_the_next_job_replaces_them() {
    let mut scene = Scene::new();
    let statuses = |scene: &Scene| {
        let text = std::fs::read_to_string(scene.path("report.json")).unwrap();
        let reports = serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>();
        let mut statuses: Vec<i64> =
            reports.map(|it| it.unwrap()["facts"]["run"]["status"].as_i64().unwrap()).collect();
        statuses.sort();
        statuses
    };
    let meet =
        r#": >"up$0"; while [ ! -e up0 ] || [ ! -e up1 ] || [ ! -e up2 ]; do /bin/sleep 0.02; done; exit $0"#;
    std::thread::scope(|scope| {
        for status in ["0", "1", "2"] {
            let scene = &scene;
            scope.spawn(move || reported(scene, &["/bin/sh", "-c", meet, status]));
        }
    });
    assert_eq!(statuses(&scene), [0, 1, 2]);
    scene.set("SLURM_STEP_NUM_TASKS", "2");
    for job in ["7", "8"] {
        for rank in ["1", "0"] {
            scene.set("SLURM_JOB_ID", job).set("SLURM_PROCID", rank);
            reported(&scene, &["/bin/sh", "-c", "exit $SLURM_PROCID"]);
        }
        assert_eq!(statuses(&scene), [0, 1]);
    }
}

#[test]
fn the_doctor_stops_and_goes_on_with_the_program_which_inherits_what_is_ignored() {
    let scene = Scene::new();
    let mut doctor = scene
        .command(DOCTOR, &["run", "-o", "/dev/null", "/bin/sh", "-c", "kill -TSTP $$; exit 5"])
        .process_group(0)
        .spawn()
        .unwrap();
    let state = format!("/proc/{}/stat", doctor.id());
    assert!(eventually(|| std::fs::read_to_string(&state).unwrap().contains(") T ")));
    succeed(Command::new("sh").args(["-c", &format!("kill -CONT {}", doctor.id())]));
    assert_eq!(doctor.wait().unwrap().code(), Some(5));

    let script = r#"trap '' PIPE; exec "$0" run /bin/sh -c 'kill -PIPE $$; exit 6'"#;
    assert_eq!(Outcome::of(&mut scene.command("/bin/sh", &["-c", script, DOCTOR])).code, 6);
}

#[test]
fn a_program_runs_even_where_the_tracer_cannot_be_written() {
    let script = r#"ulimit -f 8; exec "$0" run /bin/sh -c 'exit 6'"#;
    let outcome = Outcome::of(&mut Scene::new().command("/bin/sh", &["-c", script, DOCTOR]));
    assert!(outcome.code == 6 && outcome.stderr.contains("runs untraced"), "{}", outcome.stderr);
}
