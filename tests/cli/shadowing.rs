//! Installs that hide one another, the fixes for that, and the set-ups that must stay quiet.

use crate::support::Scene;

/// A fake GPU, and toolkit 12.9 used throughout.
fn consistent() -> Scene {
    let mut scene = Scene::new();
    let (driver, toolkit) = (scene.driver("driver", "580.65.06", 13000), scene.toolkit("a", 12090));
    scene
        .set("LD_LIBRARY_PATH", format!("{toolkit}/lib64:{driver}"))
        .prepend("PATH", format!("{toolkit}/bin"))
        .set("CUDA_HOME", toolkit);
    scene
}

#[test]
fn healthy_set_ups_are_quiet() {
    let mut scene = consistent();
    let (older, wheel) =
        (scene.toolkit("b", 11080), scene.toolkit("site-packages/nvidia/cuda_runtime", 12010));
    scene.check(&[]).is("0 proven");
    scene.prepend("LD_LIBRARY_PATH", format!("{older}/lib64")).check(&[]).is("0 proven");
    let alias = scene.link("alias", "a");
    scene
        .prepend("LD_LIBRARY_PATH", format!("{alias}/lib64"))
        .set("CUDA_PATH", alias)
        .check(&[])
        .is("0 proven");
    scene
        .prepend("LD_LIBRARY_PATH", "/nonexistent/nvidia/lib:/nonexistent/cuda-11.2/lib64")
        .prepend("PATH", "/nonexistent/nvidia/bin");
    scene.compat("a/compat", "535.54.03", 12020);
    scene.check(&[]).is("0 proven");
    scene.prepend("LD_LIBRARY_PATH", format!("{wheel}/lib64")).check(&[]).is("0 proven");
    assert!(!std::path::Path::new(&scene.path("nvcc-was-run")).exists());
}

#[test]
fn each_mix_is_one_warning_with_a_proven_fix() {
    type Stage = fn(&Scene) -> Vec<(&'static str, String)>;
    let cases: [(&str, Stage); 10] = [
        // The directory's name says the opposite of its files.
        ("runtime-shadowed", |it| vec![("LD_LIBRARY_PATH", it.toolkit("cuda-12.99", 12010) + "/lib64")]),
        ("toolkit-mismatch", |it| vec![("PATH", it.toolkit("b", 11080) + "/bin")]),
        ("toolkit-mismatch", |it| vec![("CUDA_PATH", it.toolkit("b", 11080))]),
        ("library-overridden", |it| vec![("LD_PRELOAD", it.toolkit("b", 12010) + "/lib64/libcudart.so.12")]),
        ("library-overridden", |it| {
            vec![("CONDA_PREFIX", it.toolkit("env", 12010)), ("LD_LIBRARY_PATH", it.path("env/lib64"))]
        }),
        ("library-directory-on-path", |it| vec![("PATH", it.path("a/lib64"))]),
        ("program-directory-on-library-path", |it| vec![("LD_LIBRARY_PATH", it.path("a/bin"))]),
        ("toolkit-variable-invalid", |it| vec![("CUDA_PATH", it.path("a/bin"))]),
        ("toolkit-variable-invalid", |_| vec![("CUDA_HOME", "/removed".to_owned())]),
        ("path-entry-malformed", |it| {
            vec![("LD_LIBRARY_PATH", it.directory("home/cuda").replace(&it.get("HOME"), "~"))]
        }),
    ];
    for (id, stage) in cases {
        let mut scene = consistent();
        for (variable, entry) in stage(&scene) {
            scene.prepend(variable, entry);
        }
        scene.check(&[]).is(&format!("0 proven {id}:launch"));
        scene.check(&["--role", "login"]).is(&format!("0 skipped {id}:load"));
    }
}

#[test]
fn a_removed_install_is_a_warning_once_nvcc_is_lost() {
    let mut scene = Scene::with_fake_gpu();
    scene.prepend("PATH", "/nonexistent/cuda-11.8/bin").check(&[]).is("0 proven path-names-removed-install");
}

#[test]
fn a_runtime_too_new_gives_both_ways_out() {
    let mut scene = Scene::new();
    let directories = [scene.driver("driver", "575.57.08", 12090), scene.toolkit("new", 13000) + "/lib64"];
    scene.set("LD_LIBRARY_PATH", directories.join(":")).set("FAKE_ANY_DRIVER", "1");
    scene
        .check(&[])
        .is("1 failed driver-too-old")
        .says("CUDA 12.9 or older")
        .says("580.65.06")
        .says("cuda-compat-13-0");
    let fitting = scene.toolkit("old", 12090);
    scene.prepend("PATH", format!("{fitting}/bin")).check(&[]).is("1 failed driver-too-old:launch");
}

#[test]
fn two_faults_are_fixed_together_and_other_entries_kept() {
    let mut scene = consistent();
    let before = scene.get("LD_LIBRARY_PATH");
    let old = scene.compat("old", "535.54.03", 12020);
    scene.set("LD_LIBRARY_PATH", format!("/mine:{old}:{before}")).set("CUDA_VISIBLE_DEVICES", "");
    scene.check(&[]).is("1 skipped driver-shadowed:launch visible-devices-invalid:launch");
    let fix = scene.run(&["fix", "--shell", "bash"]);
    assert_eq!(
        (fix.code, fix.stdout),
        (0, format!("export LD_LIBRARY_PATH=/mine:{before};\nunset CUDA_VISIBLE_DEVICES;\n"))
    );
}

#[test]
fn a_directory_with_other_libraries_stays_on_the_path() {
    let mut scene = consistent();
    scene.file("mixed/libmine.so", "");
    let mixed = scene.compat("mixed", "535.54.03", 12020);
    let script = scene.prepend("LD_LIBRARY_PATH", &mixed).run(&["fix", "--shell", "bash"]).stdout;
    assert!(
        script.starts_with(&format!("export LD_LIBRARY_PATH={}:{mixed}:", scene.path("driver"))),
        "{script}"
    );
}

#[test]
fn a_fix_is_printed_but_not_proven_while_another_error_remains() {
    let mut scene = consistent();
    scene.set("CUDA_VISIBLE_DEVICES", "").set("FAKE_FAULTS", "wrong");
    scene.check(&[]).is("1 skipped visible-devices-invalid launch-wrong-values");
    let fix = scene.run(&["fix", "--shell", "tcsh"]);
    assert_eq!((fix.code, &*fix.stdout), (1, "unsetenv CUDA_VISIBLE_DEVICES;\n"));
}

#[test]
fn a_jobs_gpus_are_never_widened() {
    for value in ["", "7"] {
        let mut scene = consistent();
        scene.set("SLURM_JOB_ID", "1").set("SLURM_JOB_GPUS", "3").set("CUDA_VISIBLE_DEVICES", value);
        let report = scene.check(&[]).is("1 skipped visible-devices-invalid").json();
        assert_eq!(report["facts"]["trials"], serde_json::json!([]));
        assert_eq!(scene.run(&["fix"]).stdout, "");
    }
}

#[test]
fn libs_shows_winners_losers_and_installs() {
    let mut scene = consistent();
    let older = scene.toolkit("b", 12010);
    scene.toolkit("spack/opt/spack/linux-x86_64/gcc-12/cuda-11.8.0-abc", 11080);
    scene.directory("spack/opt/spack/linux-x86_64/gcc-12/cuda-11.8.0-abc/.spack");
    scene.directory("envs/ml/conda-meta");
    scene.file("home/.conda/environments.txt", scene.toolkit("envs/ml", 13000));
    let spack = scene.path("spack");
    scene
        .set("SPACK_ROOT", spack)
        .prepend("LD_LIBRARY_PATH", format!("{older}/lib64"))
        .prepend("PATH", format!("{older}/bin"));
    let text = scene.run(&["libs"]).stdout.replace(&scene.path(""), "");
    let lines: Vec<String> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for expected in [
        "wins 12.1.1 b/lib64/libcudart.so.12 LD_LIBRARY_PATH, entry 1",
        "loses 12.9.1 a/lib64/libcudart.so.12 LD_LIBRARY_PATH, entry 2",
        "wins 580.65.06 driver/libcuda.so.1 LD_LIBRARY_PATH, entry 3",
        "loses 12.9 a/bin/nvcc PATH, entry 2",
        "- 13.0 envs/ml conda; found through conda",
        "- 11.8 spack/opt/spack/linux-x86_64/gcc-12/cuda-11.8.0-abc Spack; found through SPACK_ROOT",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn a_compiler_too_new_is_replaced_by_one_that_fits() {
    let mut scene = Scene::new();
    let (new, old) = (scene.toolkit("new", 13000), scene.toolkit("old", 12090));
    let directories = format!("{old}/lib64:{}", scene.driver("driver", "575.57.08", 12090));
    scene
        .set("LD_LIBRARY_PATH", directories)
        .set("FAKE_ANY_DRIVER", "1")
        .prepend("PATH", format!("{new}/bin"));
    scene.check(&[]).is("0 proven nvcc-too-new-for-driver:launch").says(&format!("{old}/bin put first"));
}

#[test]
fn on_a_login_node_an_old_compat_driver_is_blamed_and_no_upgrade_advised() {
    let mut scene = Scene::with_fake_gpu();
    let old = scene.compat("old", "575.57.08", 12090);
    scene.prepend("LD_LIBRARY_PATH", old).check(&["--role", "login"]).is("0 skipped driver-shadowed:load");
}

#[test]
fn swapped_or_misspelt_directories_are_corrected() {
    for (programs, libraries) in [("lib64", "bin"), ("bin", "lib")] {
        let mut scene = Scene::new();
        // No real machine has this release, so none of its own can stand in.
        let root = scene.toolkit("a", 19000);
        scene
            .prepend("PATH", format!("{root}/{programs}"))
            .set("LD_LIBRARY_PATH", format!("{root}/{libraries}"))
            .set("CUDA_HOME", &root);
        scene.check(&["--role", "login"]).says(&format!("{root}/lib64 in place of {root}/{libraries}"));
    }
}

#[test]
fn nothing_is_launched_on_another_jobs_gpus() {
    let mut scene = consistent();
    scene
        .set("SLURM_JOB_ID", "1")
        .set("SLURM_JOB_GPUS", "2")
        .set("CUDA_VISIBLE_DEVICES", "0,1,2")
        .set("FAKE_GPUS", "3");
    scene.set("FAKE_FAULTS", "crash-context@0,crash-context@1").check(&[]).is("0 proven job-sees-other-gpus");
}
