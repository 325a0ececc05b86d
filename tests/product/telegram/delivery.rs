//! Replies on their way out: formatting, splitting, files, and every way in which a send can fail.

use stand_ins::Fault;

use super::*;

fn paragraphs(count: usize) -> String {
    (0..count).map(|number| format!("Paragraph {number} {}\n\n", "word ".repeat(200).trim_end())).collect()
}

#[test]
fn markdown_arrives_as_styles_and_raw_marks_survive() {
    let rig = parrot("");
    rig.queue_reply(
        "a",
        OWNER,
        json!({ "message": "😀 **bold** [link](https://e.org) a<b && c_d * e\n\n```rust\nlet x;\n```\n\n> quote" }),
    );
    let shown = rig.shown(OWNER, "bold");
    assert_eq!(shown.text, "😀 bold link a<b && c_d * e\n\nlet x;\n\nquote");
    let styles: Vec<_> = shown
        .entities
        .into_iter()
        .map(|it| format!("{} {} {}", it.kind, it.text, it.detail.unwrap_or_default()))
        .collect();
    assert_eq!(styles, ["bold bold ", "text_link link https://e.org", "pre let x; rust", "blockquote quote "]);
    assert_eq!(rig.telegram.calls("sendMessage")[0].params["link_preview_options"]["is_disabled"], true);
}

#[test]
fn refused_markup_goes_again_as_plain_text() {
    let rig = parrot("");
    rig.telegram.fail(
        "sendMessage",
        1,
        Fault::Status(400, "Bad Request: entity URL 'https://e.org/conflicts' is invalid"),
    );
    rig.queue_reply("a", OWNER, json!({ "message": "**bold** [link](https://e.org)" }));
    let shown = rig.shown(OWNER, "bold");
    assert_eq!((shown.text.as_str(), shown.entities.len()), ("bold link (https://e.org)", 0));
}

#[test]
fn a_very_long_reply_comes_whole_within_the_rates_and_also_as_a_file() {
    let (rig, long) = (parrot(""), paragraphs(18));
    rig.telegram.enforce_rates();
    rig.queue_reply("a", OWNER, json!({ "message": long }));
    rig.delivered();
    let mut parts = rig.telegram.messages(OWNER);
    assert!(parts.pop().unwrap().file.unwrap().bytes == long.as_bytes());
    assert!(parts.iter().map(|it| format!("{}\n\n", it.text)).collect::<String>() == long);
    assert!(rig.telegram.calls("").iter().all(|call| call.status != 429));
    wait_until("the copy's removal", || rig.files("files").is_empty());
}

#[test]
fn a_restart_goes_on_at_the_first_unsent_part_and_repeats_at_most_the_last() {
    let rig = parrot("");
    let crashed = rig.crash_at("telegram-client", "part-sent");
    rig.queue_reply("a", OWNER, json!({ "message": paragraphs(10) }));
    rig.delivered();
    assert!(crashed() && rig.telegram.text(OWNER).matches("Paragraph").count() == 10);

    let _ = rig.crash_at("telegram-client", "delivered");
    rig.queue_reply("b", OWNER, json!({ "message": "the one part" }));
    rig.delivered();
    assert_eq!(rig.telegram.text(OWNER).matches("the one part").count(), 2);
}

#[test]
fn failures_are_retried_in_order_and_one_chats_wait_does_not_freeze_another() {
    let rig = parrot(&format!("telegram.guests = [{GUEST}]"));
    rig.telegram.fail_in(GUEST, "sendMessage", 1, Fault::RetryAfter(3600));
    rig.queue_reply("0", GUEST, json!({ "message": "held" }));
    wait_until("the refusal", || !rig.telegram.calls("sendMessage").is_empty());
    for fault in [Fault::Disconnect, Fault::RetryAfter(1), Fault::Status(502, "Bad Gateway")] {
        rig.telegram.fail_in(OWNER, "sendMessage", 1, fault);
    }
    ["1", "2", "3"].iter().for_each(|name| rig.queue_reply(name, OWNER, json!({ "message": format!("reply {name}") })));
    rig.shown(OWNER, "reply 3");
    assert_eq!(
        (rig.telegram.text(OWNER), rig.telegram.text(GUEST)),
        ("reply 1\nreply 2\nreply 3".into(), String::new())
    );
}

#[test]
fn a_permanent_refusal_goes_to_failed_shows_in_status_and_can_be_retried() {
    let rig = parrot("");
    rig.telegram.fail("sendMessage", 1, Fault::Status(403, "Forbidden: bot was blocked by the user"));
    rig.telegram.say(OWNER, "refused");
    rig.echo("next");
    has(rig.ok(&["status"]), "blocked by the user");
    rig.ok(&["queue", "retry", "--all"]);
    rig.shown(OWNER, "refused");
    rig.queue_reply("a", STRANGER, json!({ "message": "not for strangers" }));
    wait_until("the failure", || rig.status()["queue"]["failed"] == 1);
    assert_eq!(rig.telegram.text(STRANGER), "");
}

#[test]
fn files_go_as_photos_or_documents_as_they_were_when_queued() {
    let rig = parrot("");
    let (photo, notes, huge) =
        (rig.root.join("dot.png"), rig.write("notes.txt", "as queued"), rig.root.join("huge.bin"));
    std::fs::write(&photo, PNG).unwrap();
    std::fs::File::create(&huge).unwrap().set_len(200 << 20).unwrap();
    rig.telegram.fail("sendPhoto", 1, Fault::RetryAfter(1));
    rig.queue_reply("a", OWNER, json!({ "message": "**Here**", "files": [photo, notes, huge, "/no/such.txt"] }));
    wait_until("the first try", || !rig.telegram.calls("sendPhoto").is_empty());
    rig.write("notes.txt", "changed");
    rig.delivered();
    let shown = rig.telegram.messages(OWNER);
    let files: Vec<_> =
        shown.iter().map(|it| it.file.clone().unwrap()).map(|it| (it.kind, it.name, it.bytes)).collect();
    assert_eq!(
        files,
        [
            ("photo".into(), "dot.png".into(), PNG.to_vec()),
            ("document".into(), "notes.txt".into(), b"as queued".to_vec())
        ]
    );
    ["Here", "huge.bin: its size is 200 MB, and the limit here is 50 MB", "such.txt: it is not there"]
        .iter()
        .for_each(|it| has(&shown[0].text, it));
    assert_eq!(shown[0].entities[0].kind, "bold");
}

#[test]
fn rich_messages_are_sanitised_and_fall_back_on_an_older_server() {
    let rig = parrot("telegram.rich_messages = true");
    rig.queue_reply("a", OWNER, json!({ "message": "a|b\n-|-\n![x](https://e.org)|<tg-button>" }));
    let shown = rig.shown(OWNER, "a|b");
    assert_eq!((shown.rich, shown.text.as_str()), (true, "a|b\n-|-\n[x](https://e.org)|&lt;tg-button>"));
    rig.telegram.without_modern_methods();
    assert!(!rig.echo("older").rich && !rig.echo("again").rich);
    assert_eq!(rig.telegram.calls("sendRichMessage").len(), 2);
}

#[test]
fn a_refused_file_does_not_take_the_words_with_it() {
    let rig = parrot("");
    rig.telegram.fail(
        "sendDocument",
        1,
        Fault::Status(400, "Bad Request: not enough rights to send documents to the chat"),
    );
    rig.queue_reply("a", OWNER, json!({ "message": "The answer is 42.", "files": [rig.write("a.txt", "a")] }));
    has(rig.shown(OWNER, "The answer is 42.").text, "I cannot send a.txt: not enough rights");
    wait_until("the failure", || rig.status()["queue"]["failed"] == 1);
}
