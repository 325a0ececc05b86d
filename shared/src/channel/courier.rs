//! Takes a channel's files from `outgoing/`: in order within a chat, and with no chat waiting for another.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use tokio::task::JoinSet;

use super::delivery::{self, Delivery};
use super::{Channel, Runtime};
use crate::protocol::message::{ChatId, Outgoing};
use crate::service::next_done;
use crate::store::queue::{self, Arrival, Folder, Inbox, Place, Queue};

pub async fn run<C: Channel>(runtime: &Rc<Runtime<C>>) -> Result<()> {
    let queue = runtime.home.queue();
    let mut inbox = Inbox::<Outgoing>::open(queue.clone(), Some(C::NAME))?;
    let may_go_on =
        |name: &str| [Folder::Outgoing, Folder::Failed].iter().any(|folder| queue.path(*folder, name).exists());
    runtime.ledger.change(|ledger| ledger.progress.retain(|name, _| may_go_on(name)))?;
    for posted in runtime.ledger.read().spent.iter().cloned() {
        delivery::remove_buttons_soon(runtime, posted);
    }
    // A chat is here for as long as one of its files is on its way.
    let mut lines: HashMap<ChatId, BTreeSet<Place>> = HashMap::new();
    let mut in_line = HashSet::new();
    let mut under_way = JoinSet::new();
    loop {
        let mut free = Vec::new();
        tokio::select! {
            arrivals = inbox.next() => for arrival in arrivals? {
                if let Arrival::Ready(place) = arrival
                    && !in_line.contains(&place.name)
                    && let Some(chat) = take_in(&queue, &place)?
                {
                    in_line.insert(place.name.clone());
                    free.extend((!lines.contains_key(&chat)).then(|| chat.clone()));
                    lines.entry(chat).or_default().insert(place);
                }
            },
            done = next_done(&mut under_way) => {
                let (chat, name): (ChatId, String) = done?;
                in_line.remove(&name);
                free.push(chat);
            }
        }
        for chat in free {
            let Some(Place { name, .. }) = lines.get_mut(&chat).and_then(BTreeSet::pop_first) else {
                lines.remove(&chat);
                continue;
            };
            let runtime = Rc::clone(runtime);
            under_way.spawn_local(async move { Delivery::run(&runtime, &name).await.map(|()| (chat, name)) });
        }
    }
}

/// Finds a file's chat. If a script wrote it, the files that it names are copied now, as ours were when queued.
fn take_in(queue: &Queue, place: &Place) -> Result<Option<ChatId>> {
    let path = queue.path(Folder::Outgoing, &place.name);
    let Ok(message) = queue::read::<Outgoing>(&path) else { return Ok(None) };
    let chat = message.to.chat_id.clone();
    if message.files.iter().any(|file| !queue.holds_copy(file)) {
        let sealed = queue.seal(message);
        queue.write(&path, &Outgoing { timestamp: place.sent, ..sealed? })?;
    }
    Ok(Some(chat))
}
