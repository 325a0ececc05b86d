//! Pairing, who may write, who has tried, and where each lane works.

use anyhow::Context;
use askama::Template;
use axum::Form;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use shared::admin::people::{self, Person};
use shared::admin::status::{self, ServiceStatus};
use shared::base::qr;
use shared::channel::linking::{self, Request, Step};
use shared::channel::pairing::Invitation;
use shared::config::settings;
use shared::service::Service;
use shared::store::history::Conversation;

use crate::page::{Reply, Tab, Visit, done, link};

#[derive(Template)]
#[template(path = "channels.html")]
struct Channels<'a> {
    visit: &'a Visit,
    telegram: ServiceStatus,
    whatsapp: ServiceStatus,
    /// A link, and its QR code.
    invitation: Option<(String, String)>,
    step: Option<Step>,
    people: Vec<Person>,
    conversations: Vec<Conversation>,
}

pub async fn show(visit: Visit) -> Reply {
    let (home, settings, history) = (&visit.home, visit.settings(), visit.history()?);
    let current =
        history.lanes()?.into_iter().filter_map(|(_, state)| history.conversation(state.conversation?).transpose());
    let page = Channels {
        visit: &visit,
        telegram: status::of(home, Service::Telegram, settings),
        whatsapp: status::of(home, Service::WhatsApp, settings),
        invitation: Invitation::current(home).map(|it| anyhow::Ok((it.link(), qr::svg(&it.link())?))).transpose()?,
        step: Request { id: visit.given("linking").to_owned(), phone: None }.step(home),
        people: people::list(home, settings),
        conversations: current.collect::<anyhow::Result<_>>()?,
    };
    visit.show(Tab::Channels, page)
}

#[derive(Deserialize)]
pub struct Action {
    verb: Verb,
    #[serde(default)]
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Telegram,
    WhatsApp,
    Admit,
    Remove,
}

pub async fn act(visit: Visit, Form(Action { verb, id }): Form<Action>) -> Reply {
    let home = &visit.home;
    match verb {
        Verb::Telegram => {
            Invitation::issue(home, &visit.settings().telegram)?.context("the bot is not connected yet")?;
            done(Tab::Channels, "")
        }
        Verb::WhatsApp => {
            let request = Request::make(home, None)?;
            settings::edit(home, ("whatsapp", "enabled"), |_| true)?;
            Ok(Redirect::to(&link("/channels", [("linking", request.id.as_str())])).into_response())
        }
        Verb::Admit => done(Tab::Channels, &people::add(home, &id, false)?),
        Verb::Remove => done(Tab::Channels, &people::remove(home, &id)?),
    }
}
