//! Property tests of what goes to Discord, and of what comes from it.

use proptest::prelude::*;
use serde_json::{Value, json};
use shared::channel::Post;
use shared::channel::markup::{self, Styled, utf16_len};
use shared::config::channels::discord::Discord;
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::Role;

use crate::access::{self, Access};
use crate::content::{self, string};
use crate::event::{Meaning, Reader};
use crate::format;
use crate::fuzz_inputs::{MARKDOWN, damaged, seeded, soup};

const BOT: &str = "9";

fn markdown() -> impl Strategy<Value = String> {
    let (address, marks) = (format!("](http://a/{})", "b".repeat(1100)), "_|".repeat(300));
    soup(&format!("{MARKDOWN}¦{address}¦{marks}¦a{}¦http://a/¦<@1>", "\u{301}".repeat(300)))
}

fn event() -> impl Strategy<Value = Value> {
    let (owner, guest) = (json!({ "id": "1", "username": "ada" }), json!({ "id": "2", "global_name": "Bob" }));
    let file = json!([{ "id": "5", "filename": "a.txt", "size": 1, "url": "" }]);
    let earlier = json!({ "id": "4", "author": { "id": BOT }, "content": "!stop", "attachments": file, "flags": 0 });
    let poll = json!({ "question": { "text": "?" }, "answers": [{ "poll_media": { "text": "a" } }] });
    let slash = json!({ "name": "new", "options": [{ "value": "a" }] });
    let samples = vec![
        json!({ "id": "7", "type": 0, "author": owner, "content": "<@9> hi <@!2>", "mentions": [{ "id": BOT }, guest] }),
        json!({ "id": "7", "type": 19, "author": guest, "content": "so?", "referenced_message": earlier }),
        json!({ "id": "7", "type": 0, "author": owner, "content": "", "message_snapshots": [{ "message": earlier }] }),
        json!({ "id": "7", "type": 0, "author": owner, "poll": poll, "sticker_items": [{ "name": "cat" }] }),
        json!({ "id": "7", "type": 0, "author": guest, "content": "a", "edited_timestamp": "2027-01-01T00:00:00Z" }),
        json!({ "id": "7", "type": 3, "member": { "user": guest }, "data": { "custom_id": "1:p" } }),
        json!({ "id": "7", "type": 2, "user": owner, "data": slash }),
    ];
    damaged(samples, "<@¦<@!¦9¦1¦>¦!¦/¦stop¦do:¦:¦ ¦\n")
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn discord_takes_every_message_of_any_reply_and_no_word_is_lost(reply in markdown()) {
        for part in markup::split(&markup::parse(&reply), format::TEXT) {
            let (letters, mut sent) = (part.text.matches('w').count(), String::new());
            for message in format::messages(&Post { text: part, ..Post::default() }) {
                let content = string(&message["content"]);
                prop_assert!((1..=2000).contains(&utf16_len(content)), "{content:?}");
                sent += content;
            }
            prop_assert!(sent.matches('w').count() >= letters);
        }
    }

    #[test]
    fn plain_text_shows_as_it_is(text in soup("\\¦*¦_¦~~¦`¦||¦[¦](a)¦<@1>¦<t:1>¦# ¦> ¦-# ¦\n¦ ¦word")) {
        let messages = format::messages(&Post { text: Styled::plain(&*text), ..Post::default() });
        let (mut sent, mut shown) = (string(&messages[0]["content"]).chars(), String::new());
        while let Some(next) = sent.next() {
            let begins_line = shown.rsplit('\n').next().unwrap().trim_matches(' ').is_empty();
            let is_mark = "*_~`|[<".contains(next) || (begins_line && "#>-".contains(next));
            prop_assert!(!is_mark, "{messages:?}");
            shown.extend(if next == '\\' { sent.next() } else { Some(next) });
        }
        prop_assert_eq!(shown, text.trim());
    }

    #[test]
    fn no_event_makes_anybody_the_owner_and_no_forward_is_a_command(event in event(), is_in_server: bool, is_edit: bool) {
        let mut settings = Discord::default();
        (settings.owner, settings.guests, settings.groups) = (vec!["1".into()], vec!["2".into()], vec!["3".into()]);
        let (access, place) = (Access(settings), access::whole(if is_in_server { "3" } else { "1" }));
        let reader = Reader { access: &access, bot: BOT, place: &place, is_in_server };
        for meaning in [reader.message(&event, is_edit), reader.interaction(&event)] {
            let Meaning::Message(received) = meaning else { continue };
            let message = &received.message;
            prop_assert!([("1", Role::Owner), ("2", Role::Guest)].contains(&(&message.sender_id, message.role)));
            prop_assert_eq!(message.lane_id().is_confined(), is_in_server || message.role == Role::Guest);
            if content::forwarded(&event).is_some() && event["content"] == "" {
                prop_assert_eq!(commands::parse(&message.message), Parsed::Text);
            }
        }
    }
}
