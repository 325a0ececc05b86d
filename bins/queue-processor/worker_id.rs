//! Names a conversation at work. Each has its own line of messages and its own agent, so a lane can have several.

use serde::{Deserialize, Serialize};
use std::fmt;

use shared::protocol::message::LaneId;
use shared::store::history::{Conversation, ConversationId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId {
    pub lane: LaneId,
    pub conversation: ConversationId,
}

impl WorkerId {
    pub fn of(conversation: &Conversation) -> Self {
        Self { lane: conversation.lane.clone(), conversation: conversation.id }
    }

    pub fn is_confined(&self) -> bool {
        self.lane.is_confined()
    }
}

/// For the logs, which go by lane.
impl fmt::Display for WorkerId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lane.fmt(out)
    }
}
