//! What a message from the bot holds, checked against Telegram's limits.

use serde_json::{Value, json};

use super::files::{Files, Parts};
use super::refusal::{Outcome, ensure};
use super::text::{Text, utf16_len};
use super::{Button, Upload, items, merged, string};

const MAX_TEXT: usize = 4096;
const MAX_CAPTION: usize = 1024;
const MAX_RICH_TEXT: usize = 32_768;
const MAX_BUTTON_DATA: usize = 64;

#[derive(Clone, PartialEq)]
pub enum Body {
    Text(Text),
    /// The source of a rich message, which is not parsed.
    Rich(String),
    File {
        upload: Upload,
        field: Value,
        caption: Text,
    },
}

impl Body {
    /// Reads `text`. Telegram's word for one that is `too_long` depends on the method.
    pub fn text(params: &Value, too_long: &str) -> Outcome<Self> {
        let source = string(&params["text"]);
        ensure(!source.is_empty(), "message text is empty")?;
        let text = Text::parse(source, string(&params["parse_mode"]), &params["entities"])?;
        ensure(!text.plain.is_empty(), "text must be non-empty")?;
        ensure(utf16_len(&text.plain) <= MAX_TEXT, too_long)?;
        Ok(Self::Text(text))
    }

    pub fn rich(params: &Value) -> Outcome<Self> {
        let forms = ["markdown", "html", "blocks"].map(|form| &params["rich_message"][form]);
        let source = match forms.into_iter().filter(|form| !form.is_null()).collect::<Vec<_>>()[..] {
            [Value::String(markup)] => markup.clone(),
            [blocks] => blocks.to_string(),
            _ => String::new(),
        };
        ensure(!source.trim().is_empty(), "rich message must be non-empty")?;
        ensure(source.chars().count() <= MAX_RICH_TEXT, "RICH_MESSAGE_TEXT_TOO_LONG")?;
        Ok(Self::Rich(source))
    }

    pub fn file(kind: &str, params: &Value, parts: &Parts, files: &mut Files) -> Outcome<Self> {
        let (upload, field) = files.receive(kind, params, parts)?;
        let caption =
            Text::parse(string(&params["caption"]), string(&params["parse_mode"]), &params["caption_entities"])?;
        ensure(utf16_len(&caption.plain) <= MAX_CAPTION, "message caption is too long")?;
        Ok(Self::File { upload, field, caption })
    }

    pub fn visible_text(&self) -> &str {
        match self {
            Self::Text(text) | Self::File { caption: text, .. } => &text.plain,
            Self::Rich(source) => source,
        }
    }

    pub fn to_wire(&self) -> Value {
        match self {
            Self::Text(text) => text.to_wire("text", "entities"),
            Self::Rich(source) => json!({"rich_message": {"blocks": [{"type": "paragraph", "text": source}]}}),
            Self::File { upload, field, caption } => {
                merged(caption.to_wire("caption", "caption_entities"), json!({&upload.kind: field}))
            }
        }
    }
}

/// The rows of an inline keyboard; none if the message has no keyboard.
#[derive(Clone, PartialEq)]
pub struct Keyboard(Vec<Value>);

impl Keyboard {
    pub fn read(params: &Value) -> Outcome<Self> {
        let rows = items(&params["reply_markup"]["inline_keyboard"]);
        let keyboard = Self(rows.iter().filter(|row| !items(row).is_empty()).cloned().collect());
        for key in keyboard.keys() {
            let data = string(&key["callback_data"]);
            ensure(
                !data.is_empty() || ["url", "copy_text", "web_app"].iter().any(|action| key.get(action).is_some()),
                "can't parse inline keyboard button: Text buttons are unallowed in the inline keyboard",
            )?;
            ensure(data.len() <= MAX_BUTTON_DATA, "BUTTON_DATA_INVALID")?;
        }
        Ok(keyboard)
    }

    pub fn buttons(&self) -> Vec<Button> {
        let button =
            |key: &Value| Button { label: string(&key["text"]).into(), data: string(&key["callback_data"]).into() };
        self.keys().map(button).collect()
    }

    pub fn to_wire(&self) -> Value {
        json!({"reply_markup": (!self.0.is_empty()).then(|| json!({"inline_keyboard": self.0}))})
    }

    fn keys(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().flat_map(items)
    }
}
