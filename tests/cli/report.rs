//! `report`, `replay` and `diff`.

use crate::support::{DOCTOR, Outcome, Scene};

fn read(scene: &Scene, name: &str) -> String {
    std::fs::read_to_string(scene.path(name)).unwrap()
}

/// An old libcuda in `directory` hides the driver.
fn shadowed(directory: &str) -> Scene {
    let mut scene = Scene::with_fake_gpu();
    scene.prepend("LD_LIBRARY_PATH", scene.compat(directory, "575.57.08", 12090));
    scene
}

#[test]
fn planted_names_and_secrets_appear_in_no_format() {
    let mut scene = shadowed("home/wilhelmina/ghp_Planted0token0value/compat");
    let home = scene.path("home/wilhelmina");
    scene
        .set("HOME", &home)
        .set("SLURM_SUBMIT_HOST", "headnode7.uni.example")
        .set("SLURM_JOB_ID", "8675309")
        .set("SLURM_JOB_GPUS", "0");
    scene
        .set("AWS_SECRET_ACCESS_KEY", "variable-secret")
        .set("NVCC_APPEND_FLAGS", "-DAPI_KEY=flag-secret -I/net/192.168.77.5/wilhelmina_x");
    scene.file("home/wilhelmina/.bashrc", "export HF_TOKEN=line-secret LD_LIBRARY_PATH=~/ghp_Planted0token0value/compat:$LD_LIBRARY_PATH # comment-secret\n");
    let secrets = [
        "variable-secret",
        "flag-secret",
        "line-secret",
        "comment-secret",
        "Planted0token",
        "argument-secret",
        "url-secret",
    ];
    let names =
        ["wilhelmina", "headnode7", "uni.example", "8675309", "192.168.77.5", "1320024000000", "GPU-aa"];
    let program = [
        "--",
        "/bin/sh",
        "-c",
        ":",
        "--password",
        "argument-secret",
        "https://me:url-secret@uni.example/x",
        &home,
    ];
    for extension in ["md", "html", "json"] {
        let file = format!("ticket.{extension}");
        for (command, tail) in [
            (&["report"][..], &[][..]),
            (&["run", "--redact"], &program),
            (&["inspect", "--redact"], &[&*home]),
        ] {
            scene.run(&[command, &["-o", &file], tail].concat());
            let all = read(&scene, &file) + &scene.check(&["replay", &file]).stdout;
            secrets
                .iter()
                .chain(&names)
                .for_each(|it| assert!(!all.contains(it), "{it} in {command:?} {file}"));
        }
        scene.run(&["report", "--no-redact", "-o", &file]);
        let replayed = scene.check(&["replay", &file]);
        let all =
            read(&scene, &file) + &replayed.is("1 skipped driver-shadowed:launch").says(".bashrc:1").stdout;
        assert!(
            secrets.iter().all(|it| !all.contains(it)) && names.iter().all(|it| all.contains(it)),
            "{file}"
        );
    }
    // A page about a program is redacted without being asked.
    scene.run(&[&["run", "-o", "run.md"][..], &program].concat());
    assert!(
        read(&scene, "run.md").contains("--password SECRET-1")
            && !read(&scene, "run.md").contains("wilhelmina")
    );
}

#[test]
fn the_default_report_is_markdown_with_the_root_cause_first() {
    let scene = shadowed("compat");
    let outcome = scene.run(&["report"]);
    let page = read(&scene, outcome.stdout.trim());
    assert!(outcome.code == 0 && outcome.stdout.ends_with(".md\n") && page.chars().count() < 65_536);
    assert!(page.lines().nth(4).unwrap().starts_with("Root cause: an old copy of libcuda"), "{page}");
    assert!(scene.run(&["report", "-o", "x.pdf"]).stderr.contains("use .md, .html or .json"));
}

#[test]
fn a_report_is_read_as_people_send_it() {
    let scene = shadowed("compat");
    for extension in ["md", "html", "json"] {
        scene.run(&["report", "-o", &format!("r.{extension}")]);
        let text = read(&scene, &format!("r.{extension}"));
        let wide = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        let forms = [
            text.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{text}").into_bytes(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
            wide(u16::to_le_bytes)[2..].to_vec(),
            format!("Hello {{team}},\n\n```\n{text}```\nThanks! }}").into_bytes(),
            format!("You wrote:\n> > {}", text.replace('\n', "\n> > ")).into_bytes(),
        ];
        for form in forms {
            scene.check(&["replay", &scene.file("sent", form)]).is("1 skipped driver-shadowed:launch");
        }
        for length in [text.len() / 10, text.len() - 300] {
            let outcome = scene.run(&["replay", &scene.file("sent", &text.as_bytes()[..length])]);
            assert!(
                outcome.code == 2 && outcome.stderr.contains("cut off"),
                "{extension} {length}: {}",
                outcome.stderr
            );
        }
    }
}

#[test]
fn what_is_no_report_is_refused_with_its_reason() {
    let scene = Scene::new();
    for (content, reason) in [
        ("", "is empty"),
        ("nvidia-smi says all is well", "holds no report"),
        (r#"{"schema_version": 1, "libraries": []}"#, "holds no facts"),
        (
            r#"{"facts": 7, "schema_version": 2}"#,
            "schema version 2, and this cuda-doctor reads up to version 1",
        ),
        ("-----BEGIN CUDA-DOCTOR FACTS-----\nAAAA\n-----END CUDA-DOCTOR FACTS-----", "damaged"),
    ] {
        let outcome = scene.run(&["replay", &scene.file("sent", content)]);
        assert!(outcome.code == 2 && outcome.stderr.contains(reason), "{}", outcome.stderr);
    }
}

#[test]
fn paths_stay_text_in_every_format() {
    let scene = shadowed("<img src=x>```\x1b[2J\u{9b}|\"@team\\");
    for format in ["markdown", "html", "json", "text", "nagios", "prometheus"] {
        let page = scene.run(&["--format", format]).stdout.replace("\x1b[2J", "ESCAPE");
        assert!(!page.contains("ESCAPE") && !page.contains('\u{9b}'), "{format}");
        match format {
            "html" => assert!(
                !page.contains("<img")
                    && !page.contains("<script")
                    && !page.contains("http:")
                    && page.contains("&lt;img")
            ),
            "markdown" => assert!(
                page.contains("````text\n")
                    && page.split("````").step_by(2).all(|outside| !outside.contains("<img"))
            ),
            "nagios" => assert_eq!(page.matches('|').count(), 1),
            _ => {}
        }
    }
}

#[test]
fn replay_runs_nothing_and_examples_say_what_they_are() {
    let scene = shadowed("compat");
    let saved = scene.file("saved.json", scene.check(&[]).stdout);
    std::fs::remove_dir_all(scene.path("compat")).unwrap();
    let again = Outcome::of(
        Scene::new().command(DOCTOR, &["replay", "--json", "-"]).stdin(std::fs::File::open(&saved).unwrap()),
    );
    assert_eq!(again.stdout, read(&scene, "saved.json"));
    for (name, code) in
        [("healthy", 0), ("shadowed-driver", 1), ("overwritten-module", 1), ("silent-launch", 1)]
    {
        let outcome = scene.run(&["replay", "--example", name]);
        assert!(
            outcome.code == code
                && outcome.stdout.starts_with("A recording from a real H100")
                && !outcome.stdout.contains("To repair this")
        );
    }
}

#[test]
fn a_machine_without_a_gpu_points_to_the_examples() {
    Scene::new().check(&["--role", "compute"]).is("1 skipped no-gpu").says("cuda-doctor replay --example");
}

#[test]
fn diff_leads_with_the_cause_and_leaves_out_noise() {
    let mut scene = Scene::with_fake_gpu();
    scene.set("SLURM_JOB_GPUS", "0").set("SLURM_JOB_ID", "1").run(&["-o", "a.json"]);
    scene.set("SLURM_JOB_ID", "2").set("FAKE_FAULTS", "in-use").run(&["report", "-o", "b.html"]);
    let same = scene.run(&["diff", "a.json", "b.html"]);
    assert_eq!(same.code, 0, "{}", same.stdout);

    scene.prepend("PATH", "/opt/other").set("CUDA_DISABLE_PTX_JIT", "1").run(&["report", "-o", "c.md"]);
    let outcome = scene.check(&["diff", "b.html", "c.md"]);
    let differences = outcome.json()["differences"].as_array().unwrap().clone();
    let order: Vec<&str> = differences.iter().map(|it| it["what"].as_str().unwrap()).collect();
    assert_eq!(
        (outcome.code, &order[..]),
        (1, &["error[ptx-jit-disabled]", "CUDA_DISABLE_PTX_JIT", "PATH"][..])
    );
    assert_eq!(differences[2]["b"], "also /opt/other");
}
