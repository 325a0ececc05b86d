//! From Slack's messages, edits and presses of buttons to the queue.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use shared::admin::invitation::Invitation;
use shared::base::clock;
use shared::channel::marks::{Marks, Position};
use shared::channel::strangers::Strangers;
use shared::channel::{Received, RemoteId, Runtime, Tap};
use shared::config::channels::slack;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::{Incoming, Kind, Outgoing};
use tokio::time::{sleep, timeout};

use crate::channel::Slack;
use crate::chat::{self, CHANNEL, Chat, position};
use crate::content::{self, File, string};

/// A quick answer goes out before the reaction, and so does not share the line with it.
const REACT_AFTER: Duration = Duration::from_millis(200);
/// Slack wants each event acknowledged within three seconds.
const LOOK_UP_TIME: Duration = Duration::from_millis(1200);

pub struct Receiver<'a> {
    pub home: &'a Home,
    pub runtime: &'a Rc<Runtime<Slack>>,
    pub marks: Marks,
    pub settings: Current,
    pub connected_at: Position,
    /// The bot's id as a user.
    pub bot: String,
}

/// What a message does not say itself, and has to be asked for.
#[derive(Default)]
pub struct Context {
    sender: String,
    /// The message under which this one opens a thread's conversation.
    parent: Option<Value>,
}

impl Receiver<'_> {
    pub fn slack(&self) -> &Slack {
        &self.runtime.channel
    }

    /// Puts the settings in force. A chat that is new in them is read from `now`.
    pub fn adopt(&self, now: Position) -> Result<()> {
        let settings = &self.settings.get().slack;
        self.slack().settings.replace(settings.clone());
        let chats = chat::listed(settings);
        self.slack().troubles.keep_to(&chats);
        self.marks.follow(&chats, now)
    }

    /// Once this returns, the envelope of this payload may be acknowledged.
    pub async fn take(&mut self, payload: &Value) -> Result<()> {
        if self.settings.refresh() {
            self.adopt(self.slack().api.position_at(clock::now()))?;
        }
        if payload["type"] == "block_actions" {
            return self.press(payload).await;
        }
        let event = &payload["event"];
        let is_edit = event["subtype"] == "message_changed";
        let message = if is_edit { &event["message"] } else { event };
        if event["type"] != "message" || !content::is_from_person(message) {
            return Ok(());
        }
        let (user, at) = (string(&message["user"]), position(&message["ts"]));
        let chat = self.slack().chat_of(string(&event["channel"]), user, message);
        if is_edit {
            return self.edit(&chat, event).await;
        }
        if !chat.is_group()
            && let Some(reply) = Invitation::accept(self.home, &slack::CHANNEL, user, string(&message["text"]))?
        {
            self.settings.refresh();
            self.adopt(at)?;
            return self.marks.take(&chat.place(), at, || {
                self.home.queue().publish(Outgoing::new(chat.address(), Kind::Notice, reply))
            });
        }
        // Slack repeats what found no connection. The history has had that, unless it is from before the first start.
        if at < self.connected_at && Some(at) <= self.marks.read_to(&chat.place()) {
            return Ok(());
        }
        let context = self.context(&chat, message).await;
        self.marks.take(&chat.place(), at, || self.message(&chat, message, &context))
    }

    /// A message is worth more than its context, so whatever cannot be had soon is left out.
    pub async fn context(&self, chat: &Chat, message: &Value) -> Context {
        let user = string(&message["user"]);
        if !content::is_from_person(message) || !self.is_addressed(chat, message) {
            return Context::default();
        }
        let sender = self.name_of(user).await;
        let mut parent = None;
        if let Some(thread) = &chat.thread
            && self.blank(chat, user, "", "").is_some()
            && self.slack().introduced.borrow_mut().insert(thread.clone())
            // In a channel, people may have talked in the thread before they turned to the bot.
            && (chat.is_group() || !self.marks.threads(&chat.id).contains(thread))
        {
            let found = timeout(LOOK_UP_TIME, self.slack().find(&Chat::whole(&chat.id), thread)).await;
            parent = found.ok().and_then(Result::ok).flatten();
        }
        Context { sender, parent }
    }

    async fn name_of(&self, user: &str) -> String {
        timeout(LOOK_UP_TIME, self.slack().name_of(user)).await.ok().flatten().unwrap_or_else(|| user.to_owned())
    }

    /// Whether a message is meant for the bot, as talk in a channel is not.
    fn is_addressed(&self, chat: &Chat, message: &Value) -> bool {
        let text = string(&message["text"]);
        !chat.is_group()
            || text.contains(&format!("<@{}>", self.bot))
            || message["parent_user_id"] == self.bot
            || (text.starts_with('!') && matches!(commands::parse(text), Parsed::Command(..)))
    }

    /// A message without words yet. `None` for a stranger.
    fn blank(&self, chat: &Chat, user: &str, sender: &str, id: &str) -> Option<Incoming> {
        let settings = &self.settings.get().slack;
        let role = chat::role(settings, user).filter(|_| chat.is_listed(settings))?;
        Some(Incoming {
            sender: sender.to_owned(),
            sender_id: user.to_owned(),
            lane: chat.lane(role),
            role,
            group: chat.is_group(),
            message_id: id.into(),
            ..Incoming::new(chat.address(), "")
        })
    }

    pub fn message(&self, chat: &Chat, message: &Value, context: &Context) -> Result<()> {
        if !content::is_from_person(message) || !self.is_addressed(chat, message) {
            return Ok(());
        }
        let (user, id) = (string(&message["user"]), string(&message["ts"]));
        let Some(mut incoming) = self.blank(chat, user, &context.sender, id) else {
            return match chat.is_group() && !chat.is_listed(&self.settings.get().slack) {
                true => Strangers::note(self.home, CHANNEL, &chat.id, &format!("the channel of {}", context.sender)),
                false => Strangers::note(self.home, CHANNEL, user, &context.sender),
            };
        };
        let (words, files) = (content::words(message, &self.bot), content::attachments(message));
        let is_command = commands::parse(&words) != Parsed::Text;
        let quoted = content::shared(message).or(context.parent.as_ref());
        incoming.message =
            if is_command { words.clone() } else { content::in_context(message, &words, quoted, &self.bot) };
        if incoming.message.is_empty() && files.is_empty() {
            return Ok(());
        }
        if let Some(shared) = content::shared(message) {
            self.runtime.match_quotation(&mut incoming, &words, &RemoteId(string(&shared["ts"]).into()));
        } else if let Some(thread) = &chat.thread
            && let Some(mut outside) = self.blank(&Chat::whole(&chat.id), user, &context.sender, id)
        {
            // A reply under a request answers it, in the conversation that asks.
            self.runtime.match_quotation(&mut outside, &words, &RemoteId(thread.clone()));
            incoming = if outside.answer.is_some() { outside } else { Incoming { agent: outside.agent, ..incoming } };
        }
        let received = Received { attachments: files, ..received(incoming, &message["ts"]) };
        self.runtime.receive(received.quoting(quoted.map(content::attachments).unwrap_or_default()))?;
        if !is_command {
            self.react_soon(chat, id);
        }
        Ok(())
    }

    async fn edit(&self, chat: &Chat, event: &Value) -> Result<()> {
        let message = &event["message"];
        let (user, words) = (string(&message["user"]), content::words(message, &self.bot));
        // A link's preview, or a thread's first reply, changes a message too.
        if message["text"] == event["previous_message"]["text"]
            || !message["edited"].is_object()
            || words.is_empty()
            || commands::parse(&words) != Parsed::Text
            || !self.is_addressed(chat, message)
        {
            return Ok(());
        }
        let Some(blank) = self.blank(chat, user, &self.name_of(user).await, string(&event["ts"])) else {
            return Ok(());
        };
        let wording = content::in_context(message, &words, content::shared(message), &self.bot);
        let incoming = Incoming { message: wording, edits: Some(string(&message["ts"]).into()), ..blank };
        self.runtime.receive(received(incoming, &event["ts"]))
    }

    async fn press(&self, payload: &Value) -> Result<()> {
        let (user, action) = (string(&payload["user"]["id"]), &payload["actions"][0]);
        let chat = self.slack().chat_of(string(&payload["channel"]["id"]), user, &payload["message"]);
        let blank = self.blank(&chat, user, &self.name_of(user).await, string(&action["action_ts"]));
        let (Some(mut incoming), Some(tap)) = (blank, Tap::decode(string(&action["value"]))) else { return Ok(()) };
        tap.apply_to(&mut incoming);
        self.runtime.receive(received(incoming, &action["action_ts"]))
    }

    /// Asks for the names of those who may write, so that nobody's first message waits for that.
    pub fn learn_names_soon(&self) {
        let (runtime, settings) = (Rc::clone(self.runtime), &self.settings.get().slack);
        let people = [settings.owner.as_slice(), &settings.guests].concat();
        tokio::task::spawn_local(async move {
            for person in people {
                runtime.channel.name_of(&person).await;
            }
        });
    }

    fn react_soon(&self, chat: &Chat, id: &str) {
        let (runtime, chat) = (Rc::clone(self.runtime), chat.clone());
        let fields = json!({ "timestamp": id, "name": "eyes" });
        tokio::task::spawn_local(async move {
            sleep(REACT_AFTER).await;
            let reacted = runtime.channel.call(&chat, "reactions.add", fields).await;
            reacted.inspect_err(|error| tracing::debug!("a reaction failed: {error}"))
        });
    }
}

fn received(message: Incoming, timestamp: &Value) -> Received<File> {
    let sent_second = (position(timestamp).0 / 1_000_000).cast_signed();
    Received { message, attachments: Vec::new(), gather: None, is_addressed: true, is_forwarded: false, sent_second }
}
