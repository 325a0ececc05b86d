//! Ids are opaque: only the channel that made one may take it apart.

use std::fmt;

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl<T: Into<String>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                String::column_result(value).map(Self)
            }
        }
    };
}

id!(ChatId);
id!(
    /// Unique within a chat. A second message with the same id is a repeat.
    MessageId
);
id!(PromptId);
id!(
    /// The owner's lanes go by their names, those of guests and groups by `guests/<name>`, and those of a named agent by
    /// `agents/<agent>/<name>`.
    LaneId
);

impl MessageId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

impl PromptId {
    /// Short enough for a button's data, and not to be guessed.
    pub fn random() -> Self {
        Self(crate::base::secrets::token())
    }
}

impl LaneId {
    pub const MAIN: &str = "main";
    const CONFINED: &str = "guests/";
    const AGENTS: &str = "agents/";

    pub fn main() -> Self {
        Self::owners(Self::MAIN)
    }

    pub fn owners(name: &str) -> Self {
        Self(name.replace('/', "%2F"))
    }

    pub fn confined(name: &str) -> Self {
        Self(format!("{}{name}", Self::CONFINED))
    }

    pub fn is_confined(&self) -> bool {
        self.0.starts_with(Self::CONFINED)
    }

    /// What the lanes of one named agent, or of all, begin with.
    pub fn prefix_of_agent(agent: Option<&str>) -> String {
        format!("{}{}", Self::AGENTS, agent.map(|agent| format!("{}/", agent.replace('/', "%2F"))).unwrap_or_default())
    }

    /// The same chat's lane with this agent, or with the main one. Guests and groups can reach no other.
    pub fn with_agent(&self, agent: Option<&str>) -> Self {
        match agent.filter(|agent| !agent.is_empty() && !agent.eq_ignore_ascii_case(Self::MAIN)) {
            _ if self.is_confined() => self.clone(),
            Some(agent) => Self(Self::prefix_of_agent(Some(&agent.to_lowercase())) + self.name()),
            None => Self(self.name().to_owned()),
        }
    }

    /// `None` stands for the main agent.
    pub fn agent(&self) -> Option<&str> {
        Some(self.0.strip_prefix(Self::AGENTS)?.split_once('/')?.0)
    }

    /// Without its agent.
    pub fn name(&self) -> &str {
        let of_agent = self.0.strip_prefix(Self::AGENTS).and_then(|rest| Some(rest.split_once('/')?.1));
        of_agent.or(self.0.strip_prefix(Self::CONFINED)).unwrap_or(&self.0)
    }
}
