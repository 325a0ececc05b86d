//! One connection of Socket Mode. Its handshake goes through the HTTP client, and so shares its proxy and certificates.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{SinkExt, StreamExt};
use reqwest::Upgraded;
use serde_json::{Value, json};
use shared::channel::SendError;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;
use tokio_websockets::{ClientBuilder, Message, WebSocketStream};

use crate::api::{self, Api, Error};

/// After so long a silence Slack is pinged, and after another the connection counts as dead.
const QUIET: Duration = Duration::from_secs(30);

pub struct Socket {
    stream: WebSocketStream<Upgraded>,
    /// The app has another connection, which gets a share of the events.
    pub has_rival: bool,
}

impl Socket {
    pub async fn open(api: &Api) -> Result<Self, Error> {
        let request = api
            .client
            .get(api.socket_address().await?)
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", BASE64_STANDARD.encode(uuid::Uuid::new_v4().as_bytes()));
        let greeted = async {
            let upgraded = api::send(request).await?.upgrade().await.map_err(api::unreachable)?;
            let mut socket = Self { stream: ClientBuilder::new().take_over(upgraded), has_rival: false };
            loop {
                let frame = read(socket.stream.next().await)?;
                if frame["type"] == "hello" {
                    socket.has_rival = frame["num_connections"].as_u64() > Some(1);
                    return Ok(socket);
                }
            }
        };
        timeout(api::CALL_TIMEOUT, greeted).await.map_err(lost)?
    }

    /// Passes envelopes on, and acknowledges those whose ids come back. Ends well if Slack asks for a new connection.
    pub async fn carry(
        mut self,
        envelopes: UnboundedSender<Value>,
        mut handled: UnboundedReceiver<Value>,
    ) -> Result<(), Error> {
        let mut was_pinged = false;
        loop {
            let outgoing = tokio::select! {
                biased;
                Some(id) = handled.recv() => Message::text(json!({ "envelope_id": id }).to_string()),
                next = timeout(QUIET, self.stream.next()) => match next {
                    Err(silence) if std::mem::replace(&mut was_pinged, true) => return Err(lost(silence)),
                    Err(_) => Message::ping(""),
                    Ok(next) => {
                        was_pinged = false;
                        let frame = read(next)?;
                        if frame["type"] == "disconnect" {
                            let _ = timeout(Duration::from_secs(1), self.stream.close()).await;
                            return Ok(());
                        }
                        if frame["envelope_id"].is_string() {
                            let _ = envelopes.send(frame);
                        }
                        continue;
                    }
                },
            };
            timeout(QUIET, self.stream.send(outgoing)).await.map_err(lost)?.map_err(lost)?;
        }
    }
}

/// Null for a frame without JSON, such as a ping.
fn read(next: Option<Result<Message, tokio_websockets::Error>>) -> Result<Value, Error> {
    let message = next.ok_or_else(|| lost("it was closed"))?.map_err(lost)?;
    let frame: Value = message.as_text().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    if frame["reason"] == "link_disabled" {
        return Err(Error::Setup("The Slack app has Socket Mode off. Turn it on at api.slack.com/apps.".into()));
    }
    Ok(frame)
}

fn lost(cause: impl std::fmt::Display) -> Error {
    SendError::Transient(format!("The connection to Slack was lost: {cause}")).into()
}
