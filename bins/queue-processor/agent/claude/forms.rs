//! An MCP server's question, which is a form or a link, put as one question for each field.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value, json};
use shared::base::text;

use super::output::Output;
use super::{items, string};
use crate::agent::{Ask, Event, Question, RequestId, Verdict};

const ACCEPT: &str = "Accept";
const DECLINE: &str = "Decline";
const SKIP: &str = "Skip";

#[derive(Default)]
pub struct Forms(HashMap<RequestId, Form>);

struct Form {
    heading: String,
    unanswered: VecDeque<Field>,
    /// A link has no content.
    content: Option<Map<String, Value>>,
}

struct Field {
    name: String,
    schema: Value,
    is_required: bool,
}

impl Forms {
    pub fn open(&mut self, id: RequestId, request: &Value, output: &mut Output) {
        let (server, schema) = (text::code(string(&request["mcp_server_name"])), &request["requested_schema"]);
        let message: Vec<_> = string(&request["message"]).lines().map(text::literal).collect();
        let mut heading = format!("The MCP server {server} asks: {}", message.join("\n"));
        let is_link = request["mode"] == "url";
        if is_link {
            heading += &format!("\n\nOpen {} and then accept.", super::link(string(&request["url"])));
        }
        let field = |(name, field): (&String, &Value)| {
            let is_required = items(&schema["required"]).any(|required| required == name);
            Field { name: name.clone(), schema: field.clone(), is_required }
        };
        let unanswered = schema["properties"].as_object().into_iter().flatten().map(field).collect();
        self.ask(id, Form { heading, unanswered, content: (!is_link).then(Map::new) }, "", output);
    }

    /// Returns whether the verdict was about a form.
    pub fn on_verdict(&mut self, id: &RequestId, verdict: &Verdict, output: &mut Output) -> bool {
        let Some(form) = self.0.remove(id) else { return false };
        match verdict {
            Verdict::Answers(answers) => self.take(id, form, answers.concat().trim(), output),
            Verdict::Allow | Verdict::Deny(_) => output.respond(id, &json!({ "action": "cancel" })),
        }
        true
    }

    pub fn on_withdrawn(&mut self, id: &RequestId) {
        self.0.remove(id);
    }

    pub fn interrupt(&mut self, output: &mut Output) {
        self.0.drain().for_each(|(id, _)| output.respond(&id, &json!({ "action": "cancel" })));
    }

    fn take(&mut self, id: &RequestId, mut form: Form, answer: &str, output: &mut Output) {
        let field = form.unanswered.front();
        let is_option = field.is_some_and(|field| field.option(answer).is_some());
        let says = |word: &str| !is_option && answer.eq_ignore_ascii_case(word);
        if says(DECLINE) || (field.is_none() && !says(ACCEPT) && yes_or_no(answer) != Some(true)) {
            return output.respond(id, &json!({ "action": "decline" }));
        }
        if let Some(field) = field.filter(|field| field.is_required || !says(SKIP)) {
            match field.value(answer) {
                Some(value) => _ = form.content.get_or_insert_default().insert(field.name.clone(), value),
                None => return self.ask(id.clone(), form, "That answer does not fit. ", output),
            }
        }
        form.unanswered.pop_front();
        match (form.unanswered.is_empty(), &form.content) {
            (false, _) => self.ask(id.clone(), form, "", output),
            (true, Some(content)) => output.respond(id, &json!({ "action": "accept", "content": content })),
            (true, None) => output.respond(id, &json!({ "action": "accept" })),
        }
    }

    fn ask(&mut self, id: RequestId, form: Form, remark: &str, output: &mut Output) {
        let mut question = match form.unanswered.front() {
            Some(field) => field.question(),
            None => question(String::new(), [ACCEPT, DECLINE].map(Into::into).into(), false),
        };
        question.text = format!("{}\n\n{remark}{}", form.heading, question.text).trim_end().to_owned();
        output.events.push(Event::Ask(id.clone(), Ask::Questions(vec![question])));
        self.0.insert(id, form);
    }
}

impl Field {
    fn kind(&self) -> &str {
        string(&self.schema["type"])
    }

    fn question(&self) -> Question {
        let title = text::literal(self.schema["title"].as_str().unwrap_or(&self.name));
        let about = format!("**{title}** {}", text::literal(string(&self.schema["description"])));
        let ways_out = (!self.is_required).then_some(SKIP).into_iter().chain([DECLINE]).map(str::to_owned);
        let limits = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "format"].into_iter();
        let limits: Vec<_> = limits.filter_map(|it| Some(format!("{it} {}", self.schema.get(it)?))).collect();
        let about = if limits.is_empty() { about } else { format!("{about} ({})", text::literal(&limits.join(", "))) };
        if matches!(self.kind(), "number" | "integer") {
            // A typed number would be taken for the number of a choice.
            let ways_out = ways_out.collect::<Vec<_>>().join(" or ");
            let wanted = if self.kind() == "integer" { "a whole number" } else { "a number" };
            return question(format!("{about}\nWrite {wanted}, or {ways_out}."), Vec::new(), false);
        }
        let labels = self.options().into_iter().map(|(label, _)| label);
        question(about, labels.chain(ways_out).collect(), self.kind() == "array")
    }

    /// Labels, each with its value.
    fn options(&self) -> Vec<(String, Value)> {
        if self.kind() == "boolean" {
            return vec![("Yes".into(), true.into()), ("No".into(), false.into())];
        }
        let list = if self.kind() == "array" { &self.schema["items"] } else { &self.schema };
        let plain = items(&list["enum"]).enumerate().map(|(index, value)| (&list["enumNames"][index], value));
        let titled = items(&list["oneOf"]).chain(items(&list["anyOf"])).map(|it| (&it["title"], &it["const"]));
        let labelled = |(title, value): (&Value, &Value)| {
            (title.as_str().or(value.as_str()).map_or_else(|| value.to_string(), str::to_owned), value.clone())
        };
        plain.chain(titled).map(labelled).collect()
    }

    fn option(&self, answer: &str) -> Option<Value> {
        let mut options = self.options().into_iter();
        options.find(|(label, value)| label.eq_ignore_ascii_case(answer) || value == answer).map(|(_, value)| value)
    }

    /// `None` if the answer does not fit.
    fn value(&self, answer: &str) -> Option<Value> {
        let within = |size: f64, [least, most]: [&str; 2]| {
            self.schema[least].as_f64().is_none_or(|it| size >= it)
                && self.schema[most].as_f64().is_none_or(|it| size <= it)
        };
        match self.kind() {
            "boolean" => yes_or_no(answer).map(Value::from),
            "number" | "integer" => {
                let number: serde_json::Number = answer.parse().ok()?;
                let fits =
                    (self.kind() == "number" || !number.is_f64()) && within(number.as_f64()?, ["minimum", "maximum"]);
                fits.then_some(number.into())
            }
            "array" => {
                self.ticked(answer).filter(|all| within(all.len() as f64, ["minItems", "maxItems"])).map(Value::from)
            }
            _ if !self.options().is_empty() => self.option(answer),
            _ => within(answer.chars().count() as f64, ["minLength", "maxLength"]).then(|| answer.into()),
        }
    }

    /// The values of labels that are joined by commas, which a label may also hold.
    fn ticked(&self, answer: &str) -> Option<Vec<Value>> {
        let (mut values, mut label) = (Vec::new(), Vec::new());
        for piece in answer.split(',') {
            label.push(piece);
            if let Some(value) = self.option(label.join(",").trim()) {
                values.push(value);
                label.clear();
            }
        }
        (label.is_empty() || answer.is_empty()).then_some(values)
    }
}

fn question(text: String, labels: Vec<String>, multiple: bool) -> Question {
    Question { text, options: labels.into_iter().map(|label| (label, String::new())).collect(), multiple }
}

fn yes_or_no(answer: &str) -> Option<bool> {
    match answer.to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the server gets, if the form is finished.
    fn answer(request: &Value, answers: &[&str]) -> Option<Value> {
        let (mut forms, mut output, id) = (Forms::default(), Output::default(), RequestId("r".into()));
        forms.open(id.clone(), request, &mut output);
        for answer in answers {
            assert!(forms.on_verdict(&id, &Verdict::Answers(vec![answer.to_string()]), &mut output));
        }
        output.lines.pop().map(|line| line["response"]["response"].clone())
    }

    #[test]
    fn an_answer_takes_its_fields_type_or_is_asked_for_again() {
        let titled = json!([{ "const": "a", "title": "Tea, hot" }, { "const": "b", "title": "Jam" }]);
        for (schema, misfit, fit, expected) in [
            (json!({ "type": "boolean" }), "Skip", "Yes", json!(true)),
            (json!({ "type": "integer" }), "1.5", "2", json!(2)),
            (json!({ "type": "number", "maximum": 3 }), "4", "1.5", json!(1.5)),
            (json!({ "type": "string", "minLength": 2 }), "a", "12", json!("12")),
            (json!({ "type": "string", "enum": ["x"], "enumNames": ["Decline"] }), "y", "Decline", json!("x")),
            (json!({ "type": "string", "oneOf": titled }), "Tea", "jam", json!("b")),
            (json!({ "type": "array", "items": { "anyOf": titled } }), "Jam, Egg", "Tea, hot, Jam", json!(["a", "b"])),
        ] {
            let request = json!({ "requested_schema": { "properties": { "it": schema }, "required": ["it"] } });
            let accepted = json!({ "action": "accept", "content": { "it": expected } });
            assert_eq!(answer(&request, &[misfit, fit]), Some(accepted));
        }
    }

    #[test]
    fn a_form_can_be_declined_or_left_empty_and_a_link_has_no_content() {
        let form = json!({ "requested_schema": { "properties": { "a": {}, "b": {} } } });
        assert_eq!(answer(&form, &["x"]), None);
        assert_eq!(answer(&form, &["x", "Decline"]), Some(json!({ "action": "decline" })));
        assert_eq!(answer(&form, &["Skip", "skip"]), Some(json!({ "action": "accept", "content": {} })));
        let link = json!({ "mode": "url", "url": "https://example.org" });
        assert_eq!(answer(&link, &["Accept"]), Some(json!({ "action": "accept" })));
        assert_eq!(answer(&link, &["rather not"]), Some(json!({ "action": "decline" })));
    }
}
