//! What people do in Telegram.

use serde_json::{Value, json};

use super::chat::{Message, now};
use super::text::Text;
use super::{State, Telegram, merged};

impl Telegram {
    /// `user` writes to the bot in private. Returns the message's id.
    pub fn say(&self, user: i64, text: &str) -> i64 {
        self.post(user, user, json!({"text": text}))
    }

    /// `user` pastes ASCII text into Telegram Desktop, which cuts it at the best break in the second half of each 4096
    /// units: the end of a line if there is one, or else a space. Returns the ids of the parts.
    pub fn paste(&self, user: i64, mut text: &str) -> Vec<i64> {
        let (mut ids, date) = (Vec::new(), now());
        while !text.is_empty() {
            let best_break = |half: &str| half.rfind('\n').or(half.rfind(' ')).map_or(4096, |at| 2048 + at);
            let (part, rest) =
                text.split_at(if text.len() > 4096 { best_break(&text[2048..4096]) } else { text.len() });
            ids.push(self.post(user, user, json!({"text": part.trim(), "date": date})));
            text = rest;
        }
        ids
    }

    /// `user` sends a message made of these Bot API `fields` to `chat`. Returns the message's id.
    ///
    /// The id, date, chat and sender are filled in, and so are the entities of commands and mentions. A field that
    /// is given wins, and a null removes it.
    pub fn post(&self, user: i64, chat: i64, fields: Value) -> i64 {
        let mut state = self.state.lock();
        let message = Message::new(state.open_chat(chat).compose(person(user), with_entities(fields)), None);
        let (id, update) = (message.id(), json!({"message": message.to_wire()}));
        state.open_chat(chat).insert(message);
        state.updates.push(update);
        id
    }

    /// The author of a message changes its text, or its caption. Panics if there is no such message.
    #[track_caller]
    pub fn edit(&self, chat: i64, message_id: i64, text: &str) {
        let mut state = self.state.lock();
        let message = state.open_chat(chat).messages.get_mut(&message_id).expect("a message to edit");
        let field = if message.fields["text"].is_string() { "text" } else { "caption" };
        message.fields = merged(message.fields.take(), with_entities(json!({field: text, "edit_date": now()})));
        let update = json!({"edited_message": message.to_wire()});
        state.updates.push(update);
    }

    /// A message gets its first reaction, which Telegram may report as an edit. Panics if there is no such message.
    #[track_caller]
    pub fn first_reaction(&self, chat: i64, message_id: i64) {
        let mut state = self.state.lock();
        let message = state.open_chat(chat).messages.get(&message_id).expect("a message to react to").to_wire();
        state.updates.push(json!({"edited_message": message}));
    }

    /// Queues any update as it is. It gets the next `update_id` unless it has one, and numbering goes on from there.
    pub fn push_update(&self, update: Value) {
        let mut state = self.state.lock();
        if let Some(chat) = update["message"]["chat"]["id"].as_i64() {
            state.open_chat(chat).insert(Message::new(update["message"].clone(), None));
        }
        state.updates.push(update);
    }

    /// Lets the bot write to a chat in which nobody has written yet.
    pub fn open_chat(&self, chat: i64) {
        self.state.lock().open_chat(chat);
    }

    /// Stores a file for the bot to download. Returns the `file_id` to put in a message.
    pub fn add_file(&self, bytes: impl Into<Vec<u8>>) -> String {
        self.state.lock().files.add(bytes.into().into())
    }

    /// `user` presses the newest visible button with this label. Panics if there is none.
    #[track_caller]
    pub fn tap(&self, user: i64, chat: i64, label: &str) {
        let newest = self.messages(chat).into_iter().rev().find_map(|message| {
            message.buttons.into_iter().find(|button| button.label == label).map(|button| (message.id, button.data))
        });
        let Some((message_id, data)) = newest else {
            panic!("chat {chat} shows no button {label:?}, only {:?}", self.buttons(chat));
        };
        self.tap_data(user, chat, message_id, &data);
    }

    /// `user` sends `data` as a button press, whether or not the button or even the message is still there.
    pub fn tap_data(&self, user: i64, chat: i64, message_id: i64, data: &str) {
        let mut state = self.state.lock();
        let id = state.next_tap();
        let chat = state.open_chat(chat);
        let inaccessible = || json!({"message_id": message_id, "chat": chat.to_wire(), "date": 0});
        let query = json!({
            "id": id,
            "from": person(user),
            "message": chat.messages.get(&message_id).map_or_else(inaccessible, Message::to_wire),
            "chat_instance": chat.id.to_string(),
            "data": data,
        });
        state.updates.push(json!({"callback_query": query}));
    }

    /// Presses the Stop button of the chat's draft, which ends the draft. Panics if there is no such button.
    #[track_caller]
    pub fn press_stop(&self, chat: i64) {
        let mut state = self.state.lock();
        let chat = state.open_chat(chat);
        let draft = chat.live_draft().filter(|draft| draft.can_stop).expect("a draft with a Stop button");
        // Bots report that `draft_id` comes back as a string.
        let stopped = json!({"chat": chat.to_wire(), "draft_id": draft.id.to_string()});
        let stopped = merged(stopped, json!({"message_thread_id": draft.thread}));
        chat.draft = None;
        state.updates.push(json!({"stopped_message_generation": stopped}));
    }
}

impl State {
    /// The id of a new button press, which the bot may answer once.
    fn next_tap(&mut self) -> String {
        self.taps += 1;
        self.unanswered_taps.insert(self.taps.to_string());
        self.taps.to_string()
    }
}

fn person(id: i64) -> Value {
    json!({"id": id, "is_bot": false, "first_name": format!("User{id}")})
}

/// Marks the commands and mentions in a text or caption, unless `fields` brings entities of its own.
fn with_entities(mut fields: Value) -> Value {
    for (text_field, entities_field) in [("text", "entities"), ("caption", "caption_entities")] {
        if let Some(text) = fields[text_field].as_str()
            && fields.get(entities_field).is_none()
        {
            fields[entities_field] = Text::typed(text).to_wire(text_field, entities_field)[entities_field].take();
        }
    }
    fields
}
