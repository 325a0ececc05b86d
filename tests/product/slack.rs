//! The Slack client, against a stand-in that refuses what Slack refuses.

use serde_json::{Value, json};
use stand_ins::{Slack, SlackFault, SlackPost};

use crate::rig::*;

pub const ADA: &str = "U0000042";
const BOB: &str = "U0000043";
const EVE: &str = "U0000777";
const TEAM: &str = "C0000100";

impl Rig {
    /// Adds an app that `U0000042` owns.
    pub fn with_slack(self) -> Self {
        let (bot, app, url) = (Slack::BOT_TOKEN, Slack::APP_TOKEN, self.slack.url());
        self.set(&format!(
            "slack.bot_token = '{bot}'\nslack.app_token = '{app}'\nslack.api_url = '{url}'\nslack.owner = ['{ADA}']"
        ));
        self
    }
}

fn start(rig: &Rig) {
    rig.ok(&["start"]);
    wait_until("the connection", || rig.service("slack-client")["state"] == "running");
}

fn connected(rig: Rig) -> Rig {
    let rig = rig.with_slack();
    start(&rig);
    rig
}

/// Waits for a message of the bot's that has `text` in it, and that is no preview.
#[track_caller]
fn shown(rig: &Rig, chat: &str, text: &str) -> SlackPost {
    let is_it = |it: &SlackPost| it.text.contains(text) && !it.buttons.iter().any(|label| label.contains("Stop"));
    wait_for(&format!("{text:?} in {chat}"), || rig.slack.posts(chat).into_iter().find(is_it))
}

#[track_caller]
fn echo(rig: &Rig, text: &str) -> SlackPost {
    rig.slack.say(ADA, ADA, text);
    shown(rig, ADA, text)
}

fn all_text(rig: &Rig, chat: &str) -> String {
    rig.slack.posts(chat).into_iter().map(|it| it.text + "\n").collect()
}

/// Puts a file into `outgoing/`, as a script of the owner's may.
fn queue_reply(rig: &Rig, name: &str, mut fields: Value) {
    (fields["channel"], fields["chatId"], fields["kind"]) = (json!("slack"), json!(ADA), json!("reply"));
    rig.write(rig.folder("outgoing").join(format!("slack_{name}.json")), &fields.to_string());
}

fn delivered(rig: &Rig) {
    wait_until("an empty outgoing/", || rig.files("outgoing").is_empty());
}

#[track_caller]
fn troubled(rig: &Rig, cure: &str) {
    wait_until(cure, || rig.service("slack-client")["detail"].as_str().is_some_and(|it| it.contains(cure)));
}

#[test]
fn pairing_shows_the_manifest_tries_the_tokens_and_makes_the_owner_by_a_code() {
    let rig = Rig::parrot("");
    rig.write(
        rig.home.join("config.toml"),
        &format!("{}\n[slack]\napi_url = '{}'", rig.read("claw/config.toml"), rig.slack.url()),
    );
    let terminal = rig.terminal(&["pair", "slack"]);
    has(terminal.shows("Bot User OAuth Token"), shared::config::channels::slack::MANIFEST);
    terminal.press(&[Slack::BOT_TOKEN, "Enter"]);
    terminal.shows("App-Level Token");
    terminal.press(&[Slack::APP_TOKEN, "Enter"]);
    let screen = terminal.shows("can use this computer");
    has(&screen, "app_redirect?app=A0APP");
    lacks(&screen, Slack::BOT_TOKEN);
    let code = screen.split("private message:").nth(1).unwrap().split_whitespace().next().unwrap();
    rig.slack.say(EVE, EVE, "a guess");
    rig.slack.say(ADA, ADA, code);
    shown(&rig, ADA, "Paired");
    terminal.shows("exit code 0");
    rig.slack.say(EVE, EVE, code);
    echo(&rig, "hello");
    assert_eq!((rig.read("ran").as_str(), rig.slack.posts(EVE).len()), ("hello\n", 0));
    has(rig.ok(&["user", "list"]), &format!("stranger slack:{EVE}  Person {EVE}"));
    rig.ok(&["user", "add", EVE]);
    rig.slack.say(EVE, EVE, "as a guest");
    shown(&rig, EVE, "as a guest");
}

#[test]
fn setup_saves_no_tokens_that_do_not_work() {
    let rig = Rig::parrot("");
    rig.set(&format!("slack.api_url = '{}'", rig.slack.url()));
    let setup = |tokens: &[&str]| {
        let done = rig.run_with(&["setup", "--slack-token-file", "-"], tokens.join("\n").as_bytes());
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    };
    has(setup(&[Slack::BOT_TOKEN]), "xapp-… is missing");
    has(setup(&["xoxb-wrong", Slack::APP_TOKEN]), "does not accept the token `slack.bot_token`");
    has(setup(&[Slack::BOT_TOKEN, "xapp-1-A0APP-3-wrong"]), "does not accept the token `slack.app_token`");
    has(setup(&[Slack::BOT_TOKEN, "xapp-1-A0OTHER-3-key"]), "different apps");
    rig.slack.withhold_scope("files:read");
    has(setup(&[Slack::BOT_TOKEN, Slack::APP_TOKEN]), "lacks the scope files:read");
    lacks(rig.read("claw/config.toml"), "xoxb");
    rig.slack.withhold_scope("");
    has(setup(&[Slack::APP_TOKEN, Slack::BOT_TOKEN]), "the bot is @tinyclaw");
}

#[test]
fn channels_need_a_mention_threads_are_lanes_and_bots_and_strangers_get_nothing() {
    let rig = connected(Rig::parrot(&format!("slack.guests = ['{BOB}']\nslack.groups = ['{TEAM}']")));
    let mention = |words: &str| format!("<@{}> {words}", Slack::BOT);
    let talk = rig.slack.say(BOB, TEAM, "plain talk");
    rig.slack.say(EVE, TEAM, &mention("unheard stranger"));
    rig.slack.say(ADA, "C0000999", &mention("unheard elsewhere"));
    rig.slack.send(TEAM, json!({ "user": ADA, "bot_id": "B1", "text": mention("unheard bot") }));
    let asked = rig.slack.say(BOB, TEAM, &mention("a &lt; b"));
    lacks(shown(&rig, TEAM, "a < b").text, Slack::BOT);
    wait_until("the reaction", || rig.slack.has_reaction(TEAM, &asked, "eyes"));
    let thread = format!("{TEAM}:{talk}");
    rig.slack.say(ADA, &thread, &mention("and this?"));
    has(shown(&rig, &thread, "and this?").text, "plain talk");
    echo(&rig, "in private");
    rig.slack.say(ADA, ADA, "!help");
    shown(&rig, ADA, "/status");

    let lanes: String =
        rig.query("SELECT group_concat(lane, ' ') FROM (SELECT DISTINCT lane FROM conversations ORDER BY 1)");
    assert_eq!(lanes, format!("guests/slack-{TEAM} guests/slack-{TEAM}-{} main", talk.replace('.', "")));
    lacks(all_text(&rig, TEAM) + &all_text(&rig, "C0000999"), "unheard");
    has(rig.ok(&["user", "list"]), "slack:C0000999");
    wait_until("every acknowledgement", || rig.slack.unacknowledged() == 0);
}

#[test]
fn a_reply_keeps_its_styles_is_split_and_pings_nobody() {
    let rig = connected(Rig::parrot(""));
    let markdown = "**a** [b](https://e.org) `<!channel> <@U1> *c*`\n\n```sh\nls\n```\n\n> d";
    queue_reply(&rig, "styles", json!({ "message": markdown }));
    let paragraphs = shown(&rig, ADA, "<!channel> <@U1> *c*").raw["blocks"][0]["elements"].clone();
    assert_eq!(paragraphs[0]["elements"][0], json!({ "type": "text", "text": "a", "style": { "bold": true } }));
    assert_eq!(paragraphs[0]["elements"][2], json!({ "type": "link", "text": "b", "url": "https://e.org" }));
    assert_eq!([&paragraphs[1]["type"], &paragraphs[3]["type"]], ["rich_text_preformatted", "rich_text_quote"]);
    queue_reply(&rig, "long", json!({ "message": "é & ü\n".repeat(1000) + "the end" }));
    shown(&rig, ADA, "the end");
    assert_eq!((all_text(&rig, ADA).matches("é & ü").count(), rig.slack.posts(ADA).len()), (1000, 3));
    assert_eq!(rig.slack.offences(), [""; 0]);
}

#[test]
fn a_button_or_a_reply_under_the_request_answers_it() {
    let rig = connected(Rig::claude("agent.sandbox = false"));
    rig.model.on("risky", [Step::tool("Bash", json!({ "command": "touch made" })), Step::say("finished")]);
    rig.slack.say(ADA, ADA, "risky");
    let prompt = shown(&rig, ADA, "touch made");
    rig.slack.tap(EVE, ADA, "Deny");
    rig.slack.tap(ADA, ADA, "Allow");
    let spent = shown(&rig, ADA, "Allowed");
    assert_eq!((spent.ts, spent.buttons.len()), (prompt.ts, 0));
    shown(&rig, ADA, "finished");
    assert!(rig.workspace().join("made").exists());

    rig.model.on("again", [Step::tool("Bash", json!({ "command": "touch twice" })), Step::say("once more")]);
    rig.slack.say(ADA, ADA, "again");
    let prompt = shown(&rig, ADA, "touch twice");
    delivered(&rig);
    // The request cannot be edited at once, and so loses its buttons afterwards.
    rig.slack.fail("chat.update", SlackFault::Refuse("edit_window_closed"));
    rig.slack.say(ADA, &format!("{ADA}:{}", prompt.ts), "yes");
    shown(&rig, ADA, "once more");
    assert!(rig.workspace().join("twice").exists());
    wait_until("the buttons to go", || rig.slack.posts(ADA).iter().all(|it| !it.buttons.contains(&"Deny".into())));
}

#[test]
fn a_waiting_message_can_be_edited_and_a_turn_stopped_by_its_button() {
    let rig = connected(Rig::parrot(""));
    rig.slack.say(ADA, ADA, "block");
    wait_until("the turn", || rig.read("ran") == "block\n");
    let waiting = rig.slack.say(ADA, ADA, "first wording");
    rig.slack.edit(ADA, &waiting, "second wording");
    rig.slack.tap(ADA, ADA, "Stop");
    shown(&rig, ADA, "second wording");
    assert_eq!(rig.read("ran"), "block\nsecond wording\n");
}

#[test]
fn files_go_both_ways_and_the_token_to_no_other_host() {
    let (rig, elsewhere) = (connected(Rig::parrot("")), Slack::start());
    let share = |text: &str, file: Value| {
        rig.slack.send(ADA, json!({ "user": ADA, "subtype": "file_share", "text": text, "files": [file] }))
    };
    share("read this", rig.slack.file("notes.txt", b"some notes"));
    let answer = shown(&rig, ADA, "read this").text;
    let path = answer.split_whitespace().find(|word| word.contains("notes.txt") && word.contains('/')).unwrap();
    assert_eq!(rig.read(path.trim_matches(['[', ']'])), "some notes");
    let foreign = json!({ "name": "doc", "size": 1, "url_private": format!("{}/api/auth.test", elsewhere.url()) });
    share("and this", foreign);
    shown(&rig, ADA, "not kept on Slack's own servers");
    assert_eq!(elsewhere.calls("auth.test").len(), 0);

    rig.slack.fail("files.completeUploadExternal", SlackFault::LoseAnswer);
    queue_reply(&rig, "file", json!({ "message": "the caption", "files": [rig.write("out.csv", "1,2")] }));
    shown(&rig, ADA, "the caption");
    let files: Vec<_> = rig.slack.posts(ADA).into_iter().flat_map(|it| it.files).collect();
    assert_eq!(files, [("out.csv".to_owned(), b"1,2".to_vec())]);
}

#[test]
fn a_voice_clip_arrives_as_its_words_and_a_forward_as_somebody_elses() {
    let mut rig = Rig::parrot("");
    rig.program = rig.programs_in("installed", &[("transcriber", "#!/bin/sh\necho spoken words")]).join("tinyclaw");
    let rig = connected(rig);
    let mut clip = rig.slack.file("audio_message.m4a", b"sound");
    clip["subtype"] = json!("slack_audio");
    rig.slack.send(ADA, json!({ "user": ADA, "subtype": "file_share", "text": "", "files": [clip] }));
    wait_until("the words", || rig.read("ran").contains("spoken words"));
    let shared =
        json!({ "is_share": true, "author_id": EVE, "author_name": "Eve", "text": "!stop all", "ts": "1.000000" });
    rig.slack.send(ADA, json!({ "user": ADA, "text": "", "attachments": [shared] }));
    has(shown(&rig, ADA, "!stop all").text, "Eve");
}

#[test]
fn what_was_written_during_downtime_is_answered_once_and_in_order_and_nothing_older() {
    let rig = Rig::parrot("");
    let old = rig.slack.say(ADA, ADA, "ancient");
    rig.slack.say(ADA, &format!("{ADA}:{old}"), "bygone");
    let rig = connected(rig);
    let (known, fresh) = (format!("{ADA}:{}", echo(&rig, "one").ts), format!("{ADA}:{old}"));
    rig.slack.say(ADA, &known, "two");
    shown(&rig, &known, "two");
    delivered(&rig);
    rig.kill_all();
    let missed: Vec<_> = (0..7).map(|number| format!("missed-{number}")).collect();
    missed.iter().for_each(|text| drop(rig.slack.say(ADA, ADA, text)));
    rig.slack.say(ADA, &known, "in the known thread");
    rig.slack.say(ADA, &fresh, "under an old message");
    rig.slack.fail("conversations.history", SlackFault::Limit(1));
    rig.slack.fail("conversations.history", SlackFault::Refuse("invalid_cursor"));
    start(&rig);
    shown(&rig, &known, "in the known thread");
    shown(&rig, &fresh, "under an old message");
    shown(&rig, ADA, "missed-6");
    rig.slack.refresh_sockets();
    echo(&rig, "between connections");
    let text = all_text(&rig, ADA);
    assert_eq!(text.split_whitespace().filter(|word| word.starts_with("missed-")).collect::<Vec<_>>(), missed);
    lacks(text, "ancient");
    lacks(all_text(&rig, &fresh), "bygone");
    assert_eq!((all_text(&rig, &known).matches("two").count(), rig.slack.offences()), (1, vec![]));
}

#[test]
fn neither_a_kill_nor_a_lost_answer_nor_a_limit_repeats_or_loses_anything() {
    let rig = connected(Rig::parrot(""));
    for step in ["enqueued", "delivered"] {
        let has_crashed = rig.crash_at("slack-client", step);
        echo(&rig, &format!("killed-when-{step}"));
        wait_until("the crash", &has_crashed);
        delivered(&rig);
    }
    for (text, fault) in [("answer-lost", SlackFault::LoseAnswer), ("limited", SlackFault::Limit(1))] {
        rig.slack.fail("chat.postMessage", fault);
        echo(&rig, text);
        delivered(&rig);
    }
    for text in ["killed-when-enqueued", "killed-when-delivered", "answer-lost", "limited"] {
        let is_answer = |it: &SlackPost| it.text.contains(text) && it.buttons.is_empty();
        assert_eq!(rig.slack.posts(ADA).into_iter().filter(is_answer).count(), 1, "{text}");
    }
    assert_eq!(rig.slack.offences(), [""; 0]);
}

#[test]
fn each_failure_is_named_with_its_cure_and_passes_once_it_is_cured() {
    let rig = Rig::parrot("").with_slack();
    rig.set("slack.bot_token = 'xoxb-revoked-token'");
    rig.run(&["start"]);
    troubled(&rig, "does not accept the token `slack.bot_token`");
    let rival = rig.slack.rival();
    rig.set(&format!("slack.bot_token = '{}'", Slack::BOT_TOKEN));
    troubled(&rig, "Another program is connected");
    drop(rival);
    wait_until("the recovery", || rig.service("slack-client")["state"] == "running");

    echo(&rig, "before");
    delivered(&rig);
    rig.ok(&["stop"]);
    rig.slack.say(ADA, ADA, "in the gap");
    rig.slack.fail("conversations.history", SlackFault::Refuse("not_in_channel"));
    rig.run(&["start"]);
    troubled(&rig, "/invite it");
    echo(&rig, "after the gap");
    rig.slack.refresh_sockets();
    shown(&rig, ADA, "in the gap");
    echo(&rig, "at last");
    assert_eq!(rig.read("ran").lines().skip(1).collect::<Vec<_>>(), ["after the gap", "in the gap", "at last"]);

    delivered(&rig);
    rig.slack.fail("chat.postMessage", SlackFault::Refuse("messages_tab_disabled"));
    queue_reply(&rig, "refused", json!({ "message": "hello" }));
    wait_until("the reason", || rig.ok(&["queue", "list"]).contains("Messages tab is off"));
    troubled(&rig, "cannot write to the Slack chat");
    lacks(rig.ok(&["logs"]), Slack::BOT_TOKEN);
}

#[test]
fn a_spoken_reply_follows_as_a_file() {
    let rig = connected(Rig::parrot("voice.speak = 'always'\nvoice.speech_command = 'espeak-ng --stdin --stdout'"));
    echo(&rig, "Good morning.");
    let (_, bytes) = wait_for("the recording", || rig.slack.posts(ADA).into_iter().flat_map(|it| it.files).next());
    assert!(bytes.starts_with(b"OggS"));
}
