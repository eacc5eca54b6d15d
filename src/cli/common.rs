//! The flags that every command takes.

use crate::facts::{Environment, Policy};
use crate::gather::{self, Options};
use crate::probe::Session;
use crate::render::Style;
use crate::rules::RULES;
use crate::text;
use anyhow::{Result, bail};
use clap::{ColorChoice, ValueEnum};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The form of the output [default: text]
    #[arg(long, global = true)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, global = true, conflicts_with = "format")]
    json: bool,
    /// Write to FILE, whole or not at all
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    /// Show notes too
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Print one line
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// End within this time [default: 20, and 5 more for each further GPU]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Exit 1 on a warning too
    #[arg(long, global = true)]
    pub strict: bool,
    /// Leave out the finding with this id; may be repeated
    #[arg(long, global = true, value_name = "ID", value_parser = finding_id, value_delimiter = ',')]
    ignore: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

fn seconds(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 && seconds <= 1e6 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds above 0, such as 30 or 2.5".to_owned()),
    }
}

fn finding_id(text: &str) -> Result<String, String> {
    let ids = RULES.iter().map(|rule| rule.id);
    match ids.clone().any(|id| id == text) {
        true => Ok(text.to_owned()),
        false => {
            Err(format!("no finding has this id; the nearest is {}", text::nearest(text, ids).join(", ")))
        }
    }
}

impl Common {
    /// The format asked for, provided that this command has it. The first is its default.
    pub fn format(&self, offered: &[Format]) -> Result<Format> {
        let asked = if self.json { Format::Json } else { self.format.unwrap_or(offered[0]) };
        if !offered.contains(&asked) {
            let name = |format: &Format| format!("{format:?}").to_lowercase();
            bail!(
                "this command has no {} output, only {}",
                name(&asked),
                text::list(offered.iter().map(name))
            );
        }
        Ok(asked)
    }

    pub fn session(&self) -> Session {
        Session::new(self.timeout.unwrap_or(gather::BASE_TIMEOUT), !self.quiet)
    }

    pub fn options(&self) -> Options {
        let policy = Policy { strict: self.strict, ignore: self.ignore.clone(), ..Default::default() };
        Options { timeout: self.timeout, policy, ..Default::default() }
    }

    pub fn style(&self, environment: &Environment) -> Style {
        self.style_for(std::io::stdout(), environment)
    }

    pub fn style_for(&self, stream: impl IsTerminal + std::os::fd::AsFd, environment: &Environment) -> Style {
        let is_terminal = self.output.is_none() && stream.is_terminal();
        let is_forced =
            environment.non_empty("CLICOLOR_FORCE").is_some_and(|it| it != "0") && self.output.is_none();
        let colour = match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto if environment.non_empty("NO_COLOR").is_some() => false,
            ColorChoice::Auto => is_forced || (is_terminal && environment.get("TERM") != Some("dumb")),
        };
        // `Style` decides from here on, so the crate's own guess must not veto it.
        colored::control::set_override(true);
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| environment.non_empty(name));
        let columns =
            rustix::termios::tcgetwinsize(stream).ok().filter(|size| is_terminal && size.ws_col > 0);
        Style {
            colour,
            unicode: locale.is_some_and(|it| it.to_ascii_lowercase().replace('-', "").contains("utf8")),
            width: columns.map_or(88, |size| usize::from(size.ws_col).clamp(40, 100)),
        }
    }
}
