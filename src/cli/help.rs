//! What `--help` shows. Every command accepts every common flag, and lists only those that it honours.

use super::common::formats_of;
use super::fleet::NODE_TIMEOUT;
use crate::workflows::bisect::command::DEFAULT_LIMIT;
use crate::workflows::network::DEFAULT_TIMEOUT;
use clap::builder::{PossibleValuesParser, StyledStr};
use clap::{Command, ValueEnum};
use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Does CUDA work here?", &["check", "fix", "libs"]),
    ("Why does my program fail?", &["run", "bisect", "inspect", "network"]),
    ("What does this log or report say?", &["explain", "report", "replay", "diff"]),
    ("Is my cluster sound?", &["fleet", "modules", "acknowledge"]),
    ("Setting up", &["generate"]),
];

/// The common flags that a command passes over or refuses.
fn unheeded(command: &str) -> &'static str {
    match command {
        "fix" => "format json color verbose strict redact no_redact",
        "libs" => "verbose quiet strict ignore config redact no_redact",
        "explain" => "timeout strict config",
        "replay" => "timeout config",
        "diff" => "verbose timeout strict ignore config no_redact",
        "fleet" | "modules" => "verbose redact no_redact",
        "acknowledge" => "format json color verbose quiet strict ignore config redact no_redact",
        "generate" => "format json color verbose quiet strict config redact no_redact",
        "report" => "verbose redact",
        _ => "",
    }
}

/// What `--timeout` means, for the commands where it is not the check's deadline.
fn own_timeout(command: &str) -> Option<String> {
    Some(match command {
        "bisect" => format!("Count a run as failed after this time [default: {}]", DEFAULT_LIMIT.as_secs()),
        "network" => format!("End the test within this time [default: {}]", DEFAULT_TIMEOUT.as_secs()),
        "fleet" => format!(
            "With --nodes: end each node's check within this time [default: {}, and more with --deep]",
            NODE_TIMEOUT.as_secs()
        ),
        "modules" => "End each module's check, and the search for modules, within this time".to_owned(),
        _ => return None,
    })
}

/// For showing only: each command has the common flags as its own.
pub fn tailored(cli: Command) -> Command {
    let common: Vec<_> =
        cli.get_arguments().filter(|it| it.is_global_set()).map(|it| it.clone().global(false)).collect();
    let (heading, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut groups = StyledStr::new();
    for (question, names) in GROUPS {
        let _ = writeln!(groups, "{heading}{question}{heading:#}");
        for command in names.iter().filter_map(|it| cli.find_subcommand(it)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(groups, "  {literal}{:<12}{literal:#} {about}", command.get_name());
        }
        groups.push_str("\n");
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}`cuda-doctor COMMAND --help` lists a command's options. With no command, those of `check` apply.{{after-help}}",
        groups.ansi()
    );
    cli.help_template(template).mut_args(|it| it.global(false)).mut_subcommands(|command| {
        let unheeded: Vec<&str> = unheeded(command.get_name()).split(' ').collect();
        let formats = formats_of(command.get_name()).iter().filter_map(ValueEnum::to_possible_value);
        let own = common.iter().map(|it| it.clone().hide(unheeded.contains(&it.get_id().as_str())));
        let timeout = own_timeout(command.get_name());
        let command =
            command.args(own).mut_arg("format", |it| it.value_parser(PossibleValuesParser::new(formats)));
        command.mut_arg("timeout", |it| timeout.into_iter().fold(it, clap::Arg::help))
    })
}

#[cfg(test)]
pub fn assert_covers(cli: &Command) {
    let mut grouped = GROUPS.map(|it| it.1).concat();
    let mut all: Vec<&str> = cli.get_subcommands().map(Command::get_name).collect();
    grouped.sort();
    all.sort();
    assert_eq!(grouped, all);
    for flag in all.iter().flat_map(|it| unheeded(it).split_whitespace()) {
        assert!(cli.get_arguments().any(|it| it.get_id() == flag), "{flag}");
    }
}
