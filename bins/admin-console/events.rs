//! Tells an open page that what it shows has changed, and how many requests are open.
//! The folders are watched only for as long as it listens.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use shared::base::watch::Watch;
use shared::store::queue::Folder;
use shared::store::schedule::Schedules;

use crate::page::{Problem, Reply, Visit, open_requests};
use crate::transcript;

/// A burst of changes is one event.
const PACE: Duration = Duration::from_millis(150);

pub async fn stream(visit: Visit) -> Reply {
    let home = &visit.home;
    let queue = Folder::MESSAGES.into_iter().chain([Folder::Live]).map(|folder| home.queue().folder(folder));
    let mut folders: Vec<_> = match visit.given("page") {
        "overview" | "queue" | "channels" => queue.collect(),
        "chat" | "history" => queue.chain([transcript::folder(home)]).collect(),
        "schedules" => queue.chain([Schedules::folder(home), home.state("schedules")]).collect(),
        "logs" => vec![home.logs()],
        "settings" => Vec::new(),
        _ => return Err(Problem::missing("page")),
    };
    folders.push(home.state(""));
    let first = (Watch::all(&folders, "")?, Duration::ZERO, visit.home);
    let events = futures_util::stream::unfold(first, async |(mut watch, pause, home)| {
        tokio::time::sleep(pause).await;
        watch.changed().await;
        let event = Event::default().data(open_requests(&home).len().to_string());
        Some((Ok::<_, Infallible>(event), (watch, PACE, home)))
    });
    Ok(Sse::new(events).into_response())
}
