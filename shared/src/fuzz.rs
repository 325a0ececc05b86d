//! Whatever is thrown at the parsers, none panics, and what they accept holds. `PROPTEST_CASES` makes the run longer.

use crate::channel::markup::{self, Limits};
use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{self, Incoming};
use crate::store::skills;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Pieces of a format in any order, among any other characters.
fn soup(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(pieces.split('¦').collect::<Vec<_>>()).prop_map(str::to_owned);
    prop::collection::vec(prop_oneof![9 => piece, 1 => any::<char>().prop_map(String::from)], 0..40)
        .prop_map(|it| it.concat())
}

fn queue_file() -> impl Strategy<Value = Vec<u8>> {
    let keys = "channel message messageId MessageID senderId chatId timestamp lane role files answer abilities job relay edits";
    let values =
        r#"null 0 -1 1e999 1.5 18446744073709551616 "" "7" "guest" "../x" "\ud83d" true [] ["a"] [1] {} {"choice":0}"#;
    let field = (
        prop::sample::select(keys.split(' ').collect::<Vec<_>>()),
        prop::sample::select(values.split(' ').collect::<Vec<_>>()),
    );
    (prop::collection::vec(field, 0..5), any::<Option<(prop::sample::Index, u8)>>()).prop_map(|(fields, damage)| {
        let fields: String = fields.iter().map(|(key, value)| format!(",\"{key}\":{value}")).collect();
        let mut file = format!(r#"{{"channel":"sms","message":"hi"{fields}}}"#).into_bytes();
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut file) = byte);
        file
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_queue_file_that_is_read_can_be_written_and_read_again(file in queue_file()) {
        if let Ok(read) = message::parse::<Incoming>(&file) {
            prop_assert_eq!(message::parse::<Incoming>(&serde_json::to_vec(&read)?).ok(), Some(read));
        }
    }

    #[test]
    fn a_command_that_is_spelled_out_is_the_same_command(text in soup("/¦!¦new¦STOP¦cron¦ ¦\n¦\u{feff}¦\u{a0}¦İ¦切换模型¦。¦|")) {
        if let Parsed::Command(spec, arguments) = commands::parse(&text) {
            let spelled_out = format!("/{} {arguments}", spec.name());
            prop_assert_eq!(commands::parse(&spelled_out), Parsed::Command(spec, arguments));
        }
    }

    #[test]
    fn any_markdown_splits_into_parts_that_fit(text in soup("**¦*¦`¦```¦\n¦\n\n¦> ¦- ¦1. ¦|¦|-|¦[¦](http://a)¦!¦<b>¦~~¦# ¦    ¦word¦👨‍👩‍👧¦\\¦$¦$$¦\\(¦\\)¦字¦。¦&#0;"), length in 16..80_usize) {
        for part in markup::split(&markup::parse(&text), Limits { length, spans: 5 }) {
            prop_assert!(markup::utf16_len(&part.text) <= length);
            prop_assert!(part.spans.iter().all(|span| part.text.get(span.range.clone()).is_some()));
        }
    }

    #[test]
    fn any_front_matter_gives_a_skill_or_a_reason(text in soup("---\n¦---¦\r\n¦\n¦name: ¦description: ¦always: ¦allowed-tools: ¦true¦[¦{¦\"¦&a ¦*a¦|¦  ¦\t¦$ARGUMENTS¦$1¦$¦\\¦!`¦`¦```!¦arguments: ¦\u{feff}")) {
        let folder = tempfile::tempdir()?;
        let skill = folder.path().join(".claude/skills/any");
        std::fs::create_dir_all(&skill)?;
        std::fs::write(skill.join("SKILL.md"), format!("---\n{text}"))?;
        match skills::find(&[folder.path()]).into_iter().find(|it| it.folder == skill).unwrap().load() {
            Ok(skill) => prop_assert!(skill.name == "any" && !skill.instructions("a b").is_empty()),
            Err(reason) => prop_assert!(!reason.to_string().is_empty()),
        }
    }
}
