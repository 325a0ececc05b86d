//! Reads a queue file as scripts really write it: ids as numbers, numbers in quotes, nulls, a BOM, any letter case.

use std::collections::HashMap;
use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Incoming, Outgoing};
use crate::base::clock::Millis;
use crate::base::fields;

/// Every field of the two shapes, by its name in lower case. They come from the types, so a new one needs no entry here.
static FIELDS: LazyLock<HashMap<String, Field>> = LazyLock::new(|| {
    let mut generator = SchemaSettings::default().with(|it| it.inline_subschemas = true).into_generator();
    let shapes = [generator.subschema_for::<Incoming>(), generator.subschema_for::<Outgoing>()];
    let fields = shapes.iter().filter_map(|shape| shape.get("properties")?.as_object()).flatten();
    fields.map(|(name, schema)| (name.to_lowercase(), Field { name: name.clone(), form: Form::of(schema) })).collect()
});

struct Field {
    name: String,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Text,
    /// One of a few words.
    Word,
    Switch,
    List,
    Other,
}

impl Form {
    fn of(schema: &Value) -> Self {
        // An optional field has a list of types.
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("string") if schema["enum"].is_array() => Self::Word,
            Some("string") => Self::Text,
            Some("boolean") => Self::Switch,
            Some("array") => Self::List,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    /// Also what a file looks like while it is being written.
    #[error("It is not valid JSON in UTF-8: {0}.")]
    NotJson(String),
    #[error("It is not a queue message: {0}. It needs at least {{\"channel\": \"…\", \"message\": \"…\"}}.")]
    WrongShape(String),
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    let tidied = known_fields(bytes)?.map(|(field, value)| Ok((field.name.clone(), tidy(field, value)?)));
    let fields = fields::collect_once(tidied.collect::<Result<Vec<_>, _>>()?);
    from_fields(fields.map_err(|twice| Malformed::WrongShape(twice.to_string()))?)
}

/// Who has sent a file that is no proper message, if it says that much.
pub fn sender_of(bytes: &[u8]) -> Option<Incoming> {
    let ids = known_fields(bytes)
        .ok()?
        .filter(|(field, _)| ["channel", "chatId", "senderId", "messageId"].contains(&field.name.as_str()));
    let ids =
        ids.filter_map(|(field, value)| Some((field.name.clone(), tidy(field, value).ok().filter(Value::is_string)?)));
    from_fields(ids.chain([("message".into(), "".into())]).collect()).ok()
}

fn known_fields(bytes: &[u8]) -> Result<impl Iterator<Item = (&'static Field, Value)>, Malformed> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Value::Object(given) = serde_json::from_slice(bytes).map_err(|error| Malformed::NotJson(error.to_string()))?
    else {
        return Err(Malformed::WrongShape("it is not a JSON object".into()));
    };
    Ok(fields::in_lower_case(given).filter_map(|(key, value)| Some((FIELDS.get(&key.replace(['_', '-'], ""))?, value))))
}

fn from_fields<T: DeserializeOwned>(mut fields: Map<String, Value>) -> Result<T, Malformed> {
    if let (None, Some(sender)) = (fields.get("chatId").filter(|chat| *chat != ""), fields.get("senderId").cloned()) {
        fields.insert("chatId".into(), sender);
    }
    if fields.get("channel").and_then(Value::as_str).is_some_and(|name| name.is_empty() || name.len() > 48) {
        return Err(Malformed::WrongShape("`channel` must be a name of 1 to 48 bytes".into()));
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| Malformed::WrongShape(error.to_string()))
}

fn tidy(field: &Field, value: Value) -> Result<Value, Malformed> {
    Ok(match (field.name.as_str(), field.form, value) {
        ("timestamp", _, value) => timestamp(&value)
            .ok_or_else(|| Malformed::WrongShape(format!("`timestamp` is {value}, not milliseconds since 1970")))?
            .into(),
        ("channel", _, Value::String(name)) => name.trim().into(),
        (_, Form::Text, Value::Number(number)) => number.to_string().into(),
        (_, Form::Word, Value::String(word)) => word.trim().to_lowercase().into(),
        (_, Form::Switch, Value::String(word)) => {
            word.trim().to_lowercase().parse().map_or_else(|_| word.into(), Value::Bool)
        }
        (_, Form::List, only @ Value::String(_)) => vec![only].into(),
        (.., value) => value,
    })
}

/// Seconds, milliseconds, microseconds and nanoseconds since 1970 are told apart by their size.
fn timestamp(value: &Value) -> Option<Millis> {
    let text = value.as_str().map(str::trim);
    // `20270102` would pass for a date.
    if let Some(text) = text.filter(|text| text.parse::<f64>().is_err()) {
        let local = || text.parse::<jiff::civil::DateTime>()?.to_zoned_datetime(jiff::tz::TimeZone::system());
        return Some(text.parse().or_else(|_| local().map(|time| time.timestamp())).ok()?.as_millisecond());
    }
    let number = value.as_f64().or_else(|| text?.parse().ok())?;
    let millis = match number {
        1e9..1e11 => number * 1e3,
        1e15..1e17 => number / 1e3,
        1e18.. => number / 1e6,
        _ => number,
    };
    Some(millis.round() as Millis)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::message::LaneId;

    fn read(text: &str) -> Result<Incoming, Malformed> {
        parse(text.as_bytes())
    }

    #[test]
    fn untidy_files_read_like_the_clean_one() {
        let clean = r#"{"channel":"sms","message":"hi","senderId":"7","timestamp":1798870000000,"role":"guest"}"#;
        for untidy in [
            format!("\u{feff}\r\n{clean}\r\n\r\n"),
            clean.replace(r#""7""#, "7"),
            clean.replace("1798870000000", r#""1798870000000""#),
            clean.replace("1798870000000", "1798870000"),
            clean.replace("1798870000000", r#""2027-01-02T06:06:40Z""#),
            clean.replace(r#""role":"guest""#, r#""Role":"Guest""#),
            clean.replace("senderId", "sender_id"),
            clean.replace('}', r#","lane":null,"colour":"red"}"#),
        ] {
            assert_eq!(read(&untidy).unwrap(), read(clean).unwrap(), "{untidy}");
        }
        assert_eq!(read(clean).unwrap().from.chat_id.as_str(), "7");
    }

    #[test]
    fn a_doubtful_role_is_never_the_owner() {
        for role in [r#""role":"visitor""#, r#""role":"""#, r#""role":"guest","ROLE":"owner""#] {
            let refusal = read(&format!(r#"{{"channel":"sms","message":"hi",{role}}}"#)).unwrap_err();
            assert!(refusal.to_string().contains("role"), "{refusal}");
        }
    }

    #[test]
    fn a_guest_cannot_name_the_owners_lane() {
        let lane = |fields: &str| {
            read(&format!(r#"{{"channel":"sms","senderId":7,"message":"",{fields}}}"#)).unwrap().lane_id()
        };
        assert_eq!(lane(r#""role":"guest","lane":"main""#), LaneId::confined("sms-7"));
        assert_eq!(lane(r#""role":"guest","lane":"work""#), LaneId::confined("work"));
        assert_eq!(lane(r#""group":true"#), LaneId::confined("sms-7"));
        assert!(!lane(r#""lane":"guests/work""#).is_confined());
    }
}
