//! Reads files as a shell would, noting each line that sets a variable of interest. Nothing is run.

use super::mentions;
use super::question::Question;
use crate::base::{FilePath, lists, text};
use crate::catalog::variables::LIBRARY_PATH;
use crate::facts::{Assignment, Environment, Holder, Module, Origins, StartupTrouble, Syntax};
use crate::formats::startup::{self, Located, OWN_DIRECTORY, Statement, UNKNOWN};
use crate::host::fs;
use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;

const MOST_FILES: usize = 500;
const MOST_ASSIGNMENTS: usize = 2000;
const FILE_LIMIT: u64 = 1 << 20;
/// Encloses a list variable's name where its earlier value would stand.
const OLD_VALUE: char = '\u{2}';

pub struct Walk<'a> {
    question: &'a Question,
    environment: &'a Environment,
    shell: &'a str,
    origins: &'a mut Origins,
    /// A loop's variable has several values.
    variables: HashMap<String, Vec<String>>,
    visited: BTreeSet<FilePath>,
    /// The same, as they were named, with any links.
    pub named: Vec<FilePath>,
    /// Where a line hands the login over to another program.
    pub handovers: Vec<String>,
    /// Those variables whose several values come from branches, and not from a loop.
    either: BTreeSet<String>,
    open: Vec<FilePath>,
    holder: Holder,
    script_directory: Option<FilePath>,
    /// The same for a shell with no person at it. Its job may yet have come from one, so such lines are still followed.
    guard: Option<String>,
    /// Why a login may never get to the file being read.
    pub doubt: Option<String>,
}

impl<'a> Walk<'a> {
    pub fn new(question: &'a Question, shell: &'a str, origins: &'a mut Origins) -> Self {
        let environment = &question.environment;
        let mut variables = HashMap::new();
        for (name, below_home) in [("ZDOTDIR", ""), ("XDG_CONFIG_HOME", "/.config")] {
            let default = environment.non_empty("HOME").map(|home| format!("{home}{below_home}"));
            let value = environment.non_empty(name).map(str::to_owned).or(default);
            variables.extend(value.map(|value| (name.to_owned(), vec![value])));
        }
        Self {
            question,
            handovers: Vec::new(),
            either: BTreeSet::new(),
            environment,
            shell,
            origins,
            variables,
            visited: BTreeSet::new(),
            named: Vec::new(),
            open: Vec::new(),
            holder: Holder::StartUp,
            script_directory: None,
            guard: None,
            doubt: None,
        }
    }

    pub fn read_a_profile(&self) -> bool {
        self.visited.iter().any(|file| [".bash_profile", ".bash_login", ".profile"].contains(&file.name()))
    }

    /// Only as far as its last mention of the doctor, since the rest has not run yet.
    pub fn read_script(&mut self, script: &FilePath, shown_as: &FilePath) {
        let Ok(text) = self.text_of(script, shown_as) else { return };
        let runs_doctor = |line: &str| line.contains("cuda-doctor") && !line.trim_start().starts_with('#');
        let last =
            text.lines().enumerate().filter(|it| runs_doctor(it.1)).last().map_or(usize::MAX, |it| it.0 + 1);
        let interpreter = text.lines().next().filter(|it| it.starts_with("#!")).unwrap_or_default();
        let syntax = match () {
            () if interpreter.contains("csh") => Syntax::Csh,
            () if interpreter.contains("fish") => Syntax::Fish,
            () => Syntax::Posix,
        };
        (self.holder, self.script_directory) = (Holder::Script, Some(shown_as.parent()));
        self.origins.files_read += 1;
        self.follow_text(&text.split_inclusive('\n').take(last).collect::<String>(), shown_as, syntax);
    }

    pub fn start_at(&mut self, choices: &str, syntax: Syntax) {
        let files =
            choices.split('|').map(|word| self.files_named(word, Syntax::Posix)).find(|it| !it.is_empty());
        files.into_iter().flatten().for_each(|file| self.read(&file, syntax, None));
    }

    fn files_named(&self, word: &str, syntax: Syntax) -> Vec<FilePath> {
        let known = self
            .values(word, syntax)
            .into_iter()
            .filter(|it| !it.is_empty() && !it.contains([UNKNOWN, OLD_VALUE]));
        let files = known.flat_map(|name| {
            let bases: Vec<FilePath> = match self.holder {
                _ if name.starts_with('/') => vec!["/".into()],
                Holder::Script => {
                    self.script_directory.iter().cloned().chain(self.environment.path("PWD")).collect()
                }
                // A login starts in the home directory.
                _ => self.environment.path("HOME").into_iter().collect(),
            };
            let literal =
                bases.iter().map(|base| base.join(name.trim_start_matches('/'))).find(|it| fs::exists(it));
            literal.map_or_else(
                || bases.first().map(|base| fs::matches(base, &name)).unwrap_or_default(),
                |it| vec![it],
            )
        });
        files.collect()
    }

    /// What `word` expands to, once for each turn of a loop whose variable it uses.
    fn values(&self, word: &str, syntax: Syntax) -> Vec<String> {
        let used =
            self.variables.iter().filter(|(name, values)| values.len() > 1 && word.contains(name.as_str()));
        let turns = used.map(|(_, values)| values.len()).max().unwrap_or(1);
        let expand = |turn: usize| {
            startup::expand(word, syntax, &|name| match (name, self.variables.get(name)) {
                ("PATH" | "path", _) => Some(format!("{OLD_VALUE}PATH{OLD_VALUE}")),
                _ if [LIBRARY_PATH, "LD_PRELOAD"].contains(&name) || self.is_list_of_interest(name) => {
                    Some(format!("{OLD_VALUE}{name}{OLD_VALUE}"))
                }
                (_, Some(values)) => values.get(turn).or(values.first()).cloned(),
                (_, None) => self.environment.get(name).map(str::to_owned),
            })
        };
        lists::distinct((0..turns).map(expand))
    }

    fn is_list_of_interest(&self, name: &str) -> bool {
        name.ends_with("PATH") && self.question.culprits.iter().any(|it| it == name)
    }

    fn text_of(&mut self, file: &FilePath, shown_as: &FilePath) -> std::io::Result<String> {
        let bytes = fs::read_start(file, FILE_LIMIT)?;
        if bytes.len() as u64 == FILE_LIMIT {
            self.note(shown_as.to_string(), "was read only as far as 1 MiB".to_owned());
        }
        Ok(text::from_bytes(&bytes))
    }

    fn read(&mut self, file: &FilePath, syntax: Syntax, sourced_at: Option<String>) {
        let real = fs::real(file).unwrap_or_else(|| file.clone());
        if self.open.contains(&real) {
            return self.note(
                sourced_at.unwrap_or_default(),
                format!("sources {file}, which is already being read"),
            );
        }
        if self.origins.files_read >= MOST_FILES || !self.visited.insert(real.clone()) {
            return;
        }
        let text = match self.text_of(file, file) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::TimedOut || real.as_str() == "/dev/null" => return,
            Err(error) => return self.note(file.to_string(), format!("could not be read: {error}")),
        };
        self.origins.files_read += 1;
        self.named.push(file.clone());
        self.open.push(real);
        self.follow_text(&text, file, syntax);
        self.open.pop();
    }

    fn follow_text(&mut self, text: &str, file: &FilePath, syntax: Syntax) {
        let statements = startup::statements(text, syntax);
        let called = statements.iter().filter_map(|it| match &it.statement {
            Statement::Call(name) => Some(name.clone()),
            _ => None,
        });
        let called: BTreeSet<String> = called.collect();
        let has_return: Vec<bool> = text.split('\n').map(|it| it.ends_with('\r')).collect();
        let holder = if file.is_under(&"/.singularity.d".into()) { Holder::Image } else { self.holder };
        let (at_start, mut may_have_ended) = (self.guard.clone(), false);
        for Located { line, function, is_conditional, is_enclosed, statement } in statements {
            match statement {
                Statement::Return { .. } if !is_conditional => break,
                Statement::Return { unless_interactive: true } if !self.question.is_interactive => {
                    self.guard
                        .get_or_insert(format!("only an interactive shell gets past {}:{line}", file.name()));
                }
                Statement::Return { unless_interactive } => may_have_ended |= !unless_interactive,
                _ => {}
            }
            let outer = self.doubt.clone();
            let uncalled = function.filter(|name| !called.contains(name));
            self.doubt = uncalled.map(|name| format!("only if function {name} is called")).or(outer.clone());
            self.variables.insert(OWN_DIRECTORY.to_owned(), vec![file.parent().to_string()]);
            let place = Assignment {
                file: file.clone(),
                line,
                syntax,
                shell: self.shell.to_owned(),
                doubt: self.doubt.clone().or(self.guard.clone()),
                is_conditional: is_conditional || may_have_ended,
                is_enclosed,
                ends_in_return: has_return.get(line - 1) == Some(&true),
                holder,
                ..Default::default()
            };
            self.follow(statement, place);
            self.doubt = outer;
        }
        self.guard = at_start;
    }

    fn note_mentions(&mut self, words: &[String], place: &Assignment) {
        let expanded = |word: &str| match word.contains(['$', '~', '"', '\'']) {
            true => self.values(word, place.syntax).join(":"),
            false => word.to_owned(),
        };
        if self.origins.mentions.len() < MOST_ASSIGNMENTS {
            let found = mentions::in_command(self.question, words, &expanded, place);
            self.origins.mentions.extend(found);
        }
    }

    fn note(&mut self, place: String, problem: String) {
        let trouble = StartupTrouble { place, problem };
        if !self.origins.troubles.contains(&trouble) {
            self.origins.troubles.push(trouble);
        }
    }

    fn follow(&mut self, statement: Statement, place: Assignment) {
        let syntax = place.syntax;
        match statement {
            Statement::Source(word) => {
                for file in self.files_named(&word, syntax) {
                    self.read(&file, syntax, Some(place.place()));
                }
            }
            Statement::Call(_) | Statement::Return { .. } => {}
            Statement::Other(words)
                if words.len() > 1 && words[0] == "exec" && !words[1].contains(['<', '>']) =>
            {
                self.handovers.push(format!("{} (exec {})", place.place(), words[1]));
            }
            Statement::Other(words) => self.note_mentions(&words, &place),
            Statement::Load(words) => {
                let names =
                    words.iter().filter(|_| self.doubt.is_none()).flat_map(|word| self.values(word, syntax));
                let loads: Vec<_> =
                    names.take(64).map(|name| (self.origins.assignments.len(), name)).collect();
                self.origins
                    .loads
                    .extend(loads.into_iter().filter(|(_, name)| Module::named(name).is_about_cuda()));
            }
            Statement::Loop { name, words } => {
                let values = words.iter().flat_map(|word| self.values(word, syntax)).take(64).collect();
                self.variables.insert(name, values);
            }
            Statement::Unset { name, text } => self.record(Assignment { variable: name, text, ..place }),
            Statement::Assign { name, words, adds, text } => {
                if !self.question.is_about(&name) {
                    self.note_mentions(
                        &[format!("{name}={}", words.join(" "))],
                        &Assignment { text: text.clone(), ..place.clone() },
                    );
                }
                let values: Vec<String> = words.iter().flat_map(|word| self.values(word, syntax)).collect();
                let written = words.join(" ");
                let is_either =
                    words.len() == 1 && self.either.iter().any(|it| written.contains(it.as_str()));
                let values = if is_either { values } else { vec![values.join(":")] };
                self.assign(&name, &values, &place);
                for value in values {
                    // A substitution that mentions the variable probably filters it.
                    let keeps_old_value = adds
                        || value.contains(&format!("{OLD_VALUE}{name}{OLD_VALUE}"))
                        || (value.contains(UNKNOWN) && written.contains(&name));
                    let value =
                        Some(value.split(OLD_VALUE).step_by(2).collect::<String>().replace(UNKNOWN, "*"));
                    let (variable, text, written) = (name.clone(), text.clone(), written.clone());
                    self.record(Assignment {
                        variable,
                        text,
                        written,
                        value,
                        keeps_old_value,
                        ..place.clone()
                    });
                }
            }
        }
    }

    fn assign(&mut self, name: &str, values: &[String], place: &Assignment) {
        let known = self.variables.entry(name.to_owned()).or_default();
        if self.doubt.is_some() && !known.is_empty() {
            return;
        } else if !place.is_conditional {
            known.clear();
        }
        *known = lists::distinct(known.iter().chain(values).take(16).cloned());
        match known.len() > 1 {
            true => self.either.insert(name.to_owned()),
            false => self.either.remove(name),
        };
    }

    fn record(&mut self, mut assignment: Assignment) {
        if self.question.is_about(&assignment.variable) && self.origins.assignments.len() < MOST_ASSIGNMENTS {
            assignment.ends_in_return &=
                self.environment.get(&assignment.variable).is_some_and(|it| it.contains('\r'));
            self.origins.assignments.push(assignment);
        }
    }
}
