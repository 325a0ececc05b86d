//! The reminders that have been sent, so that their buttons work long after a one-off's file has gone.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::base::secrets;
use shared::protocol::message::{Address, Offer};
use shared::store::history::Note;

use super::Store;

const KEPT: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub number: u64,
    pub text: String,
    pub at: Millis,
    chat: Address,
}

impl Note for Sent {
    const TOPIC: &str = "reminder";
}

#[derive(Default, Serialize, Deserialize)]
struct LastNumber(u64);

impl Note for LastNumber {
    const TOPIC: &str = "reminders";
}

/// Gives the reminder's buttons.
pub fn record(store: &Store, chat: &Address, text: &str) -> Result<Vec<Offer>> {
    let history = &store.history;
    let number = history.note::<LastNumber>("")?.unwrap_or_default().0 + 1;
    let sent = Sent { number, text: secrets::redact(text).into_owned(), at: clock::now(), chat: chat.clone() };
    history.without_sync(|| {
        history.set_note("", &LastNumber(number))?;
        history.set_note(&(number % KEPT).to_string(), &sent)
    })?;
    let choices = [("Done", "done"), ("10 min", "again 10m"), ("1 hour", "again 1h"), ("Tomorrow", "again tomorrow")];
    Ok(choices.map(|(label, words)| Offer::new(label, format!("/remind {words} id:{number}"))).into())
}

/// One that was sent to this chat. Without a number, its last.
pub fn find(store: &Store, chat: &Address, number: Option<u64>) -> Result<Option<Sent>> {
    let all = store.history.notes::<Sent>()?.into_iter();
    let meant = all.filter(|sent| sent.chat.is_same_chat(chat) && number.is_none_or(|number| number == sent.number));
    Ok(meant.max_by_key(|sent| sent.number))
}
