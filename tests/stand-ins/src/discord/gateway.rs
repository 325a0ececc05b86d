//! The socket: hello, heartbeats, identify and resume.

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Discord;
use super::world::{self, MESSAGE_CONTENT, Session, World, close_frame};
use crate::server::Shared;

/// By the name that the client has used, so that one behind a proxy stays behind it.
pub fn address(headers: &HeaderMap) -> String {
    format!("ws://{}", headers.get("host").and_then(|host| host.to_str().ok()).unwrap_or_default())
}

pub async fn upgrade(State(world): State<Shared<World>>, headers: HeaderMap, socket: WebSocketUpgrade) -> Response {
    socket.on_upgrade(move |socket| serve(world, socket, address(&headers)))
}

async fn serve(world: Shared<World>, mut socket: WebSocket, address: String) {
    let (out, mut waiting) = unbounded_channel::<Message>();
    let _ = out.send(json!({ "op": 10, "d": { "heartbeat_interval": 41_250 } }).to_string().into());
    loop {
        tokio::select! {
            Some(frame) = waiting.recv() => {
                let is_last = matches!(frame, Message::Close(_));
                if socket.send(frame).await.is_err() || is_last {
                    return;
                }
            }
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => {
                    let frame = serde_json::from_str(&text).unwrap_or_default();
                    if let Err(code) = take(&mut world.lock(), &frame, &out, &address) {
                        let _ = out.send(close_frame(code));
                    }
                }
                Some(Ok(_)) => {}
                _ => return,
            }
        }
    }
}

/// An error is the code to close with.
fn take(world: &mut World, frame: &Value, out: &UnboundedSender<Message>, address: &str) -> Result<(), u16> {
    let (body, send) = (&frame["d"], |frame: &Value| drop(out.send(frame.to_string().into())));
    let has_token = body["token"].as_str().is_some_and(|token| token.trim_start_matches("Bot ") == Discord::TOKEN);
    match frame["op"].as_u64() {
        Some(1) => send(&json!({ "op": 11 })),
        Some(2 | 6) if !has_token => return Err(4004),
        Some(2) => {
            world.identifies += 1;
            let intents = body["intents"].as_u64().ok_or(4013_u16)?;
            if intents & MESSAGE_CONTENT != 0 && !world.allows_content {
                return Err(4014);
            }
            let (id, mut session) =
                (world.next_id().to_string(), Session { intents, events: Vec::new(), socket: out.clone() });
            let ready = json!({
                "v": 10, "user": world::user(Discord::BOT), "guilds": [], "session_id": id, "resume_gateway_url": address,
                "application": { "id": Discord::BOT.to_string(), "flags": 0 },
            });
            session.dispatch("READY", ready);
            world.sessions.insert(id, session);
        }
        Some(6) => match world.sessions.get_mut(body["session_id"].as_str().unwrap_or_default()) {
            Some(session) => {
                session.socket = out.clone();
                session.events.iter().filter(|event| event["s"].as_u64() > body["seq"].as_u64()).for_each(send);
                session.dispatch("RESUMED", json!({}));
            }
            None => send(&json!({ "op": 9, "d": false })),
        },
        _ => return Err(4001),
    }
    Ok(())
}
