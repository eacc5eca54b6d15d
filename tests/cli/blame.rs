//! Tracing a bad entry to the line or module that set it.

use crate::support::Scene;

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
