//! `/models` and `/model`: which profile, and which of its agent's models, answers in this conversation.

use anyhow::{Result, bail};
use shared::base::text;
use shared::config::agents;
use shared::config::settings::Profile;
use shared::store::history::{Model, Models};

use super::{Call, Effect, Response};
use crate::prompts::Picker;

const DEFAULT: &str = "default";

pub fn model(call: &Call) -> Result<Response> {
    let (conversation, settings) = (call.conversation()?, call.store().settings());
    let current = call.store().profile(&conversation);
    let Models(offered) = call.store().history.note(&current.name)?.unwrap_or_default();
    if call.arguments.is_empty() {
        return Ok(Response::from(picker(&settings.all_profiles(), &current, &offered)));
    }
    let is_named = |it: &&Model| [&it.id, &it.name].iter().any(|name| name.eq_ignore_ascii_case(call.arguments));
    let (first, rest) = call.subcommand();
    let (profile, model) = match (settings.profile_named(&first), offered.iter().find(is_named)) {
        (Some(_), _) if rest.contains(char::is_whitespace) => return Err(call.misuse()),
        (Some(profile), _) => (Some(profile.name), Some(rest).filter(|model| !model.is_empty())),
        _ if first == DEFAULT => (None, None),
        (None, Some(model)) => (Some(current.name), Some(model.id.as_str())),
        (None, None) => bail!(
            "There is no profile or model {}. /models lists them. To use a model that is not listed, send `/model \
             {} NAME`.",
            text::code(&text::excerpt(call.arguments, 60)),
            current.name
        ),
    };
    // Choosing what the settings say lets the conversation follow them again.
    let profile =
        profile.filter(|name| model.is_some() || *name != settings.seen_from(&call.lane).default_profile().name);
    let chosen = call.store().profile(&shared::store::history::Conversation {
        profile: profile.clone(),
        model: model.map(str::to_owned),
        ..conversation
    });
    if let Some(obstacle) = agents::obstacle(&call.store().home, &chosen) {
        bail!(obstacle);
    }
    call.store().history.set_profile(conversation.id, profile.as_deref(), model)?;
    let caveat = settings.unenforceable_caps(&chosen).map(|caveat| format!("\n\n{caveat}")).unwrap_or_default();
    let done = format!("From the next message on, {} answers here.{caveat}", text::code(&chosen.label()));
    Ok(Response::from(done).with([Effect::RetryHeld]))
}

fn picker(profiles: &[Profile], current: &Profile, offered: &[Model]) -> Picker {
    let profiles = profiles
        .iter()
        .map(|it| (Picker::label(&it.label(), it.label() == current.label()), format!("/model {}", it.name)));
    let models = offered.iter().map(|it| {
        let label = Picker::label(&format!("{} › {}", current.name, it.name), current.model.as_ref() == Some(&it.id));
        (label, format!("/model {} {}", current.name, it.id))
    });
    Picker::new(format!("Model: {}", text::code(&current.label())), profiles.chain(models))
}
