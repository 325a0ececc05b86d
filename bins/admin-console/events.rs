//! Tells an open page that what it shows has changed. The folders are watched only for as long as it listens.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use shared::base::watch::Watch;
use shared::store::queue::Folder;
use shared::store::schedule::Schedules;

use crate::page::{Problem, Reply, Visit};
use crate::transcript;

/// A burst of changes is one event.
const PACE: Duration = Duration::from_millis(150);

pub async fn stream(visit: Visit) -> Reply {
    let home = &visit.home;
    let queue = Folder::MESSAGES.into_iter().chain([Folder::Live]).map(|folder| home.queue().folder(folder));
    let folders: Vec<_> = match visit.given("page") {
        "overview" | "queue" | "channels" => queue.chain([home.state("")]).collect(),
        "chat" | "history" => queue.chain([transcript::folder(home)]).collect(),
        "schedules" => queue.chain([Schedules::folder(home), home.state("schedules")]).collect(),
        "logs" => vec![home.logs()],
        _ => return Err(Problem::missing("page")),
    };
    let events =
        futures_util::stream::unfold((Watch::all(&folders, "")?, Duration::ZERO), async |(mut watch, pause)| {
            tokio::time::sleep(pause).await;
            watch.changed().await;
            Some((Ok::<_, Infallible>(Event::default().data("changed")), (watch, PACE)))
        });
    Ok(Sse::new(events).into_response())
}
