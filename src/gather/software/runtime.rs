//! Which libcudart stands for "the runtime" in this environment.

use crate::catalog::libraries;
use crate::facts::{Candidate, RuntimeChoice, SearchStep, Software};
use crate::host::trust;
use crate::loader::Loader;

/// Each major release has its own soname, so the loader may offer several. In order:
/// what the variables select, then the active toolkit's, then the system's default.
pub fn choose(software: &Software, loader: &Loader) -> Option<RuntimeChoice> {
    let searches = software.libraries.iter().filter(|search| libraries::is_runtime(&search.name));
    let mut winners: Vec<(&str, &Candidate)> =
        searches.filter_map(|it| Some((&*it.name, it.winner()?))).collect();
    let default = loader.search("libcudart.so").winner().map(|it| it.file.real.clone());
    winners.sort_by_key(|(name, winner)| {
        let position = match winner.step {
            SearchStep::Preload { .. } | SearchStep::PreloadFile => 0,
            SearchStep::LibraryPath { position, .. } => position,
            _ => usize::MAX,
        };
        (position, Some(&winner.file.real) != default.as_ref(), std::cmp::Reverse(*name))
    });
    let own = software.active_toolkit().and_then(|toolkit| toolkit.runtime.as_ref());
    let of_toolkit = winners.iter().find(|(name, _)| own.is_some_and(|own| own.path.name() == *name));
    let by_variable = |it: &&(&str, &Candidate)| it.1.step.variable_entry().is_some();
    let picked = of_toolkit.filter(by_variable).or(winners.first().filter(by_variable)).or(of_toolkit);
    match (picked, own) {
        (None, Some(own)) => Some(RuntimeChoice {
            file: own.clone(),
            untrusted: !trust::may_use(&own.path),
            ..Default::default()
        }),
        _ => picked.or(winners.first()).map(|(name, winner)| RuntimeChoice {
            file: winner.file.clone(),
            name: Some((*name).to_owned()),
            step: Some(winner.step.clone()),
            untrusted: false,
        }),
    }
}
