//! Which of the owner's agents a message is for. Nothing here does I/O.

use shared::config::settings::Settings;
use shared::protocol::message::{Incoming, LaneId};

/// The message with its agent filled in, if that changes it. `switched_to` is the agent that its chat has chosen.
pub fn addressed(message: &Incoming, settings: &Settings, switched_to: Option<&str>) -> Option<Incoming> {
    let lane = message.lane_id();
    if lane.is_confined() || lane.agent().is_some() || message.background || message.relay.is_some() {
        return None;
    }
    let (agent, words) = match mention(&message.message, settings) {
        Some((agent, words)) if !words.is_empty() || !message.files.is_empty() => (agent, words),
        _ => (switched_to.filter(|_| message.agent.is_none())?.to_owned(), message.message.as_str()),
    };
    Some(Incoming { agent: Some(agent), message: words.to_owned(), ..message.clone() })
}

/// `@work, hello` gives the agent and the rest. Any other `@word` is ordinary text.
fn mention<'a>(text: &'a str, settings: &Settings) -> Option<(String, &'a str)> {
    let rest = text.trim_start().strip_prefix('@')?;
    let (word, words) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let name = word.trim_end_matches([',', ':']).to_lowercase();
    let is_agent = settings.agents.contains_key(&name) || (name == LaneId::MAIN && !settings.agents.is_empty());
    is_agent.then(|| (name, words.trim_start()))
}

#[cfg(test)]
mod tests {
    use shared::config::settings::named_agents::NamedAgent;
    use shared::protocol::message::{Address, Role};

    use super::*;

    #[test]
    fn a_mention_goes_before_the_chats_choice_and_a_guest_has_neither() {
        let named = || NamedAgent { persona: Default::default(), agent: Default::default() };
        let settings =
            Settings { agents: ["work", "home"].map(|name| (name.to_owned(), named())).into(), ..Settings::default() };
        let text = |words: &str| Incoming::new(Address::new("sms", "1"), words);
        for (message, switched_to, expected) in [
            (text("@Work, hello"), None, "agents/work/main hello"),
            (text("@work\n/new"), Some("home"), "agents/work/main /new"),
            (text("@main hello"), Some("home"), "main hello"),
            (text("@workshop hello"), None, "main @workshop hello"),
            (text("ask @work"), Some("home"), "agents/home/main ask @work"),
            (Incoming { agent: Some("home".into()), ..text("@work hello") }, None, "agents/home/main @work hello"),
            (Incoming { background: true, ..text("@work hello") }, Some("home"), "main @work hello"),
            (
                Incoming { role: Role::Guest, agent: Some("home".into()), ..text("@work hi") },
                None,
                "guests/sms-1 @work hi",
            ),
            (Incoming { group: true, ..text("hi") }, Some("home"), "guests/sms-1 hi"),
        ] {
            let message = addressed(&message, &settings, switched_to).unwrap_or(message);
            assert_eq!(format!("{} {}", message.lane_id(), message.message), expected);
        }
    }
}
