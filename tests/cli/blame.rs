//! Tracing a bad entry to the line or module that set it.

use crate::support::{Outcome, Scene, origins};

/// An old libcuda in `~/old` is first on the path.
fn shadowed() -> Scene {
    let mut scene = Scene::with_fake_gpu();
    let old = scene.compat("home/old", "535.54.03", 12020);
    scene.prepend("LD_LIBRARY_PATH", old);
    scene
}

#[test]
fn the_line_is_found_in_each_shell_and_through_sourcing() {
    const BASH: &str = "# export LD_LIBRARY_PATH=~/old\nbase=$HOME\nexport TOKEN=hunter2 LD_LIBRARY_PATH=\"${base}/old:$LD_LIBRARY_PATH\"";
    for (shell, files, place) in [
        ("bash", &[(".bash_profile", BASH)][..], ".bash_profile:3"),
        (
            "bash",
            &[(".bashrc", "for f in ~/.d/*.sh; do . \"$f\"; done"), (".d/cuda.sh", BASH)],
            ".d/cuda.sh:3",
        ),
        ("bash", &[(".profile", "[ -f ~/a ] && source ~/a"), ("a", BASH)], "a:3"),
        ("bash", &[(".zshrc", BASH), (".bashrc", BASH)], ".bashrc:3"),
        ("zsh", &[(".zshenv", BASH), (".bashrc", BASH)], ".zshenv:3"),
        (
            "tcsh",
            &[(".cshrc", "set base = $HOME\nsetenv LD_LIBRARY_PATH ${base}/old:${LD_LIBRARY_PATH}")],
            ".cshrc:2",
        ),
        (
            "fish",
            &[(".config/fish/conf.d/a.fish", "set -gxp LD_LIBRARY_PATH ~/old")],
            ".config/fish/conf.d/a.fish:1",
        ),
        ("bash", &[("env/etc/conda/activate.d/a.sh", BASH)], "env/etc/conda/activate.d/a.sh:3"),
    ] {
        let mut scene = shadowed();
        for (name, text) in files {
            scene.file(&format!("home/{name}"), text);
        }
        let conda = scene.path("home/env");
        let outcome = scene.set("SHELL", format!("/bin/{shell}")).set("CONDA_PREFIX", conda).check(&[]);
        outcome
            .is("1 skipped driver-shadowed:launch")
            .says(&format!("Delete the assignment at {} and", scene.path(&format!("home/{place}"))));
        assert!(!outcome.stdout.contains("hunter2"));
    }
}

#[test]
fn files_are_never_run_and_an_unknown_origin_is_admitted() {
    let scene = shadowed();
    scene.file("home/.bashrc", ": > ~/ran\nexport LD_LIBRARY_PATH=$(: > ~/ran)\n. ~/.bashrc");
    scene.check(&[]).says("origin not found").says(".bashrc:3 sources");
    assert!(!std::path::Path::new(&scene.path("home/ran")).exists());
}

/// What loading each modulefile leaves behind, and a module command that records being asked.
fn with_modules(scene: &mut Scene, modules: &[(&str, String)]) {
    let files: Vec<String> =
        modules.iter().map(|(name, text)| scene.file(&format!("modules/{name}"), text)).collect();
    let names: Vec<&str> = modules.iter().map(|(name, _)| *name).collect();
    let command = scene.program("modulecmd", &format!(": > {}", scene.path("asked")));
    scene.set("LOADEDMODULES", names.join(":")).set("_LMFILES_", files.join(":")).set("MODULES_CMD", command);
}

#[test]
fn healthy_modules_are_read_and_the_command_is_not_asked() {
    let mut scene = Scene::with_fake_gpu();
    let root = scene.path("cuda-13.0");
    let computed =
        "set root [file dirname $x]\nprepend-path PATH $root/bin\nprepend-path LD_LIBRARY_PATH $root/lib64";
    let names: Vec<String> = (0..49).map(|number| format!("tool{number}/1")).collect();
    let mut modules: Vec<_> = names.iter().map(|name| (&**name, computed.to_owned())).collect();
    modules.push(("cuda/13.0", computed.to_owned()));
    with_modules(&mut scene, &modules);
    scene.prepend("PATH", format!("{root}/bin")).check(&[]).is("0 proven");
    assert!(!std::path::Path::new(&scene.path("asked")).exists());
}

#[test]
fn modules_that_clash_undo_or_omit() {
    let module =
        |root: &str| format!("prepend-path PATH {root}/bin\nprepend-path LD_LIBRARY_PATH {root}/lib64");
    let mut scene = Scene::with_fake_gpu();
    let (new, old, driver) = (scene.path("cuda-13.0"), scene.toolkit("old", 12090), scene.path("driver"));

    with_modules(&mut scene, &[("cuda/12.9", format!("prepend-path PATH {old}/bin"))]);
    scene.prepend("PATH", format!("{old}/bin")).check(&[]).is("0 proven module-incomplete:launch");

    with_modules(&mut scene, &[("cuda/13.0", module(&new)), ("cuda/12.9", module(&old))]);
    scene.prepend("LD_LIBRARY_PATH", format!("{old}/lib64")).prepend("PATH", format!("{old}/bin:{new}/bin"));
    scene.check(&[]).is("0 proven modules-conflict").says("module unload cuda/13.0");

    with_modules(
        &mut scene,
        &[("cuda/12.9", module(&old)), ("app/1", format!("setenv LD_LIBRARY_PATH {driver}"))],
    );
    scene
        .set("LD_LIBRARY_PATH", driver)
        .check(&[])
        .is("0 proven module-undone:launch")
        .says("module app/1 undid");

    let mut scene = Scene::with_fake_gpu();
    with_modules(&mut scene, &[("cuda/9.0", module("/nonexistent/cuda-9.0"))]);
    scene
        .prepend("PATH", "/nonexistent/cuda-9.0/bin")
        .check(&[])
        .is("0 proven module-incomplete")
        .says("not there");
}

#[test]
fn only_lines_that_ran_after_the_load_are_blamed() {
    const LOAD: &str = "module load cuda";
    const SET: &str = "export LD_LIBRARY_PATH=~/lib";
    for (profile, bashrc, blamed) in [
        (format!("{LOAD}\n{SET}\nunused() {{\n{SET}\n}}"), "", &[".bash_profile:2"][..]),
        (format!("{LOAD}\n{SET}"), SET, &[".bash_profile:2"]),
        (format!("{LOAD}\nLD_LIBRARY_PATH=/x\n. ~/.bashrc"), SET, &[".bash_profile:2", ".bashrc:1"]),
        (format!("{SET}\n{LOAD}"), "", &[]),
        (format!("{LOAD}\n[ -z \"$LD_LIBRARY_PATH\" ] && {SET}"), "", &[]),
    ] {
        let mut scene = Scene::new();
        let module = format!("prepend-path LD_LIBRARY_PATH {}/lib64", scene.toolkit("cuda", 13000));
        let compilers = scene.path("cuda/bin");
        scene.prepend("PATH", compilers);
        with_modules(&mut scene, &[("cuda/13.0", module)]);
        scene.file("home/.bash_profile", &profile);
        scene.file("home/.bashrc", bashrc);
        let own = scene.path("home/lib");
        let findings = scene
            .set("LD_LIBRARY_PATH", own)
            .check(&["--role", "login"])
            .is("0 skipped module-undone:load")
            .findings();
        let lines =
            findings[0]["evidence"].as_array().unwrap().iter().filter(|it| it["label"] == "undone by");
        let places: Vec<&str> = lines
            .map(|it| it["value"].as_str().unwrap().split(' ').next().unwrap().rsplit('/').next().unwrap())
            .collect();
        assert_eq!(places, blamed, "{profile}");
    }
}

#[test]
fn a_line_that_may_not_have_run_is_only_suspected() {
    let mut scene = Scene::with_fake_gpu();
    scene.file("home/.bashrc", "nogpu() { export CUDA_VISIBLE_DEVICES=; }");
    scene
        .set("CUDA_VISIBLE_DEVICES", "")
        .check(&[])
        .says("likely by")
        .says("only if function nogpu is called");
}

#[test]
fn a_fix_leaves_one_toolkit_when_a_module_was_overridden_throughout() {
    let mut scene = Scene::with_fake_gpu();
    let (new, old, driver) = (scene.path("cuda-13.0"), scene.toolkit("old", 12010), scene.path("driver"));
    with_modules(
        &mut scene,
        &[(
            "cuda/13.0",
            format!(
                "setenv CUDA_HOME {new}\nprepend-path PATH {new}/bin\nprepend-path LD_LIBRARY_PATH {new}/lib64"
            ),
        )],
    );
    scene
        .set("CUDA_HOME", &old)
        .prepend("PATH", format!("{old}/bin:{new}/bin"))
        .set("LD_LIBRARY_PATH", format!("{old}/lib64:{driver}"));
    crate::support::Outcome::of(
        &mut scene.command("/bin/sh", &["-c", "eval \"$(cuda-doctor fix)\"; cuda-doctor --json"]),
    )
    .is("0 proven");
}

#[test]
fn a_script_that_started_the_doctor_is_an_origin_and_outranks_a_line_that_did_not_run() {
    let (mut scene, _, old) = origins::with_login(
        "/bin/bash",
        "[[ $- == *i* ]] || return\nexport LD_LIBRARY_PATH=@:$LD_LIBRARY_PATH",
    );
    let line = format!("export LD_LIBRARY_PATH={old}:$LD_LIBRARY_PATH");
    let text = format!("#!/bin/sh\ncd /\n{line}\ncuda-doctor --json\n{line}\n");
    let (script, copy) =
        (scene.file("work/job.sbatch", &text), scene.file("spool/job00007/slurm_script", &text));
    let work = scene.path("work");
    scene.set("SLURM_SUBMIT_DIR", work);
    for started in
        [&["/bin/sh", "work/job.sbatch"][..], &["/bin/sh", &copy], &["/bin/bash", "-o", "pipefail", &script]]
    {
        let outcome = Outcome::of(&mut scene.command(started[0], &started[1..]));
        outcome.says(&format!("Delete the assignment at {script}:3 and run the script again."));
    }
    scene
        .prepend("LD_LIBRARY_PATH", old)
        .check(&[])
        .says("likely by")
        .says("only an interactive shell gets past gpu.sh:1");
    let config = scene.file("slurm.conf", format!("SlurmdSpoolDir={}\n", scene.path("spool")));
    scene
        .set("SLURM_CONF", config)
        .set("SLURM_JOB_ID", "7")
        .set("SLURM_JOB_GPUS", "0")
        .check(&[])
        .says(&format!("{script}:3"));
}

#[test]
fn a_file_beside_another_is_followed_and_an_unknown_origin_gets_the_offer_of_a_trace() {
    let (mut scene, _, old) =
        origins::with_login("/bin/bash", "source \"$(dirname \"${BASH_SOURCE[0]}\")/.d/more.sh\"");
    scene.prepend("LD_LIBRARY_PATH", &old).check(&[]).says("origin not found").says("check --login-shell");
    let file = scene.file("home/.d/more.sh", format!("LD_LIBRARY_PATH={old}:$LD_LIBRARY_PATH"));
    scene.check(&[]).says(&format!("{file}:1"));
}

#[test]
fn a_carriage_return_is_named_with_its_line() {
    let mut scene = Scene::with_fake_gpu();
    let root = scene.path("cuda-13.0");
    let file = scene.file("home/.bashrc", format!("true\r\nexport CUDA_HOME={root}\r\n"));
    let outcome =
        scene.prepend("PATH", format!("{root}/bin")).set("CUDA_HOME", format!("{root}\r")).check(&[]);
    outcome.says(&format!("{file}:2")).says("ends in a carriage return").says("sed -i");
}

#[test]
fn a_modules_old_libcuda_is_not_missed_once_it_is_gone() {
    let mut scene = shadowed();
    let old = scene.path("home/old");
    with_modules(&mut scene, &[("cuda/12", format!("prepend-path LD_LIBRARY_PATH {old}"))]);
    scene.check(&[]).is("1 skipped driver-shadowed:launch");
}

#[test]
fn an_older_library_over_a_modules_gets_its_line() {
    let mut scene = Scene::with_fake_gpu();
    let [new, old] = ["2.18.3", "2.8.4"].map(|version| {
        scene.copy(
            &format!("{version}/libnccl.so.{version}"),
            crate::support::fakes::library("libcudart", "libnccl.so.2", version, 13000),
        );
        scene.link(&format!("{version}/libnccl.so.2"), format!("libnccl.so.{version}"));
        scene.path(version)
    });
    with_modules(&mut scene, &[("nccl/2.18", format!("prepend-path LD_LIBRARY_PATH {new}"))]);
    let file = scene.file("home/.bashrc", format!("export LD_LIBRARY_PATH={old}:$LD_LIBRARY_PATH"));
    scene
        .prepend("LD_LIBRARY_PATH", format!("{old}:{new}"))
        .check(&[])
        .is("0 proven library-overridden:launch")
        .says(&format!("{file}:1"));
}

#[test]
fn a_start_up_file_that_is_read_only_in_part_is_named() {
    let (mut scene, file, old) = origins::with_login("/bin/bash", &"# filler\n".repeat(130_000));
    scene.prepend("LD_LIBRARY_PATH", old).check(&[]).says(&file).says("read only as far as 1 MiB");
}

#[test]
fn a_script_that_is_read_only_in_part_is_named() {
    let scene = shadowed();
    let text = format!("{} --json\nexit $?\n{}", crate::support::DOCTOR, "# filler\n".repeat(130_000));
    let script = scene.file("job.sh", text);
    Outcome::of(&mut scene.command("/bin/bash", &[&script])).says(&script).says("read only as far as 1 MiB");
}
