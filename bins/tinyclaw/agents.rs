//! `agent`: the owner's named agents.

use anyhow::Result;
use shared::admin::agents;
use shared::config::home::Home;
use shared::config::settings;
use shared::protocol::message::LaneId;

use crate::services;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the agents, each with its profile and folder
    List,
    /// Add an agent, with its own folder, memory and conversations
    Add {
        /// One short word, such as work
        name: String,
        /// What it is for, and how it should behave
        #[arg(long)]
        instructions: Option<String>,
        /// The model profile that it uses
        #[arg(long)]
        profile: Option<String>,
        /// Its folder; by default agents/NAME in TinyClaw's home folder
        #[arg(long)]
        workspace: Option<std::path::PathBuf>,
    },
    /// Remove an agent. Its files are kept
    #[command(aliases = ["rm", "del"])]
    Remove {
        /// The agent's name
        name: String,
    },
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    services::furnish(home)?;
    let done = match action {
        Action::List => {
            let settings = settings::load(home)?.settings;
            let line = |name: &str| {
                let lane = LaneId::main().with_agent(Some(name));
                format!(
                    "{name:<16} {:<12} {}",
                    settings.seen_from(&lane).profile,
                    home.lane_folder(&lane, &settings).display()
                )
            };
            [LaneId::MAIN]
                .into_iter()
                .chain(settings.agents.keys().map(String::as_str))
                .map(line)
                .collect::<Vec<_>>()
                .join("\n")
        }
        Action::Add { name, instructions, profile, workspace } => {
            let workspace =
                workspace.map(|folder| std::path::absolute(shared::base::paths::expand(&folder))).transpose()?;
            let workspace = workspace.map(|folder| folder.display().to_string());
            let keys = [("instructions", instructions), ("profile", profile), ("workspace", workspace)];
            agents::add(
                home,
                &name,
                &keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect::<Vec<_>>(),
            )?
        }
        Action::Remove { name } => agents::remove(home, &name)?,
    };
    say!("{}", harmless(&done));
    Ok(())
}
