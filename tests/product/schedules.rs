//! Schedules, from the terminal, the chat and their files.

use serde_json::json;
use shared::protocol::message::Outgoing;

use crate::rig::*;

impl Rig {
    fn schedule(&self, name: &str, arguments: &[&str]) -> String {
        self.ok(&[&["schedule", "add", "--name", name], arguments].concat())
    }

    fn schedule_file(&self, name: &str, fields: &serde_json::Value) {
        self.write(self.home.join(format!("schedules/{name}.json")), &fields.to_string());
    }

    fn deliveries(&self, text: &str) -> Vec<Outgoing> {
        let is_delivery =
            |it: &Outgoing| it.to.channel != "heartbeat" && it.original_message.is_empty() && it.message.contains(text);
        self.outgoing().into_iter().filter(is_delivery).collect()
    }

    #[track_caller]
    pub fn delivery(&self, text: &str) -> Outgoing {
        wait_for(text, || self.deliveries(text).into_iter().next())
    }
}

#[test]
fn a_reminder_comes_while_a_turn_runs_to_the_owners_last_chat_and_is_then_gone() {
    let rig = Rig::parrot("").started();
    rig.block();
    has(rig.schedule("call", &["--at", "1s", "--text", "Call mom"]), "Reminds you of `Call mom`. Once; next run ");
    let reminder = rig.delivery("Call mom");
    assert_eq!(
        (reminder.message.as_str(), reminder.to.chat_id.as_str(), rig.read("ran")),
        ("⏰ Call mom", "ada", "block\n".into())
    );
    wait_until("its file to go", || rig.ok(&["schedule", "list"]).contains("Nothing is scheduled"));
}

#[test]
fn with_no_chat_a_reminder_is_shown_by_the_next_send() {
    let rig = Rig::parrot("").started();
    rig.schedule("call", &["--at", "100ms", "--text", "Call mom"]);
    rig.delivery("Call mom");
    has(String::from_utf8(rig.run(&["send", "hello"]).stderr).unwrap(), "Call mom");
}

#[test]
fn missed_runs_are_one_late_run_even_across_a_kill() {
    let rig = Rig::parrot("");
    let since = "2020-01-01T00:00:00Z";
    rig.schedule_file("hourly", &json!({ "every": "1h", "since": since, "prompt": "report", "to": "sms:7" }));
    rig.schedule_file("once", &json!({ "at": "2020-01-01 09:00", "text": "ring", "to": "sms:7" }));
    rig.schedule_file(
        "over",
        &json!({ "every": "1h", "since": since, "expires": "2020-02-01", "text": "expired", "to": "sms:7" }),
    );
    rig.schedule_file("renamed", &json!({ "every": "100w", "since": since, "text": "never seen", "to": "sms:7" }));
    // As if the service had last run years ago.
    let (home, settings) = (shared::config::home::Home::at(&rig.home), shared::config::settings::Settings::default());
    home.create().unwrap();
    let schedules = shared::store::schedule::Schedules { home: &home, settings: &settings };
    for name in ["hourly", "over"] {
        let progress = shared::store::schedule::Progress {
            handled_until: since.parse().unwrap(),
            ..schedules.read(name).unwrap().progress
        };
        schedules.set_progress(name, Some(&progress)).unwrap();
    }
    let crashed = rig.crash_at("heartbeat", "run-enqueued");
    let rig = rig.started();
    ["report", "ring"].iter().for_each(|text| has(rig.delivery(text).message, "and is late"));
    rig.ok(&["restart"]);
    rig.schedule("last", &["--at", "100ms", "--text", "last"]);
    rig.delivery("last");
    assert_eq!((crashed(), rig.read("ran"), rig.deliveries("late").len()), (true, "report\n".into(), 2));
}

#[test]
fn runs_never_overlap_and_each_has_a_fresh_conversation_unless_asked() {
    let rig = Rig::parrot("").started();
    rig.schedule("slow", &["--every", "1s", "--prompt", "block"]);
    wait_until("two skipped runs", || rig.ok(&["logs", "heartbeat"]).matches("has not ended").count() >= 2);
    assert_eq!((rig.read("ran"), rig.files("incoming").len()), ("block\n".into(), 0));
    rig.unblock();
    wait_until("two results", || rig.deliveries("block").len() >= 2);
    has(rig.ok(&["schedule", "pause", "slow"]), "paused");
    assert!(rig.query::<u32>("SELECT count(*) FROM conversations WHERE lane = 'schedule-slow'") >= 2);

    rig.schedule("joined", &["--cron", "0 9 1 1 *", "--prompt", "in main", "--continue"]);
    rig.ok(&["schedule", "run", "joined"]);
    rig.delivery("in main");
    assert_eq!(
        rig.query::<String>(
            "SELECT lane FROM turns JOIN conversations c ON c.id = conversation WHERE prompt = 'in main'"
        ),
        "main"
    );
}

#[test]
fn a_run_has_its_own_profile_and_project_and_no_extra_rights() {
    let rig = Rig::parrot("project_roots = ['~/code']\nagent.sandbox = false\nagent.approval_timeout = '1s'").started();
    rig.write("code/app/CLAUDE.md", "This is the app.");
    rig.ask("/approve auto");
    rig.bash("deploy", "touch deployed");
    rig.schedule(
        "deploy",
        &["--at", "100ms", "--prompt", "deploy", "--profile", "claude", "--project", "app", "--to", "sms:7"],
    );
    assert_eq!(rig.prompt().to.chat_id.as_str(), "ada");
    assert_eq!(rig.delivery("Nobody answered").to.channel, "sms");
    has(rig.model.last(), "This is the app.");
    assert!(!rig.root.join("code/app/deployed").exists());
    wait_until("the release", || rig.agent().is_none());
}

#[test]
fn one_that_keeps_failing_pauses_and_tells_the_owner() {
    let rig = Rig::parrot("").started();
    rig.program("parrot", "#!/bin/sh\necho >>\"$HOME/ran\"; exit 9");
    rig.schedule("broken", &["--every", "1s", "--prompt", "try"]);
    rig.delivery("so I have paused it");
    has(rig.ok(&["schedule", "list"]), "paused because it kept failing");
    assert_eq!((rig.read("ran").len(), rig.deliveries("failed").len()), (3, 2));
    has(rig.ok(&["schedule", "resume", "broken"]), "next run");
    wait_until("another run", || rig.read("ran").len() > 3);
}

#[test]
fn a_check_that_prints_nothing_saves_the_model_call() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.schedule(
        "mail",
        &["--every", "1s", "--prompt", "sort", "--check", "env >~/checked; grep . ~/inbox -s || true", "--to", "sms:7"],
    );
    wait_until("a check", || rig.read("checked").contains("HOME="));
    assert_eq!(rig.read("ran"), "");
    rig.write("inbox", "one letter");
    rig.delivery("one letter");
    rig.schedule("typo", &["--at", "100ms", "--text", "x", "--check", "no-such-program"]);
    rig.telegram.open_chat(OWNER);
    rig.shown(OWNER, "its check failed");
}

#[test]
fn files_may_be_edited_and_a_bad_one_is_reported_once_and_left_alone() {
    let rig = Rig::parrot("").started();
    let bad = rig.write(rig.home.join("schedules/bad.json"), r#"{"cron": "61 * * * *", "text": "x"}"#);
    has(rig.delivery("schedules/bad.json").message, "not a valid cron expression");
    rig.ok(&["restart"]);
    rig.schedule_file("mine", &json!({ "every": "1s", "text": "before", "comment": "my note" }));
    rig.delivery("before");
    let edited = json!({ "every": "1s", "text": "after", "comment": "my note" });
    rig.schedule_file("mine", &edited);
    rig.delivery("after");
    assert_eq!(
        (rig.read("claw/schedules/mine.json"), bad.exists(), rig.deliveries("bad.json").len()),
        (edited.to_string(), true, 1)
    );
    rig.ok(&["schedule", "pause", "mine"]);
    has(rig.read("claw/schedules/mine.json"), "my note");
    rig.ok(&["schedule", "del", "bad"]);
}

#[test]
fn the_terminal_previews_times_and_refuses_what_cannot_work() {
    let rig = Rig::parrot("");
    let preview = [
        "schedule",
        "preview",
        "--cron",
        "30 2 * * *",
        "--tz",
        "Europe/Berlin",
        "--from",
        "2027-03-27T12:00:00Z",
        "-n",
        "2",
    ];
    assert_eq!(rig.ok(&preview), "2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00");
    rig.schedule("taken", &["--every", "1d", "--text", "x"]);
    for (arguments, cause) in [
        (["--name", "taken", "--every", "1h"], "already"),
        (["--name", "../out", "--every", "1h"], "name can have only"),
        (["--name", "a", "--at", "2020-01-01 09:00"], "in the past"),
        (["--name", "a", "--cron", "0 0 30 2 *"], "never run"),
        (["--tz", "Mars/Base", "--every", "1h"], "not a time zone"),
        (["--to", "nowhere", "--every", "1h"], "not a chat"),
    ] {
        has(rig.fails(&[&["schedule", "add", "--text", "x"], &arguments[..]].concat()), cause);
    }
}

#[test]
fn the_chat_makes_and_manages_schedules() {
    let rig = Rig::parrot("timezone = 'Asia/Tokyo'").started();
    has(rig.ask("/schedules"), "Nothing is scheduled");
    has(
        rig.reply_to(&rig.post_with("/cron 0 9 * * 1-5 | Sum up a|b", json!({ "chatId": "office" }))).message,
        "09:00.",
    );
    has(rig.ask("/cron disable sum-up-a"), "paused");
    has(rig.ask("/cron enable sum-up-a"), "next run");
    has(rig.ask("/cron list"), "Sum up a|b");
    rig.ask("/schedules");
    rig.choose(&rig.prompt(), "sum-up-a");
    rig.choose(&rig.prompt(), "Run now");
    assert_eq!(rig.delivery("🗓").to.chat_id.as_str(), "office");
    rig.ask("/cron rm sum-up-a");
    has(rig.refusal("/cron daily | x"), "five fields");
}

#[test]
fn a_run_in_the_owners_conversation_does_not_inherit_its_auto() {
    let rig = Rig::claude("agent.sandbox = false").started();
    rig.ask("/approve auto");
    rig.bash("deploy", "touch deployed");
    rig.schedule("deploy", &["--at", "100ms", "--prompt", "deploy", "--continue"]);
    has(rig.prompt().message, "touch deployed");
}

#[test]
fn a_pause_keeps_an_intervals_time_of_day() {
    let rig = Rig::parrot("timezone = 'UTC'");
    rig.schedule_file("daily", &json!({ "every": "1d", "since": "2020-01-01T08:00:00Z", "text": "x" }));
    rig.ok(&["schedule", "pause", "daily"]);
    has(rig.ok(&["schedule", "resume", "daily"]), "08:00.");
}

#[test]
fn the_owner_hears_of_a_reminder_that_cannot_be_delivered() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.echo("hello");
    rig.schedule("astray", &["--at", "100ms", "--text", "Call mom", "--to", "telegram:99"]);
    has(rig.shown(OWNER, "Call mom").text, "is in failed/");
}

#[test]
fn a_misspelt_channel_is_refused_and_a_run_that_nothing_takes_is_told_of() {
    let rig = Rig::parrot("").started();
    rig.ask("hello");
    let add = |to| ["schedule", "add", "--at", "1s", "--text", "Tea", "--to", to];
    has(rig.fails(&add("telgram:42")), "did you mean `telegram`");
    has(rig.fails(&add("WhatsAp:42")), "did you mean `whatsapp`");
    rig.ok(&add("telegram2:42"));
    let run = wait_for("the run", || {
        rig.files("outgoing").into_iter().find(|it| it.to_string_lossy().contains("/telegram2_"))
    });
    std::fs::File::open(run).unwrap().set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    rig.write(rig.home.join("schedules/.wake"), "");
    wait_until("the warning", || rig.replies().iter().any(|it| it.message.contains("I could not deliver `⏰ Tea`")));
}
