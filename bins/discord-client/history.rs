//! Reading what has been written: a channel's messages, and the threads that may have new ones.

use serde_json::Value;
use shared::channel::marks::{Page, Position};
use shared::channel::{Sent, insist};

use crate::api::{Api, Error};
use crate::content::{self, items, string};

const PAGE: usize = 100;
const THREADS: [u64; 3] = [10, 11, 12];
/// Forums and galleries hold only threads.
const FORUMS: [u64; 2] = [15, 16];

/// The oldest messages after `after`, the newest of them first.
pub async fn page(api: &Api, channel: &str, after: Position) -> Result<Page<Value>, Error> {
    let page = api.get(&format!("channels/{channel}/messages?after={}&limit={PAGE}", after.0)).await?;
    let messages: Vec<_> = items(&page).iter().map(|it| (content::position(&it["id"]), it.clone())).collect();
    Ok(Page { has_more: messages.len() == PAGE, messages })
}

pub async fn get(api: &Api, path: &str) -> Sent<Value> {
    insist(async || Ok(api.get(path).await?)).await
}

/// For other channels, `parent_id` is the heading that they are listed under.
pub fn parent_of(channel: &Value) -> Option<String> {
    channel["parent_id"].as_str().filter(|_| is_one_of(channel, &THREADS)).map(str::to_owned)
}

pub fn is_forum(channel: &Value) -> bool {
    is_one_of(channel, &FORUMS)
}

fn is_one_of(channel: &Value, kinds: &[u64]) -> bool {
    channel["type"].as_u64().is_some_and(|kind| kinds.contains(&kind))
}

/// A channel's threads that are open, or have been since `since`. A quiet thread is archived after as little as an hour.
pub async fn threads(api: &Api, channel: &Value, since: Position) -> Sent<Vec<Value>> {
    let id = string(&channel["id"]);
    let active = get(api, &format!("guilds/{}/threads/active", string(&channel["guild_id"]))).await?;
    let mut found: Vec<_> = items(&active["threads"]).iter().filter(|it| it["parent_id"] == id).cloned().collect();
    let archived_at = |thread: &Value| content::time(&thread["thread_metadata"]["archive_timestamp"]);
    // Public ones are listed by when they were archived, and private ones by their ids.
    for (list, is_by_time) in [("threads/archived/public", true), ("users/@me/threads/archived/private", false)] {
        let mut before = String::new();
        // Some kinds of channel have no such list, and refuse.
        while let Ok(page) = get(api, &format!("channels/{id}/{list}?limit={PAGE}{before}")).await {
            found.extend_from_slice(items(&page["threads"]));
            let Some(last) = items(&page["threads"]).last().filter(|_| page["has_more"] == true) else { break };
            before = match is_by_time {
                true if archived_at(last) < Some(content::time_of(since)) => break,
                true => {
                    format!("&before={}", string(&last["thread_metadata"]["archive_timestamp"]).replace('+', "%2B"))
                }
                false => format!("&before={}", string(&last["id"])),
            };
        }
    }
    Ok(found)
}
