use super::common::{Common, formats_of};
use super::output::{USAGE_ERROR, complain};
use super::shared_output::SharedOutput;
use super::{output, present};
use crate::base::text;
use crate::diagnosis::Verdict;
use crate::diagnosis::rules::program::stuck;
use crate::facts::{Environment, Method, Role, Run};
use crate::formats::launcher;
use crate::gather;
use crate::gather::run::{Request, Unread, Untraceable};
use crate::host::{program, signals};
use crate::probe::Session;
use crate::workflows::investigate;
use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Wait after each launch, to name the exact kernel that faults
    #[arg(long, conflicts_with = "memcheck")]
    sync: bool,
    /// Find writes past the end of a buffer, which raise no error
    #[arg(long, conflicts_with = "memcheck")]
    guard: bool,
    /// Run under NVIDIA's compute-sanitizer, which is slow and also finds bad reads and the kernel's line
    #[arg(long)]
    memcheck: bool,
    /// The program and all its arguments, so flags for the doctor go before it. Its exit status is passed on, and --timeout does not limit it
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments, common: &Common, environment: &Environment) -> Result<u8> {
    let format = common.format(formats_of("run"))?;
    let method = match arguments {
        Arguments { sync: true, .. } => Method::Sync,
        Arguments { memcheck: true, .. } => Method::Memcheck,
        _ => Method::Trace,
    };
    let command: Vec<String> = arguments.command.iter().map(text::from_os).collect();
    // No spinner may be left on the program's terminal.
    let before = Session::new(common.timeout.unwrap_or(gather::BASE_TIMEOUT), false);
    let rank = launcher::rank(environment);
    let file = common.output.as_deref().map(|it| SharedOutput::before_running(it, rank));
    let lingers = |run: &Run| {
        stuck::waits(run).iter().for_each(|it| complain(&format!("the program was told to end, and {it}")))
    };
    let request = Request { command: &command, method, guards: arguments.guard };
    let observed = gather::run::observe(&before, || common.session(), environment, request, lingers);
    let observed = match observed.inspect_err(|_| output::tell_skipped(&before)) {
        Ok(observed) => observed,
        Err(error) => return without_report(error, &arguments.command),
    };
    let run =
        Run { machine_checked: observed.needs_check, rank: rank.map(SharedOutput::label), ..observed.run };
    let was_interrupted = run.was_interrupted;
    let end_as_it_did = || match observed.signal {
        Some(signal) => signals::end_by(signal),
        None if was_interrupted => signals::dismiss(),
        None => {}
    };

    let mut session = common.session();
    session.yields_to_signals = observed.needs_check;
    let mut options = common.options();
    // A program that asked for the driver wanted a GPU, whatever the node is for.
    options.role = Some(Role::Compute);
    if observed.environment.only(crate::catalog::variables::is_recorded)
        != environment.only(crate::catalog::variables::is_recorded)
    {
        options.subject = Some("the program's own environment".to_owned());
    }
    // The program's file may explain a launch that found no code, or a start that failed.
    if observed.needs_check
        || (!run.is_observed()
            && !was_interrupted
            && (run.status != 0 || observed.program.as_ref().is_some_and(gather::run::is_python)))
    {
        options.inspect.extend(observed.program);
    }
    let mut facts = match observed.needs_check {
        true => gather::gather(&session, &observed.environment, &options),
        false => gather::files_only(&session, &observed.environment, &options),
    };
    let status = run.status;
    facts.run = Some(run);
    facts.withheld.extend(before.withheld());
    investigate(&session, &observed.environment, &mut facts, gather::Start::ThisShell, !was_interrupted);
    drop(session);

    let shown = match present::render(facts, format, common, common.style_for(std::io::stderr(), environment))
    {
        Err(error) if status != 0 => {
            complain(&format!("{error:#}"));
            end_as_it_did();
            return Ok(status as u8);
        }
        shown => shown?,
    };
    let report = shown.text;
    // Standard output is the program's. If the file cannot be written, the report is not lost with it.
    let unwritten = file.map(|file| file.write(&report));
    if !matches!(unwritten, Some(Ok(()))) {
        let _ = std::io::stderr().write_all(report.as_bytes());
    }
    match (&unwritten, &common.output) {
        (Some(Err(error)), _) => complain(&format!("{error:#}")),
        (_, Some(file)) if !common.quiet => {
            complain(&format!("wrote {}: {}", file.display(), shown.line.trim_end()))
        }
        _ => {}
    }
    if was_interrupted && rank.is_some() {
        // mpirun kills every rank as soon as one has gone, and the others are still writing.
        std::thread::sleep(Duration::from_millis(700));
    }
    end_as_it_did();
    Ok(match (status, shown.verdict) {
        (0, _) if matches!(unwritten, Some(Err(_))) => USAGE_ERROR,
        (0, Verdict::Unknown) => 0,
        (0, _) => shown.exit_code,
        (status, _) => status as u8,
    })
}

/// The doctor's own trouble must not cost the job its run, or hide how it ended.
fn without_report(error: anyhow::Error, command: &[OsString]) -> Result<u8> {
    if error.is::<Untraceable>() {
        complain(&error.to_string());
        return Err(program::exec(std::process::Command::new(&command[0]).args(&command[1..])).into());
    }
    let Some(unread) = error.downcast_ref::<Unread>().filter(|it| it.status != 0) else { return Err(error) };
    complain(&unread.to_string());
    unread.signal.into_iter().for_each(signals::end_by);
    Ok(unread.status as u8)
}
