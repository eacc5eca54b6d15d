//! Runs the check on other nodes through the site's own tools, which do all the distribution.

use super::{Node, slurm};
use crate::facts::{Environment, Facts};
use crate::formats::hostlist;
use crate::host::process::{self, Answer, Supervised};
use crate::probe::Session;
use crate::remedy::quote;
use crate::report::{SIZE_LIMIT, read};
use crate::text;
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How many nodes are checked at once.
pub const FANOUT: usize = 32;
/// What a launcher gets to reach a node.
pub const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Launcher {
    Srun,
    Clush,
    Pdsh,
}

pub struct Launch<'a> {
    pub session: &'a Session,
    pub environment: &'a Environment,
    pub hosts: Vec<String>,
    /// The doctor on the nodes, and its arguments.
    pub command: Vec<String>,
    pub launcher_arguments: &'a [String],
    /// After this long, a node that has not answered is given up.
    pub patience: Duration,
    /// Told of each node that answers.
    pub keep: &'a (dyn Fn(&str, &Facts) + Sync),
}

impl Launcher {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Launch<'_> {
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let path = self.environment.non_empty("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
        which::which_in(name, Some(text::to_os(path)), ".")
            .ok()
            .with_context(|| format!("{name} is not on PATH"))
    }

    pub fn run(&self, launcher: Option<Launcher>) -> Result<Vec<Node>> {
        let installed = || {
            [Launcher::Srun, Launcher::Clush, Launcher::Pdsh]
                .into_iter()
                .find(|it| self.program(&it.name()).is_ok())
        };
        match launcher
            .or_else(installed)
            .context("none of srun, clush and pdsh is on PATH; `fleet` can also read saved reports")?
        {
            Launcher::Srun => slurm::nodes(self),
            shell => self.through_shell(shell),
        }
    }

    /// What a node's output comes to. `complaint` is the last thing that it or the launcher said.
    pub fn node(&self, host: &str, output: &[u8], complaint: Option<&str>) -> Node {
        let facts = match read::parse(output) {
            Ok(facts) => facts,
            Err(error) => {
                let is_absent = |it: &str| {
                    it.contains(self.command[0].as_str())
                        && ["not found", "No such file"].iter().any(|words| it.contains(words))
                };
                let reason = match complaint {
                    Some(said) if is_absent(said) => {
                        format!("{} is not installed there; name it with --program", self.command[0])
                    }
                    // Without the node's own name, nodes with the same trouble fall into one group.
                    Some(said) if !self.command[0].contains(host) => said.replace(host, "NODE"),
                    Some(said) => said.to_owned(),
                    None if output.contains(&b'{') => format!("its answer cannot be read: {error}"),
                    None => self.silence(),
                };
                return Node::unchecked(host.to_owned(), &reason);
            }
        };
        self.answered(host, &facts)
    }

    fn answered(&self, host: &str, facts: &Facts) -> Node {
        (self.keep)(host, facts);
        Node::checked(host.to_owned(), facts)
    }

    pub fn silence(&self) -> String {
        format!("no answer within {} s", self.patience.as_secs())
    }

    /// clush and pdsh put the host's name before each line, of output and of errors alike.
    fn through_shell(&self, launcher: Launcher) -> Result<Vec<Node>> {
        let mut command = process::command(self.program(&launcher.name())?, self.environment);
        let limits = [("-f", FANOUT as u64), ("-t", CONNECT_TIME.as_secs()), ("-u", self.patience.as_secs())];
        command.args(limits.iter().flat_map(|(flag, value)| [(*flag).to_owned(), value.to_string()]));
        match launcher {
            Launcher::Clush => command.args(["--nostdin", "--color=never"]),
            // Debian's pdsh would use rsh.
            _ if self.environment.get("PDSH_RCMD_TYPE").is_none() => command.args(["-R", "ssh"]),
            _ => &mut command,
        };
        command
            .args(self.launcher_arguments)
            .args(["-w", &hostlist::compact(self.hosts.iter().map(String::as_str))]);
        command.args(self.command.iter().map(quote));
        let mut child = Supervised::spawn(command, Answer::Stdout)
            .with_context(|| format!("cannot run {}", launcher.name()))?;
        child.ask_before_killing();

        let mut answers: HashMap<&str, (Vec<u8>, Option<String>)> =
            self.hosts.iter().map(|it| (it.as_str(), Default::default())).collect();
        let mut done: HashMap<&str, Node> = HashMap::new();
        let mut own_complaint = None;
        let bar = self.session.bar("nodes", self.hosts.len() as u64);
        // The launcher keeps its own time for each node, so only a long silence is its own fault.
        let mut last_heard = Instant::now();
        loop {
            let has_ended = child.pump(Duration::from_millis(100)).is_some();
            let (lines, complaints) =
                (whole_lines(&mut child.answer.bytes), whole_lines(&mut child.noise.bytes));
            for (host, line) in lines.lines().filter_map(|it| it.split_once(": ")) {
                let Some((host, (output, _))) =
                    answers.get_key_value(host).map(|(it, _)| *it).zip(answers.get_mut(host))
                else {
                    continue;
                };
                if output.len() as u64 <= SIZE_LIMIT {
                    output.extend(text::to_bytes(line));
                    output.push(b'\n');
                }
                // The report's last line. It is judged at once, so that its text need not be kept.
                if line.trim_end() == "}"
                    && let Ok(facts) = read::parse(output)
                {
                    done.insert(host, self.answered(host, &facts));
                    *output = Vec::new();
                    bar.inc(1);
                }
            }
            for line in complaints.lines() {
                match self
                    .addressee(line, launcher)
                    .and_then(|(host, said)| Some((answers.get_mut(host)?, said)))
                {
                    // The launcher's note of how ssh ended says less than what came before it.
                    Some(((_, Some(_)), said))
                        if said.contains("exited with exit code") || said.contains("killed by signal") => {}
                    Some(((_, complaint), said)) => {
                        *complaint = Some(if said.contains("command timeout") {
                            self.silence()
                        } else {
                            said.to_owned()
                        })
                    }
                    None => {
                        own_complaint = Some(line.to_owned())
                            .filter(|it| !it.contains("sending SIGTERM"))
                            .or(own_complaint)
                    }
                }
            }
            let is_quiet = lines.is_empty() && complaints.is_empty();
            last_heard = if is_quiet { last_heard } else { Instant::now() };
            if (has_ended && is_quiet) || last_heard.elapsed() > self.patience + CONNECT_TIME * 2 {
                break;
            }
        }
        bar.finish_and_clear();
        let nodes = self.hosts.iter().map(|host| {
            let (output, complaint) = &answers[host.as_str()];
            done.remove(host.as_str())
                .unwrap_or_else(|| self.node(host, output, complaint.as_deref().or(own_complaint.as_deref())))
        });
        Ok(nodes.collect())
    }

    /// The host that a line of errors is about. The launcher's own lines start with its name.
    fn addressee<'l>(&self, line: &'l str, launcher: Launcher) -> Option<(&'l str, &'l str)> {
        let (first, rest) = line.split_once(": ")?;
        if first.split('@').next() == Some(&launcher.name()) {
            rest.split_once(": ")
        } else {
            Some((first, rest))
        }
    }
}

fn whole_lines(bytes: &mut Vec<u8>) -> String {
    let end = memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1);
    text::from_bytes(bytes.drain(..end).as_slice())
}
