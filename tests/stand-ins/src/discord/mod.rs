//! Discord's HTTP API, gateway and file server, with one bot in one server. As in Discord, what happens while no session
//! is open is only in the history.

mod gateway;
mod rest;
mod rules;
mod world;

use std::time::Instant;

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};

use self::world::{Channel, World};
use crate::server::{Server, Shared};

pub struct Discord {
    server: Server,
    world: Shared<World>,
}

impl Discord {
    pub const BOT: u64 = 900_000_000_000_000_001;
    pub const TOKEN: &str = "OTAwMDAwMDAwMDAwMDAwMDAx.dummy.stand-in-discord-token";
    pub const SERVER: u64 = 800_000_000_000_000_001;

    pub fn start() -> Self {
        let world = Shared::<World>::default();
        let routes = Router::new().route("/", get(gateway::upgrade)).fallback(rest::answer).with_state(world.clone());
        let server = Server::start(routes);
        world.lock().url = server.url();
        Self { server, world }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The channel that this person shares with the bot.
    pub fn private(&self, user: u64) -> u64 {
        self.world.lock().private(user)
    }

    /// A new text channel in the server, or with `parent` a thread.
    pub fn channel(&self, parent: Option<u64>) -> u64 {
        let mut world = self.world.lock();
        let id = world.next_id();
        world.channels.insert(id, Channel { parent, ..Channel::default() });
        id
    }

    pub fn archive(&self, thread: u64) {
        self.world.lock().channels.entry(thread).or_default().is_archived = true;
    }

    pub fn say(&self, user: u64, text: &str) -> u64 {
        self.post(user, self.private(user), json!({ "content": text }))
    }

    /// `fields` are laid over those of a plain message.
    pub fn post(&self, user: u64, channel: u64, fields: Value) -> u64 {
        world::id(&self.world.lock().create(user, channel, &fields)["id"])
    }

    pub fn edit(&self, channel: u64, id: u64, text: &str) {
        self.world.lock().update(channel, id, &json!({ "content": text, "edited_timestamp": world::now() }));
    }

    /// An entry for a message's `attachments`.
    pub fn attachment(&self, name: &str, bytes: &[u8]) -> Value {
        self.world.lock().attach(name, bytes.to_vec())
    }

    pub fn bytes_of(&self, attachment: &Value) -> Vec<u8> {
        self.world.lock().files[&world::id(&attachment["id"])].clone()
    }

    /// The bot's messages, the oldest first.
    pub fn messages(&self, channel: u64) -> Vec<Value> {
        let world = self.world.lock();
        let all = world.channels.get(&channel).into_iter().flat_map(|channel| channel.messages.values());
        all.filter(|message| world::id(&message["author"]["id"]) == Self::BOT).cloned().collect()
    }

    /// Presses the latest button with this in its label, and gives the interaction's id. `None` if there is none.
    pub fn tap(&self, user: u64, channel: u64, label: &str) -> Option<u64> {
        let (message, button) = self.messages(channel).into_iter().rev().find_map(|message| {
            let button =
                rules::buttons(&message).find(|it| it["label"].as_str().is_some_and(|it| it.contains(label)))?.clone();
            Some((message, button))
        })?;
        let data = json!({ "custom_id": button["custom_id"], "component_type": 2 });
        Some(self.world.lock().interact(user, channel, json!({ "type": 3, "data": data, "message": message })))
    }

    /// `None` if the bot has not registered this command.
    pub fn slash(&self, user: u64, channel: u64, name: &str, text: &str) -> Option<u64> {
        let mut world = self.world.lock();
        let command = world.commands.iter().find(|command| command["name"] == name)?;
        let option =
            (!text.is_empty()).then(|| json!({ "type": 3, "name": command["options"][0]["name"], "value": text }));
        let data = json!({ "id": "1", "type": 1, "name": name, "options": Vec::from_iter(option) });
        Some(world.interact(user, channel, json!({ "type": 2, "data": data })))
    }

    pub fn is_acknowledged(&self, interaction: u64) -> bool {
        self.world.lock().acknowledged.contains(&interaction)
    }

    pub fn reaction(&self, message: u64) -> Option<String> {
        self.world.lock().reactions.get(&message).cloned()
    }

    /// When each of the bot's requests to post a message arrived.
    pub fn arrivals(&self) -> Vec<Instant> {
        self.world.lock().arrivals.clone()
    }

    pub fn identifies(&self) -> usize {
        self.world.lock().identifies
    }

    /// The requests that broke a rule or a rate limit.
    pub fn violations(&self) -> Vec<String> {
        self.world.lock().violations.clone()
    }

    /// Closes every socket with this code.
    pub fn close(&self, code: u16) {
        self.world.lock().close(code);
    }

    /// Five messages in a channel in each second, where Discord takes about five seconds.
    pub fn enforce_rates(&self) {
        self.world.lock().has_rates = true;
    }

    /// The next message is posted, but its request gets no answer.
    pub fn hang_after_next_message(&self) {
        self.world.lock().hangs = true;
    }

    /// As hours do: nonces are forgotten, and links to files expire.
    pub fn let_time_pass(&self) {
        let mut world = self.world.lock();
        world.nonces.clear();
        world.signature += 1;
    }

    pub fn block_bot(&self, user: u64, is_blocked: bool) {
        self.world.lock().blocked_by = is_blocked.then_some(user);
    }

    /// Switches on the Message Content intent.
    pub fn allow_content(&self) {
        self.world.lock().allows_content = true;
    }
}
