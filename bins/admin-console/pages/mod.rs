//! One module for each page, and the routes that lead to them.

mod bubbles;
mod channels;
mod chat;
mod costs;
mod history;
mod logs;
mod overview;
mod queue;
mod schedules;
mod settings;

use axum::Router;
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use shared::base::paths::file_name;
use shared::config::home::Home;

use crate::events;
use crate::page::Problem;

pub fn routes() -> Router<Home> {
    Router::new()
        .route("/", get(overview::show))
        .route("/costs", get(costs::show))
        .route("/stop", post(overview::stop))
        .route("/chat/answer", post(chat::answer))
        .route("/chat/command", post(chat::command))
        .route("/chat/file", get(chat::file))
        .route("/history", get(history::turns))
        .route("/history/conversations", get(history::conversations))
        .route("/history/turn", get(history::turn).post(history::run_again))
        .route("/history/export", get(history::export))
        .route("/queue", get(queue::show).post(queue::act))
        .route("/schedules", get(schedules::show).post(schedules::act))
        .route("/schedules/edit", get(schedules::edit).post(schedules::save))
        .route("/schedules/checklist", post(schedules::save_checklist))
        .route("/channels", get(channels::show).post(channels::act))
        .route("/settings", get(settings::show).post(settings::save))
        .route("/logs", get(logs::show))
        .route("/events", get(events::stream))
        .route("/console.css", asset("text/css", include_str!("../assets/console.css")))
        .route("/console.js", asset("text/javascript", include_str!("../assets/console.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .fallback(async || Problem::missing("page"))
        .layer(axum::middleware::from_fn(crate::form_size::limit))
        // Uploads go straight to disk, under limits of their own.
        .route("/chat", get(chat::show).post(chat::send))
        .layer(DefaultBodyLimit::disable())
        .layer(axum::middleware::from_fn(crate::repeats::act_once))
}

fn asset(kind: &'static str, content: &'static str) -> MethodRouter<Home> {
    get(async move || ([(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))], content))
}

/// Never shown by the browser, whatever it holds.
fn download(name: &str, file: std::fs::File) -> Response {
    let disposition = format!("attachment; filename*=UTF-8''{}", file_name(name));
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".to_owned()), (header::CONTENT_DISPOSITION, disposition)];
    (headers, Body::from_stream(tokio_util::io::ReaderStream::new(tokio::fs::File::from_std(file)))).into_response()
}
