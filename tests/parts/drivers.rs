//! NVIDIA's own stubs, drivers and runtimes, with no GPU behind them.

use crate::part;
use crate::support::{ROOT, Scene, succeed};
use std::process::Command;

pub fn runtime(release: &str) -> String {
    let component = if release.starts_with("13") { "cu13" } else { "cuda_runtime" };
    part(&format!("cudart-{release}/nvidia/{component}/lib"))
}

#[test]
fn the_stub_is_known_by_content_and_its_banner_spoils_no_json() {
    let mut scene = Scene::staged();
    scene.copy("innocent/libcuda.so.1", part("stubs/lib/stubs/libcuda.so"));
    scene.copy("innocent/libnvidia-ml.so.1", part("stubs/lib/stubs/libnvidia-ml.so"));
    let innocent = scene.path("innocent");
    scene.set("LD_LIBRARY_PATH", innocent).check(&["--role", "login"]).is("0 skipped driver-stub:load");
    scene.check(&["--role", "compute"]).is("1 skipped no-gpu driver-stub:load").says("library-prints");
    scene
        .set("LD_LIBRARY_PATH", part("stubs/lib/stubs"))
        .check(&["--role", "login"])
        .is("0 skipped stubs-on-library-path:load");
    scene.variables.remove("LD_LIBRARY_PATH");
    scene.set("LIBRARY_PATH", part("stubs/lib/stubs")).check(&["--role", "login"]).is("0 skipped");
}

#[test]
fn each_runtime_against_each_driver() {
    for (driver, cuda, version) in [("575", "12.9", "575.57.08"), ("595", "13.2", "595.45.04")] {
        for release in ["11.8", "12.1", "12.9", "13.0", "13.5"] {
            let mut scene = Scene::staged();
            // Under its soname alone, so that the version must come from inside.
            std::fs::create_dir(scene.path("driver")).unwrap();
            scene.copy("driver/libcuda.so.1", part(&format!("driver-{driver}/cuda-compat/libcuda.so.1")));
            let directories = format!("{}:{}", scene.path("driver"), runtime(release));
            let outcome = scene.set("LD_LIBRARY_PATH", directories).check(&["--role", "compute"]);
            let too_old = driver == "575" && release.starts_with("13");
            let facts = &outcome
                .is(if too_old { "1 skipped no-gpu driver-too-old" } else { "1 skipped no-gpu" })
                .json()["facts"];
            assert_eq!(facts["cuda"]["driver"]["cuda_version"], cuda);
            assert_eq!(
                facts["cuda"]["runtime"]["failure"]["problem"]["code"] == 35,
                too_old,
                "{driver} {release}"
            );
            assert_eq!(
                facts["software"]["libraries"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|it| it["name"] == "libcuda.so.1")
                    .unwrap()["candidates"][0]["file"]["version"],
                version
            );
            assert_eq!(facts["software"]["runtime"]["file"]["version"], release);
        }
    }
}

#[test]
fn error_35_is_traced_to_each_of_its_causes() {
    let mut scene = Scene::staged().with_module("595.45.04");
    let (right, old) = (part("driver-595/cuda-compat"), part("driver-575/cuda-compat"));
    let library = std::fs::read(format!("{old}/libcuda.so.1")).unwrap();
    scene.file("empty/libcuda.so.1", "");
    scene.file("cut/libcuda.so.1", &library[..1 << 20]);
    for (first, id) in [
        (old, "driver-shadowed"),
        (scene.path("empty"), "driver-library-broken"),
        (scene.path("cut"), "driver-library-broken"),
    ] {
        let findings = scene
            .set("LD_LIBRARY_PATH", format!("{first}:{right}:{}", runtime("13.0")))
            .check(&[])
            .findings();
        assert_eq!(findings[0]["id"], id, "{findings:#?}");
    }
    scene
        .set("LD_LIBRARY_PATH", runtime("13.0"))
        .check(&[])
        .is("1 skipped driver-library-missing")
        .says("cudaGetDeviceCount returned 35");
}

#[test]
fn real_toolkits_are_dated_from_their_files() {
    let mut scene = Scene::new();
    scene.copy("bare/bin/nvcc", part("toolkit-12.9/bin/nvcc"));
    let directories =
        [part("toolkit-12.9/bin"), part("toolkit-13.0/nvidia/cu13/bin"), scene.path("bare/bin")];
    let listing = scene.set("PATH", directories.join(":")).check(&["libs", "nvcc"]).json();
    let versions: Vec<_> = listing["libraries"][0]["copies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["version"].clone())
        .collect();
    assert_eq!(versions, ["12.9", "13.0", "12.9"]);
}

#[test]
fn the_committed_canary_is_what_its_source_builds() {
    let scene = Scene::new();
    succeed(Command::new(format!("{ROOT}/probes/canary/regenerate.sh")).arg(scene.directory("built")));
    succeed(Command::new("diff").args(["-r", &scene.path("built"), &format!("{ROOT}/probes/canary/built")]));
}
