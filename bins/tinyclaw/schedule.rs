//! `schedule`: it only reads and writes the files, which the `heartbeat` service follows.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::Time;
use shared::config::home::Home;
use shared::config::{channels, settings};
use shared::service::Service;
use shared::store::schedule::{self, Schedule, Schedules, Timing, timing};

use crate::services;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add a reminder, or work for the agent
    Add(Box<Add>),
    /// List them, each with its next run
    List,
    /// Print the times that a cron expression or an interval gives
    Preview(Preview),
    /// Skip its runs until it is resumed
    Pause { name: String },
    /// Let a paused schedule run again. Runs that it missed are skipped
    Resume { name: String },
    /// Run it once now, without its check
    Run { name: String },
    /// Delete it
    #[command(aliases = ["rm", "delete"])]
    Del { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true), group = clap::ArgGroup::new("what").required(true))]
pub struct Add {
    /// By default, its first words
    #[arg(long)]
    name: Option<String>,
    /// Five fields, such as "0 9 * * 1-5"
    #[arg(long, group = "when")]
    cron: Option<String>,
    /// An interval such as 2h or 1d
    #[arg(long, group = "when")]
    every: Option<String>,
    /// Once: a delay such as 20m, a local time such as 09:00 or "2027-03-01 09:00", or RFC 3339
    #[arg(long, group = "when")]
    at: Option<String>,
    /// Work for the agent
    #[arg(long, group = "what", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A plain reminder, with no model call
    #[arg(long, group = "what", allow_hyphen_values = true)]
    text: Option<String>,
    #[arg(help = format!("A chat such as {}; by default your last", channels::example_chat()), long)]
    to: Option<String>,
    /// A time zone; by default that of the settings
    #[arg(long)]
    tz: Option<String>,
    /// When it ends, in the forms of --at, or a last day
    #[arg(long)]
    expires: Option<String>,
    /// A shell command to run first; if it prints nothing, the run is skipped
    #[arg(long)]
    check: Option<String>,
    /// With false, the check has all your rights even if it names a folder in which the agent writes
    #[arg(long, requires = "check", value_name = "true|false")]
    check_sandbox: Option<bool>,
    #[arg(long, conflicts_with = "text")]
    profile: Option<String>,
    /// What its runs may do unasked, such as WebSearch or "Bash(git pull *)"; may be repeated
    #[arg(long, conflicts_with = "text", value_name = "RULE")]
    allow: Vec<String>,
    /// One of your named agents
    #[arg(long)]
    agent: Option<String>,
    /// A folder under the project roots, or its name
    #[arg(long, conflicts_with = "text")]
    project: Option<PathBuf>,
    /// Run in the main conversation, and not in a fresh one
    #[arg(long = "continue", conflicts_with = "text")]
    continues: bool,
}

#[derive(clap::Args)]
pub struct Preview {
    #[arg(long, required_unless_present = "every")]
    cron: Option<String>,
    #[arg(long, conflicts_with = "cron")]
    every: Option<String>,
    #[arg(long)]
    tz: Option<String>,
    /// By default, now
    #[arg(long)]
    from: Option<String>,
    #[arg(short, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    n: u32,
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    services::furnish(home)?;
    let settings = &settings::load(home)?.settings;
    let schedules = Schedules { home, settings };
    let confirmation = match action {
        Action::Preview(options) => return preview(settings, &options),
        Action::List => return list(&schedules),
        Action::Del { name } => schedules.remove(&name).map(|()| format!("Deleted `{name}`."))?,
        Action::Pause { name } => schedules.set_paused(&name, true)?.describe(settings),
        Action::Resume { name } => schedules.set_paused(&name, false)?.describe(settings),
        Action::Run { name } => schedules.run_now(&name).map(|()| format!("Running `{name}` now."))?,
        Action::Add(add) => {
            let Add {
                name,
                cron,
                every,
                at,
                prompt,
                text,
                to,
                tz,
                expires,
                check,
                check_sandbox,
                profile,
                agent,
                allow,
                project,
                continues,
            } = *add;
            let project = project.map(|project| settings.find_project(home, &project)).transpose()?;
            let schedule = Schedule {
                at,
                every,
                cron,
                tz,
                text,
                prompt,
                check,
                check_sandbox,
                to,
                expires,
                profile,
                agent,
                allow,
                project,
                continues,
                ..Schedule::default()
            };
            if let Some(to) = schedule.address()?.filter(|to| channels::named(&to.channel).is_none()) {
                eprintln!(
                    "`{}` is none of TinyClaw's chat services, so a script of yours must deliver this.",
                    to.channel
                );
            }
            schedules.add(name.as_deref(), schedule)?.describe(settings)
        }
    };
    say!("{}", harmless(&confirmation));
    if !Service::Heartbeat.lock(home).is_held() {
        eprintln!("Nothing runs until `tinyclaw start`.");
    }
    Ok(())
}

fn list(schedules: &Schedules) -> Result<()> {
    let names = schedules.names();
    for entry in names.iter().map(|name| schedules.read(name)) {
        say!(
            "{}",
            harmless(&entry.map_or_else(|problem| format!("{problem:#}"), |entry| entry.describe(schedules.settings)))
        );
    }
    if names.is_empty() {
        say!("Nothing is scheduled. Try:  tinyclaw schedule add --at 20m --text \"Call mom\"");
    }
    Ok(())
}

fn preview(settings: &settings::Settings, options: &Preview) -> Result<()> {
    let zone = schedule::zone(options.tz.as_deref(), settings)?;
    let timing = options
        .cron
        .as_deref()
        .map_or_else(|| Timing::every(options.every.as_deref().unwrap_or_default()), Timing::cron)?;
    let from = options
        .from
        .as_ref()
        .map_or_else(|| Ok(Timestamp::now()), |from| timing::absolute(from, &zone, Some(Time::midnight())))?;
    let next = |after: &Timestamp| timing.next(*after, from, &zone);
    ensure!(next(&from).is_some(), "that would never run");
    for time in std::iter::successors(next(&from), next).take(options.n as usize) {
        say!("{:.0}", time.display_with_offset(zone.to_offset(time)));
    }
    Ok(())
}
