//! Who has been taken off the settings' lists, and when. A channel turns them away from then on, so this is for what they
//! have left behind. A script's senders are on no list, and so are never barred.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shared::base::clock::Millis;
use shared::protocol::message::{Address, Incoming, Role};
use shared::store::history::Note;

/// By `<channel>:<id>`. A group counts as a guest.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster(BTreeMap<String, Standing>);

impl Note for Roster {
    const TOPIC: &str = "roster";
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Listed(Role),
    /// An owner until then, and now a guest.
    Demoted(Millis),
    /// With the highest role that they had.
    Removed(Millis, Role),
}

impl Roster {
    pub const KEY: &str = "all";

    pub fn updated(&self, listed: &BTreeMap<String, Role>, now: Millis) -> Self {
        let standing = |id: &String| match (self.0.get(id), listed.get(id)) {
            (Some(Standing::Listed(Role::Owner)), Some(Role::Guest)) => Standing::Demoted(now),
            (Some(Standing::Demoted(at) | Standing::Removed(at, Role::Owner)), Some(Role::Guest)) => {
                Standing::Demoted(*at)
            }
            (_, Some(role)) => Standing::Listed(*role),
            (Some(removed @ Standing::Removed(..)), None) => *removed,
            (Some(Standing::Listed(role)), None) => Standing::Removed(now, *role),
            (_, None) => Standing::Removed(now, Role::Owner),
        };
        Self(self.0.keys().chain(listed.keys()).map(|id| (id.clone(), standing(id))).collect())
    }

    /// Since when somebody may no longer act in this role.
    fn barred_at(&self, channel: &str, id: &str, role: Role) -> Option<Millis> {
        // A topic's address is `<chat>:<topic>`.
        match (self.0.get(&format!("{channel}:{}", id.split(':').next()?))?, role) {
            (Standing::Removed(at, _), _) | (Standing::Demoted(at), Role::Owner) => Some(*at),
            _ => None,
        }
    }

    /// Whether this chat may no longer be sent what is for an owner, or for a guest.
    pub fn bars_chat(&self, chat: &Address, role: Role) -> bool {
        self.barred_at(&chat.channel, chat.chat_id.as_str(), role).is_some()
    }

    /// Whether a message is one that somebody left behind, or a scheduled run for them.
    pub fn bars(&self, message: &Incoming) -> bool {
        let from = &message.from;
        let in_chat = |chat: &Address, role| self.barred_at(&chat.channel, chat.chat_id.as_str(), role);
        let relayed = message.relay.as_ref().and_then(|relay| {
            in_chat(relay.to.as_ref()?, if relay.lane.is_some() { Role::Guest } else { Role::Owner })
        });
        let scheduled = message.job.as_ref().and_then(|job| in_chat(job.to.as_ref()?, Role::Owner));
        let causes = [self.barred_at(&from.channel, &message.sender_id, message.role), in_chat(from, Role::Guest)];
        causes.into_iter().chain([relayed, scheduled]).flatten().any(|at| message.timestamp <= at)
    }

    /// A channel can have owners that are on no list, such as a linked account itself. Returns whether this changed anything.
    pub fn owner_wrote(&mut self, message: &Incoming) -> bool {
        let id = format!("{}:{}", message.from.channel, message.sender_id);
        self.barred_at(&message.from.channel, &message.sender_id, Role::Owner).is_some() && self.0.remove(&id).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lists: &[&[(&str, Role)]]) -> Roster {
        lists.iter().zip(1..).fold(Roster::default(), |roster, (list, step)| {
            roster.updated(&list.iter().map(|(id, role)| (format!("sms:{id}"), *role)).collect(), step * 10)
        })
    }

    fn message(sender: &str, chat: &str, role: Role, timestamp: Millis) -> Incoming {
        Incoming { sender_id: sender.into(), role, timestamp, ..Incoming::new(Address::new("sms", chat), "") }
    }

    #[test]
    fn only_what_was_written_with_a_right_that_is_gone_is_barred() {
        use Role::*;
        let roster =
            after(&[&[("1", Owner), ("2", Owner), ("3", Owner), ("-4", Guest)], &[("1", Owner), ("2", Guest)]]);
        for (message, expected) in [
            (message("1", "1", Owner, 15), false),
            (message("2", "2", Owner, 15), true),
            (message("2", "2", Guest, 15), false),
            (message("3", "3:7", Owner, 15), true),
            (message("3", "3", Owner, 25), false),
            (message("1", "-4:7", Owner, 15), true),
            (message("script", "script", Owner, 15), false),
        ] {
            assert_eq!(roster.bars(&message), expected, "{message:?}");
        }
        let back = after(&[&[("1", Owner)], &[], &[("1", Owner)]]);
        assert!(!back.bars(&message("1", "1", Owner, 15)) && !back.bars_chat(&Address::new("sms", "1"), Owner));
    }
}
