//! The command line: one short file for each command, wiring the stages together.

mod check;
mod common;
mod explain;
mod fix;
mod libs;
mod modules;
mod output;
mod run;

use crate::facts::Environment;
use crate::{gather, host, probe, text};
use clap::{Parser, Subcommand};
use common::Common;
use std::io::Write;

const USAGE_ERROR: u8 = 2;

/// Finds out why CUDA does not work on this machine, and how to fix it.
#[derive(Parser)]
#[command(name = "cuda-doctor", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: check::Arguments,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Will CUDA kernels run here, in this shell? If not, why? (the default)
    Check(check::Arguments),
    /// Which copy of each CUDA library wins, which lose, and why?
    Libs(libs::Arguments),
    /// Print the shell code that repairs this shell: eval "$(cuda-doctor fix)"
    Fix(fix::Arguments),
    /// Which of this site's CUDA modules work?
    Modules(modules::Arguments),
    /// My program prints wrong numbers and no error. What failed?
    Run(run::Arguments),
    /// What does this code, message, Xid, finding id or pasted log mean?
    Explain(explain::Arguments),
}

/// Returns the exit code.
pub fn main() -> u8 {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(text::from_os).collect();
    if let [flag, task, pipe] = &arguments[..]
        && flag == probe::child::FLAG
        && let Ok(pipe) = pipe.parse()
    {
        gather::serve_child(task, pipe);
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { USAGE_ERROR } else { 0 };
        }
    };
    host::signals::install();
    let environment =
        std::env::vars_os().map(|(name, value)| (text::from_os(name), text::from_os(value))).collect();
    dispatch(cli, &environment).unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        USAGE_ERROR
    })
}

fn dispatch(cli: Cli, environment: &Environment) -> anyhow::Result<u8> {
    let common = &cli.common;
    if cli.command.is_some() && cli.check != check::Arguments::default() {
        anyhow::bail!("the options of `check` go after the word `check`, and with no other command");
    }
    match cli.command.unwrap_or(Command::Check(cli.check)) {
        Command::Check(arguments) => check::run(&arguments, common, environment),
        Command::Libs(arguments) => libs::run(&arguments, common, environment),
        Command::Run(arguments) => run::run(&arguments, common, environment),
        Command::Explain(arguments) => explain::run(&arguments, common, environment),
        Command::Fix(arguments) => fix::run(&arguments, common, environment),
        Command::Modules(arguments) => modules::run(&arguments, common, environment),
    }
}

/// Standard error may be closed, which is no reason to panic.
fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "cuda-doctor: {}", text::visible(message));
}
