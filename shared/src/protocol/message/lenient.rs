//! Reads a queue file as scripts really write it: ids as numbers, numbers in quotes, nulls, a BOM, any letter case.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Incoming;
use crate::base::clock::Millis;

const FIELDS: &str = "channel chatId sender senderId message timestamp messageId lane files role group background \
                      answer edits job relay abilities kind originalMessage footer promptId choices freeAnswer quiet retry";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    /// Also what a file looks like while it is being written.
    #[error("It is not valid JSON in UTF-8: {0}.")]
    NotJson(String),
    #[error("It is not a queue message: {0}. It needs at least {{\"channel\": \"…\", \"message\": \"…\"}}.")]
    WrongShape(String),
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    let mut fields = Map::new();
    for (field, value) in known_fields(bytes)? {
        if fields.insert(field.to_owned(), tidy(field, value)?).is_some() {
            return Err(Malformed::WrongShape(format!("`{field}` is given twice")));
        }
    }
    from_fields(fields)
}

/// Who has sent a file that is no proper message, if it says that much.
pub fn sender_of(bytes: &[u8]) -> Option<Incoming> {
    let ids =
        known_fields(bytes).ok()?.filter(|(field, _)| ["channel", "chatId", "senderId", "messageId"].contains(field));
    let ids =
        ids.filter_map(|(field, value)| Some((field.to_owned(), tidy(field, value).ok().filter(Value::is_string)?)));
    from_fields(ids.chain([("message".into(), "".into())]).collect()).ok()
}

fn known_fields(bytes: &[u8]) -> Result<impl Iterator<Item = (&'static str, Value)>, Malformed> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let Value::Object(given) = serde_json::from_slice(bytes).map_err(|error| Malformed::NotJson(error.to_string()))?
    else {
        return Err(Malformed::WrongShape("it is not a JSON object".into()));
    };
    Ok(given.into_iter().filter(|(_, value)| !value.is_null()).filter_map(|(key, value)| {
        let key = key.trim().replace(['_', '-'], "");
        Some((FIELDS.split(' ').find(|field| field.eq_ignore_ascii_case(&key))?, value))
    }))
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

fn tidy(field: &str, value: Value) -> Result<Value, Malformed> {
    Ok(match (field, value) {
        ("timestamp", value) => timestamp(&value)
            .ok_or_else(|| Malformed::WrongShape(format!("`timestamp` is {value}, not milliseconds since 1970")))?
            .into(),
        ("chatId" | "senderId" | "messageId" | "edits" | "sender" | "lane" | "message", Value::Number(number)) => {
            number.to_string().into()
        }
        ("channel", Value::String(name)) => name.trim().into(),
        ("role" | "kind", Value::String(word)) => word.trim().to_lowercase().into(),
        ("group" | "background" | "quiet", Value::String(word)) => {
            word.trim().to_lowercase().parse().map_or_else(|_| word.into(), Value::Bool)
        }
        ("files", path @ Value::String(_)) => vec![path].into(),
        (_, value) => value,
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
