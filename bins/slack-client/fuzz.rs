//! Property tests of what goes to Slack, and of what comes from it.

use proptest::prelude::*;
use serde_json::{Value, json};
use shared::channel::Post;
use shared::channel::marks::Position;
use shared::channel::markup;
use shared::protocol::commands::{self, Parsed};

use crate::blocks;
use crate::chat::{self, Chat};
use crate::content::{self, string};
use crate::fuzz_inputs::{MARKDOWN, damaged, seeded, soup};

const BOT: &str = "U0BOT";

fn message() -> impl Strategy<Value = Value> {
    let files = json!([{ "name": "a", "size": 1, "url_private": "", "subtype": "slack_audio" }]);
    let shared = json!({ "is_share": true, "author_id": "U2", "author_name": "Bob", "text": "!stop", "files": files });
    let samples = vec![
        json!({ "user": "U1", "ts": "2.000001", "thread_ts": "1.000000", "text": "<@U0BOT>: <http://a|b>" }),
        json!({ "user": "U1", "ts": "2.000001", "subtype": "file_share", "text": "a", "files": files }),
        json!({ "user": "U1", "ts": "2.000001", "text": "", "attachments": [shared] }),
    ];
    damaged(samples, "<¦>¦|¦@¦#¦!¦U0BOT¦U1¦stop¦http://¦&amp;¦&lt;¦:¦.¦1¦ ¦\n")
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_reply_keeps_its_text_has_no_empty_block_and_pings_nobody(reply in soup(&format!("{MARKDOWN}¦<!here>¦<@U1>"))) {
        let text = markup::parse(&reply);
        let (fields, mut shown) = (blocks::fields(&Post { text: text.clone(), ..Post::default() }), String::new());
        for paragraph in items(&fields["blocks"][0]["elements"]) {
            let pieces: Vec<_> = items(&paragraph["elements"]).iter().map(|it| string(&it["text"])).collect();
            prop_assert!(!pieces.is_empty() && !pieces.contains(&""), "{fields}");
            shown += &pieces.concat();
        }
        prop_assert_eq!(shown.replace('\n', ""), text.text.replace('\n', ""));
        prop_assert!(!string(&fields["text"]).contains(['<', '>']));
    }

    #[test]
    fn what_a_person_types_arrives_as_it_was_typed(typed in soup("<¦>¦&¦amp;¦lt;¦gt;¦|¦@U0BOT¦ ¦word")) {
        let encoded = typed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        prop_assert_eq!(content::words(&json!({ "text": encoded }), BOT), typed.trim());
    }

    #[test]
    fn any_message_finds_its_chat_again_and_no_forward_is_a_command(message in message()) {
        let chat = Chat::of("C1", &message);
        prop_assert_eq!(Chat::parse(&chat.address().chat_id), chat);
        prop_assert_eq!(content::attachments(&message).len(), items(&message["files"]).len());
        let words = content::words(&message, BOT);
        let told = content::in_context(&message, &words, content::shared(&message), BOT);
        prop_assert!(!words.is_empty() || commands::parse(&told) == Parsed::Text, "{told}");
    }

    #[test]
    fn a_timestamp_keeps_every_digit(micros: u64) {
        prop_assert_eq!(chat::position(&chat::timestamp(Position(micros)).into()), Position(micros));
    }
}
