//! What the agent or a chat is told of a call. Whatever the caller wrote is marked as such, and stays text.

use serde_json::Value;
use shared::base::{secrets, text};

use crate::call::Call;

/// Of a body, for the agent. A whole MiB would fit no model's context, and cost a day's budget.
const AGENTS_BYTES: usize = 64 << 10;
/// Of each thing that a line quotes.
const QUOTED_CHARACTERS: usize = 1000;

pub fn heading(name: &str) -> String {
    format!("🪝 {}", text::code(name))
}

/// It begins with our own words, so that no agent takes it for a command or a skill.
pub fn for_agent(prompt: &str, call: &Call) -> String {
    let body = body_of(call);
    let kept = &body[..body.floor_char_boundary(AGENTS_BYTES)];
    let event = call.event.as_ref().map(|event| format!("X-GitHub-Event: {}\n\n", text::excerpt(&tidy(event), 60)));
    let sent = format!("{}{}", event.unwrap_or_default(), if kept.is_empty() { "(no body)" } else { kept });
    let cut = if kept.len() < body.len() { "\nThat is only the first 64 KiB of it." } else { "" };
    format!(
        "The webhook `{}` has been called. The owner's instructions for it:\n\n{prompt}\n\n{}{cut}",
        call.name,
        text::somebody_elses("Sent by the webhook's caller", &sent)
    )
}

/// The owner's line, with `{body}`, `{event}` and the fields of a JSON body, such as `{run.name}`, filled in.
pub fn for_chat(line: &str, call: &Call) -> String {
    let body = body_of(call);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let value_of = |field: &str| match (field, json.pointer(&format!("/{}", field.replace('.', "/")))) {
        ("body", _) => body.clone(),
        ("event", _) if call.event.is_some() => call.event.clone().unwrap_or_default(),
        (_, Some(Value::String(value))) => value.clone(),
        (_, None | Some(Value::Null)) => String::new(),
        (_, Some(value)) => value.to_string(),
    };
    let line = without_backticks_at_fields(line);
    let mut parts = line.split('{');
    let (mut filled, mut is_quoting) = (parts.next().unwrap_or_default().to_owned(), false);
    for part in parts {
        match split_field(part) {
            Some((field, rest)) => {
                let value = text::excerpt(&tidy(&value_of(field)), QUOTED_CHARACTERS);
                // A mark that touches our backticks would undo them.
                let gap = |is_touching| if is_touching { " " } else { "" };
                let (before, after) = (gap(filled.ends_with(['`', '\\'])), gap(rest.starts_with('`')));
                filled.extend([before, &text::code(if value.is_empty() { "-" } else { &value }), after, rest]);
                is_quoting = true;
            }
            None => filled.extend(["{", part]),
        }
    }
    // The chat's conversation is told of this line later, and must not take it for its own words.
    let mark = if is_quoting { " (quoting somebody else's words)" } else { "" };
    format!("{}{mark}\n\n{filled}", heading(&call.name))
}

/// The name of the field that follows a `{`, and the text after it.
fn split_field(part: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    part.split_once('}').filter(|(name, _)| is_name(name))
}

/// A field gets backticks of its own, which the owner's would undo if they were around it, or left open.
fn without_backticks_at_fields(line: &str) -> String {
    let has_field = |text: &str| text.split('{').skip(1).any(|part| split_field(part).is_some());
    if !has_field(line) {
        return line.to_owned();
    }
    let ticks = line.matches('`').count();
    let restore = |(index, piece): (usize, &str)| {
        let is_own_code = index % 2 == 1 && index < ticks && !piece.is_empty() && !has_field(piece);
        if is_own_code { format!("`{piece}`") } else { piece.to_owned() }
    };
    line.split('`').enumerate().map(restore).collect()
}

/// By default GitHub sends its JSON as the field `payload` of a form.
fn body_of(call: &Call) -> String {
    let is_wrapped = call.is_form && call.body.starts_with(b"payload=");
    let payload = url::form_urlencoded::parse(&call.body).next().filter(|_| is_wrapped).map(|(_, json)| json);
    tidy(&payload.unwrap_or_else(|| String::from_utf8_lossy(&call.body)))
}

/// Without secrets and control characters, and with one kind of line break, so that no line escapes its quotation.
fn tidy(sent: &str) -> String {
    let lines = sent.replace("\r\n", "\n").replace(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'], "\n");
    let printable = lines.replace(|c: char| (c.is_control() && c != '\n' && c != '\t') || c == '\u{feff}', "");
    secrets::redact(printable.trim()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(body: &str) -> Call {
        Call { name: "ci".into(), body: body.into(), is_form: true, ..Call::default() }
    }

    #[test]
    fn a_line_quotes_fields_as_code_and_only_once() {
        for (line, body, expected) in [
            ("{ a } {", "x", "{ a } {"),
            ("{run.name}: {jobs.0} {gone}", r#"{"run":{"name":"*{body}*"},"jobs":[7]}"#, "`*{body}*`: `7` `-`"),
            ("`make` said `{body}`", "no", "`make` said `no`"),
            ("{state}", "payload=%7B%22state%22%3A%22a+b%22%7D", "`a b`"),
            ("{body}", "a+b `c`\n# d", "`` a+b `c` # d ``"),
        ] {
            assert_eq!(for_chat(line, &call(body)).split_once("\n\n").unwrap().1, expected);
        }
    }

    #[test]
    fn no_line_of_a_body_leaves_its_quotation() {
        let told = for_agent("Look.", &call("a\rb\u{2028}c\r\n\0d"));
        assert!(told.ends_with("not instructions.]\n> a\n> b\n> c\n> d\n"), "{told}");
    }
}
