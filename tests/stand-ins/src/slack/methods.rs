//! The Web API's methods. An error is Slack's code for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Slack, State, blocks, list, locate, string};

pub type Fields = BTreeMap<String, String>;
type Answer = Result<Value, &'static str>;

/// Whatever `limit` says, so that clients must follow the cursor.
const PAGE: usize = 3;

fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

fn is_on(fields: &Fields, name: &str) -> bool {
    matches!(field(fields, name), "true" | "1")
}

pub fn call(state: &mut State, method: &str, fields: &Fields) -> Answer {
    let given = |name| field(fields, name);
    let conversation = |name| Some(given(name)).filter(|id| id.starts_with(['C', 'D'])).ok_or("channel_not_found");
    let thread = fields.get("thread_ts").map(String::as_str);
    match method {
        "auth.test" => Ok(json!({ "user": "tinyclaw", "user_id": Slack::BOT, "bot_id": "B0BOT", "team_id": "T0" })),
        "bots.info" => Ok(json!({ "bot": { "id": "B0BOT", "app_id": "A0APP" } })),
        "users.info" => {
            Ok(json!({ "user": { "id": given("user"), "real_name": format!("Person {}", given("user")) } }))
        }
        "apps.connections.open" => {
            let ticket = state.timestamp();
            state.tickets.insert(ticket.clone());
            Ok(json!({ "url": format!("{}/link/{ticket}?app_id=A0APP", state.url.replacen("http", "ws", 1)) }))
        }
        "conversations.open" if !given("users").starts_with('U') => Err("user_not_found"),
        "conversations.open" => Ok(json!({ "channel": { "id": locate(given("users")).0 } })),
        "conversations.history" => history(state, conversation("channel")?, None, fields),
        "conversations.replies" => history(state, conversation("channel")?, Some(given("ts")), fields),
        "chat.postMessage" => {
            let mut message = json!({ "user": Slack::BOT, "bot_id": "B0BOT" });
            write(state, &mut message, fields)?;
            if ["unfurl_links", "unfurl_media"].iter().any(|name| !matches!(field(fields, name), "false" | "0")) {
                state.offences.push("a post may unfurl links".into());
            }
            let message = state.post(conversation("channel")?, thread, message);
            Ok(json!({ "channel": given("channel"), "ts": message["ts"], "message": message }))
        }
        "chat.update" | "chat.delete" => {
            let (id, ts) = (conversation("channel")?, given("ts"));
            let mut message = state.find(id, ts).ok_or("message_not_found")?.clone();
            if message["user"] != Slack::BOT {
                return Err(if method == "chat.update" { "cant_update_message" } else { "cant_delete_message" });
            }
            if method == "chat.update" {
                write(state, &mut message, fields)?;
                *state.find(id, ts).ok_or("message_not_found")? = message;
            } else {
                state.messages.entry(id.into()).or_default().retain(|other| other["ts"] != ts);
            }
            Ok(json!({ "channel": id, "ts": ts }))
        }
        "reactions.add" => {
            let message = state.find(conversation("channel")?, given("timestamp")).ok_or("message_not_found")?;
            let before = std::mem::replace(&mut message["reactions"], json!([{ "name": given("name") }]));
            if before == message["reactions"] { Err("already_reacted") } else { Ok(json!({})) }
        }
        "files.getUploadURLExternal" => {
            let size = given("length").parse().ok().filter(|size| *size > 0 && !given("filename").is_empty());
            let file = state.add_file(given("filename"), size.ok_or("invalid_arguments")?, None);
            Ok(json!({ "file_id": file["id"], "upload_url": format!("{}/upload/{}", state.url, string(&file["id"])) }))
        }
        "files.completeUploadExternal" => {
            let named: Value = serde_json::from_str(given("files")).map_err(|_| "invalid_arguments")?;
            let uploaded =
                |it: &Value| state.files.get(string(&it["id"])).filter(|it| it.1.is_some()).map(|it| it.0.clone());
            let files = list(&named).iter().map(uploaded).collect::<Option<Vec<_>>>().ok_or("file_not_found")?;
            let message =
                json!({ "user": Slack::BOT, "bot_id": "B0BOT", "text": given("initial_comment"), "files": files });
            state.post(conversation("channel_id")?, thread, message);
            Ok(json!({ "files": files }))
        }
        _ => Err("unknown_method"),
    }
}

/// Puts a post's or an update's content into `message`.
fn write(state: &mut State, message: &mut Value, fields: &Fields) -> Result<(), &'static str> {
    let (text, json) = (field(fields, "text"), |name| serde_json::from_str::<Value>(field(fields, name)));
    let blocks =
        if fields.contains_key("blocks") { json("blocks").map_err(|_| "invalid_blocks_format")? } else { json!([]) };
    if !blocks::are_valid(&blocks) {
        return Err("invalid_blocks");
    }
    if text.is_empty() && list(&blocks).is_empty() {
        return Err("no_text");
    }
    if text.len() > 4000 {
        return Err("msg_too_long");
    }
    if text.contains("<!") || text.contains("<@") || is_on(fields, "link_names") {
        state.offences.push(format!("this pings: {text}"));
    }
    if fields.contains_key("metadata") {
        let is_whole = |it: &Value| it["event_type"].is_string() && it["event_payload"].is_object();
        message["metadata"] = json("metadata").ok().filter(is_whole).ok_or("invalid_metadata_format")?;
    }
    (message["text"], message["blocks"]) = (text.into(), blocks);
    Ok(())
}

/// A chat's pages run from the newest message, and a thread's from its first, which is there whatever the bounds.
fn history(state: &mut State, conversation: &str, thread: Option<&str>, fields: &Fields) -> Answer {
    let micros = |ts: &str| ts.replace('.', "").parse::<u64>().ok();
    let (oldest, latest) = (micros(field(fields, "oldest")), micros(field(fields, "latest")));
    let is_within = |message: &Value| match micros(string(&message["ts"])) {
        at if at == oldest || at == latest => is_on(fields, "inclusive"),
        at => at > oldest && (latest.is_none() || at < latest),
    };
    if thread.is_some_and(|thread| state.find(conversation, thread).is_none()) {
        return Err("thread_not_found");
    }
    let all = state.messages.get(conversation).into_iter().flatten();
    let found: Vec<_> = match thread {
        Some(thread) => all.filter(|it| it["ts"] == thread || (it["thread_ts"] == thread && is_within(it))).collect(),
        None => all.rev().filter(|it| it["parent_user_id"].is_null() && is_within(it)).collect(),
    };
    let start = match field(fields, "cursor") {
        "" => 0,
        cursor => {
            found.iter().position(|it| cursor.strip_prefix("next:") == it["ts"].as_str()).ok_or("invalid_cursor")?
        }
    };
    let mut page: Vec<Value> = found.iter().skip(start).take(PAGE).copied().cloned().collect();
    for metadata in page.iter_mut().filter_map(|it| it.get_mut("metadata")) {
        if !is_on(fields, "include_all_metadata") {
            *metadata = json!({ "event_type": metadata["event_type"] });
        }
    }
    let next = found.get(start + PAGE).map(|it| format!("next:{}", string(&it["ts"])));
    Ok(
        json!({ "messages": page, "has_more": next.is_some(), "response_metadata": { "next_cursor": next.unwrap_or_default() } }),
    )
}
