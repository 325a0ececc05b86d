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
    /// List the schedules, each with its next run
    List,
    /// Show when a cron expression or an interval would run
    Preview(Preview),
    /// Pause a schedule until you resume it
    Pause {
        /// The schedule's name
        name: String,
    },
    /// Let a paused schedule run again. Runs that it missed are skipped
    Resume {
        /// The schedule's name
        name: String,
    },
    /// Run a schedule once now, without its check
    Run {
        /// The schedule's name
        name: String,
    },
    /// Delete a schedule
    #[command(aliases = ["rm", "delete"])]
    Del {
        /// The schedule's name
        name: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true), group = clap::ArgGroup::new("what").required(true))]
pub struct Add {
    /// A name for the schedule; by default its first words
    #[arg(long)]
    name: Option<String>,
    /// Repeat by a cron expression (minute, hour, day, month, weekday), such as "0 9 * * 1-5"
    #[arg(long, group = "when")]
    cron: Option<String>,
    /// Repeat at an interval such as 2h or 1d
    #[arg(long, group = "when")]
    every: Option<String>,
    /// Run once: after a delay such as 20m, or at a local time such as 09:00 or "2027-03-01 09:00", or an RFC 3339 time
    #[arg(long, group = "when")]
    at: Option<String>,
    /// The task that the agent is given at each run
    #[arg(long, group = "what", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The text of a plain reminder, which is sent without calling the model
    #[arg(long, group = "what", allow_hyphen_values = true)]
    text: Option<String>,
    #[arg(help = format!("The chat to send to, such as {}; by default your latest", channels::example_chat()), long)]
    to: Option<String>,
    /// A time zone such as Europe/Berlin; by default the one in the settings
    #[arg(long)]
    tz: Option<String>,
    /// When the schedule ends: a time as for --at, or the date of its last day
    #[arg(long)]
    expires: Option<String>,
    /// A shell command to run first; if it prints nothing, the run is skipped
    #[arg(long)]
    check: Option<String>,
    /// Set to false to run the check without the sandbox, even if it uses a folder that the agent can change
    #[arg(long, requires = "check", value_name = "true|false")]
    check_sandbox: Option<bool>,
    /// The model profile to run it with
    #[arg(long, conflicts_with = "text")]
    profile: Option<String>,
    /// What its runs may do without asking, such as WebSearch or "Bash(git pull *)"; may be repeated
    #[arg(long, conflicts_with = "text", value_name = "RULE")]
    allow: Vec<String>,
    /// The named agent that runs it
    #[arg(long)]
    agent: Option<String>,
    /// The project to run it in, by name or path
    #[arg(long, conflicts_with = "text")]
    project: Option<PathBuf>,
    /// Run in the main conversation, and not in a fresh one
    #[arg(long = "continue", conflicts_with = "text")]
    continues: bool,
}

#[derive(clap::Args)]
pub struct Preview {
    /// A cron expression such as "0 9 * * 1-5"
    #[arg(long, required_unless_present = "every")]
    cron: Option<String>,
    /// An interval such as 2h or 1d
    #[arg(long, conflicts_with = "cron")]
    every: Option<String>,
    /// A time zone such as Europe/Berlin; by default the one in the settings
    #[arg(long)]
    tz: Option<String>,
    /// The date and time to start from; by default now
    #[arg(long)]
    from: Option<String>,
    /// How many times to show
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
                    "`{}` is not one of TinyClaw's chat services, so you need a script of your own to deliver this.",
                    to.channel
                );
            }
            schedules.add(name.as_deref(), schedule)?.describe(settings)
        }
    };
    say!("{}", harmless(&confirmation));
    if !Service::Heartbeat.lock(home).is_held() {
        eprintln!("TinyClaw is stopped, so no schedule will run until you run `tinyclaw start`.");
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
    ensure!(next(&from).is_some(), "that would never run; check its day and month");
    for time in std::iter::successors(next(&from), next).take(options.n as usize) {
        say!("{:.0}", time.display_with_offset(zone.to_offset(time)));
    }
    Ok(())
}
