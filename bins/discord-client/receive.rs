//! From Discord's events to the queue. Live ones wait while the history is read, so that each chat keeps its order.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;
use shared::admin::invitation::{Bot, Invitation};
use shared::base::clock::{self, Millis};
use shared::channel::marks::{Marks, Place, Position};
use shared::channel::strangers::Strangers;
use shared::channel::troubles::Trouble;
use shared::channel::{RemoteId, Runtime, Sent, insist};
use shared::config::channels::discord;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::{Kind, Outgoing};
use shared::service::owner;
use shared::store::skills::{self, Found};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use crate::api::Error;
use crate::channel::Discord;
use crate::content::{self, string};
use crate::event::{self, Meaning, Reader};
use crate::gateway::Event;
use crate::{CHANNEL, SERVICE, access, cures, history, menu};

/// A quick answer goes out before the reaction, and so does not share the line with it.
const REACT_AFTER: Duration = Duration::from_millis(200);
const EYES: &str = "%F0%9F%91%80";
const ALREADY_ACKNOWLEDGED: u64 = 40060;

struct Receiver<'a> {
    home: &'a Home,
    runtime: &'a Rc<Runtime<Discord>>,
    discord: &'a Discord,
    marks: Marks,
    /// When the lists of who may write were last read. A chat that is new in them begins there.
    listed_at: Millis,
    application: Option<String>,
    /// Those that the menu was last made of.
    skills: Option<Vec<Found>>,
    /// Of servers' channels and threads, by their ids.
    places: HashMap<String, Place>,
}

/// Ends when the settings call for another connection.
pub async fn run(
    home: &Home,
    runtime: &Rc<Runtime<Discord>>,
    settings: &mut Current,
    mut events: UnboundedReceiver<Event>,
) -> Result<()> {
    let discord = &runtime.channel;
    let mut receiver = Receiver {
        home,
        runtime,
        discord,
        marks: Marks::open(home, CHANNEL, &discord.api.bot_id),
        listed_at: clock::now(),
        application: None,
        skills: None,
        places: HashMap::new(),
    };
    receiver.offer_owner()?;
    // Taking an event can wait for Discord for long, and the cure may be another token or proxy.
    let mut watched = Current::open(home)?;
    let outdated = async {
        while discord.api.suits(&watched.get().discord) {
            watched.changed().await;
        }
    };
    let receiving = async {
        loop {
            tokio::select! {
                () = settings.changed() => receiver.adopt(settings)?,
                Some(event) = events.recv() => {
                    if settings.refresh() {
                        receiver.adopt(settings)?;
                    }
                    receiver.take(event, &home.workspace(settings.get())).await?;
                }
            }
        }
    };
    tokio::select! {
        () = outdated => Ok(()),
        failed = receiving => failed,
    }
}

impl Receiver<'_> {
    fn adopt(&mut self, settings: &Current) -> Result<()> {
        let listed = &settings.get().discord;
        let before = std::mem::replace(&mut self.discord.access.borrow_mut().0, listed.clone());
        if before.owner != listed.owner {
            self.offer_owner()?;
        }
        if self.application.is_none() {
            return Ok(());
        }
        self.listed_at = clock::now();
        self.follow(self.listing())
    }

    fn listing(&self) -> Position {
        content::position_at(self.discord.api.clock.at(self.listed_at))
    }

    fn follow(&self, from: Position) -> Result<()> {
        let chats = self.discord.access.borrow().chats();
        self.discord.troubles.keep_to(&chats);
        self.marks.follow(&chats, from)
    }

    fn offer_owner(&self) -> Result<()> {
        let first = self.discord.access.borrow().0.owner.first().map(|id| access::address(&access::whole(id)));
        owner::offer_chat(self.home, SERVICE, first)
    }

    async fn take(&mut self, event: Event, workspace: &Path) -> Result<()> {
        let (name, body) = match event {
            Event::Application(application) => return self.meet(&application),
            Event::Dispatch(name, body) => (name, body),
        };
        match name.as_str() {
            "READY" => {
                self.catch_up(&body["user"]).await?;
                self.update_menu(workspace);
            }
            "MESSAGE_CREATE" if body["author"]["id"] == *self.discord.api.bot_id => {
                self.check_for_rival(&body);
                // Skills are looked for once a reply has left, so that none waits for the search.
                self.update_menu(workspace);
            }
            "MESSAGE_CREATE" if event::is_by_person(&body) => self.take_live(&body).await?,
            "MESSAGE_UPDATE" if event::is_by_person(&body) => {
                let place = self.place_of(&body, &body["author"]).await;
                self.take_message(&place, body["guild_id"].is_string(), &body, true)?;
            }
            "INTERACTION_CREATE" => self.take_interaction(&body).await?,
            _ => {}
        }
        Ok(())
    }

    fn meet(&mut self, application: &Value) -> Result<()> {
        self.application = Some(string(&application["id"]).to_owned());
        if !string(&application["interactions_endpoint_url"]).is_empty() {
            self.discord.troubles.raise(Trouble::Rival, cures::ENDPOINT);
        }
        self.follow(self.listing())
    }

    async fn catch_up(&self, me: &Value) -> Result<()> {
        let username = string(&me["username"]).to_owned();
        Bot { id: self.discord.api.bot_id.clone(), username }.announce(self.home, &discord::CHANNEL)?;
        let chats = self.discord.access.borrow().chats();
        for chat in chats {
            let (place, is_group) = (access::whole(&chat), self.discord.access.borrow().is_group(&chat));
            let outcome = if is_group { self.read_group(&place).await? } else { self.read(&place, false).await? };
            let Err(why) = outcome else {
                self.discord.troubles.clear(&Trouble::Unreadable(chat));
                continue;
            };
            let cure = match is_group {
                true => "Check its id, add the bot to its server, and let the bot view it and read its history.",
                false => "Check that this is the id of a person who shares a server with the bot.",
            };
            let problem = format!("The bot cannot read the chat {chat}: {why}. {cure}");
            self.discord.troubles.raise(Trouble::Unreadable(chat), &problem);
        }
        self.discord.troubles.report();
        Ok(())
    }

    /// Threads come first, as the channel's own mark says how far back archived ones are looked for.
    async fn read_group(&self, group: &Place) -> Result<Sent> {
        let (api, since) = (&self.discord.api, self.marks.read_to(group).unwrap_or_default());
        let listing = async {
            let channel = history::get(api, &format!("channels/{}", group.chat)).await?;
            history::threads(api, &channel, since).await.map(|threads| (channel, threads))
        };
        let (channel, threads) = match listing.await {
            Ok(listed) => listed,
            Err(refusal) => return Ok(Err(refusal)),
        };
        for thread in threads {
            let place = Place { chat: group.chat.clone(), thread: Some(string(&thread["id"]).to_owned()) };
            if Some(content::position(&thread["last_message_id"])) > self.marks.read_to(&place)
                && let Err(why) = self.read(&place, true).await?
            {
                tracing::warn!("cannot read a thread of {}: {why}", group.chat);
            }
        }
        if history::is_forum(&channel) { Ok(Ok(())) } else { self.read(group, true).await }
    }

    async fn read(&self, place: &Place, is_in_server: bool) -> Result<Sent> {
        let discord = self.discord;
        let page_after =
            async |mark| -> Sent<_> { Ok(history::page(&discord.api, &discord.channel_of(place).await?, mark).await?) };
        self.marks.catch_up(place, page_after, |message| self.take_message(place, is_in_server, &message, false)).await
    }

    fn check_for_rival(&self, bots_message: &Value) {
        let is_written = bots_message["webhook_id"].is_null() && matches!(bots_message["type"].as_u64(), Some(0 | 19));
        if is_written && !self.discord.has_sent(bots_message) {
            self.discord.troubles.raise(Trouble::Rival, cures::RIVAL);
        }
    }

    async fn take_live(&mut self, message: &Value) -> Result<()> {
        let discord = self.discord;
        let (place, position) = (self.place_of(message, &message["author"]).await, content::position(&message["id"]));
        discord.attempts.saw(position);
        discord.troubles.clear(&Trouble::Unreadable(place.chat.clone()));
        self.marks.take(&place, position, || self.take_message(&place, message["guild_id"].is_string(), message, false))
    }

    /// Where a live message or an interaction of `user`'s happened.
    async fn place_of(&mut self, event: &Value, user: &Value) -> Place {
        let (discord, id) = (self.discord, string(&event["channel_id"]));
        if !event["guild_id"].is_string() {
            discord.private_channels.borrow_mut().insert(string(&user["id"]).to_owned(), id.to_owned());
            return access::whole(string(&user["id"]));
        }
        if discord.access.borrow().is_group(id) {
            return access::whole(id);
        }
        if let Some(known) = self.places.get(id) {
            return known.clone();
        }
        let Ok(channel) = history::get(&discord.api, &format!("channels/{id}")).await else { return access::whole(id) };
        let in_thread = history::parent_of(&channel).map(|chat| Place { chat, thread: Some(id.to_owned()) });
        self.places.entry(id.to_owned()).or_insert(in_thread.unwrap_or_else(|| access::whole(id))).clone()
    }

    fn take_message(&self, place: &Place, is_in_server: bool, message: &Value, is_edit: bool) -> Result<()> {
        let (bot, typed) = (self.discord.api.bot_id.as_str(), string(&message["content"]));
        if !is_in_server
            && event::is_by_person(message)
            && let Some(words) = Invitation::accept(self.home, &discord::CHANNEL, &place.chat, typed)?
        {
            return self.welcome(place, content::position(&message["id"]), words);
        }
        let meaning =
            Reader { access: &self.discord.access.borrow(), bot, place, is_in_server }.message(message, is_edit);
        let mut received = match meaning {
            Meaning::Message(received) => received,
            Meaning::Stranger { id, name } => return Strangers::note(self.home, CHANNEL, &id, &name),
            Meaning::Nothing => return Ok(()),
        };
        let is_for_agent = commands::parse(&received.message.message) == Parsed::Text && !is_edit;
        let quoted = content::quoted(message).filter(|_| !is_edit);
        if let Some(quoted) = quoted {
            let id = RemoteId(string(&quoted["id"]).to_owned());
            self.runtime.match_quotation(&mut received.message, &content::words(message, bot), &id);
        }
        self.runtime.receive(received.quoting(quoted.map(content::attachments).unwrap_or_default()))?;
        if is_for_agent {
            let (channel, id) = (string(&message["channel_id"]), string(&message["id"]));
            let (runtime, path) =
                (Rc::clone(self.runtime), format!("channels/{channel}/messages/{id}/reactions/{EYES}/@me"));
            tokio::task::spawn_local(async move {
                sleep(REACT_AFTER).await;
                runtime.channel.api.call(Method::PUT, &path, &Value::Null).await
            });
        }
        Ok(())
    }

    async fn take_interaction(&mut self, interaction: &Value) -> Result<()> {
        let place = &self.place_of(interaction, event::user_of(interaction)).await;
        let (bot, is_in_server) = (self.discord.api.bot_id.as_str(), interaction["guild_id"].is_string());
        let meaning =
            Reader { access: &self.discord.access.borrow(), bot, place, is_in_server }.interaction(interaction);
        match meaning {
            Meaning::Message(received) => self.runtime.receive(*received)?,
            Meaning::Stranger { id, name } => return Strangers::note(self.home, CHANNEL, &id, &name),
            Meaning::Nothing => return Ok(()),
        }
        let path = format!("interactions/{}/{}/callback", string(&interaction["id"]), string(&interaction["token"]));
        let (runtime, acknowledgement) = (Rc::clone(self.runtime), event::acknowledgement(interaction));
        tokio::task::spawn_local(async move {
            let discord = &runtime.channel;
            if let Err(Error::Refused(ALREADY_ACKNOWLEDGED, _)) =
                discord.api.call(Method::POST, &path, &acknowledgement).await
            {
                discord.troubles.raise(Trouble::Rival, cures::RIVAL);
            }
        });
        Ok(())
    }

    /// What they wrote before the code, at `position`, stays unanswered.
    fn welcome(&self, private_chat: &Place, position: Position, words: String) -> Result<()> {
        self.discord.access.borrow_mut().0.owner.push(private_chat.chat.clone());
        self.follow(position)?;
        self.offer_owner()?;
        self.home.queue().publish(Outgoing::new(access::address(private_chat), Kind::Notice, words))
    }

    fn update_menu(&mut self, workspace: &Path) {
        let found = skills::find(&[workspace]);
        let Some(application) = self.application.as_ref().filter(|_| self.skills.as_ref() != Some(&found)) else {
            return;
        };
        let (runtime, path) = (Rc::clone(self.runtime), format!("applications/{application}/commands"));
        let menus = [menu::with_skills(&skills::load_runnable(&found)), menu::with_skills(&[])];
        tokio::task::spawn_local(async move {
            for menu in menus {
                match insist(async || Ok(runtime.channel.api.call(Method::PUT, &path, &menu).await?)).await {
                    Ok(_) => break,
                    Err(why) => tracing::warn!("Discord refused the list of slash commands: {why}"),
                }
            }
        });
        self.skills = Some(found);
    }
}
