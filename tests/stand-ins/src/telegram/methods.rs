//! The methods that answer at once, which is all but `getUpdates`.

use std::time::Instant;

use serde_json::{Value, json};

use super::chat::{Chat, Draft, Message, Sent, now};
use super::content::{Body, Keyboard};
use super::files::Parts;
use super::rates::Traffic;
use super::refusal::{Outcome, Refusal, ensure};
use super::text::utf16_len;
use super::{State, bot_user, integer, items, merged, string};

const DONE: Outcome = Ok(Value::Bool(true));
/// Undocumented. This is the lowest size at which bots report a refusal.
const MENU_BYTES: usize = 4000;
const CHAT_ACTIONS: &str = "typing choose_sticker find_location upload_document upload_photo \
    upload_video upload_video_note upload_voice record_video record_video_note record_voice";
/// A part of Telegram's fixed set, which notably lacks ✅ and ❌.
const REACTIONS: &str = "👀 👍 👎 👌 🤔 🫡 ✍ ⚡ 🔥 🎉 🏆 💯 ❤ 💔 🙏 🤝 👏 😁 😐 😢 😱 😴 🤯 🤷 👨‍💻";
const NOT_MODIFIED: &str = "message is not modified: specified new message content and reply markup are exactly \
    the same as a current content and reply markup of the message";

impl State {
    /// Carries out `method`, given in lower case.
    pub(super) fn run(&mut self, method: &str, params: &Value, parts: &Parts) -> Outcome {
        let modern = !self.outdated;
        match method {
            "getme" => Ok(me()),
            "deletewebhook" => self.delete_webhook(params),
            "setmycommands" => self.set_commands(params),
            "getfile" => self.files.locate(string(&params["file_id"])),

            "sendmessage" => self.send(params, Body::text(params, "message is too long")?),
            "sendrichmessage" if modern => self.send(params, Body::rich(params)?),
            "senddocument" => self.send_file("document", params, parts),
            "sendvoice" => self.send_file("voice", params, parts),
            "sendphoto" => self.send_file("photo", params, parts),

            "editmessagetext" if modern && params["rich_message"].is_object() => {
                self.edit(params, Some(Body::rich(params)?))
            }
            "editmessagetext" => self.edit(params, Some(Body::text(params, "MESSAGE_TOO_LONG")?)),
            "editmessagereplymarkup" => self.edit(params, None),
            "deletemessage" => self.delete(params),

            "sendmessagedraft" if modern && string(&params["text"]).is_empty() => self.show_draft(params, ""),
            "sendmessagedraft" if modern => {
                self.show_draft(params, Body::text(params, "MESSAGE_TOO_LONG")?.visible_text())
            }
            "sendrichmessagedraft" if modern => self.show_draft(params, Body::rich(params)?.visible_text()),
            "sendchataction" => self.show_action(params),
            "setmessagereaction" => self.react(params),
            "answercallbackquery" => self.answer_tap(params),
            _ if self.files.own_folder.is_some() => Err(Refusal::new(404, "Not Found: method not found")),
            _ => Err(Refusal::not_found()),
        }
    }

    fn delete_webhook(&mut self, params: &Value) -> Outcome {
        if params["drop_pending_updates"] == true {
            self.updates.unconfirmed.clear();
        }
        DONE
    }

    fn set_commands(&mut self, params: &Value) -> Outcome {
        let commands = items(&params["commands"]);
        let length = |command: &Value| string(&command["command"]).len() + string(&command["description"]).len();
        ensure(
            commands.len() <= 100 && commands.iter().map(length).sum::<usize>() <= MENU_BYTES,
            "BOT_COMMANDS_TOO_MUCH",
        )?;
        self.commands = commands.iter().map(command_name).collect::<Outcome<_>>()?;
        DONE
    }

    fn send_file(&mut self, kind: &str, params: &Value, parts: &Parts) -> Outcome {
        let body = Body::file(kind, params, parts, &mut self.files)?;
        self.send(params, body)
    }

    fn send(&mut self, params: &Value, body: Body) -> Outcome {
        let keyboard = Keyboard::read(params)?;
        let chat = self.throttled_chat(params, Traffic::Messages)?;
        let thread = integer(&params["message_thread_id"]);
        let placement = json!({
            "message_thread_id": thread,
            "is_topic_message": thread.map(|_| true),
            "reply_to_message": replied_to(chat, params)?,
        });
        let sent = Sent { body, keyboard, silent: params["disable_notification"] == true, edits: 0 };
        let message = Message::new(chat.compose(bot_user(), placement), Some(sent));
        let wire = message.to_wire();
        chat.insert(message);
        chat.draft.take_if(|draft| draft.thread == thread);
        Ok(wire)
    }

    /// Replaces the keyboard, so an edit that gives none removes it, and also the body if there is one.
    fn edit(&mut self, params: &Value, body: Option<Body>) -> Outcome {
        let keyboard = Keyboard::read(params)?;
        let message =
            self.throttled_chat(params, Traffic::Messages)?.message(integer(&params["message_id"]), "edit")?;
        let sent = message.from_bot.as_mut().ok_or_else(|| Refusal::bad_request("message can't be edited"))?;
        ensure(body.is_none() || !matches!(sent.body, Body::File { .. }), "there is no text in the message to edit")?;
        let body = body.unwrap_or_else(|| sent.body.clone());
        ensure(body != sent.body || keyboard != sent.keyboard, NOT_MODIFIED)?;
        *sent = Sent { body, keyboard, silent: sent.silent, edits: sent.edits + 1 };
        message.fields["edit_date"] = json!(now());
        Ok(message.to_wire())
    }

    fn delete(&mut self, params: &Value) -> Outcome {
        let chat = self.chat(params)?;
        let deleted = integer(&params["message_id"]).and_then(|id| chat.messages.remove(&id));
        ensure(deleted.is_some(), "message to delete not found")?;
        DONE
    }

    fn show_draft(&mut self, params: &Value, text: &str) -> Outcome {
        let chat = self.throttled_chat(params, Traffic::Activity)?;
        let id = integer(&params["draft_id"]).unwrap_or(0);
        ensure(!chat.is_group(), "TEXTDRAFT_PEER_INVALID")?;
        ensure(id != 0, "RANDOM_ID_INVALID")?;
        chat.draft = Some(Draft {
            id,
            thread: integer(&params["message_thread_id"]),
            text: text.to_owned(),
            can_stop: params["can_stop"] == true,
            updated: Instant::now(),
        });
        DONE
    }

    fn show_action(&mut self, params: &Value) -> Outcome {
        ensure(listed(CHAT_ACTIONS, string(&params["action"])), "wrong parameter action in request")?;
        self.throttled_chat(params, Traffic::Activity)?;
        DONE
    }

    fn react(&mut self, params: &Value) -> Outcome {
        let message = self.chat(params)?.message(integer(&params["message_id"]), "react")?;
        let reactions = items(&params["reaction"]);
        ensure(reactions.len() <= 1, "REACTIONS_TOO_MANY")?;
        let emoji = reactions.first().map(|reaction| string(&reaction["emoji"]));
        ensure(emoji.is_none_or(|emoji| listed(REACTIONS, emoji.trim_end_matches('\u{fe0f}'))), "REACTION_INVALID")?;
        message.reaction = emoji.map(str::to_owned);
        DONE
    }

    fn answer_tap(&mut self, params: &Value) -> Outcome {
        ensure(utf16_len(string(&params["text"])) <= 200, "MESSAGE_TOO_LONG")?;
        let awaited = self.unanswered_taps.remove(string(&params["callback_query_id"]));
        ensure(awaited, "query is too old and response timeout expired or query ID is invalid")?;
        DONE
    }

    /// The chat that a call addresses, provided that it and the thread exist.
    fn chat(&mut self, params: &Value) -> Outcome<&mut Chat> {
        ensure(!params["chat_id"].is_null(), "chat_id is empty")?;
        let chat = integer(&params["chat_id"]).and_then(|id| self.chats.get_mut(&id));
        let chat = chat.ok_or_else(|| Refusal::bad_request("chat not found"))?;
        let thread = integer(&params["message_thread_id"]);
        ensure(thread.is_none_or(|thread| chat.has_thread(thread)), "message thread not found")?;
        Ok(chat)
    }

    /// Like [`State::chat`], for a call that counts against the flood limits.
    fn throttled_chat(&mut self, params: &Value, traffic: Traffic) -> Outcome<&mut Chat> {
        let id = self.chat(params)?.id;
        self.rates.admit(id, traffic, Instant::now())?;
        self.chat(params)
    }
}

fn me() -> Value {
    let abilities = json!({
        "can_join_groups": true,
        "can_read_all_group_messages": false,
        "supports_inline_queries": false,
        "has_main_web_app": false,
    });
    merged(bot_user(), abilities)
}

fn command_name(command: &Value) -> Outcome<String> {
    let name = string(&command["command"]);
    let name = name.strip_prefix('/').unwrap_or(name);
    let well_formed = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    ensure(well_formed && (1..=32).contains(&name.len()), "BOT_COMMAND_INVALID")?;
    let description = string(&command["description"]).trim();
    ensure(!description.is_empty(), "command description must be non-empty")?;
    ensure(description.chars().count() <= 256, "command description length must not exceed 256")?;
    Ok(name.to_owned())
}

/// The message that a send replies to, without the one that it replied to in turn.
fn replied_to(chat: &mut Chat, params: &Value) -> Outcome<Option<Value>> {
    let reply = &params["reply_parameters"];
    if reply.is_null() {
        return Ok(None);
    }
    match chat.message(integer(&reply["message_id"]), "be replied") {
        Ok(parent) => Ok(Some(merged(parent.to_wire(), json!({"reply_to_message": null})))),
        Err(_) if reply["allow_sending_without_reply"] == true => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}
