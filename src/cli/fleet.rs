use super::common::{Common, Format, formats_of, seconds};
use super::output;
use super::output::complain;
use crate::base::text;
use crate::diagnosis::diagnose;
use crate::facts::{Environment, Facts};
use crate::formats::hostlist;
use crate::gather::{Tool, deep};
use crate::report::json;
use crate::workflows::fleet::launch::{CONNECT_TIME, Launch, Launcher};
use crate::workflows::fleet::{Fleet, saved};
use crate::{gather, render};
use anyhow::{Context, Result, anyhow};
use std::path::PathBuf;
use std::time::Duration;

/// Enough for eight GPUs without persistence mode.
pub const NODE_TIMEOUT: Duration = Duration::from_secs(55);

const WITH_NODES: &str = "With --nodes";

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Saved reports, or directories of them
    #[arg(value_name = "PATH", required_unless_present = "nodes")]
    #[arg(conflicts_with_all = ["nodes", "launcher", "program", "save", "deep", "duration", "expect_gpus", "launcher_arguments"])]
    paths: Vec<PathBuf>,
    /// Check these nodes now, such as 'gpu[001-128]'
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    /// What reaches the nodes [default: the first of these that is on PATH]
    #[arg(long, help_heading = WITH_NODES)]
    launcher: Option<Launcher>,
    /// The doctor's path on the nodes [default: its path here]
    #[arg(long, value_name = "PATH", help_heading = WITH_NODES)]
    program: Option<String>,
    /// Keep each node's report in this directory, for `replay` and `diff`
    #[arg(long, value_name = "DIR", help_heading = WITH_NODES)]
    save: Option<PathBuf>,
    /// Run the deep test, and compare the speeds and temperatures
    #[arg(long, help_heading = WITH_NODES)]
    deep: bool,
    /// How long --deep loads the GPUs [default: 10]
    #[arg(long, value_name = "SECONDS", requires = "deep", value_parser = seconds, help_heading = WITH_NODES)]
    duration: Option<Duration>,
    /// Fail a node unless it has exactly N GPUs
    #[arg(long, value_name = "N", help_heading = WITH_NODES)]
    expect_gpus: Option<usize>,
    /// Passed on to srun, clush or pdsh
    #[arg(last = true, value_name = "LAUNCHER_ARGUMENTS")]
    launcher_arguments: Vec<String>,
}

impl Arguments {
    pub fn reaches_nodes(&self) -> bool {
        self.nodes.is_some()
    }
}

pub fn run(arguments: &Arguments, common: &Common, environment: &Environment) -> Result<u8> {
    let format = common.format(formats_of("fleet"))?;
    let nodes = match &arguments.nodes {
        None => saved::nodes(&arguments.paths, &|policy| common.apply_flags(policy))?,
        Some(list) => {
            let hosts = hostlist::expand(list).map_err(|problem| anyhow!("--nodes: {problem}"))?;
            if let Some(directory) = &arguments.save {
                std::fs::create_dir_all(directory)
                    .with_context(|| format!("cannot make {}", directory.display()))?;
            }
            let load = super::check::load_time(arguments.deep, arguments.duration, common)?;
            let usual = NODE_TIMEOUT + load.map_or(Duration::ZERO, |it| it + deep::allowance(8));
            let timeout = common.timeout.unwrap_or(usual);
            let session = common.session();
            let launch = Launch {
                session: &session,
                environment: &gather::confined_for(Tool::Program, &session, environment),
                given: environment,
                hosts,
                command: command(arguments, common, timeout)?,
                launcher_arguments: &arguments.launcher_arguments,
                patience: timeout + CONNECT_TIME.min(timeout).max(Duration::from_secs(2)),
                keep: &|host, facts| {
                    arguments.save.iter().for_each(|it| save(&it.join(format!("{host}.json")), facts))
                },
            };
            let nodes = launch.run(arguments.launcher);
            output::tell_skipped(&session);
            nodes?
        }
    };
    let fleet = Fleet::new(nodes);
    let report = match format {
        Format::Json => render::fleet::json(&fleet),
        Format::Prometheus => render::prometheus::fleet(&fleet),
        Format::Html => render::html::fleet::map(&fleet),
        _ if common.quiet => render::fleet::summary(&fleet) + "\n",
        _ => render::fleet::text(&fleet, common.style(environment)),
    };
    output::write(common.output.as_deref(), report)?;
    Ok(fleet.verdict.exit_code(common.strict))
}

/// A full disk must not cost the fleet's result.
fn save(file: &std::path::Path, facts: &Facts) {
    if let Err(error) = output::write(Some(file), json::check(facts, &diagnose(facts))) {
        complain(&format!("{error:#}"));
    }
}

/// Each node reads its own /etc/cuda-doctor.toml. No scheduler guards the GPUs under clush or pdsh.
fn command(arguments: &Arguments, common: &Common, timeout: Duration) -> Result<Vec<String>> {
    let own = || {
        std::env::current_exe().map(text::from_os).context("cannot tell where cuda-doctor is; give --program")
    };
    let mut words = vec![arguments.program.clone().map_or_else(own, Ok)?];
    words.extend(["check", "--json", "--periodic", "--role", "compute", "--timeout"].map(String::from));
    words.push(timeout.as_secs_f64().to_string());
    words.extend(arguments.deep.then(|| "--deep".to_owned()));
    words.extend(
        arguments.duration.iter().flat_map(|it| ["--duration".to_owned(), it.as_secs_f64().to_string()]),
    );
    words.extend(arguments.expect_gpus.iter().flat_map(|it| ["--expect-gpus".to_owned(), it.to_string()]));
    words.extend(common.ignore.iter().flat_map(|id| ["--ignore".to_owned(), id.clone()]));
    if let Some(config) = &common.config {
        words.extend(["--config".to_owned(), text::from_os(std::path::absolute(config)?)]);
    }
    Ok(words)
}
