//! Real Lmod and real Environment Modules.

use crate::part;
use crate::support::{Outcome, Scene};

/// Each module system's start-up script, and whether to give it Lua.
fn systems() -> [(String, bool); 3] {
    let lmod = "/usr/share/lmod/lmod/init/bash".to_owned();
    assert!(std::path::Path::new(&lmod).exists(), "install Lmod");
    [(lmod.clone(), true), (lmod, false), (part("environment-modules/init/bash"), false)]
}

/// The root is computed, so that only the module command can tell what is set.
fn modulefile(scene: &Scene, name: &str, is_lua: bool, library_directories: &[&str]) {
    let base = scene.path("apps");
    let mut text = match is_lua {
        true => format!(
            "local root = pathJoin({base:?}, myModuleVersion())\nprepend_path(\"PATH\", pathJoin(root, \"bin\"))\n"
        ),
        false => {
            format!("#%Module\nset root {base}/[file tail [module-info name]]\nprepend-path PATH $root/bin\n")
        }
    };
    for directory in library_directories {
        text += &match is_lua {
            true => format!("prepend_path(\"LD_LIBRARY_PATH\", pathJoin(root, {directory:?}))\n"),
            false => format!("prepend-path LD_LIBRARY_PATH $root/{directory}\n"),
        };
    }
    scene.file(&format!("modules/{name}{}", if is_lua { ".lua" } else { "" }), text);
}

fn profile(scene: &Scene, init: &str, rest: &str) -> String {
    let (bin, modules) = (scene.path("bin"), scene.path("modules"));
    scene.file(
        "home/.bash_profile",
        format!("PATH=$PATH:{bin}\n. {init}\nexport MODULEPATH={modules}\n{rest}\n"),
    )
}

/// The site's own module system is kept out of the way.
fn after_login(scene: &Scene, script: &str) -> Outcome {
    Outcome::of(&mut scene.command("/bin/bash", &["-c", &format!(". ~/.bash_profile; {script}")]))
}

#[test]
fn an_overwrite_hides_the_driver() {
    for (init, is_lua) in systems() {
        let scene = Scene::staged().with_module("580.65.06");
        let root = scene.toolkit("apps/13.0", 13000);
        scene.driver("apps/13.0/driver", "580.65.06", 13000);
        scene.program("apps/13.0/bin/nvidia-smi", "");
        modulefile(&scene, "cuda/13.0", is_lua, &["lib64", "driver"]);
        profile(&scene, &init, "module load cuda/13.0");
        after_login(&scene, "cuda-doctor --json").is("0 proven");

        let mistakes = format!(
            "module load cuda/13.0\nexport LD_LIBRARY_PATH=$HOME/lib\nexport PATH={root}/lib64:/usr/bin:{}",
            scene.path("bin")
        );
        let file = profile(&scene, &init, &mistakes);
        let outcome = after_login(&scene, "cuda-doctor --json");
        outcome.is("1 skipped module-undone:launch module-undone:launch library-directory-on-path:launch");
        outcome
            .says(&format!("{file}:5 overwrote the LD_LIBRARY_PATH that module cuda/13.0 set"))
            .says(&format!("{file}:6"))
            .says("nvidia-smi is not found");
        after_login(&scene, "eval \"$(cuda-doctor fix)\"; nvidia-smi && cuda-doctor --json").is("0 proven");

        // The lasting fix works too.
        let summary = outcome.findings()[0]["fix"]["summary"].as_str().unwrap().to_owned();
        profile(&scene, &init, &format!("module load cuda/13.0\n{}", summary.split('`').nth(1).unwrap()));
        after_login(&scene, "[[ $LD_LIBRARY_PATH = *:$HOME/lib ]] && cuda-doctor --json").is("0 proven");
    }
}

#[test]
fn an_overwrite_selects_a_runtime_too_new() {
    for (init, is_lua) in systems() {
        let mut scene = Scene::staged().with_module("575.57.08");
        scene.file("root/etc/ld.so.conf.d/driver.conf", scene.driver("driver", "575.57.08", 12090));
        scene.set("FAKE_ANY_DRIVER", "1").ldconfig();
        scene.toolkit("apps/12.9", 12090);
        modulefile(&scene, "cuda/12.9", is_lua, &["lib64"]);
        let newer = scene.toolkit("home/cuda", 13000);
        let file = profile(
            &scene,
            &init,
            &format!(
                "module load cuda/12.9\nexport LD_LIBRARY_PATH={newer}/lib64\nexport PATH=$PATH:{newer}/lib64"
            ),
        );
        let outcome = after_login(&scene, "cuda-doctor --json");
        outcome
            .is("1 failed module-undone:launch library-directory-on-path:launch")
            .says(&format!("{file}:5"))
            .says(&format!("{file}:6"))
            .says("do not upgrade");
        after_login(&scene, "eval \"$(cuda-doctor fix)\"; cuda-doctor --json").is("0 proven");

        // The same on a login node, with NVIDIA's own driver and runtimes.
        let scene = Scene::staged();
        scene.file("root/etc/ld.so.conf.d/driver.conf", part("driver-575/cuda-compat"));
        scene.ldconfig();
        scene.program("bin/sbatch", "");
        scene.link("apps/12.9", part("toolkit-12.9"));
        modulefile(&scene, "cuda/12.9", is_lua, &["lib"]);
        profile(
            &scene,
            &init,
            &format!("module load cuda/12.9\nexport LD_LIBRARY_PATH={}", crate::drivers::runtime("13.0")),
        );
        after_login(&scene, "cuda-doctor --json --role login")
            .is("0 skipped module-undone:load")
            .says("The runtime is now 13.0");
    }
}

#[test]
fn each_module_is_audited_and_a_broken_one_stops_no_other() {
    for (init, is_lua) in systems() {
        let scene = Scene::staged();
        for (name, cuda, libraries) in [
            ("12.9", 12090, &["lib64"][..]),
            ("12.1", 12010, &[]),
            ("13.0", 13000, &["lib64"]),
            ("11.8", 11080, &["../12.9/lib64"]),
        ] {
            scene.toolkit(&format!("apps/{name}"), cuda);
            modulefile(&scene, &format!("cuda/{name}"), is_lua, libraries);
        }
        scene.file("modules/cuda/10.0", "#%Module\nno-such-command\n");
        scene.file("modules/cuda/9.0", "#%Module\n");
        scene.file("modules/barracuda/1", "#%Module\n");
        scene.file("modules/cudnn/9", "#%Module\nprereq gcc\n");
        scene.file("modules/gcc/12", "#%Module\n");
        profile(&scene, &init, "module load cuda/12.9");
        let outcome = after_login(&scene, "cuda-doctor modules --driver 535.104.05 --json");
        let row = |it: &serde_json::Value| {
            format!(
                "{} {} {} {} {}",
                it["name"], it["verdict"], it["complete"], it["consistent"], it["runnable"]
            )
            .replace('"', "")
        };
        let rows: Vec<String> = outcome.json()["modules"].as_array().unwrap().iter().map(row).collect();
        let expected = [
            "cuda/9.0 broken false true null",
            "cuda/10.0 broken null null null",
            "cuda/11.8 warning true false true",
            "cuda/12.1 warning false true true",
            "cuda/12.9 healthy true true true",
            "cuda/13.0 broken true true false",
            "cudnn/9 healthy true true null",
        ];
        assert_eq!(
            (outcome.code, rows),
            (1, expected.map(String::from).to_vec()),
            "{init}\n{}",
            outcome.stdout
        );

        after_login(&scene, "cuda-doctor --json --role login --load cuda/12.1")
            .is("0 skipped module-incomplete:load");
        let unknown = after_login(&scene, "cuda-doctor --load cuda/99");
        assert!(unknown.code == 2 && unknown.stderr.contains("cannot load cuda/99"), "{}", unknown.stderr);
    }
}
