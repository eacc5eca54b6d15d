//! Every way for a launch to go wrong, on one GPU among several.

use crate::support::Scene;

fn with_faults(gpus: u32, faults: &str) -> Scene {
    let mut scene = Scene::with_fake_gpu();
    scene.set("FAKE_GPUS", gpus.to_string()).set("FAKE_FAULTS", faults);
    scene
}

/// For each GPU, the number of routes on which the canary passed.
fn passes(report: &serde_json::Value) -> Vec<usize> {
    let gpus = report["facts"]["cuda"]["gpus"].as_array().unwrap().iter();
    gpus.map(|gpu| gpu["runs"].as_array().unwrap().iter().filter(|run| run["failure"].is_null()).count())
        .collect()
}

#[test]
fn eight_healthy_gpus_are_each_proven_three_ways() {
    let scene = with_faults(8, "");
    let report = scene.check(&[]).is("0 proven").json();
    assert_eq!(passes(&report), [3; 8]);
    assert_eq!(report["facts"]["cuda"]["driver"]["mapped"], scene.path("driver/libcuda.so.1"));
}

#[test]
fn one_bad_gpu_is_named_and_hides_no_other() {
    for (fault, id) in [
        ("reject", "launch-rejected"),
        ("fault", "launch-faulted"),
        ("nothing", "launch-wrote-nothing"),
        ("wrong", "launch-wrong-values"),
        ("guard", "launch-wrong-values"),
        ("no-context", "context-failed"),
        ("crash-sync", "driver-crash"),
        ("exit-context", "driver-crash"),
        ("hang-sync", "driver-hang"),
    ] {
        let outcome = with_faults(8, &format!("{fault}@2")).check(&["--timeout", "6"]);
        outcome.is(&format!("1 failed {id}")).says("GPU 2 (0000:12:00.0)");
        assert_eq!(passes(&outcome.json()), [3, 3, 0, 3, 3, 3, 3, 3], "{fault}");
    }
}

#[test]
fn a_fault_on_every_gpu_is_one_error() {
    with_faults(4, "nothing").check(&[]).is("1 failed launch-wrote-nothing").says("4 of 4 GPUs");
    with_faults(4, "").set("CUDA_DISABLE_PTX_JIT", "1").check(&[]).is("1 failed ptx-jit-disabled:launch");
}

#[test]
fn a_gpu_newer_than_known_is_proven_with_ptx() {
    assert_eq!(passes(&with_faults(1, "future").check(&[]).is("0 proven").json()), [2]);
}

/// One GPU, whose driver has its own PTX compiler.
fn with_compiler(faults: &str) -> Scene {
    let scene = with_faults(1, faults);
    scene.ptx_compiler("driver", "580.65.06");
    scene
}

fn had_head_start(scene: &Scene) -> bool {
    let report = scene.check(&[]).is("0 proven").json();
    assert!(passes(&report).iter().all(|count| *count == 3));
    report["facts"]["cuda"]["calls"].as_array().unwrap().iter().any(|it| it["name"] == "cuLibraryGetModule")
}

#[test]
fn ptx_is_compiled_beside_the_context_only_where_nothing_is_in_doubt() {
    assert!(had_head_start(&with_compiler("")));
    assert!(had_head_start(with_compiler("").set("CUDA_MODULE_LOADING", "LAZY")));
    assert!(!had_head_start(with_compiler("").set("CUDA_MODULE_LOADING", "EAGER")));
    assert!(!had_head_start(with_compiler("").set("FAKE_GPUS", "2")));
    assert!(!had_head_start(&with_compiler("no-library")));
    assert!(!had_head_start(&with_compiler("slow-context")));
    let foreign = with_faults(1, "");
    foreign.ptx_compiler("driver", "575.57.08");
    assert!(!had_head_start(&foreign));
}

#[test]
fn a_head_start_changes_no_diagnosis() {
    for (faults, id) in [
        ("crash-compiler", "ptx-compiler-broken"),
        ("exit-compiler", "ptx-compiler-broken"),
        ("no-compiler", "ptx-compiler-broken"),
        ("no-context", "context-failed"),
        ("crash-context", "driver-crash"),
        ("wrong", "launch-wrong-values"),
    ] {
        for loading in ["LAZY", "EAGER"] {
            let outcome = with_compiler(faults).set("CUDA_MODULE_LOADING", loading).check(&[]);
            outcome.is(&format!("1 failed {id}"));
        }
    }
}

#[test]
fn a_crash_that_the_second_run_does_not_repeat_is_still_reported() {
    for faults in ["crash-library", "crash-library,no-compiler"] {
        let outcome = with_compiler(faults).check(&["--node-only"]);
        outcome.is("1 failed driver-crash").says("cuDevicePrimaryCtxRetain or cuLibraryLoadData");
    }
}

#[test]
fn a_compiler_that_hangs_in_a_head_start_is_not_taken_for_a_hung_context() {
    with_compiler("hang-compiler").check(&[]).is("1 failed ptx-compiler-broken");
}

#[test]
fn a_context_that_hangs_in_a_head_start_is_named() {
    let outcome = with_compiler("hang-context").check(&[]);
    outcome.is("1 failed driver-hang").says("hangs in cuDevicePrimaryCtxRetain");
}

#[test]
fn a_runtime_that_moves_no_data_is_blamed_and_the_gpu_is_not() {
    with_faults(1, "runtime-drops-copies").check(&[]).is("1 failed runtime-broken");
}

#[test]
fn each_mig_instance_gets_its_own_launch() {
    let outcome = with_faults(3, "mig,wrong@1").check(&[]);
    assert_eq!(passes(&outcome.is("1 failed launch-wrong-values").json()), [3, 0, 3]);
    let mut one = with_faults(3, "mig,wrong@1");
    one.set("CUDA_VISIBLE_DEVICES", "MIG-bb000000-0000-0000-0000-000000000002");
    assert_eq!(passes(&one.check(&[]).is("0 proven").json()), [3]);
}

#[test]
fn a_busy_gpu_is_left_alone_unless_this_job_was_given_it() {
    for (fault, id) in [("exclusive", "gpu-held-exclusively"), ("full", "gpu-memory-full")] {
        // Making a context on it would crash the probe.
        let mut scene = with_faults(2, &format!("{fault}@1,crash-context@1"));
        let outcome = scene.check(&[]);
        assert_eq!((outcome.code, passes(&outcome.says(id).json())), (0, vec![3, 0]));
        assert!(scene.run(&[]).stdout.contains("GPU 1 is busy with process 4194000"));
        scene.set("SLURM_JOB_ID", "7").set("SLURM_JOB_GPUS", "0,1");
        scene.check(&[]).is(&format!("1 proven {id}")).says("process 4194000");
    }
}

#[test]
fn nvml_faults_fail_a_gpu_that_still_launches() {
    for (fault, id) in [
        ("ecc", "ecc-uncorrectable"),
        ("remap-pending", "row-remap-pending"),
        ("remap-failed", "row-remap-failed"),
        ("lost", "gpu-off-bus"),
    ] {
        with_faults(2, &format!("{fault}@1")).check(&[]).is(&format!("1 proven {id}")).says("GPU 1");
    }
}

#[test]
fn ignoring_an_error_does_not_prove_a_launch() {
    let ignore = ["--ignore", "launch-wrote-nothing", "--ignore", "canary-failed"];
    with_faults(1, "nothing")
        .check(&ignore[..2])
        .is("1 failed canary-failed")
        .says("launch-wrote-nothing, which is ignored");
    let outcome = with_faults(1, "nothing").check(&ignore);
    assert_eq!(outcome.is("2 failed").json()["verdict"], "unknown");
}
