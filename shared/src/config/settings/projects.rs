//! The folders in which a conversation may work: its lane's own, and those under `project_roots`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Settings;
use crate::base::paths::{expand, file_name, resolve, user_home};
use crate::base::text;
use crate::config::home::Home;
use crate::protocol::message::LaneId;

pub const NO_ROOTS: &str =
    "I do not know where your projects are. Name the folder that holds them, as in `/config project_roots ~/code`.";

impl Home {
    pub fn workspace(&self, settings: &Settings) -> PathBuf {
        resolve(&self.root().join(expand(&settings.agent.workspace)))
    }

    /// Where a lane works unless it is bound to a project, and where the files sent to it are kept.
    pub fn lane_folder(&self, lane: &LaneId, settings: &Settings) -> PathBuf {
        if lane.is_confined() {
            self.root().join("guests").join(file_name(lane.name()))
        } else if let Some(removed) = lane.agent().filter(|name| !settings.agents.contains_key(*name)) {
            self.root().join(super::named_agents::FOLDER).join(file_name(removed))
        } else {
            resolve(&self.root().join(expand(&settings.agent_of(lane).workspace)))
        }
    }

    /// Those of all the owner's agents.
    pub fn workspaces(&self, settings: &Settings) -> Vec<PathBuf> {
        let agents = settings.agents.keys().map(|name| Some(name.as_str())).chain([None]);
        agents.map(|agent| self.lane_folder(&LaneId::main().with_agent(agent), settings)).collect()
    }
}

impl Settings {
    pub fn real_project_roots(&self) -> Vec<PathBuf> {
        self.project_roots.iter().map(|root| resolve(&user_home().join(expand(root)))).collect()
    }

    /// `folder` must have its symlinks resolved.
    pub fn allows_project(&self, home: &Home, folder: &Path) -> bool {
        self.real_project_roots().iter().any(|root| folder.starts_with(root)) && !folder.starts_with(home.root())
    }

    /// The real folder that a path leads to, from one of the roots if it is relative.
    pub fn find_project(&self, home: &Home, path: &Path) -> Result<PathBuf> {
        ensure!(!self.project_roots.is_empty(), NO_ROOTS);
        let shown = |path: &Path| text::code(&path.to_string_lossy());
        let found = self
            .real_project_roots()
            .iter()
            .map(|root| resolve(&root.join(expand(path))))
            .find(|folder| folder.is_dir());
        let folder =
            found.with_context(|| format!("There is no folder {}. /projects lists your projects.", shown(path)))?;
        ensure!(
            self.allows_project(home, &folder),
            "{} is not under `project_roots`, so I may not work there. To allow it, add its folder to that setting.",
            shown(&folder)
        );
        Ok(folder)
    }
}
