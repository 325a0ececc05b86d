//! twilight cannot use a proxy. With one, it connects to a loopback port, from which reqwest carries the socket on.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, StatusCode, Version};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use url::Url;

/// Takes one connection, and ends when it is dropped.
pub struct Tunnel {
    pub url: String,
    _carrying: JoinSet<()>,
}

impl Tunnel {
    pub async fn open(http: Client, socket: Url) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (url, mut carrying) = (format!("ws://{}", listener.local_addr()?), JoinSet::new());
        carrying.spawn_local(async move {
            if let Err(error) = carry(listener, http, socket).await {
                tracing::warn!("the socket through the proxy has ended: {}", error.root_cause());
            }
        });
        Ok(Self { url, _carrying: carrying })
    }
}

async fn carry(listener: TcpListener, http: Client, socket: Url) -> Result<()> {
    let mut near = BufReader::new(listener.accept().await?.0);
    drop(listener);
    let mut lines = (&mut near).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let mut url = Url::parse(&socket.as_str().replacen("ws", "http", 1))?;
    url.set_query(first.split(['?', ' ']).nth(2));
    let mut request = http.get(url).version(Version::HTTP_11);
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some((name, value)) = line.split_once(':').filter(|(name, _)| !name.eq_ignore_ascii_case("host")) {
            request = request.header(name, value.trim());
        }
    }
    let answer = request.send().await?;
    ensure!(answer.status() == StatusCode::SWITCHING_PROTOCOLS, "the answer was {}", answer.status());
    let accept = answer.headers().get("sec-websocket-accept").context("the answer was no socket")?.to_str()?;
    let head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket";
    near.write_all(format!("{head}\r\nSec-WebSocket-Accept: {accept}\r\n\r\n").as_bytes()).await?;
    copy_bidirectional(&mut near, &mut answer.upgrade().await?).await?;
    Ok(())
}
