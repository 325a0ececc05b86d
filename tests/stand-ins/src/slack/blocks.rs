//! Block Kit: what Slack accepts, and what a reader sees.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{list, string};

pub fn are_valid(blocks: &Value) -> bool {
    let has_length = |text: &Value, most| (1..=most).contains(&string(text).chars().count());
    let is_inline = |it: &Value| match string(&it["type"]) {
        "text" => !string(&it["text"]).is_empty(),
        "link" => has_length(&it["url"], 3000),
        _ => false,
    };
    let is_paragraph = |it: &Value| {
        ["rich_text_section", "rich_text_preformatted", "rich_text_quote"].contains(&string(&it["type"]))
            && !list(&it["elements"]).is_empty()
            && list(&it["elements"]).iter().all(is_inline)
    };
    let is_button = |it: &Value| {
        it["type"] == "button"
            && it["text"]["type"] == "plain_text"
            && has_length(&it["text"]["text"], 75)
            && has_length(&it["value"], 2000)
    };
    let is_block = |block: &Value| {
        let elements = list(&block["elements"]);
        let ids: BTreeSet<_> = elements.iter().map(|it| string(&it["action_id"])).collect();
        match string(&block["type"]) {
            _ if elements.is_empty() => false,
            "rich_text" => elements.iter().all(is_paragraph),
            "actions" => elements.len() <= 25 && ids.len() == elements.len() && elements.iter().all(is_button),
            _ => false,
        }
    };
    blocks.as_array().is_some_and(|blocks| blocks.len() <= 50 && blocks.iter().all(is_block))
}

fn elements<'a>(message: &'a Value, of: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&message["blocks"]).iter().filter(move |it| it["type"] == of).flat_map(|it| list(&it["elements"]))
}

pub fn buttons(message: &Value) -> impl Iterator<Item = &Value> {
    elements(message, "actions")
}

pub fn text(message: &Value) -> String {
    if list(&message["blocks"]).is_empty() {
        return string(&message["text"]).to_owned();
    }
    let paragraph = |it: &Value| list(&it["elements"]).iter().map(|it| string(&it["text"])).collect::<String>();
    elements(message, "rich_text").map(paragraph).collect::<Vec<_>>().join("\n")
}
