//! What Discord refuses in a message or a list of commands.

use std::collections::HashSet;

use serde_json::Value;

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn buttons(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["components"]).iter().flat_map(|row| items(&row["components"]))
}

fn length(text: &Value) -> usize {
    text.as_str().unwrap_or_default().chars().count()
}

fn first_broken<const N: usize>(rules: [(bool, &'static str); N]) -> Option<&'static str> {
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, field)| field)
}

/// The field that is at fault.
pub fn in_message(message: &Value) -> Option<&'static str> {
    let (rows, mut ids) = (items(&message["components"]), HashSet::new());
    let allowed_flags = 1 << 2 | 1 << 12 | 1 << 13;
    let (flags, file) = (message["flags"].as_u64().unwrap_or(0), &message["attachments"][0]);
    let is_whole_voice_note =
        length(&message["content"]) == 0 && file["duration_secs"].is_number() && length(&file["waveform"]) > 0;
    first_broken([
        (length(&message["content"]) <= 2000, "content"),
        (length(&message["nonce"]) <= 25, "nonce"),
        (flags & !allowed_flags == 0, "flags"),
        (flags & 1 << 13 == 0 || is_whole_voice_note, "attachments"),
        (rows.len() <= 5 && rows.iter().all(|row| (1..=5).contains(&items(&row["components"]).len())), "components"),
        (buttons(message).all(|it| (1..=80).contains(&length(&it["label"]))), "label"),
        (
            buttons(message)
                .all(|it| (1..=100).contains(&length(&it["custom_id"])) && ids.insert(it["custom_id"].to_string())),
            "custom_id",
        ),
    ])
}

pub fn in_commands(commands: &[Value]) -> Option<&'static str> {
    let mut names = HashSet::new();
    let mut described = commands.iter().flat_map(|command| items(&command["options"]).iter().chain([command]));
    let is_name = |name: &str| name.chars().all(|c| (c.is_alphanumeric() && !c.is_uppercase()) || "-_".contains(c));
    let is_fit = |it: &Value| {
        (1..=32).contains(&length(&it["name"]))
            && it["name"].as_str().is_some_and(is_name)
            && (1..=100).contains(&length(&it["description"]))
    };
    first_broken([
        (commands.len() <= 100 && commands.iter().all(|it| names.insert(it["name"].to_string())), "commands"),
        (described.all(is_fit), "name or description"),
    ])
}
