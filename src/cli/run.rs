use super::common::{Common, Format};
use super::output;
use crate::facts::{Environment, Method, Role, Run};
use crate::rules::{self, Verdict};
use crate::{gather, remedy, render, text};
use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Wait after each launch, to name the exact kernel that faults
    #[arg(long, conflicts_with = "memcheck")]
    sync: bool,
    /// Run under NVIDIA's compute-sanitizer, to find overruns that raise no error
    #[arg(long)]
    memcheck: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments, common: &Common, environment: &Environment) -> Result<u8> {
    let format = common.format(&[Format::Text, Format::Json])?;
    let method = match arguments {
        Arguments { sync: true, .. } => Method::Sync,
        Arguments { memcheck: true, .. } => Method::Memcheck,
        _ => Method::Trace,
    };
    let command: Vec<String> = arguments.command.iter().map(text::from_os).collect();
    let observed = gather::run::observe(|| common.session(), environment, &command, method)?;
    let run = Run { machine_checked: observed.needs_check, ..observed.run };

    let session = common.session();
    let mut options = common.options();
    // A program that asked for the driver wanted a GPU, whatever the node is for.
    options.role = Some(Role::Compute);
    if observed.environment.only(crate::catalog::variables::is_recorded)
        != environment.only(crate::catalog::variables::is_recorded)
    {
        options.subject = Some("the program's own environment".to_owned());
    }
    let mut facts = match observed.needs_check {
        true => gather::gather(&session, &observed.environment, &options),
        false => gather::unprobed(&session, &observed.environment, &options),
    };
    let _ = &observed.program;
    facts.run = Some(run.clone());
    remedy::investigate(&session, &observed.environment, &mut facts, true);
    drop(session);

    let diagnosis = rules::diagnose(&facts);
    let report = match format {
        Format::Text if common.quiet && diagnosis.verdict == Verdict::Broken => {
            render::text::one_line(&facts, &diagnosis)
        }
        Format::Text if common.quiet => render::run::summary(&run) + "\n",
        Format::Text => render::run::text(
            &facts,
            &run,
            &diagnosis,
            common.style_for(std::io::stderr(), environment),
            common.verbose,
        ),
        _ => render::json::check(&facts, &diagnosis),
    };
    // Standard output is the program's. If the file cannot be written, the report is not lost with it.
    let unwritten = common.output.as_deref().map(|file| output::write(Some(file), &report));
    if !matches!(unwritten, Some(Ok(()))) {
        let _ = std::io::stderr().write_all(report.as_bytes());
    }
    if let Some(Err(error)) = &unwritten {
        super::complain(&format!("{error:#}"));
    }
    Ok(match (run.status, diagnosis.verdict) {
        (0, _) if matches!(unwritten, Some(Err(_))) => super::USAGE_ERROR,
        (0, Verdict::Unknown) => 0,
        (0, _) => diagnosis.exit_code(facts.capture.policy.strict),
        (status, _) => status as u8,
    })
}
