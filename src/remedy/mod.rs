//! Changes to an environment: making them, trying them, and spelling them for a shell.

mod edit;
mod review;
mod shell;

pub use edit::applied;
pub use review::review;
pub use shell::{Shell, quote};

use crate::catalog::variables::LIBRARY_PATH;
use crate::facts::{Change, Edit, Environment, Facts, FilePath};
use crate::gather;
use crate::probe::Session;
use crate::rules::{self, Severity};

/// Finds who is to blame for what is wrong, and tries the fixes that the rules propose.
/// It only adds to the facts, so that judging them again later runs nothing.
pub fn investigate(session: &Session, environment: &Environment, facts: &mut Facts, try_fixes: bool) {
    let needs_blame = |finding: &rules::Finding| {
        finding.severity != Severity::Info
            && finding.id != "no-gpu"
            && (finding.owner != rules::Owner::Program || !finding.changes.is_empty())
    };
    if !rules::judge(facts).iter().any(needs_blame) {
        return;
    }
    gather::add_origins(session, environment, facts);
    session.set_purpose("trying a fix");
    while let Some(changes) = review(facts).untried.filter(|_| try_fixes && !session.remaining().is_zero()) {
        // What is already on the user's path was the user's own choice.
        let added = changes.iter().filter_map(Change::added_libraries);
        let added = added.filter(|path| !environment.has_entry(LIBRARY_PATH, path));
        let untrusted = gather::untrusted(session, added.cloned().collect());
        if !untrusted.is_empty() {
            facts.untrusted.extend(untrusted);
            continue;
        }
        match gather::trial(session, &applied(environment, &changes), changes, facts) {
            Some(trial) => facts.trials.push(trial),
            None => return,
        }
    }
}

impl Change {
    /// The file or directory from which this change would have libraries loaded.
    fn added_libraries(&self) -> Option<&FilePath> {
        match &self.edit {
            _ if !self.variable.starts_with("LD_") => None,
            Edit::Prepend { entry } | Edit::Append { entry } | Edit::InsertBefore { entry, .. } => {
                Some(entry)
            }
            Edit::Replace { with, .. } => Some(with),
            Edit::Set { .. } | Edit::Unset | Edit::Remove { .. } => None,
        }
    }
}
