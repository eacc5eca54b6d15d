use super::common::{Common, Format};
use super::output;
use crate::facts::{Environment, Facts, Role};
use crate::gather::subject::{self, ModuleSite};
use crate::{gather, remedy, render, rules, text};
use anyhow::Result;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "Options of the check")]
pub struct Arguments {
    /// What kind of node this is. A login node needs no GPU
    #[arg(long, default_value = "auto")]
    role: RoleChoice,
    /// Fail unless the node has exactly N GPUs
    #[arg(long, value_name = "N")]
    expect_gpus: Option<usize>,
    /// Start the driver, but make no context and launch nothing
    #[arg(long)]
    no_launch: bool,
    /// Check the environment that a login gives. This runs the start-up files
    #[arg(long)]
    login_shell: bool,
    /// Check the environment that this module gives; may be repeated
    #[arg(long, value_name = "MODULE")]
    load: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum RoleChoice {
    #[default]
    Auto,
    Compute,
    Login,
}

pub fn run(arguments: &Arguments, common: &Common, environment: &Environment) -> Result<u8> {
    let format = common.format(&[Format::Text, Format::Json])?;
    let facts = examine(arguments, common, environment)?;
    let diagnosis = rules::diagnose(&facts);
    let report = match format {
        Format::Json => render::json::check(&facts, &diagnosis),
        _ if common.quiet => render::text::one_line(&facts, &diagnosis),
        _ => render::text::check(&facts, &diagnosis, common.style(environment), common.verbose),
    };
    output::write(common.output.as_deref(), report)?;
    Ok(diagnosis.exit_code(facts.capture.policy.strict))
}

pub fn examine(arguments: &Arguments, common: &Common, own: &Environment) -> Result<Facts> {
    let session = common.session();
    let mut options = common.options();
    options.no_launch = arguments.no_launch;
    options.policy.expect_gpus = arguments.expect_gpus.or(options.policy.expect_gpus);
    options.role = match arguments.role {
        RoleChoice::Auto => options.role,
        RoleChoice::Compute => Some(Role::Compute),
        RoleChoice::Login => Some(Role::Login),
    };
    let mut environment = own.clone();
    let mut subject = Vec::new();
    if arguments.login_shell {
        environment = subject::login(&session, own)?;
        subject.push("a login".to_owned());
    }
    if !arguments.load.is_empty() {
        let site = ModuleSite::find(&session, &environment)?;
        let site = if arguments.login_shell { site.starting_from(environment) } else { site };
        environment = site.load(&session, &arguments.load)?;
        subject.push(format!("module {}", text::list(&arguments.load)));
    }
    options.subject = (!subject.is_empty()).then(|| format!("the environment of {}", subject.join(" with ")));
    let mut facts = gather::gather(&session, &environment, &options);
    remedy::investigate(&session, &environment, &mut facts, true);
    Ok(facts)
}
