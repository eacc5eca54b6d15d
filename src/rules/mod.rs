//! Facts in, findings out. No rule reads a file, a clock or a variable of its own.

mod access;
mod blame;
mod case;
mod coverage;
mod diagnosis;
mod driver;
mod finding;
mod hardware;
mod kernel;
mod launch;
mod overwrites;
mod program;
mod runtime;
mod shadowing;
#[cfg(test)]
mod tests;

pub use diagnosis::{Diagnosis, Launch, Verdict, diagnose, launch_of};
pub use finding::*;
pub use runtime::driver_cuda;
pub use shadowing::modules::toolkit_of;

use crate::facts::Facts;
use case::Case;

pub struct Rule {
    /// A promise: scripts match on it.
    pub id: &'static str,
    pub layer: Layer,
    /// The usual owner. A finding traced to the loader's configuration is the node's.
    pub owner: Owner,
    /// What it means and when it fires, for the manual.
    pub about: &'static str,
    check: Check,
}

enum Check {
    One(fn(&Case) -> Option<Finding>),
    Many(fn(&Case) -> Vec<Finding>),
}

/// The first rule to explain a symptom owns it, so the order is that of causes:
/// from the scheduler and the hardware upwards, and the admissions of ignorance last.
pub const RULES: &[&Rule] = &[
    &access::job::JOB_WITHOUT_GPU,
    &hardware::presence::NO_GPU,
    &hardware::presence::OFF_THE_BUS,
    &kernel::binding::OTHER_DRIVER,
    &kernel::binding::UNSUPPORTED_GPU,
    &kernel::binding::WRONG_FLAVOUR,
    &kernel::loading::REJECTED,
    &kernel::loading::NOT_BUILT,
    &kernel::loading::NOT_INSTALLED,
    &kernel::loading::NOT_LOADED,
    &coverage::PATH_STALLED,
    &shadowing::undone::MODULE_UNDONE,
    &driver::unusable::BROKEN,
    &driver::unusable::STUB,
    &driver::mismatch::WSL_LINUX_DRIVER,
    &driver::mismatch::COMPAT_UNSUPPORTED,
    &driver::mismatch::SHADOWED,
    &driver::mismatch::MODULE_MISMATCH,
    &driver::missing::OFF_PATH,
    &driver::missing::CONTAINER_WITHOUT_GPU,
    &driver::missing::MISSING,
    &access::limits::ADDRESS_SPACE,
    &access::variables::DEVICE_ORDER,
    &access::variables::VISIBLE_DEVICES_INVALID,
    &kernel::nodes::PERMISSION,
    &kernel::nodes::BLOCKED,
    &hardware::presence::INIT_FAILED,
    &kernel::nodes::UVM_MISSING,
    &kernel::nodes::NODE_INVALID,
    &hardware::fabric::FABRIC_MANAGER,
    &hardware::memory::NEEDS_RESET,
    &hardware::memory::REMAP_FAILED,
    &hardware::memory::UNCORRECTABLE,
    &hardware::memory::REMAP_PENDING,
    &access::job::OTHER_JOBS_GPUS,
    &access::modes::MIG_WITHOUT_INSTANCE,
    &access::modes::MPS_UNREACHABLE,
    &access::modes::PROHIBITED,
    &access::modes::EXCLUSIVE,
    &access::modes::MEMORY_FULL,
    &kernel::nodes::UVM_STUCK,
    &launch::ptx::JIT_DISABLED,
    &launch::ptx::COMPILER_BROKEN,
    &runtime::DRIVER_TOO_OLD,
    &runtime::COMPILER_TOO_NEW,
    &launch::misbehaviour::HANG,
    &launch::misbehaviour::CRASH,
    &launch::misbehaviour::IMPLAUSIBLE,
    &launch::canary::START_FAILED,
    &runtime::BROKEN,
    &launch::canary::CONTEXT_FAILED,
    &launch::canary::REJECTED,
    &launch::canary::FAULTED,
    &launch::canary::WROTE_NOTHING,
    &launch::canary::WRONG_VALUES,
    &launch::canary::FAILED,
    &hardware::presence::GPU_COUNT,
    &program::coverage::OWN_DRIVER,
    &program::faults::FAULTED,
    &program::shapes::ZERO_DIMENSION,
    &program::shapes::TOO_LARGE,
    &program::shapes::SHARED_MEMORY,
    &program::shapes::KERNEL_LIMIT,
    &program::memory::COPY_TOO_LARGE,
    &program::memory::ALLOCATION_FAILED,
    &program::faults::INVALID_ACCESS,
    &program::faults::CALL_FAILED,
    &program::coverage::NOT_OBSERVED,
    &program::sizes::SUSPICIOUS,
    &driver::nvml::UNUSABLE,
    &shadowing::paths::STUBS_ON_PATH,
    &shadowing::modules::CONFLICT,
    &shadowing::toolkits::OVERRIDDEN,
    &shadowing::toolkits::RUNTIME_SHADOWED,
    &shadowing::modules::INCOMPLETE,
    &shadowing::homes::HOME_INVALID,
    &shadowing::toolkits::MISMATCH,
    &shadowing::paths::LIBRARIES_ON_PATH,
    &shadowing::paths::PROGRAMS_ON_LIBRARY_PATH,
    &shadowing::paths::MALFORMED,
    &shadowing::paths::REMOVED_INSTALL,
    &shadowing::system::STALE_CACHE,
    &shadowing::system::DANGLING_DEFAULT,
    &access::variables::DEBUG_SWITCH,
    &kernel::loading::REBOOT_WILL_MISMATCH,
    &coverage::INCOMPLETE,
    &runtime::NEWER_MINOR,
    &driver::mismatch::FORWARD_COMPATIBLE,
    &kernel::nodes::APPEARED,
    &launch::misbehaviour::PRINTS,
    &coverage::PATH_UNREADABLE,
];

/// Every finding, errors first, and among those the root cause first.
pub fn judge(facts: &Facts) -> Vec<Finding> {
    let mut case = Case::new(facts);
    let mut findings = Vec::new();
    for rule in RULES.iter().filter(|rule| facts.is_probed() || rule.owner == Owner::Program) {
        let found = match rule.check {
            Check::One(check) => check(&case).into_iter().collect(),
            Check::Many(check) => check(&case),
        };
        for finding in found {
            case.accept(&finding);
            let owner = if finding.owner == Owner::default() { rule.owner } else { finding.owner };
            findings.push(Finding { id: rule.id, layer: rule.layer, owner, ..finding });
        }
    }
    findings.sort_by_key(|finding| (finding.severity, finding.sequence));
    findings
}

/// What each file of rules imports.
mod prelude {
    pub(super) use super::Check::{Many, One};
    pub(super) use super::blame::Origin;
    pub(super) use super::{Case, Finding, Layer, Owner, Rule, Severity, Symptom};
    pub(super) use crate::facts::*;
    pub(super) use crate::remedy::quote;
    pub(super) use crate::text;
}
