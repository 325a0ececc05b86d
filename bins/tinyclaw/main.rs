//! `tinyclaw`, the command line. It alone knows tmux and the terminal.

mod agents;
mod backup;
mod chat;
mod config;
mod console;
mod doctor;
mod exchange;
mod history;
mod link;
mod login;
mod logs;
mod models;
mod people;
mod prerequisites;
mod queue;
mod schedule;
mod screen;
mod send;
mod service;
mod services;
mod setup;
mod skills;
mod start;
mod status;
mod terminal;
mod tmux;
mod tokens;
mod uninstall;
mod upgrade;
mod webhooks;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use shared::config::home::Home;
use shared::service::{block_on, exit_code};

const EXAMPLES: &str = r#"Examples:
  tinyclaw start                                    the first time, it also sets TinyClaw up
  tinyclaw send "What is in this folder?"
  git diff | tinyclaw send -
  tinyclaw schedule add --at 20m --text "Call mom"
  tinyclaw doctor                                   when something is wrong

TinyClaw keeps all its data in its home folder: $TINYCLAW_HOME, by default ~/.tinyclaw."#;

/// Claude Code in your chat apps and the terminal, around the clock.
#[derive(Parser)]
#[command(version, name = "tinyclaw", after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Start TinyClaw in the background, in tmux. It is safe to run this again
    Start(start::Start),
    /// Stop TinyClaw. Waiting messages are kept for the next start
    Stop,
    /// Stop TinyClaw and start it again
    Restart {
        /// Install tmux and the agent without asking, if they are missing
        #[arg(long, short)]
        yes: bool,
        /// Keep the environment variables that TinyClaw was started with, instead of taking this shell's
        #[arg(long)]
        in_place: bool,
    },
    /// Set TinyClaw up: log in, connect your phone, and choose whether it starts at boot
    Setup(setup::Setup),
    /// Check the installation, and say how to fix any problem. Exits 1 if a check fails
    Doctor {
        /// Print the results as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what is running. Exits 0 if all is well, 1 if something is wrong, 3 if stopped
    Status {
        /// Print the status as JSON
        #[arg(long)]
        json: bool,
    },
    /// Watch the services in tmux. To leave, press Ctrl-B and then D
    Attach,
    /// Send a message, and print the reply
    Send(send::Send),
    /// Chat in this terminal. `tinyclaw` without a command does the same
    Chat,
    /// Open the web console in your browser
    Console(console::Console),
    /// List the skills, with the reason for any that could not be loaded
    Skills,
    /// Begin a new conversation
    Reset {
        /// Do it in the separate chat of this name, as used with `send --lane`
        #[arg(long)]
        lane: Option<String>,
    },
    /// Print the end of the logs
    Logs(logs::Logs),
    /// List, retry or delete the messages in the queue
    Queue {
        #[command(subcommand)]
        action: Option<queue::Action>,
    },
    /// List, rename, delete or export conversations
    #[command(subcommand)]
    Task(history::Task),
    /// Search or export earlier conversations
    #[command(subcommand)]
    History(history::Action),
    /// Manage reminders and scheduled tasks
    #[command(subcommand)]
    Schedule(schedule::Action),
    /// Read or change a setting
    #[command(subcommand)]
    Config(config::Action),
    /// List, add or remove named agents
    #[command(subcommand)]
    Agent(agents::Action),
    /// List, add or remove webhooks, through which other programs can message the assistant
    #[command(subcommand)]
    Webhook(webhooks::Action),
    /// Connect your own chat account
    Pair(link::Pair),
    /// List, add or remove the people and groups that may use the assistant
    #[command(subcommand)]
    User(people::User),
    /// List, choose, add or remove model profiles
    #[command(subcommand)]
    Model(models::Action),
    /// Sign in to Claude or ChatGPT, or see who is billed
    #[command(subcommand)]
    Login(login::Action),
    /// Have systemd or launchd start TinyClaw at boot
    #[command(subcommand)]
    Service(service::Action),
    /// Upgrade TinyClaw, and go back to this version if the new one does not start
    Upgrade(upgrade::Upgrade),
    /// Back up all of TinyClaw's data. This also works while it is running
    Backup {
        /// The .tar.gz file to create
        file: std::path::PathBuf,
    },
    /// Restore TinyClaw's data from a backup
    Restore(backup::Restore),
    /// Print a completion script, as in:  source <(tinyclaw completions bash)
    Completions {
        /// The shell that you use
        shell: clap_complete::Shell,
    },
    /// Stop TinyClaw and remove its programs. Your data is kept
    Uninstall(uninstall::Uninstall),
    /// What an upgrade asks of the new programs
    #[command(hide = true)]
    CheckSettings,
}

fn main() -> ExitCode {
    let Some(command) = Arguments::parse().command.or(terminal::is_attended().then_some(Command::Chat)) else {
        eprintln!("{}", Arguments::command().render_help());
        return ExitCode::from(2);
    };
    let outcome = block_on(run(command)).flatten();
    // `tinyclaw logs | head` is not a failure.
    let closed =
        |error: &anyhow::Error| error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::BrokenPipe);
    exit_code("tinyclaw", outcome.or_else(|error| if closed(&error) { Ok(ExitCode::SUCCESS) } else { Err(error) }))
}

async fn run(command: Command) -> Result<ExitCode> {
    let home = &Home::locate()?;
    let is_hidden = std::env::var_os("TINYCLAW_LANE").is_some() && !home.config().exists() && !home.history().exists();
    anyhow::ensure!(
        !is_hidden,
        "TinyClaw's home is hidden from the agent's sandbox; run this outside the sandbox, or ask the owner to run it"
    );
    if !matches!(command, Command::CheckSettings) {
        upgrade::added::install(home)?;
    }
    match command {
        Command::Start(options) => return start::start(home, &options).await,
        Command::Restart { yes, in_place } => return start::restart(home, yes, in_place).await,
        Command::Setup(options) => {
            setup::run(home, options).await?;
            return start::launch(home, &shared::config::settings::check(home)?).await;
        }
        Command::Doctor { json } => return doctor::run(home, json).await,
        Command::Service(action) => return service::run(home, action).await,
        Command::Status { json } => return status::print(home, json),
        Command::Send(options) => return send::send(home, options).await,
        Command::Reset { lane } => return send::command(home, lane, "/reset".into()).await,
        Command::Task(task) => return history::task(home, task).await,
        Command::Chat => chat::chat(home).await?,
        Command::Console(options) => console::open(home, options).await?,
        Command::Skills => skills::list(home)?,
        Command::Stop => services::stop(home).await?,
        Command::Attach => tmux::attach(home)?,
        Command::Logs(options) => logs::print(home, options).await?,
        Command::Queue { action } => queue::run(home, action.unwrap_or(queue::Action::List))?,
        Command::History(action) => history::run(home, action)?,
        Command::Schedule(action) => schedule::run(home, action)?,
        Command::Config(action) => config::run(home, action)?,
        Command::Agent(action) => agents::run(home, action)?,
        Command::Webhook(action) => webhooks::run(home, action).await?,
        Command::Pair(options) => link::pair(home, options).await?,
        Command::User(action) => people::user(home, action)?,
        Command::Model(action) => models::run(home, action)?,
        Command::Login(action) => login::run(home, action).await?,
        Command::Upgrade(options) => upgrade::run(home, options).await?,
        Command::Backup { file } => backup::backup(home, &file)?,
        Command::Restore(options) => backup::restore(home, options)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tinyclaw", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
        }
        Command::Uninstall(options) => uninstall::run(home, options).await?,
        Command::CheckSettings => {
            shared::config::settings::check(home).and_then(|_| upgrade::added::set_aside(home))?
        }
    }
    Ok(ExitCode::SUCCESS)
}
