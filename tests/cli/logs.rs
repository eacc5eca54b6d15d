//! `explain` on logs and on other tools' output.

use crate::support::{DOCTOR, Outcome, ROOT, Scene};
use std::io::Write;

fn sample(name: &str) -> String {
    format!("{ROOT}/tests/logs/{name}.log")
}

fn of_bytes(bytes: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    let scene = Scene::new();
    scene.run(&[&["explain", &scene.file("sent", bytes)], flags].concat())
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// The errors and warnings, the lead first.
fn alarms(text: &str) -> String {
    let findings = of_bytes(text, &["--json"]).findings();
    let alarms = findings.iter().filter(|it| it["severity"] != "info");
    alarms
        .map(|it| format!("{}: {}", it["id"].as_str().unwrap(), it["title"].as_str().unwrap()))
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn each_log_is_a_node_of_a_fleet_with_the_verdict_that_it_has_alone() {
    let (scene, folder) = (Scene::new(), format!("{ROOT}/tests/logs"));
    for file in std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        let copy = scene.copy("nodes/node.log", &file);
        let alone = scene.run(&["explain", "--json", &copy]);
        if alone.stdout.is_empty() {
            assert_eq!(scene.run(&["fleet", &scene.path("nodes")]).code, 2, "{file:?}");
            continue;
        }
        let alone = alone.json()["verdict"].clone();
        assert_eq!(scene.run(&["replay", "--json", &copy]).json()["verdict"], alone, "{file:?}");
        assert_eq!(
            scene.run(&["fleet", "--json", &scene.path("nodes")]).json()["nodes"][0]["verdict"],
            alone,
            "{file:?}"
        );
    }
}

#[test]
fn each_log_leads_with_its_cause_however_it_was_saved() {
    for (name, words) in [
        (
            "api-mismatch",
            "[driver-module-mismatch]: the driver's libraries are 535.171.04, and the loaded module is 535.161.07",
        ),
        ("bug-report", "logged Xid 48"),
        ("cmake-no-compiler", "not on PATH"),
        ("collect-env-cpu", "[framework-cpu-only]"),
        ("cudnn-parts", "libcudnn_cnn.so.9, a part of cuDNN 9, is not on the search path"),
        ("dkms-compiler", "built with gcc 12, and DKMS uses 11"),
        ("docker-no-device-driver", "container toolkit is missing"),
        ("error-500-at-start", "WSL"),
        ("host-memory-kill", "the host's memory"),
        ("host-named-gpu", "[no-code-for-gpu]"),
        ("jax-303", "libcuda.so.1, could not be loaded"),
        ("jax-no-gpu", "no GPU is visible"),
        ("modprobe-off", "aliased to off"),
        ("nccl-memlock", "locked memory"),
        ("nccl-plugin-then-802", "Fabric Manager"),
        ("nccl-shm-full", "/dev/shm"),
        ("nccl-shm", "/dev/shm"),
        ("no-image-on-pascal", "6.1, is older than"),
        ("ollama", "Fabric Manager"),
        ("open-module-no-gsp", "needs the proprietary"),
        ("own-wording", "nvidia-uvm"),
        ("podman-permissions", "SELinux"),
        ("ptxas-version", "ptxas is older"),
        ("rank-label", "does not say how"),
        ("realtek-then-xid79", "fallen off the bus"),
        ("rminit", "[gpu-init-failed]"),
        ("smi-no-nvml", "libnvidia-ml.so.1 is not on the search path"),
        ("smi-q-faults", "[row-remap-pending]"),
        ("sxid-fatal", "SXid 20034"),
        ("tf-303", "libcuda.so.1, could not be loaded"),
        ("tf-cannot-dlopen", "cannot find a CUDA or cuDNN library"),
        ("tf-dso-mismatch", "361.93.2, but its kernel module is 352.63.0"),
        ("tf-tensorrt-warning", "harmless"),
        ("torchvision-nms", "built for another PyTorch"),
        ("xid-44-16", "Xid 44: the graphics engine"),
        ("xid13-then-62", "Xid 62"),
    ] {
        let log = std::fs::read_to_string(sample(name)).unwrap();
        let clean = of_bytes(&log, &[]);
        assert!(
            clean.code == 0
                && clean.stdout.split("\n\n").nth(1).unwrap().lines().next().unwrap().contains(words),
            "{name}: {}",
            clean.stdout
        );
        let wide = format!("\u{feff}{}", log.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for saved in [packed(log.as_bytes()), wide] {
            assert_eq!(of_bytes(saved, &[]).stdout, clean.stdout, "{name}");
        }
    }
}

#[test]
fn numbers_and_words_that_only_look_like_errors_give_nothing() {
    let realtek = std::fs::read_to_string(sample("realtek-old")).unwrap();
    for log in [
        &realtek,
        "gpu017: chmod: changing permissions of x: Operation not permitted",
        "cp: /usr/local/cuda/x: Invalid argument",
        "    raise AssertionError(\"Torch not compiled with CUDA enabled\")",
        "ERROR: uncommitted xmin from before xid 79",
        "cudaGetDeviceCount returned 0",
    ] {
        let outcome = of_bytes(log, &[]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains("no CUDA error that is known"),
            "{log}: {}",
            outcome.stdout
        );
    }
    let titles = |name| {
        Scene::new().check(&["explain", &sample(name)]).json()["explanations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["title"].as_str().unwrap().split(':').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(titles("realtek-then-xid79"), ["Xid 79"]);
    assert_eq!(titles("ollama"), ["802", "500", "35", "100"].map(|it| format!("CUDA error {it}")));
}

#[test]
fn other_wordings_of_a_message_get_its_cause_and_no_other_programs_name() {
    for (line, start) in [
        ("nvlink error   : Multiple definitions of '_Z1x'", "nvlink-symbol"),
        ("gcc-version-check failed:", "dkms-compiler-check"),
        ("Could not run 'torchvision::nms' with arguments from CUDA backend", "torchvision-cpu-build"),
        ("OSError: exception: access violation reading 0x0000000000000001", "windows-access-violation"),
        ("WARN: Can't initialize NVML. GPU monitoring will be disabled.", "torch-nvml-warning: the program"),
        ("UserWarning: Can't initialize NVML", "torch-nvml-warning: PyTorch"),
        ("make: execvp: nvcc: 权限不够", "nvcc-not-found"),
        ("fatal error: cuda/atomic: No such file or directory", "header-cccl-missing"),
        ("No binary for GPU. Your nvidia driver may be out-of-date", "no-code-for-gpu"),
        ("CUDAExecutionProvider not available in ONNXruntime, so acceleration", "onnxruntime-cpu-package"),
        ("- package x has constraint __cuda >=11.6.0 conflicting with __cuda-10.2-0", "conda-driver-too-old"),
    ] {
        assert!(alarms(line).starts_with(start), "{line}: {}", alarms(line));
    }
}

#[test]
fn the_compute_type_that_failed_is_not_advised() {
    let line = "ValueError: Requested int8 compute type, but the target device or backend do not support efficient int8 computation.";
    let fix = of_bytes(line, &["--json"]).findings()[0]["fix"].to_string();
    assert!(fix.contains("float16") && !fix.contains("int8"), "{fix}");
}

#[test]
fn a_file_is_read_and_its_name_is_not() {
    let scene = Scene::new();
    scene.copy("xid13-ticket.log", sample("realtek-then-xid79"));
    scene.copy("35", sample("sxid-fatal"));
    let lead = |arguments: &[&str]| scene.run(&[&["explain", "-q"], arguments].concat());
    assert!(lead(&["xid13-ticket.log"]).stdout.starts_with("Xid 79"));
    assert!(lead(&["xid13-absent.log"]).stderr.contains("cannot read xid13-absent.log"));
    assert!(
        lead(&["35"]).stdout.starts_with("CUDA error 35") && lead(&["./35"]).stdout.starts_with("SXid 20034")
    );
    assert!(lead(&["call to cuStreamSynchronize returned error 716"]).stdout.starts_with("CUDA error 716"));
    assert!(
        lead(&["tool: initialization error: cuda error: misaligned address"])
            .stdout
            .starts_with("CUDA error 716")
    );
    assert!(lead(&["sxid", "20034"]).stdout.starts_with("SXid 20034: an NVSwitch"));
    assert!(lead(&["XidCriticalError: Xid=79 on Device=GPU-1"]).stdout.starts_with("Xid 79"));
}

#[test]
fn several_files_are_one_case() {
    let scene = Scene::new();
    let job = scene.file(
        "job.out",
        "step 1\nRuntimeError: CUDA error: no kernel image is available for execution on the device\n",
    );
    let environment = scene.file("env.txt", "PyTorch version: 2.4.0+cu121\nCUDA used to build PyTorch: 12.1\nGPU models and configuration: GPU 0: NVIDIA GeForce RTX 5090\n");
    scene.check(&["explain", &job, &environment]).says("PyTorch 2.4.0+cu121 has no code for sm_120");
    let table =
        scene.file("smi.txt", "|   0  NVIDIA GeForce GTX 1080  Off |   00000000:01:00.0 Off |    N/A |\n");
    scene.check(&["explain", &table, &job]).says("6.1, is older").says("line 2 of job.out");
}

#[test]
fn a_saved_explanation_replays_as_it_was() {
    let scene = Scene::new();
    let saved = scene.check(&["explain", &sample("ollama")]);
    assert_eq!(
        scene.check(&["replay", &scene.file("saved.json", &saved.stdout)]).findings(),
        saved.findings()
    );
    scene
        .check(&["explain", &sample("own-wording"), &sample("nccl-shm"), "--ignore", "nccl-shared-memory"])
        .says("cuda-unknown-error");
}

#[test]
fn the_rank_that_failed_first_is_named_wherever_its_line_stands() {
    let log = " 9: [rank9]:[E105 10:00:09.000] Connection reset by peer\n\
        5: [rank5]: [2026-01-05 10:00:04] torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n\
        12: [rank12]: [2026-01-05 10:00:02] torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n\
        srun: error: gpu002: task 12: Exited with exit code 1\n";
    let text = of_bytes(log, &[]).stdout;
    assert!(
        text.contains("first   rank 12, on gpu002; 2 ranks printed it") && text.contains("line 3, 2 times"),
        "{text}"
    );
}

#[test]
fn lists_of_packages_and_links_get_the_checks_own_findings() {
    let table = "| NVIDIA-SMI 470.82   Driver Version: 470.82   CUDA Version: 11.4 |\n";
    let links = |last: &str| {
        format!(
            "GPU 0: NVIDIA H200 (UUID: GPU-a)\n\t Link 0: 26.5 GB/s\n\t Link 1: 26.5 GB/s\nGPU 1: NVIDIA H200 (UUID: GPU-b)\n\t Link 0: 26.5 GB/s\n{last}"
        )
    };
    let matrix = |odd: &str| {
        format!(
            "\tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity\nGPU0\t X \tNV6\tNV6\t{odd}\t0-9\nGPU1\tNV6\t X \tNV6\tNV6\t0-9\nGPU2\tNV6\tNV6\t X \tNV6\t0-9\nGPU3\t{odd}\tNV6\tNV6\t X \t0-9\n"
        )
    };
    let device =
        |bus, class, id| format!("{bus:02x}:00.0 {class}: NVIDIA Corporation Device [10de:{id}] (rev a1)\n");
    let bus: String = (1..5)
        .map(|it| device(it, "Bridge [0680]", "22a3"))
        .chain((5..12).map(|it| device(it, "3D controller [0302]", "2330")))
        .collect();
    for (text, expected) in [
        (format!("{table}torch==2.4.0+cu121\n"), "program-needs-newer-driver"),
        (format!("{table}Package  Version\n------- -----\nnvidia-cuda-runtime-cu12 12.1.105\ntorch    2.4.0\n"), "program-needs-newer-driver"),
        (format!("{table}Package  Version\n------- -----\ntorch    2.4.0+cu118\n"), ""),
        ("# Name  Version  Build  Channel\npytorch  2.1.0  py3.10_cpu_0  pytorch\n".to_owned(), "framework-cpu-only"),
        ("nvidia-cudnn-cu11==8.5.0.96\nnvidia-cudnn-cu12==9.1.0.70\n".to_owned(), "wheels-overwrite-each-other"),
        ("PyTorch version: 2.4.0+rocm6.1\nCUDA used to build PyTorch: None\n".to_owned(), ""),
        (links("\t Link 1: <inactive>\n"), "nvlink-down: GPU 1 has 1 of 2"),
        (links(""), ""),
        (matrix("NV6"), ""),
        (matrix("NV4"), "nvlink-down: GPU 0 has 16 of 18"),
        (format!("{bus}$ exit\n"), "gpu-count: this node has 7 GPUs, not 8"),
        (bus.clone(), ""),
        (bus.replacen("2330] (rev a1)", "2330] (rev ff)", 1), "gpu-off-bus"),
        ("3,9,5000000,-;NVRM: Xid (PCI:0000:3b:00): 119, x\n".to_owned(), "xid-hardware"),
        ("[Feb 27 2025 15:10:02] [ERROR] [tid 1] detected NVSwitch fatal error 20034 on fid 0 on NVSwitch pci bus id 00000000:86:00.0 physical id 3\n".to_owned(), "nvswitch-error"),
    ] {
        let found = alarms(&text);
        assert!(found.starts_with(expected) && found.is_empty() == expected.is_empty(), "{text}: {found}");
    }
}

#[test]
fn a_bug_report_is_judged_by_this_boot_and_shared_without_its_names() {
    let scene = Scene::new();
    let whole = std::fs::read(sample("bug-report")).unwrap();
    let (first, second) = whole.split_at(700);
    let file = scene.file("nvidia-bug-report.log.gz", [packed(first), packed(second)].concat());
    scene.check(&["explain", &file]).is("0 skipped xid-hardware").says("2 lines of Xid 45");
    for name in ["report.md", "report.html", "report.json", "report.txt"] {
        assert_eq!(scene.run(&["explain", &file, "-o", name]).code, 0);
        let saved = std::fs::read_to_string(scene.path(name)).unwrap();
        let replayed = if name.ends_with("txt") {
            String::new()
        } else {
            scene.check(&["replay", name]).is("1 skipped xid-hardware").stdout.clone()
        };
        for private in ["ravenclaw7", "1650000012345", "1b2c3d4e", "thesis_run"] {
            assert!(!saved.contains(private) && !replayed.contains(private), "{name} holds {private}");
        }
    }
    let other = scene.file(
        "other.txt",
        String::from_utf8_lossy(&whole).replace("550.54.15", "535.98").replace("Xid", "-"),
    );
    let differences = scene.run(&["diff", &file, &other]).stdout;
    assert!(differences.contains("xid-hardware") && differences.contains("535.98"), "{differences}");
    assert_eq!(
        scene.run(&["fleet", "-q", &file, &other]).stdout,
        "2 nodes: 1 broken, 1 without a verdict.\n"
    );
}

#[test]
fn what_is_not_text_is_refused_with_its_cause_and_what_is_cut_off_gives_what_it_holds() {
    let noise: Vec<u8> = (0..5000).map(|_| fastrand::u8(..)).collect();
    let bomb = [packed(b"a line\n"), packed(&[0; 1 << 20]).repeat(300)].concat();
    for (bytes, words) in [
        (vec![], "it is empty"),
        ([b"x", &noise[..]].concat(), "it is binary"),
        (b"PK\x03\x04 Xid 79".to_vec(), "a zip archive"),
        (b"\x1f\x8b\x08 Xid 79".to_vec(), "damaged gzip"),
        (packed(&[0; 100_000]), "it is binary"),
        (bomb, "more than 256 MiB"),
    ] {
        let outcome = of_bytes(bytes, &[]);
        assert!(
            outcome.code == 2 && outcome.stdout.is_empty() && outcome.stderr.contains(words),
            "{words}: {}",
            outcome.stderr
        );
    }
    let log: String = (0..20_000).map(|it| format!("CUDA error: out of memory, step {it}\n")).collect();
    let whole = packed(log.as_bytes());
    let text = of_bytes(&whole[..whole.len() / 2], &[]).stdout;
    assert!(text.contains("It is cut short") && text.contains("memory is full"), "{text}");
}

#[test]
fn a_logs_control_codes_and_markup_stay_text() {
    let log = "\x1b]0;title\x07\x1b[2J\u{202e}<script>alert(1)</script> ``` {gpu} libcudnn.so.9: cannot open shared object file\n";
    for format in ["text", "json", "markdown", "html"] {
        let shown = of_bytes(log, &["--format", format]).stdout;
        assert!(shown.contains("alert(1)") && !shown.contains(['\x1b', '\x07', '\u{202e}']), "{shown}");
        assert!(format != "html" || !shown.contains("<script>"));
    }
}

#[test]
fn an_xid_deep_in_a_long_log_on_standard_input_has_its_line() {
    let scene = Scene::new();
    let log =
        format!("{}NVRM: Xid (PCI:0000:3b:00): 62, x\n", "an ordinary line of some length\n".repeat(120_000));
    let file = std::fs::File::open(scene.file("log", log)).unwrap();
    Outcome::of(scene.command(DOCTOR, &["explain", "--json", "-"]).stdin(file)).says("line 120001");
}

#[test]
fn the_lines_around_a_general_error_choose_its_cause() {
    for (text, expected) in [
        ("RuntimeError: CUDA error: initialization error", "because it was forked"),
        ("cuda driver library init failure: 3", "could not start CUDA, though it is installed"),
        (
            "nvidia-uvm: devmem_alloc_pagemap[pid:9] request_free_mem_region() err -34",
            "uvm-stuck: nvidia-uvm has hit",
        ),
        (
            "tf_gpu_runtime_wrappers.cc:40] 'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'",
            "this TensorFlow has no kernels",
        ),
        ("Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR", "or cuDNN is not whole"),
        (
            "cusparseGetProperty(MAJOR_VERSION, &major) failed: The cuSPARSE library was not found.",
            "JAX could not load cuSPARSE",
        ),
        (
            "nvcc fatal   : Value 'sm_35' is not defined for option 'gpu-architecture'",
            "too new for architecture 35",
        ),
        (
            "Kokkos::Cuda::initialize ERROR: running kernels compiled for compute capability 0.0 (< 5.0) on device with compute capability 5.0",
            "holds no code",
        ),
        ("could not retrieve CUDA device count: CUDA_ERROR_NOT_INITIALIZED", "as a forked worker"),
        ("WARN: cudaHostRegister with IoMemory failed with error=800.", "as IBGDA needs"),
        (
            "./common/inc/nv-mm.h:29:13: error: conflicting types for 'vm_fault_t'; have 'int'",
            "tests of the kernel all failed",
        ),
        (
            "UserWarning: cudaGetDeviceCount() returned cudaErrorNotSupported, likely using older driver",
            "new enough for this CUDA 13",
        ),
        (
            "CUDA error: out of memory\n  cuMemAddressReserve(&pool_addr, CUDA_POOL_VMM_MAX_SIZE, 0, 0, 0)",
            "memory is not full",
        ),
        (
            "CUDA error at: src/prefetch.cpp:40: cudaErrorInvalidDevice invalid device ordinal",
            "cannot be prefetched",
        ),
        ("inotify_add_watch /sys/fs/cgroup/x: no space left on device", "host-inotify-limit"),
    ] {
        let found = alarms(text);
        assert!(found.contains(expected) && !found.contains("; "), "{text}: {found}");
    }
}

#[test]
fn a_log_within_json_or_from_a_web_page_leads_as_the_plain_one() {
    let log = "TF-TRT Warning: Could not find TensorRT\n\x1b[31mnvcc fatal   : Unsupported gpu architecture 'compute_35'\x1b[0m\n";
    let of_docker = log.split_inclusive('\n').map(|it| format!("{}\n", serde_json::json!({ "log": it })));
    for (text, line) in [
        (of_docker.collect::<String>(), 2),
        (serde_json::json!({ "error": log }).to_string(), 1),
        (format!("stderr: b'{}'", log.replace('\n', "\\n").replace('\x1b', "\\x1b").replace('\'', "\\'")), 1),
        (log.replace('\'', "&#39;"), 2),
        (log.replace(' ', "\u{a0}"), 2),
    ] {
        assert_eq!(
            alarms(&text),
            "nvcc-architecture-unknown: this nvcc is too new for architecture 35",
            "{text}"
        );
        assert!(of_bytes(&text, &[]).stdout.contains(&format!("at      line {line}\n")), "{text}");
    }
    let of_windows = r"Could not locate C:\env\nvidia\bin\zlibwapi.dll. Could not locate zlibwapi.dll.";
    assert!(of_bytes(of_windows, &[]).stdout.contains(of_windows));
}

#[test]
fn a_line_that_happens_to_be_full_takes_nothing_from_the_next() {
    for before in ["    raise Failure(\"", "TF-TRT Warning: Could not find TensorRT ", "Connected as alice "]
    {
        for width in [66, 72, 80] {
            let text = format!("{before:x<width$}\nCUDA error: out of memory\n");
            let said = of_bytes(&text, &[]).stdout;
            assert!(said.contains("log     CUDA error: out of memory\n  at      line 2\n"), "{text}{said}");
        }
    }
}

#[test]
fn a_backslash_in_quoted_source_or_a_path_is_no_line_break() {
    assert_eq!(of_bytes(r#"    print(f"\nCUDA out of memory at step {step}")"#, &[]).code, 2);
    let error = r#"OSError: [WinError 126] The specified module could not be found. Error loading "D:\nlp\torch\fbgemm.dll" or one of its dependencies."#;
    assert!(alarms(error).starts_with("windows-dll-dependency"));
}
