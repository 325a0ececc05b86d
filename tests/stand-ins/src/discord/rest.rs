//! The HTTP API and the file server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{FromRequest, Multipart, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::world::{self, World};
use super::{Discord, gateway, rules};
use crate::server::Shared;

const WINDOW: Duration = Duration::from_secs(1);
const IN_A_WINDOW: u32 = 5;

/// The status, Discord's code and its words.
type Refusal = (u16, u64, String);

struct Call {
    method: String,
    path: String,
    query: HashMap<String, String>,
    headers: HeaderMap,
    body: Value,
    file: Option<(String, Vec<u8>)>,
}

impl Call {
    async fn read(request: Request) -> Option<Self> {
        let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
        let (query, headers) = (Query::try_from_uri(request.uri()).ok()?.0, request.headers().clone());
        let mut call = Self { method, path, query, headers, body: Value::Null, file: None };
        if call.header("content-type").starts_with("multipart/") {
            let mut form = Multipart::from_request(request, &()).await.ok()?;
            while let Some(field) = form.next_field().await.ok()? {
                match field.name()? {
                    "payload_json" => call.body = serde_json::from_slice(&field.bytes().await.ok()?).ok()?,
                    "files[0]" => call.file = Some((field.file_name()?.to_owned(), field.bytes().await.ok()?.to_vec())),
                    _ => return None,
                }
            }
        } else if call.header("content-type") == "application/json" {
            call.body = serde_json::from_slice(&to_bytes(request.into_body(), usize::MAX).await.ok()?).ok()?;
        }
        Some(call)
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.query.get(name)?.parse().ok()
    }
}

pub async fn answer(State(world): State<Shared<World>>, request: Request) -> Response {
    let Some(call) = Call::read(request).await else { return StatusCode::BAD_REQUEST.into_response() };
    let is_message = call.method == "POST" && call.path.ends_with("/messages");
    let response = respond(&mut world.lock(), &call, is_message);
    if is_message && std::mem::take(&mut world.lock().hangs) {
        std::future::pending::<()>().await;
    }
    response
}

fn respond(world: &mut World, call: &Call, is_message: bool) -> Response {
    if let Some(id) = call.path.strip_prefix("/attachments/") {
        world.violations.extend(call.headers.get("authorization").map(|_| "the token went to the file server".into()));
        let file = id.parse().ok().and_then(|id| world.files.get(&id));
        let file = file.filter(|_| call.number("hm") == Some(world.signature.into()));
        return file.map_or(StatusCode::NOT_FOUND.into_response(), |bytes| bytes.clone().into_response());
    }
    let path: Vec<_> = call.path.strip_prefix("/api/v10/").unwrap_or_default().split('/').collect();
    let (mut headers, mut wait) = (HeaderMap::new(), None);
    if is_message
        && world.has_rates
        && let Some(channel) = path.get(1).and_then(|id| world.channels.get_mut(&id.parse().ok()?))
    {
        channel.window.take_if(|(began, _)| began.elapsed() >= WINDOW);
        let (began, count) = channel.window.get_or_insert((Instant::now(), 0));
        *count += 1;
        let left = WINDOW.saturating_sub(began.elapsed()).as_secs_f64();
        wait = (*count > IN_A_WINDOW).then_some(left);
        for (name, value) in [
            ("x-ratelimit-bucket", "messages".to_owned()),
            ("x-ratelimit-limit", IN_A_WINDOW.to_string()),
            ("x-ratelimit-remaining", IN_A_WINDOW.saturating_sub(*count).to_string()),
            ("x-ratelimit-reset-after", format!("{:.3}", left + 0.001)),
        ] {
            headers.extend(value.parse().ok().map(|value| (axum::http::HeaderName::from_static(name), value)));
        }
    }
    let outcome = match wait {
        Some(_) => Err((429, 0, "You are being rate limited.".into())),
        // An interaction is answered with its own token, and by any agent.
        None if path[0] == "interactions" => route(world, call, &path),
        None if !call.header("user-agent").starts_with("DiscordBot (") => {
            Err((403, 40333, "internal network error".into()))
        }
        None if call.header("authorization") != format!("Bot {}", Discord::TOKEN) => {
            Err((401, 0, "401: Unauthorized".into()))
        }
        None => route(world, call, &path),
    };
    match outcome {
        Ok(Value::Null) => (StatusCode::NO_CONTENT, headers).into_response(),
        Ok(body) => (headers, Json(body)).into_response(),
        Err((status, code, message)) => {
            if status == 400 || status == 429 {
                world.violations.push(format!("{} {}: {message}", call.method, call.path));
            }
            let status = StatusCode::from_u16(status).unwrap_or_default();
            (status, headers, Json(json!({ "code": code, "message": message, "retry_after": wait }))).into_response()
        }
    }
}

fn unless(fault: Option<&str>) -> Result<(), Refusal> {
    fault.map_or(Ok(()), |field| Err((400, 50035, format!("Invalid Form Body: {field}"))))
}

fn unknown(code: u64, what: &str) -> Refusal {
    (404, code, format!("Unknown {what}"))
}

fn threads(world: &World, is_wanted: impl Fn(u64, bool) -> bool) -> Value {
    let wanted =
        world.channels.iter().filter(|(_, it)| it.parent.is_some_and(|parent| is_wanted(parent, it.is_archived)));
    json!({ "threads": wanted.map(|(id, _)| world.describe(*id)).collect::<Value>(), "members": [], "has_more": false })
}

fn route(world: &mut World, call: &Call, path: &[&str]) -> Result<Value, Refusal> {
    let bot = Discord::BOT.to_string();
    Ok(match (call.method.as_str(), path) {
        ("GET", ["users", "@me"]) => world::user(Discord::BOT),
        ("GET", ["applications", "@me"] | ["oauth2", "applications", "@me"]) => json!({
            "id": bot, "name": "claw", "description": "", "icon": null, "bot_public": false, "bot_require_code_grant": false,
            "owner": world::user(1), "verify_key": "", "flags": u64::from(world.allows_content) << 19,
        }),
        ("GET", ["gateway", "bot"]) => {
            let remaining = 1000_usize.saturating_sub(world.identifies);
            let limit =
                json!({ "total": 1000, "remaining": remaining, "reset_after": 86_400_000, "max_concurrency": 1 });
            json!({ "url": gateway::address(&call.headers), "shards": 1, "session_start_limit": limit })
        }
        ("PUT", ["applications", id, "commands"]) if *id == bot => {
            unless(rules::in_commands(rules::items(&call.body)))?;
            world.commands = rules::items(&call.body).to_vec();
            call.body.clone()
        }
        ("POST", ["users", "@me", "channels"]) => {
            let id = world.private(world::id(&call.body["recipient_id"]));
            world.describe(id)
        }
        ("POST", ["interactions", id, token, "callback"]) => {
            let id = id.parse().unwrap_or(0);
            let began = world.interactions.get(&id).filter(|_| *token == format!("token-{id}"));
            began.filter(|began| began.elapsed() < Duration::from_secs(3)).ok_or(unknown(10062, "interaction"))?;
            if !world.acknowledged.insert(id) {
                return Err((400, 40060, "Interaction has already been acknowledged.".into()));
            }
            let is_asked_for = call.query.get("with_response").is_some_and(|it| it == "1" || it == "true");
            if is_asked_for { json!({ "interaction": { "id": id.to_string(), "type": 3 } }) } else { Value::Null }
        }
        ("GET", ["guilds", id, "threads", "active"]) if id.parse() == Ok(Discord::SERVER) => {
            threads(world, |_, is_archived| !is_archived)
        }
        (_, ["channels", id, rest @ ..]) => {
            let id = id.parse().ok().filter(|id| world.channels.contains_key(id)).ok_or(unknown(10003, "Channel"))?;
            in_channel(world, call, id, rest)?
        }
        _ => return Err((404, 0, "404: Not Found".into())),
    })
}

fn in_channel(world: &mut World, call: &Call, id: u64, path: &[&str]) -> Result<Value, Refusal> {
    let (channel, named) = (&world.channels[&id], path.get(1).and_then(|id| id.parse().ok()).unwrap_or(0));
    let fetched = |message: &Value| {
        let mut seen = World::as_seen(message, channel.recipient.is_some() || world.allows_content);
        for file in seen["attachments"].as_array_mut().into_iter().flatten() {
            file["url"] = world.link(world::id(&file["id"])).into();
        }
        seen
    };
    let message = channel.messages.get(&named).ok_or(unknown(10008, "Message"));
    Ok(match (call.method.as_str(), path) {
        ("GET", []) => world.describe(id),
        ("GET", ["threads", "archived", "public"]) => threads(world, |parent, is_archived| parent == id && is_archived),
        ("GET", ["users", "@me", "threads", "archived", "private"]) => threads(world, |_, _| false),
        ("POST", ["typing"]) => Value::Null,
        ("GET", ["messages"]) => {
            let limit = call.number("limit").unwrap_or(50) as usize;
            unless((!(1..=100).contains(&limit)).then_some("limit"))?;
            let page: Vec<_> = match call.number("after") {
                Some(after) => {
                    channel.messages.range(after + 1..).take(limit).collect::<Vec<_>>().into_iter().rev().collect()
                }
                None => channel.messages.range(..call.number("before").unwrap_or(u64::MAX)).rev().take(limit).collect(),
            };
            page.into_iter().map(|(_, message)| fetched(message)).collect()
        }
        ("POST", ["messages"]) => create(world, call, id)?,
        ("GET", ["messages", _]) => fetched(message?),
        ("PATCH", ["messages", _]) => {
            unless(rules::in_message(&call.body))?;
            world.update(id, named, &call.body).ok_or(unknown(10008, "Message"))?
        }
        ("DELETE", ["messages", _]) => {
            message?;
            world.channels.entry(id).or_default().messages.remove(&named);
            Value::Null
        }
        ("PUT", ["messages", _, "reactions", emoji, "@me"]) => {
            message?;
            let bytes = emoji.split('%').filter_map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
            world.reactions.insert(named, String::from_utf8(bytes).map_err(|_| unknown(10014, "Emoji"))?);
            Value::Null
        }
        _ => return Err((404, 0, "404: Not Found".into())),
    })
}

fn create(world: &mut World, call: &Call, channel: u64) -> Result<Value, Refusal> {
    world.arrivals.push(Instant::now());
    let mut fields = call.body.clone();
    unless(rules::in_message(&fields))?;
    let content = fields["content"].as_str().unwrap_or_default().trim().to_owned();
    if content.is_empty() && call.file.is_none() {
        return Err((400, 50006, "Cannot send an empty message".into()));
    }
    if world.blocked_by.is_some() && world.channels[&channel].recipient == world.blocked_by {
        return Err((403, 50007, "Cannot send messages to this user".into()));
    }
    if let Some(first) = world.nonces.get(&fields["nonce"].to_string()).filter(|_| fields["enforce_nonce"] == true) {
        return Ok(first.clone());
    }
    let may_ping = fields["allowed_mentions"].is_null()
        || rules::items(&fields["allowed_mentions"]["parse"]).contains(&"everyone".into());
    (fields["mention_everyone"], fields["content"]) =
        ((may_ping && content.contains("@everyone")).into(), content.into());
    if let Some((name, bytes)) = &call.file {
        if bytes.len() > 10 << 20 {
            return Err((413, 40005, "Request entity too large".into()));
        }
        fields["attachments"] =
            json!([world.attach(fields["attachments"][0]["filename"].as_str().unwrap_or(name), bytes.clone())]);
    }
    let message = world.create(Discord::BOT, channel, &fields);
    world.nonces.extend(fields.get("nonce").map(|nonce| (nonce.to_string(), message.clone())));
    Ok(message)
}
