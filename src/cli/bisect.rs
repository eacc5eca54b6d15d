use super::common::{Common, formats_of};
use super::output::complain;
use super::present;
use crate::base::{phrase, text};
use crate::diagnosis::knows_origins;
use crate::facts::{Environment, SearchOutcome};
use crate::gather::{self, Start};
use crate::host::{attempt, signals};
use crate::probe::Session;
use crate::workflows::bisect::command::{DEFAULT_LIMIT, Request, bisect};
use crate::workflows::bisect::hide_secrets;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A report from a shell in which it works. Its variables are tried first
    #[arg(long, value_name = "REPORT")]
    good: Option<PathBuf>,
    /// The command that fails. It is run many times, with no input. --timeout limits each run [default: 60]
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments, common: &Common, own: &Environment) -> Result<u8> {
    let format = common.format(formats_of("bisect"))?;
    let good = arguments.good.as_deref().map(present::open).transpose()?;
    ensure!(
        good.as_ref().is_none_or(|it| it.environment != Environment::default()),
        "the good report holds no variables"
    );
    let command: Vec<String> = arguments.command.iter().map(text::from_os).collect();
    let (limit, display) = (common.timeout.unwrap_or(DEFAULT_LIMIT), common.session());
    let progress = |run: usize, changes: usize| {
        // The first run is one that the user asked for, and may be the only one.
        if run == 2 && !common.quiet {
            display.aside(|| {
                complain(&format!(
                    "it fails, and will now be run many times, usually under 20, with variables unset or changed and {} s for each; Ctrl-C stops",
                    limit.as_secs_f64()
                ))
            });
        }
        display.show_step(&format!("run {run}, with {}", phrase::count(changes, "change")));
    };
    signals::defer();
    let found = bisect(&Request { command: &command, own, good: good.as_ref(), limit, progress: &progress })?;
    drop(display);

    let session = Session::new(gather::BASE_TIMEOUT, false);
    let options = gather::Options { timeout: Some(gather::BASE_TIMEOUT), ..common.options() };
    let mut facts = gather::files_only(&session, own, &options);
    let is_found = found.outcome == SearchOutcome::Found;
    facts.bisection = Some(found);
    if is_found {
        gather::add_origins(&session, own, &mut facts, Start::ThisShell);
        if !knows_origins(&facts) {
            gather::add_origins(&session, own, &mut facts, Start::ThisShellAndLogin);
        }
    }
    hide_secrets(&mut facts, own);
    attempt::end_orphans();
    Ok(present::show(facts, format, common, own)?.exit_code)
}
