//! The supervisor holds the console's port, so that the console needs no process until somebody visits it.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use anyhow::Result;
use shared::admin::console;
use shared::base::watch::Watch;
use shared::config::home::Home;
use shared::service::{Health, Service};
use shared::store::queue::Folder;

/// Stays bound while the console runs, so that no visitor is turned away as it ends.
#[derive(Default)]
pub struct ConsolePort(Option<(u16, TcpListener)>);

impl ConsolePort {
    /// Returns once there is a visitor or a reply for the console, with the socket that it is to serve.
    pub async fn until_needed(&mut self, home: &Home, port: u16) -> Result<TcpListener> {
        let listener = match self.0.take().filter(|(bound, _)| *bound == port) {
            Some((_, listener)) => listener,
            None => console::listen(home, port).await?,
        };
        let (_, listener) = self.0.insert((port, listener));
        Service::Console.report(home, Health::Running);
        // Tokio's listener can only accept, and a stream can wait without taking the visitor.
        let socket = tokio::net::TcpStream::from_std(OwnedFd::from(listener.try_clone()?).into())?;
        tokio::select! {
            visitor = socket.readable() => visitor?,
            reply = until_reply_waits(home) => reply?,
        }
        Ok(listener.try_clone()?)
    }

    pub fn close(&mut self) {
        self.0 = None;
    }
}

async fn until_reply_waits(home: &Home) -> Result<()> {
    let (queue, prefix) = (home.queue(), format!("{}_", console::CHANNEL));
    let mut watch = Watch::new(&queue.folder(Folder::Outgoing), &prefix)?;
    while !queue.names(Folder::Outgoing)?.iter().any(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
        watch.changed().await;
    }
    Ok(())
}
