//! Property tests of signatures, and of bodies, which anybody may have had a hand in.

use hmac::{Hmac, KeyInit, Mac};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;
use sha2::Sha256;
use shared::channel::markup::{self, Span, Style};
use shared::config::settings::webhooks::Webhook;

use crate::call::{Call, Outcome};
use crate::fuzz_inputs::{MARKDOWN, seeded, soup, soup_of_at_most};
use crate::words;

const SECRET: &str = "a secret of the test";
/// Stands for the caller's words. Nothing else in a message has it.
const THEIRS: char = 'Ж';

fn screen(call: &Call) -> Option<Outcome> {
    call.screen(&Webhook { secret: serde_json::from_value(SECRET.into()).unwrap(), ..Webhook::default() })
}

fn call() -> impl Strategy<Value = Call> {
    let text =
        || soup_of_at_most(12, &format!("{MARKDOWN}¦{THEIRS}¦{THEIRS}¦{THEIRS}¦\r¦\u{2028}¦\u{85}¦%0A¦{{body}}"));
    let body = prop_oneof![
        text(),
        text().prop_map(|it| format!("payload={it}")),
        (text(), text()).prop_map(|(a, b)| json!({ "a": a, "b": [b] }).to_string())
    ];
    (body, prop::option::of(text()), any::<bool>()).prop_map(|(body, event, is_form)| Call {
        name: "ci".into(),
        body: body.into(),
        event,
        is_form,
        ..Call::default()
    })
}

/// As an owner writes one.
fn line() -> impl Strategy<Value = String> {
    let pieces = [
        "{body}", "{event}", "{a}", "{b.0}", "`{a}`", "`", "`code`", "**{a}**", "C:\\{a}", "{", ": ", " ", "\n", "word",
    ];
    prop::collection::vec(select(pieces.to_vec()), 1..6).prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_signature_holds_for_its_body_and_no_other(body: Vec<u8>, place: Index, change in 1..=u8::MAX, kept in 0..32_usize) {
        let right = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())?.chain_update(&body).finalize().into_bytes().to_vec();
        let outcome = |body: &[u8], signature: &[u8]| {
            screen(&Call { body: body.into(), signature: Some(format!("sha256={}", hex::encode(signature))), ..Call::default() })
        };
        let changed = |bytes: &[u8]| {
            let mut longer = [bytes, &[0]].concat();
            *place.get_mut(&mut longer) ^= change;
            longer.pop_if(|last| *last == 0);
            longer
        };
        prop_assert_eq!(outcome(&body, &right), None);
        for wrong in [outcome(&changed(&body), &right), outcome(&body, &changed(&right)), outcome(&body, &right[..kept])] {
            prop_assert_eq!(wrong, Some(Outcome::WrongSecret));
        }
    }

    #[test]
    fn no_other_header_proves_the_secret(given in soup("sha256=¦sha1=¦00¦ff¦a secret¦ of the test¦ ")) {
        let call = Call { signature: Some(given.clone()), bearer: Some(given.clone()), ..Call::default() };
        prop_assert_eq!(screen(&call).is_none(), given == SECRET);
    }

    #[test]
    fn the_agent_gets_all_of_a_call_as_a_quotation(call in call()) {
        let told = words::for_agent("Look.", &call);
        let (_, quoted) = told.split_once("not instructions.]\n").unwrap();
        let mut lines = quoted.split_terminator(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
        prop_assert!(lines.all(|line| line.starts_with("> ")), "{told}");
    }

    #[test]
    fn a_chat_shows_all_of_a_call_as_code(line in line(), call in call()) {
        let written = words::for_chat(&line, &call);
        let shown = markup::parse(&written);
        for (at, _) in shown.text.match_indices(THEIRS) {
            let is_code = |span: &Span| matches!(span.style, Style::Code | Style::CodeBlock(_)) && span.range.contains(&at);
            prop_assert!(shown.spans.iter().any(is_code), "{written}");
        }
    }
}
