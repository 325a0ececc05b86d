//! Pairing, who may write, who has tried, and where each lane works.

use anyhow::Context;
use askama::Template;
use axum::Form;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use shared::admin::invitation::Invitation;
use shared::admin::linking::{Linking, Step};
use shared::admin::people::{self, Person};
use shared::admin::status::{self, ServiceStatus};
use shared::base::qr;
use shared::config::channels::{self, ChannelDescriptor, Pairing};
use shared::service::Service;
use shared::store::history::Conversation;

use crate::page::{Reply, Tab, Visit, done, link};
use crate::{markdown, transcript};

#[derive(Template)]
#[template(path = "channels.html")]
struct Channels<'a> {
    visit: &'a Visit,
    cards: Vec<Card>,
    people: Vec<Person>,
    conversations: Vec<Conversation>,
}

impl Channels<'_> {
    fn is_only_owner(&self, person: &Person) -> bool {
        let channel = |person: &Person| person.id.split(':').next().map(str::to_owned);
        let mut owners = self.people.iter().filter(|it| it.role == "owner" && channel(it) == channel(person));
        owners.next().is_some_and(|first| first.id == person.id) && owners.next().is_none()
    }
}

struct Card {
    channel: &'static ChannelDescriptor,
    status: ServiceStatus,
    is_on: bool,
    /// With the QR code of its link.
    invitation: Option<(Invitation, String)>,
    silence_warning: Option<String>,
    step: Option<Step>,
}

fn card(visit: &Visit, channel: &'static ChannelDescriptor) -> anyhow::Result<Card> {
    let (home, settings) = (&visit.home, visit.settings());
    let (invitation, linking) = (Invitation::current(home, channel), Linking { home, channel });
    let step = linking.step(visit.given("linking"));
    Ok(Card {
        channel,
        status: status::of(home, Service::Channel(channel), settings),
        is_on: (channel.is_on)(settings),
        invitation: invitation.map(|it| qr::svg(&it.link).map(|code| (it, code))).transpose()?,
        silence_warning: matches!(step, Some(Step::Linked { .. })).then(|| linking.silence_warning()).flatten(),
        step,
    })
}

pub async fn show(visit: Visit) -> Reply {
    let (home, settings, history) = (&visit.home, visit.settings(), visit.history()?);
    let current =
        history.lanes()?.into_iter().filter_map(|(_, state)| history.conversation(state.conversation?).transpose());
    let page = Channels {
        visit: &visit,
        cards: channels::ALL.iter().map(|channel| card(&visit, channel)).collect::<anyhow::Result<_>>()?,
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
    #[serde(default)]
    project: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Pair,
    Admit,
    Remove,
    Bind,
}

pub async fn act(visit: Visit, Form(Action { verb, id, project }): Form<Action>) -> Reply {
    let home = &visit.home;
    match verb {
        Verb::Pair => {
            let channel = channels::named(&id).context("there is no such channel")?;
            if let Pairing::Bot(pairing) = &channel.pairing {
                Invitation::issue(home, channel, pairing, visit.settings())?.context(
                    "the bot is not connected yet. Check its token in the settings, or try again in a moment",
                )?;
                return done(Tab::Channels, "");
            }
            let request = Linking { home, channel }.request(None)?;
            Ok(Redirect::to(&link("/channels", [("linking", request.id.as_str())])).into_response())
        }
        Verb::Bind => {
            let command = if project.trim().is_empty() { "/unbind".into() } else { format!("/bind {project}") };
            let lane = id.as_str().into();
            transcript::send(home, &lane, &transcript::message(&lane, command))?;
            Ok(Redirect::to(&super::chat::path(&lane)).into_response())
        }
        Verb::Admit => done(Tab::Channels, &people::add(home, &id, false)?),
        Verb::Remove => done(Tab::Channels, &people::remove(home, &id)?),
    }
}
