//! What the pages share: the frame, errors, and how times and figures read.

use std::collections::HashMap;

use askama::Template;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use shared::base::clock::{self, Millis};
use shared::base::{secrets, text};
use shared::config::home::Home;
use shared::config::settings::{self, Loaded, Settings};
use shared::service::Service;
use shared::store::history::{History, TurnRecord};
use shared::store::live::{self, OpenRequest};

pub type Reply = Result<Response, Problem>;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Tab {
    Overview,
    Chat,
    History,
    Queue,
    Schedules,
    Channels,
    Settings,
    Logs,
}

impl Tab {
    const ALL: [Self; 8] = [
        Self::Overview,
        Self::Chat,
        Self::History,
        Self::Queue,
        Self::Schedules,
        Self::Channels,
        Self::Settings,
        Self::Logs,
    ];

    pub fn title(self) -> String {
        format!("{self:?}")
    }

    pub fn name(self) -> String {
        self.title().to_lowercase()
    }

    pub fn path(self) -> String {
        if self == Self::Overview { "/".into() } else { format!("/{}", self.name()) }
    }
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    tab: Option<Tab>,
    note: &'a str,
    problem: &'a str,
    body: String,
}

/// One request's view of the home. Nothing is kept between requests, so an idle console holds no memory for them.
pub struct Visit {
    pub home: Home,
    pub loaded: Loaded,
    query: HashMap<String, String>,
}

impl FromRequestParts<Home> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, home: &Home) -> Result<Self, Problem> {
        let loaded = settings::load(home).unwrap_or_else(|problem| Loaded::unusable(&problem));
        Ok(Self { home: home.clone(), loaded, query: Query::try_from_uri(&request.uri)?.0 })
    }
}

impl Visit {
    pub fn settings(&self) -> &Settings {
        &self.loaded.settings
    }

    pub fn history(&self) -> anyhow::Result<History> {
        History::read_only(&self.home)
    }

    /// A parameter of the address; empty if it is missing.
    pub fn given(&self, name: &str) -> &str {
        self.query.get(name).map_or("", |value| value.trim())
    }

    pub fn time(&self, at: Millis) -> String {
        clock::local(at, &self.settings().timezone)
    }

    /// A log's time, to the second.
    pub fn stamp(&self, time: &str) -> String {
        let local = time.parse::<jiff::Timestamp>().map(|at| at.to_zoned_datetime(self.settings().timezone.clone()));
        local.map(|at| at.strftime("%b %e %H:%M:%S").to_string()).unwrap_or_default()
    }

    pub fn show(&self, tab: Tab, body: impl Template) -> Reply {
        let frame = Frame { tab: Some(tab), note: self.given("note"), problem: "", body: body.render()? };
        Ok(Html(frame.render()?).into_response())
    }

    /// The form again, with all that was typed into it.
    pub fn refuse(&self, tab: Tab, problem: &anyhow::Error, body: impl Template) -> Reply {
        let frame = Frame { tab: Some(tab), note: "", problem: &explain(problem), body: body.render()? };
        Ok((StatusCode::UNPROCESSABLE_ENTITY, Html(frame.render()?)).into_response())
    }
}

/// Those of every chat. They die with the processor.
pub fn open_requests(home: &Home) -> Vec<OpenRequest> {
    if Service::Processor.lock(home).is_held() { live::open_requests(home) } else { Vec::new() }
}

pub fn link<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    format!("{path}?{query}").trim_end_matches('?').to_owned()
}

/// Goes back to a page after a change, and says there what was done.
pub fn done(tab: Tab, note: &str) -> Reply {
    Ok(Redirect::to(&link(&tab.path(), [("note", note)])).into_response())
}

/// The tokens, cost and time of a turn.
pub fn figures(turn: &TurnRecord) -> String {
    let took = turn.ended_at.map(|end| clock::span(std::time::Duration::from_millis(end.abs_diff(turn.started_at))));
    let tokens = turn.usage.map(|usage| format!("{} tokens", text::tokens(usage.tokens())));
    let parts = [tokens, took.as_ref().map(|_| text::money(turn.usage.and_then(|usage| usage.cost))), took];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn explain(problem: &anyhow::Error) -> String {
    let words = secrets::redact(&format!("{problem:#}")).into_owned();
    let first = text::head(&words, 1);
    first.to_uppercase() + &words[first.len()..]
}

pub struct Problem(pub StatusCode, pub anyhow::Error);

impl Problem {
    pub fn missing(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, anyhow::anyhow!("There is no such {what}."))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(StatusCode::BAD_REQUEST, error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let frame = Frame { tab: None, note: "", problem: &explain(&self.1), body: String::new() };
        (self.0, Html(frame.render().unwrap_or_default())).into_response()
    }
}
