//! A library that hangs, crashes, lies or prints. Each finding names the step.

use super::failed::{show_failures, suspect_injected_code};
use crate::diagnosis::rules::prelude::*;

/// A file that is no library misbehaves too, and has a rule of its own.
fn is_a_librarys(facts: &Facts, failed: &Failed) -> bool {
    match failed.place {
        // On a login node the driver is loaded too, and jobs would meet the same file.
        Place::Start => {
            facts.start_failure().is_some() || facts.driver_in_use().is_some_and(|it| it.file.is_usable())
        }
        Place::Runtime => facts.software.runtime.as_ref().is_none_or(|it| it.file.defect.is_none()),
        Place::Gpu(..) => true,
    }
}

/// One finding for the driver's start, the runtime's, and GPUs.
fn anywhere(facts: &Facts, failed: &[Failed], verb: &str, cause: &str, advice: &str) -> Finding {
    let Failed { place, failure } = failed[0];
    let (library, loaded) = match place == Place::Runtime || failure.step.is_runtime_call() {
        true => ("the runtime", facts.software.runtime.as_ref().map(|it| &it.file.path)),
        false => ("the driver", facts.driver_in_use().map(|it| &it.file.path)),
    };
    let stops_kernels = facts.capture.role == Role::Compute || !facts.has_seen(Area::Machine);
    let finding = Finding::new(
        Severity::error_if(stops_kernels),
        format!("{library} {verb} in {}", failure.step),
        cause,
    )
    .show_each("answer", failed.iter().filter(|it| it.gpu().is_none()).map(|it| it.failure))
    .show_each("library", loaded)
    .show_each("printed", facts.cuda.printed.iter().filter(|it| it.step == failure.step).map(|it| &it.text))
    .explains((place == Place::Start).then_some(Symptom::Nvml));
    suspect_injected_code(show_failures(finding, facts, failed), facts, advice)
}

pub const HANG: Rule = Rule {
    id: FindingId::new("driver-hang"),
    layer: Layer::Driver,
    owner: Owner::Node,
    needs: &[Area::Cuda],
    about: "A call into the driver or the runtime did not return before the deadline.",
    check: Failures {
        takes: |facts, it| matches!(it.failure.problem, Problem::Hung { .. }) && is_a_librarys(facts, it),
        describe: |facts, failed| {
            let cause = match facts.capture.timeout_seconds < 10.0 {
                true => "The call was given up. The deadline was short, so a slow start may be all it is.",
                false => {
                    "Every CUDA program will hang there too. Usually the GPU or its firmware has stopped answering."
                }
            };
            let advice = "If a longer --timeout does not help, save the kernel log and reboot.";
            anywhere(facts, failed, "hangs", cause, advice)
        },
    },
    #[cfg(test)]
    example: || staged::init_hangs(),
};

pub const CRASH: Rule = Rule {
    id: FindingId::new("driver-crash"),
    layer: Layer::Driver,
    owner: Owner::Node,
    needs: &[Area::Cuda],
    about: "A call into the driver or the runtime crashed or ended the process.",
    check: Failures {
        takes: |facts, it| it.failure.is_crash() && is_a_librarys(facts, it),
        describe: |facts, failed| {
            let cause = "The cause is not established. Usually its files are damaged, or come from different versions.";
            let advice = "Compare the versions that `cuda-doctor libs` shows, and install the library again.";
            anywhere(facts, failed, "crashes", cause, advice)
        },
    },
    #[cfg(test)]
    example: || {
        staged::canary_fails(staged::failure("cuLaunchKernel", Problem::Crashed { signal: "SIGSEGV".into() }))
    },
};

pub const IMPLAUSIBLE: Rule = Rule {
    id: FindingId::new("driver-implausible-answer"),
    layer: Layer::Driver,
    owner: Owner::Node,
    needs: &[Area::Cuda],
    about: "A call reported success with an answer that cannot be true, such as no GPUs or a null allocation.",
    check: Failures {
        takes: |facts, it| {
            matches!(it.failure.problem, Problem::Implausible { .. }) && is_a_librarys(facts, it)
        },
        describe: |facts, failed| {
            let cause = "It reports success and gives an answer that cannot be true, so nothing that it says can be trusted.";
            let advice = "Check that the library is NVIDIA's own, and install it again.";
            anywhere(facts, failed, "gives an impossible answer", cause, advice)
        },
    },
    #[cfg(test)]
    example: || {
        staged::start_fails(staged::failure(
            "cuDeviceGetCount",
            Problem::Implausible { answer: "0 GPUs".into() },
        ))
    },
};

pub const PRINTS: Rule = Rule {
    id: FindingId::new("library-prints"),
    layer: Layer::Driver,
    owner: Owner::Shell,
    needs: &[],
    about: "A library wrote to standard output or error during a probe. It will do the same inside programs.",
    check: One(|facts| {
        let printed: Vec<&Printed> = facts.cuda.printed.iter().chain(&facts.nvml.printed).collect();
        let finding = Finding::note(
            format!("a library printed text during {}", printed.first()?.step),
            "It will mix the same text into every program's own output.",
        );
        let lines = lists::distinct(printed.iter().map(|it| format!("{}: {}", it.step, it.text)));
        Some(finding.show_each("printed", lines).fix("If the text is a complaint, act on it."))
    }),
    #[cfg(test)]
    example: || staged::recorded("nvml-stub"),
};

#[cfg(test)]
mod tests {
    use super::*;
    use staged::*;

    #[test]
    fn a_hang_is_not_lost_with_a_finding_that_is_ignored_or_lowered() {
        let pending = RemappedRows { pending: true, ..Default::default() };
        let facts = init_hangs().with(|it| it.nvml.gpus[0].remapped_rows = Some(pending));
        let lowered = Adjustment { severity: Some(Severity::Info), ..Default::default() };
        let lowered = facts
            .clone()
            .with(|it| drop(it.capture.policy.adjustments.insert("row-remap-pending".into(), lowered)));
        for facts in [facts.ignoring("row-remap-pending"), lowered] {
            let diagnosis = crate::diagnosis::diagnose(&facts);
            assert_eq!((&*facts.alarms(), diagnosis.verdict.exit_code(false)), ("driver-hang", 1));
            assert_eq!(diagnosis.status, crate::diagnosis::Status::HardwareFault);
        }
    }
}
