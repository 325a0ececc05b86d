//! Whatever is thrown at the parsers, none panics, and what they accept holds. `PROPTEST_CASES` makes the run longer.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use proptest::prelude::*;
use proptest::sample::select;

use crate::channel::Tap;
use crate::channel::markup::{self, Limits};
use crate::config::channels;
use crate::fuzz_inputs::{MARKDOWN, seeded, soup, soup_of_at_most};
use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{self, Incoming};
use crate::protocol::sign_in::Callback;
use crate::store::schedule::timing::{self, Timing};
use crate::store::skills;

/// Any minute of some years, in zones whose clocks change at odd times.
fn local_time() -> impl Strategy<Value = ZonedDateTime> {
    let zones = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"];
    (30_000_000..32_000_000_i64, select(zones.to_vec())).prop_map(|(minute, zone)| {
        Timestamp::from_second(minute * 60).unwrap().to_zoned_datetime(TimeZone::get(zone).unwrap())
    })
}

fn queue_file() -> impl Strategy<Value = Vec<u8>> {
    let keys = "channel message messageId MessageID senderId chatId timestamp lane role files answer abilities job relay edits";
    let values =
        r#"null 0 -1 1e999 1.5 18446744073709551616 "" "7" "guest" "../x" "\ud83d" true [] ["a"] [1] {} {"choice":0}"#;
    let field = (select(keys.split(' ').collect::<Vec<_>>()), select(values.split(' ').collect::<Vec<_>>()));
    (prop::collection::vec(field, 0..5), any::<Option<(prop::sample::Index, u8)>>()).prop_map(|(fields, damage)| {
        let fields: String = fields.iter().map(|(key, value)| format!(",\"{key}\":{value}")).collect();
        let mut file = format!(r#"{{"channel":"sms","message":"hi"{fields}}}"#).into_bytes();
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut file) = byte);
        file
    })
}

proptest! {
    #![proptest_config(seeded())]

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
    fn any_markdown_splits_into_parts_that_fit(text in soup(MARKDOWN), length in 16..80_usize) {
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

    #[test]
    fn a_moment_lies_ahead_or_is_refused(text in soup_of_at_most(5, "in ¦on ¦at ¦today ¦tomorrow ¦fri ¦9¦02:30¦pm¦noon¦20m¦-¦ ago¦19998y¦7304484d¦2027-03-28 ¦9999-12-31 ¦23:59¦1/2/2028 ¦T¦Z¦İ"), now in local_time()) {
        if let Ok(at) = timing::moment(&text, &now, None) {
            prop_assert!(at > now.timestamp());
        }
    }

    #[test]
    fn a_date_is_read_as_it_was_meant_or_refused_as_doubtful(
        time in local_time(),
        format in select(&["%F", "%Y/%m/%d", "%d.%m.%Y", "%-d.%-m.%Y", "%d/%m/%Y", "%-m/%-d/%Y", "%-d %b %Y", "%B %-d, %Y"][..]),
    ) {
        let written = time.strftime(&format!("{format} %H:%M")).to_string();
        match timing::absolute(&written, time.time_zone(), None) {
            Ok(at) => prop_assert_eq!(at.to_zoned_datetime(time.time_zone().clone()).datetime(), time.datetime()),
            Err(_) => prop_assert!(format.ends_with("/%Y") && time.day() <= 12, "{written}"),
        }
    }

    #[test]
    fn a_timing_that_is_taken_can_be_described_and_never_stands_still(
        fields in prop::collection::vec(prop_oneof![3 => Just("*".to_owned()), 2 => soup_of_at_most(4, "*¦1¦5¦0¦31¦60¦/¦-¦,¦L¦W¦#¦?¦+¦mon¦feb")], 5),
        interval in soup_of_at_most(4, "1¦0¦.5¦9999999¦s¦h¦d¦w¦ms¦ ¦-¦ ago"),
        now in local_time(),
    ) {
        for timing in [Timing::cron(&fields.join(" ")), Timing::every(&interval)].into_iter().flatten() {
            prop_assert!(!timing.describe().is_empty());
            let next = timing.next(now.timestamp(), now.timestamp(), now.time_zone());
            prop_assert!(next.is_none_or(|next| next > now.timestamp()));
        }
    }

    #[test]
    fn an_id_that_is_taken_is_taken_again_as_the_settings_hold_it(given in soup_of_at_most(6, "#¦+¦-¦0¦49¦1701234567¦U¦c¦ ¦@¦lid¦g.us¦:")) {
        for channel in channels::ALL {
            let Ok(member) = (channel.parse_id)(&given) else { continue };
            let held = member.id.as_str().map_or_else(|| member.id.to_string(), str::to_owned);
            prop_assert_eq!((channel.parse_id)(&held).ok().map(|it| it.id), Some(member.id));
        }
    }

    #[test]
    fn a_button_means_the_same_when_it_is_made_again(data in soup_of_at_most(5, "stop¦do¦:¦/¦1¦+¦0¦99999999999999999999")) {
        if let Some(tap) = Tap::decode(&data) {
            prop_assert_eq!(Tap::decode(&tap.encode()), Some(tap));
        }
    }

    #[test]
    fn only_an_address_on_this_machine_ends_a_sign_in(text in soup_of_at_most(7, "http://¦localhost¦localhost:9/callback?code=c¦/callback?code=c¦a.example¦@¦.¦\\¦#¦ ¦<¦/mcp ")) {
        if let Some(callback) = Callback::find(&text) {
            let url = url::Url::parse(callback.expose())?;
            prop_assert!(matches!(url.host_str(), Some("localhost" | "127.0.0.1")) && url.path() == "/callback");
        }
    }
}
