//! One descriptor for each provider. It says what the provider's agent can do, so that only a driver asks which it is.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, VariantNames};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    #[default]
    Claude,
    Codex,
    OpenAi,
    Acp,
    Command,
}

pub struct ProviderDescriptor {
    /// What runs unless the profile has a `command`.
    pub program: &'static str,
    /// One process serves many messages, in the conversation's folder and with a session of its own.
    pub keeps_session: bool,
    /// A message can join the running turn.
    pub steers: bool,
    pub compacts: bool,
    /// It can answer a question beside the running turn.
    pub answers_side_questions: bool,
    /// It can keep a guest from the owner's files.
    pub confines_guests: bool,
    /// It tells of each tool call before that can change anything.
    pub reports_tools: bool,
    /// Its session keeps a message that the model would not serve.
    pub keeps_unanswered_message: bool,
    /// It finds skills by itself, in folders laid out as Claude Code's are.
    pub loads_skills: bool,
    /// It can go on with a session that was begun at the desk.
    pub takes_over_sessions: bool,
    /// It may read any file without asking, unless a sandbox hides it.
    pub reads_unasked: bool,
    /// It can work in a project without that project's own hooks and servers.
    pub ignores_untrusted_settings: bool,
    /// Its program is known to answer `--version`.
    pub tells_version: bool,
    /// Why a version, as it prints it, is too old.
    pub objects_to_version: Option<fn(&str) -> Option<String>>,
    pub oldest_node: Option<u32>,
    /// What the owner is told when its login is missing, if TinyClaw can lead them to one.
    pub login_advice: Option<&'static str>,
}

const CLAUDE_LOGIN: &str = "Claude Code is not logged in, or its login or API key is no longer valid. On the computer, \
    run `tinyclaw login claude`, or set a new key and run `tinyclaw restart`.";

/// What any program can do that takes a prompt and prints a reply.
const COMMAND: ProviderDescriptor = ProviderDescriptor {
    program: "claude",
    keeps_session: false,
    steers: false,
    compacts: false,
    answers_side_questions: false,
    confines_guests: false,
    reports_tools: false,
    keeps_unanswered_message: false,
    loads_skills: false,
    takes_over_sessions: false,
    reads_unasked: false,
    ignores_untrusted_settings: true,
    tells_version: true,
    objects_to_version: None,
    oldest_node: None,
    login_advice: Some(CLAUDE_LOGIN),
};

const CLAUDE: ProviderDescriptor = ProviderDescriptor {
    keeps_session: true,
    steers: true,
    answers_side_questions: true,
    compacts: true,
    confines_guests: true,
    reports_tools: true,
    keeps_unanswered_message: true,
    loads_skills: true,
    takes_over_sessions: true,
    objects_to_version: Some(super::claude_version::objection),
    ..COMMAND
};

const OPENCODE: ProviderDescriptor = ProviderDescriptor {
    program: "opencode",
    keeps_session: true,
    compacts: true,
    reports_tools: true,
    login_advice: None,
    ..COMMAND
};

const CODEX: ProviderDescriptor = ProviderDescriptor {
    program: "codex-acp",
    reads_unasked: true,
    oldest_node: Some(22),
    login_advice: Some("Codex is not logged in. On the computer, run `tinyclaw login openai`."),
    ..OPENCODE
};

const ANY_ACP_AGENT: ProviderDescriptor = ProviderDescriptor {
    keeps_session: true,
    reads_unasked: true,
    ignores_untrusted_settings: false,
    tells_version: false,
    login_advice: None,
    ..COMMAND
};

impl Provider {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::IntoEnumIterator>::iter()
    }

    pub fn descriptor(self) -> &'static ProviderDescriptor {
        match self {
            Self::Claude => &CLAUDE,
            Self::Codex => &CODEX,
            Self::OpenAi => &OPENCODE,
            Self::Acp => &ANY_ACP_AGENT,
            Self::Command => &COMMAND,
        }
    }

    pub fn speaks_acp(self) -> bool {
        matches!(self, Self::Codex | Self::OpenAi | Self::Acp)
    }
}
