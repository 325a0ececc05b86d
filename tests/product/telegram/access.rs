//! Who gets an answer.

use stand_ins::{Fault, Telegram};

use super::*;

#[test]
fn a_stranger_gets_nothing_causes_no_download_and_is_listed() {
    let rig = parrot("");
    let file = rig.telegram.add_file("content");
    rig.telegram.post(STRANGER, STRANGER, json!({ "caption": "intruder", "document": { "file_id": file } }));
    rig.telegram.say(STRANGER, "/start guess");
    (1000..1060).for_each(|id| _ = rig.telegram.say(id, "/help"));
    rig.echo("hello");
    let concerns_others = |call: &stand_ins::Call| {
        call.method == "getfile" || call.params["chat_id"].as_i64().is_some_and(|it| it != OWNER)
    };
    assert!(!rig.telegram.calls("").iter().any(concerns_others));
    assert_eq!(rig.ok(&["user", "list"]).matches("stranger").count(), 50);
    assert!(!rig.command("grep").args(["-rq", "intruder"]).arg(&rig.home).status().unwrap().success());
}

#[test]
fn an_empty_list_admits_nobody_until_a_link_is_opened_and_that_works_once() {
    let rig = Rig::parrot("# my comment").with_telegram();
    rig.set("telegram.owner = []");
    let printed = rig.ok(&["pair"]);
    let code =
        printed.split(&format!("https://t.me/{}?start=", Telegram::USERNAME)).nth(1).unwrap().lines().next().unwrap();
    has(&printed, "█");
    rig.telegram.say(OWNER, "too early");
    rig.telegram.say(OWNER, &format!("/start {code}"));
    rig.telegram.say(STRANGER, &format!("/start {code}"));
    rig.shown(OWNER, "Paired");
    rig.echo("hello");
    assert_eq!((rig.read("ran"), rig.telegram.text(STRANGER)), ("hello\n".into(), String::new()));
    ["# my comment", "owner = [42]"].iter().for_each(|text| has(rig.read("claw/config.toml"), text));
}

#[test]
fn an_expired_link_does_nothing() {
    let rig = parrot("");
    rig.write("claw/state/telegram.invitation.json", r#"{"version": 1, "bot": "b", "code": "old", "expires_at": 1}"#);
    rig.telegram.say(STRANGER, "/start old");
    rig.echo("hello");
    has(rig.ok(&["user", "list"]), "owner    telegram:42\nstranger telegram:777");
}

#[test]
fn adding_and_removing_a_guest_applies_at_once() {
    let rig = parrot("");
    rig.ok(&["user", "add", "43"]);
    rig.telegram.say(GUEST, "/approve auto");
    rig.shown(GUEST, "Only the owner");
    rig.telegram.say(GUEST, "as a guest");
    rig.shown(GUEST, "as a guest");
    assert!(rig.home.join("guests/telegram-43").is_dir());
    rig.ok(&["user", "del", "43"]);
    rig.telegram.say(GUEST, "as a stranger");
    rig.echo("hello");
    lacks(rig.read("ran"), "as a stranger");
    has(rig.fails(&["user", "add", "@ada"]), "not a numeric Telegram id");
}

#[test]
fn in_a_listed_group_it_answers_allowed_people_who_address_it() {
    let rig = parrot(&format!("telegram.groups = [{GROUP}]\ntelegram.guests = [{GUEST}]"));
    let (telegram, bot) = (&rig.telegram, Telegram::USERNAME);
    telegram.post(OWNER, GROUP, json!({ "text": "not addressed" }));
    telegram.post(OWNER, GROUP, json!({ "text": format!("@{bot}2 another bot") }));
    telegram.post(OWNER, GROUP, json!({ "text": "/help@other_bot" }));
    telegram.post(STRANGER, GROUP, json!({ "text": format!("@{bot} a stranger") }));
    telegram.post(OWNER, GROUP, json!({ "text": format!("@{bot} anonymous"), "sender_chat": { "id": GROUP } }));
    telegram.post(OWNER, -200, json!({ "text": format!("@{bot} unlisted") }));
    telegram.post(GUEST, GROUP, json!({ "text": format!("@{} mentioned", bot.to_uppercase()) }));
    assert_eq!(rig.shown(GROUP, "mentioned").text, "mentioned");
    telegram.post(
        OWNER,
        GROUP,
        json!({ "text": "replied", "reply_to_message": { "from": { "id": Telegram::BOT_ID }, "text": "mentioned" } }),
    );
    rig.shown(GROUP, "replied");
    telegram.post(OWNER, GROUP, json!({ "text": format!("/projects@{bot}") }));
    rig.shown(GROUP, "only in the owner's private chats");
    assert_eq!((telegram.messages(GROUP).len(), telegram.text(-200)), (3, String::new()));
    assert_eq!(rig.query::<String>("SELECT group_concat(DISTINCT lane) FROM conversations"), "guests/telegram--100");
    has(rig.ok(&["user", "list"]), "stranger telegram:-200");
}

#[test]
fn topics_are_lanes_of_their_own() {
    let rig = parrot(&format!("telegram.groups = [{GROUP}]"));
    for (chat, topic, is_topic) in [(OWNER, 7, true), (GROUP, 8, true), (OWNER, 9, false)] {
        let text = format!("@{} in {topic}", Telegram::USERNAME);
        rig.telegram.post(
            OWNER,
            chat,
            json!({ "text": text, "message_thread_id": topic, "is_topic_message": is_topic }),
        );
        assert_eq!(rig.shown(chat, &format!("in {topic}")).thread, is_topic.then_some(topic));
    }
    assert_eq!(
        rig.query::<String>("SELECT group_concat(lane ORDER BY id) FROM conversations"),
        "telegram-42-7,guests/telegram--100-8,main"
    );
}

#[test]
fn a_group_that_becomes_a_supergroup_keeps_working_and_keeps_its_lane() {
    let rig = parrot(&format!("telegram.groups = [{GROUP}]"));
    let mention =
        |chat, text: &str| rig.telegram.post(OWNER, chat, json!({ "text": format!("@{} {text}", Telegram::USERNAME) }));
    rig.telegram.open_chat(-1000);
    rig.telegram.fail_in(GROUP, "sendMessage", usize::MAX, Fault::Migrated(-1000));
    mention(GROUP, "before");
    rig.shown(-1000, "before");
    rig.ok(&["restart"]);
    mention(-1000, "after");
    rig.shown(-1000, "after");
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM conversations"), 1);
}
