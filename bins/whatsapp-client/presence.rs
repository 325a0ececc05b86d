//! Keeping the phone ringing. WhatsApp silences it, for all chats, while a linked device looks as if it were in use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use whatsapp_rust::prelude::{Client, Jid};

/// The runtime renews the sign more often than this for as long as a turn runs.
const TYPING_LASTS: Duration = Duration::from_secs(6);

pub struct Presence {
    client: Arc<Client>,
    /// By chat, the task that will end its typing.
    endings: RefCell<HashMap<Jid, AbortHandle>>,
}

impl Presence {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, endings: RefCell::default() }
    }

    pub fn withdraw_after(&self, delay: Duration) {
        let client = Arc::clone(&self.client);
        tokio::spawn(async move {
            sleep(delay).await;
            withdraw(&client).await;
        });
    }

    /// Typing counts as use, so each sign is followed by a withdrawal.
    pub async fn show_typing(&self, chat: Jid) -> Result<()> {
        // The library sends no presence until it knows the account's name.
        if self.client.push_name().is_empty() {
            return Ok(());
        }
        let (client, to) = (Arc::clone(&self.client), chat.clone());
        let ending = tokio::spawn(async move {
            sleep(TYPING_LASTS).await;
            let _ = client.chatstate().send_paused(&to).await;
            withdraw(&client).await;
        });
        if let Some(earlier) = self.endings.borrow_mut().insert(chat.clone(), ending.abort_handle()) {
            earlier.abort();
        }
        self.client.chatstate().send_composing(&chat).await?;
        withdraw(&self.client).await;
        Ok(())
    }
}

async fn withdraw(client: &Client) {
    if let Err(error) = client.presence().set_unavailable().await {
        tracing::debug!("no presence was sent: {error}");
    }
}
