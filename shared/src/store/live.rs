//! `queue/live/`: one snapshot for each running turn. The processor writes them, and any front end may show them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::base::paths::file_name;
use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{Incoming, LaneId, PromptId};
use crate::protocol::progress::{Progress, Snapshot};
use crate::store::history::TurnId;
use crate::store::queue::{self, Folder};

pub fn path(home: &Home, channel: &str, turn: TurnId) -> PathBuf {
    home.queue().folder(Folder::Live).join(format!("{}_{turn}.json", file_name(channel)))
}

pub fn snapshots(home: &Home) -> anyhow::Result<Vec<Snapshot>> {
    let queue = home.queue();
    Ok(queue.names(Folder::Live)?.into_iter().filter_map(|name| state::read(&queue.path(Folder::Live, name))).collect())
}

/// A request that waits for the owner. Any front end of theirs may show it, and answer it by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    pub id: PromptId,
    /// Markdown.
    pub text: String,
    pub choices: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct OpenRequests {
    requests: Vec<OpenRequest>,
}

const REQUESTS: &str = "requests.json";

pub fn open_requests(home: &Home) -> Vec<OpenRequest> {
    state::read::<OpenRequests>(&home.state(REQUESTS)).unwrap_or_default().requests
}

/// Only the processor calls this.
pub fn publish_requests(home: &Home, requests: Vec<OpenRequest>) -> anyhow::Result<()> {
    state::snapshot(home, &home.state(REQUESTS), &OpenRequests { requests })
}

/// A message in `processing/`. Quick turns and background work have no snapshot.
pub struct Running {
    pub message: Incoming,
    pub progress: Progress,
    started_at: Option<Millis>,
}

impl Running {
    pub fn lane(&self) -> LaneId {
        self.message.lane_id()
    }

    pub fn doing(&self) -> String {
        let doing = self.progress.doing();
        self.started_at.map_or(doing.clone(), |at| format!("{doing} · {}", clock::span(clock::since(at))))
    }
}

pub fn running(home: &Home) -> anyhow::Result<Vec<Running>> {
    let (queue, snapshots) = (home.queue(), snapshots(home)?);
    let running = |name: std::ffi::OsString| {
        let path = Some(queue.path(Folder::Processing, &name)).filter(|path| !queue::is_our_reply(path))?;
        let mut message = queue::read_incoming(&path).ok()?;
        message.message = crate::base::secrets::redact(&message.message).into_owned();
        let own = snapshots.iter().find(|it| it.message_id == message.message_id && it.to.is_same_chat(&message.from));
        let (progress, started_at) =
            (own.map(|it| it.progress.clone()).unwrap_or_default(), own.map(|it| it.started_at));
        Some(Running { message, progress, started_at })
    };
    Ok(queue.sorted_names(Folder::Processing)?.into_iter().filter_map(running).collect())
}
