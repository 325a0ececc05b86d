//! Takes a channel's files from `outgoing/`: in order within a chat, and with no chat waiting for another.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use tokio::task::JoinSet;

use super::delivery::{self, Delivery};
use super::{Channel, Runtime};
use crate::protocol::message::{ChatId, Outgoing};
use crate::service::next_done;
use crate::store::queue::{Folder, Inbox, Place, Queue, Reply};

pub async fn run<C: Channel>(runtime: &Rc<Runtime<C>>) -> Result<()> {
    let queue = runtime.home.queue();
    let mut inbox = Inbox::<Outgoing>::open(queue.clone(), Some(C::NAME))?;
    let may_go_on =
        |name: &str| [Folder::Outgoing, Folder::Failed].iter().any(|folder| queue.path(*folder, name).exists());
    runtime.sent.change(|sent| sent.progress.retain(|name, _| may_go_on(name)))?;
    for posted in runtime.sent.read().spent.iter().cloned() {
        delivery::remove_buttons_soon(runtime, posted);
    }
    // A chat is here for as long as one of its files is on its way.
    let mut lines: HashMap<ChatId, BTreeSet<Place>> = HashMap::new();
    let mut in_line = HashSet::new();
    let mut under_way = JoinSet::new();
    loop {
        let mut free = Vec::new();
        tokio::select! {
            replies = inbox.replies() => for reply in replies? {
                if in_line.insert(reply.place.name.clone()) {
                    let (chat, place) = (reply.message.to.chat_id.clone(), reply.place.clone());
                    copy_files(&queue, reply)?;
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

/// If a script wrote the reply, the files that it names are copied now, as ours were when they were queued.
fn copy_files(queue: &Queue, Reply { place, path, message }: Reply) -> Result<()> {
    if message.files.iter().all(|file| queue.holds_copy(file)) {
        return Ok(());
    }
    queue.write(&path, &Outgoing { timestamp: place.sent, ..queue.seal(message)? })
}
