//! Only PTX is broken. Programs built with nvcc's defaults need it, so it is an error.

use crate::catalog::libraries::PTX_COMPILER;
use crate::diagnosis::blame::unset;
use crate::diagnosis::culprit;
use crate::diagnosis::installs::is_right;
use crate::diagnosis::rules::driver::displace::displace;
use crate::diagnosis::rules::prelude::*;

const EFFECT: &str =
    "Programs built for exactly this GPU run. All others fail, and that includes nvcc's default output.";

/// The failure to load PTX, provided that it loads on no GPU.
fn ptx_failure(facts: &Facts) -> Option<(&CudaGpu, &Failure)> {
    let gpus = facts.cuda.gpus.iter();
    let sound =
        gpus.filter(|gpu| gpu.failure_of(Route::Precompiled).is_none() || facts.environment.forces_jit());
    let failures = sound.filter_map(|gpu| Some((gpu, gpu.failure_of(Route::Ptx)?)));
    let mut of_loading =
        failures.filter(|(_, it)| it.step.purpose() == Some(Purpose::LoadCode) && !it.is_inconclusive());
    of_loading.next().filter(|_| !facts.cuda.gpus.iter().any(|gpu| gpu.ran(Route::Ptx)))
}

pub const JIT_DISABLED: Rule = Rule {
    id: FindingId::new("ptx-jit-disabled"),
    layer: Layer::Launch,
    owner: Owner::Shell,
    needs: &[Area::Cuda],
    about: "`CUDA_DISABLE_PTX_JIT` or `CUDA_DISABLE_JIT` has switched the driver's PTX compiler off.",
    check: One(|facts| {
        let ((_, failure), name) = (ptx_failure(facts)?, facts.environment.jit_off_switch()?);
        let finding =
            Finding::error(format!("{name} switches the PTX compiler off"), EFFECT).show("answer", failure);
        Some(unset(finding, facts, name).explains([Symptom::Ptx]))
    }),
    #[cfg(test)]
    example: || staged::recorded("jit-disabled"),
};

pub const COMPILER_BROKEN: Rule = Rule {
    id: FindingId::new("ptx-compiler-broken"),
    layer: Layer::Launch,
    owner: Owner::Shell,
    needs: &[Area::Software, Area::Cuda],
    about: "PTX does not load, because `libnvidia-ptxjitcompiler` is missing, broken, or of another version than libcuda.",
    check: One(|facts| {
        let finding = compiler_broken(facts)?;
        let has_no_cause =
            finding.changes.is_empty() && finding.rests_on.iter().any(|it| matches!(it, Symptom::Gpu(..)));
        Some(if has_no_cause { culprit::or_unexplained(finding, facts) } else { finding })
    }),
    #[cfg(test)]
    example: || staged::recorded("empty-ptx-compiler"),
};

fn compiler_broken(facts: &Facts) -> Option<Finding> {
    let (gpu, failure) = ptx_failure(facts)?;
    let driver = facts.driver_in_use();
    let wanted = driver.and_then(|it| it.file.version.as_ref());
    let search = facts.software.search(PTX_COMPILER);
    let winner = search.and_then(Search::winner);
    let is_its_own = |file: &LibraryFile| {
        file.is_usable() && file.version.as_ref().zip(wanted).is_none_or(|(its, wanted)| its == wanted)
    };
    let seems_sound = winner.is_some_and(|it| is_its_own(&it.file));
    let title = match winner {
        _ if seems_sound && facts.environment.jit_off_switch().is_some() => return None,
        None => "the driver's PTX compiler is missing".to_owned(),
        Some(_) if seems_sound => "PTX does not load, and the cause is not established".to_owned(),
        Some(winner) if winner.file.is_usable() => {
            "the PTX compiler is not the one that belongs to this libcuda".to_owned()
        }
        Some(winner) => format!("the PTX compiler that the driver loads is {}", winner.file.describe()),
    };
    let inferred = [Symptom::Ptx, Symptom::Gpu(gpu.key(), Trouble::Work)].into_iter().filter(|_| seems_sound);
    // Switched off, the compiler was never opened. The trial without the switch will open it.
    let inferred = inferred.chain(facts.environment.jit_off_switch().map(|_| Symptom::Ptx));
    let finding =
        Finding::error(title, EFFECT).show("answer", failure).rests_on(inferred).explains([Symptom::Ptx]);
    let shown =
        [("libcuda", driver), ("compiler", winner)].into_iter().filter_map(|(label, it)| Some((label, it?)));
    let finding = shown.fold(finding, |finding, (label, candidate)| finding.show_library(label, candidate));
    let hidden = search.and_then(|it| it.losers().find(|it| is_its_own(&it.file)));
    if let Some((bad, good)) = winner.filter(|it| !is_its_own(&it.file)).zip(hidden) {
        return Some(displace(finding.show_library("hidden", good), facts, bad, Some(&good.file)));
    }
    // A compat libcuda that came without its own compiler: the installed driver has one.
    if let Some(compat) =
        driver.filter(|_| wanted.zip(facts.module_version()).is_some_and(|(its, module)| its != module))
    {
        let installed = facts.driver_copies().find(|file| is_right(facts, file));
        let finding = displace(finding, facts, compat, installed);
        let summary = format!(
            "Either copy the whole compat package beside that libcuda, or go without it. {}",
            finding.fix.summary
        );
        return Some(finding.fix(summary));
    }
    let finding = finding.owned_by(Owner::Node);
    Some(facts.fix_on_host(
        finding,
        "Install the driver's libraries again.",
        facts.packages().reinstall_libraries(facts.module_version()),
    ))
}
