//! The Discord client, against a stand-in that refuses what Discord refuses.

use serde_json::{Value, json};
use stand_ins::Discord;

use crate::rig::*;

pub const ADA: u64 = 700_000_000_000_000_042;
const FRIEND: u64 = 700_000_000_000_000_043;
const OUTSIDER: u64 = 700_000_000_000_000_777;

/// A TinyClaw with its bot.
pub struct Bot {
    pub rig: Rig,
    pub discord: Discord,
}

pub fn connect(rig: &Rig, discord: &Discord) {
    let (token, url) = (Discord::TOKEN, discord.url());
    rig.set(&format!("discord.token = '{token}'\ndiscord.api_url = '{url}'\ndiscord.owner = ['{ADA}']"));
}

/// The bot's messages, without previews.
pub fn replies(discord: &Discord, channel: u64) -> Vec<Value> {
    discord.messages(channel).into_iter().filter(|it| !it["components"].to_string().contains("stop:")).collect()
}

pub fn content(message: &Value) -> String {
    message["content"].as_str().unwrap().to_owned()
}

fn mention(text: &str) -> Value {
    json!({ "content": format!("<@{}> {text}", Discord::BOT) })
}

impl Bot {
    pub fn new(rig: Rig) -> Self {
        let discord = Discord::start();
        connect(&rig, &discord);
        Self { rig, discord }
    }

    pub fn started(self) -> Self {
        self.rig.ok(&["start"]);
        self.is("running");
        self
    }

    fn parrot() -> Self {
        Self::new(Rig::parrot("")).started()
    }

    /// With a listed channel of a server.
    fn in_server(rig: Rig) -> (Self, u64) {
        let bot = Self::new(rig);
        let group = bot.discord.channel(None);
        bot.rig.set(&format!("discord.groups = ['{group}']"));
        (bot, group)
    }

    /// Waits for a state of the client, and gives its detail.
    #[track_caller]
    fn is(&self, state: &str) -> String {
        wait_for(state, || Some(self.rig.service("discord-client")).filter(|it| it["state"] == state))["detail"]
            .to_string()
    }

    pub fn chat(&self) -> u64 {
        self.discord.private(ADA)
    }

    #[track_caller]
    fn shown(&self, channel: u64, text: &str) -> Value {
        wait_for(text, || replies(&self.discord, channel).into_iter().find(|it| content(it).contains(text)))
    }

    #[track_caller]
    fn echo(&self, text: &str) -> Value {
        self.discord.say(ADA, text);
        self.shown(self.chat(), text)
    }

    fn texts(&self, channel: u64) -> Vec<String> {
        replies(&self.discord, channel).iter().map(content).collect()
    }

    fn lane_of(&self, prompt: &str) -> String {
        self.rig.query(&format!(
            "SELECT lane FROM turns JOIN conversations c ON c.id = conversation WHERE prompt LIKE '%{prompt}'"
        ))
    }
}

/// A TinyClaw that has no token yet.
fn unconnected() -> Bot {
    let (rig, discord) = (Rig::parrot(""), Discord::start());
    rig.set(&format!("discord.api_url = '{}'", discord.url()));
    Bot { rig, discord }
}

#[test]
fn setup_saves_only_a_token_that_works_and_gives_a_link_with_the_least_permissions() {
    let Bot { rig, discord: _discord } = unconnected();
    let setup = |token: &str| {
        let done = rig.run_with(&["setup", "--discord-token-file", "-"], token.as_bytes());
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    };
    has(setup("nonsense"), "is not a bot token");
    has(setup(&format!("{}-revoked", Discord::TOKEN)), "does not accept the token");
    lacks(rig.read("claw/config.toml"), "token");
    let printed = setup(Discord::TOKEN);
    has(&printed, &format!("client_id={}&scope=bot+applications.commands&permissions=274878008384", Discord::BOT));
    lacks(printed, Discord::TOKEN);
    has(rig.read("claw/config.toml"), Discord::TOKEN);
}

#[test]
fn pairing_asks_for_the_token_and_a_code_sent_in_private_makes_the_owner() {
    let bot = unconnected();
    let terminal = bot.rig.terminal(&["pair", "discord"]);
    terminal.shows("Reset Token");
    terminal.press(&[Discord::TOKEN, "Enter"]);
    let screen = terminal.shows("can use this computer");
    has(&screen, &format!("client_id={}", Discord::BOT));
    lacks(&screen, Discord::TOKEN);
    let invitation: Value = serde_json::from_str(&bot.rig.read("claw/state/discord.invitation.json")).unwrap();
    let code = invitation["code"].as_str().unwrap();
    has(screen, code);
    bot.discord.say(ADA, "before");
    bot.discord.say(ADA, code);
    bot.discord.say(OUTSIDER, code);
    bot.shown(bot.chat(), "Paired");
    terminal.shows("exit code 0");
    bot.echo("first");
    bot.rig.ok(&["restart"]);
    bot.echo("second");
    assert_eq!(bot.rig.read("ran"), "first\nsecond\n");
    assert!(bot.texts(bot.discord.private(OUTSIDER)).is_empty());
}

#[test]
fn only_listed_people_are_answered_and_in_a_server_only_when_addressed() {
    let (bot, group) = Bot::in_server(Rig::parrot(&format!("discord.guests = ['{FRIEND}']")));
    bot.discord.allow_content();
    let (bot, other_bot) = (bot.started(), json!({ "id": ADA.to_string(), "username": "robot", "bot": true }));
    let (discord, unlisted, thread) = (&bot.discord, bot.discord.channel(None), bot.discord.channel(Some(group)));
    discord.say(OUTSIDER, "ignored");
    discord.post(OUTSIDER, group, mention("ignored"));
    discord.post(ADA, unlisted, mention("ignored"));
    discord.post(ADA, group, json!({ "content": "ignored" }));
    discord.post(ADA, bot.chat(), json!({ "content": "ignored", "author": other_bot }));
    discord.post(ADA, bot.chat(), json!({ "content": "ignored", "type": 6 }));
    discord.post(ADA, group, mention("in the channel"));
    discord.post(FRIEND, thread, mention("in the thread"));
    discord.say(FRIEND, "as a guest");
    let own = discord.say(ADA, "in private");
    for (channel, words, lane) in [
        (group, "in the channel", format!("guests/discord-{group}")),
        (thread, "in the thread", format!("guests/discord-{group}-{thread}")),
        (discord.private(FRIEND), "as a guest", format!("guests/discord-{FRIEND}")),
        (bot.chat(), "in private", "main".into()),
    ] {
        bot.shown(channel, words);
        assert_eq!(bot.lane_of(words), lane);
    }
    discord.post(ADA, group, json!({ "content": "!help" }));
    bot.shown(group, "/status");
    assert_eq!(wait_for("the reaction", || discord.reaction(own)), "👀");
    assert_eq!(bot.rig.query::<u32>("SELECT count(*) FROM turns WHERE prompt LIKE '%ignored%'"), 0);
    has(bot.rig.ok(&["user", "list"]), &format!("#{unlisted}"));
    assert!(bot.texts(unlisted).is_empty() && bot.texts(discord.private(OUTSIDER)).is_empty());
}

#[test]
fn what_was_written_meanwhile_is_found_in_channels_and_threads_but_nothing_from_before_the_first_start() {
    let (bot, group) = Bot::in_server(Rig::parrot(""));
    let (discord, old_thread) = (&bot.discord, bot.discord.channel(Some(group)));
    discord.say(ADA, "ancient");
    discord.post(ADA, old_thread, mention("ancient"));
    bot.rig.ok(&["start"]);
    bot.echo("live");
    bot.rig.ok(&["stop"]);
    for number in 0..250 {
        discord.post(
            ADA,
            group,
            if number % 100 == 20 { mention(&format!("page {number}")) } else { json!({ "content": "talk" }) },
        );
    }
    let archived = discord.channel(Some(group));
    discord.post(ADA, archived, mention("archived since"));
    discord.archive(archived);
    discord.post(ADA, old_thread, mention("revived"));
    bot.rig.ok(&["start"]);
    bot.shown(group, "page 220");
    bot.shown(archived, "archived since");
    bot.shown(old_thread, "revived");
    let pages: Vec<_> = bot.texts(group).iter().map(|text| text.rsplit("page ").next().unwrap().to_owned()).collect();
    assert_eq!(pages, ["20", "120", "220"]);
    assert_eq!(bot.rig.query::<u32>("SELECT count(*) FROM turns"), 6);
}

#[test]
fn a_message_from_a_week_of_downtime_runs_only_once_the_owner_agrees() {
    let bot = Bot::new(Rig::parrot(""));
    let marks = json!({ ADA.to_string(): { "since": 0, "read_to": 0, "threads": {} } });
    let marks = json!({ "version": 1, "account": Discord::BOT.to_string(), "chats": marks });
    bot.rig.write("claw/state/discord.marks.json", &marks.to_string());
    // An id holds the milliseconds of its time, above 22 other bits.
    let a_week_ago = bot.chat() - ((7 * 86_400_000) << 22);
    bot.discord.post(ADA, bot.chat(), json!({ "id": a_week_ago.to_string(), "content": "stale" }));
    let bot = bot.started();
    bot.echo("fresh");
    assert_eq!(bot.rig.read("ran"), "fresh\n");
    bot.discord.say(ADA, "!queue run");
    wait_until("the old message", || bot.rig.read("ran").lines().count() == 2);
}

#[test]
fn a_broken_socket_resumes_and_a_lost_session_reads_the_history() {
    let bot = Bot::parrot();
    for (code, identifies) in [(4000, 1), (4009, 2)] {
        bot.discord.close(code);
        bot.echo(&format!("after {code}"));
        assert_eq!(bot.discord.identifies(), identifies);
    }
    assert_eq!(bot.texts(bot.chat()), ["after 4000", "after 4009"]);
}

#[test]
fn a_kill_in_the_middle_of_a_send_repeats_nothing_however_long_it_lasts() {
    let bot = Bot::parrot();
    bot.echo("same");
    bot.discord.hang_after_next_message();
    bot.discord.say(ADA, "same");
    wait_until("the second reply", || bot.texts(bot.chat()).len() == 2);
    bot.discord.let_time_pass();
    kill(bot.rig.pid("discord-client"));
    bot.echo("next");
    assert_eq!(bot.texts(bot.chat()), ["same", "same", "next"]);
}

#[test]
fn replies_fit_keep_the_rates_ping_nobody_and_unfurl_nothing() {
    let bot = Bot::parrot();
    bot.discord.enforce_rates();
    let long = format!("@everyone https://example.com/a_b\n\n```rust\n{}```", "let a_b = 1;\n".repeat(200));
    for (index, text) in ["a", "b", "c", "d", "e", "f", "g", &long].into_iter().enumerate() {
        let reply = json!({ "channel": "discord", "chatId": ADA.to_string(), "message": text });
        bot.rig.write(bot.rig.folder("outgoing").join(format!("discord_{index}.json")), &reply.to_string());
    }
    wait_until("an empty outgoing/", || bot.rig.files("outgoing").is_empty());
    let texts = bot.texts(bot.chat());
    assert_eq!(texts.concat().matches("let a_b = 1;").count(), 200);
    assert!(texts.iter().all(|text| text.matches("```").count() % 2 == 0));
    has(texts.concat(), "@everyone https://example.com/a_b");
    for message in bot.discord.messages(bot.chat()) {
        assert!(message["mention_everyone"] == false && message["flags"].as_u64().unwrap() & 4 != 0);
    }
    assert_eq!(bot.discord.violations(), [""; 0]);
}

#[test]
fn slash_commands_stop_quotes_forwards_and_edits_work() {
    let bot = Bot::parrot();
    let (discord, chat) = (&bot.discord, bot.chat());
    let command = wait_for("the commands", || discord.slash(ADA, chat, "help", ""));
    bot.shown(chat, "/status");
    wait_until("the acknowledgement", || discord.is_acknowledged(command));

    let earlier = bot.echo("the earlier words");
    discord.post(ADA, chat, json!({ "content": "and so?", "type": 19, "referenced_message": earlier }));
    has(content(&bot.shown(chat, "and so?")), "the earlier words");

    let forwarded = json!({ "content": "!stop all", "attachments": [discord.attachment("passed-on.txt", b"theirs")] });
    discord.post(ADA, chat, json!({ "message_snapshots": [{ "message": forwarded }] }));
    let answer = content(&bot.shown(chat, "!stop all"));
    ["somebody else's words", "passed-on.txt]"].iter().for_each(|part| has(&answer, part));

    discord.say(ADA, "block");
    let waiting = discord.say(ADA, "tpyo");
    discord.edit(chat, waiting, "mended");
    let press = wait_for("the preview", || discord.tap(ADA, chat, "Stop"));
    bot.shown(chat, "mended");
    wait_until("the preview to go", || {
        discord.is_acknowledged(press) && discord.messages(chat) == replies(discord, chat)
    });
    lacks(bot.rig.read("ran"), "tpyo");
    assert_eq!(discord.violations(), [""; 0]);
}

#[test]
fn a_link_to_a_file_is_renewed_and_one_that_leads_elsewhere_is_not_followed() {
    let bot = Bot::parrot();
    let mut file = bot.discord.attachment("late.txt", b"still here");
    bot.discord.let_time_pass();
    bot.discord.post(ADA, bot.chat(), json!({ "content": "read it", "attachments": [file] }));
    bot.shown(bot.chat(), "late.txt");
    file["url"] = bot.discord.url().replace("127.0.0.1", "localhost").into();
    bot.discord.post(ADA, bot.chat(), json!({ "attachments": [file] }));
    bot.shown(bot.chat(), "not on Discord's servers");
    assert_eq!(bot.discord.violations(), [""; 0]);
}

#[test]
fn each_failure_has_a_state_with_its_cure() {
    let bot = Bot::parrot();
    bot.discord.block_bot(ADA, true);
    bot.discord.say(ADA, "unanswerable");
    has(bot.is("degraded"), "must share a server");
    bot.discord.block_bot(ADA, false);
    bot.echo("again");
    bot.is("running");
    bot.discord.post(Discord::BOT, bot.chat(), json!({ "content": "from a rival" }));
    has(bot.is("degraded"), "Another program");
    bot.discord.close(4014);
    has(bot.is("missing intent"), "Message Content");
    bot.rig.set(&format!("discord.token = '{}-revoked'", Discord::TOKEN));
    has(bot.is("bad token"), "Reset Token");
    bot.discord.say(ADA, "meanwhile");
    connect(&bot.rig, &bot.discord);
    bot.shown(bot.chat(), "meanwhile");
    lacks(bot.rig.ok(&["logs", "-n", "200"]), Discord::TOKEN);
}

#[test]
fn sessions_are_counted_across_restarts() {
    let bot = Bot::parrot();
    let path = bot.rig.home.join("state/discord.identifies.json");
    let mut count: Value = serde_json::from_str(&bot.rig.read(&path)).unwrap();
    count["paid_off_at"] = (count["paid_off_at"].as_i64().unwrap() + 199 * 120_000).into();
    bot.rig.write(&path, &count.to_string());
    kill(bot.rig.pid("discord-client"));
    has(bot.is("degraded"), "connected so often");
    assert_eq!(bot.discord.identifies(), 1);
}

#[test]
fn a_proxy_carries_the_socket_too() {
    // The stand-in serves as the proxy, and nothing answers at the address itself.
    let (bot, deaf) = (Bot::new(Rig::parrot("")), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    bot.rig.set(&format!(
        "discord.proxy = '{}'\ndiscord.api_url = 'http://{}'",
        bot.discord.url(),
        deaf.local_addr().unwrap()
    ));
    bot.started().echo("by proxy");
}

#[cfg(feature = "local-speech")]
#[test]
fn a_voice_note_is_understood_and_answered_with_one() {
    let bot = Bot::new(Rig::parrot("voice.speak = 'reply'"));
    let (_speech, bot) = (bot.rig.speech_service(), bot.started());
    let note = bot.discord.attachment("voice-message.ogg", b"What is the weather like?");
    bot.discord.post(ADA, bot.chat(), json!({ "flags": 1 << 13, "attachments": [note] }));
    let is_spoken = |message: &Value| message["flags"].as_u64().unwrap() & 1 << 13 != 0;
    let spoken = wait_for("a voice note", || bot.discord.messages(bot.chat()).into_iter().find(is_spoken));
    assert!(bot.discord.bytes_of(&spoken["attachments"][0]).starts_with(b"OggS"));
    has(bot.rig.read("ran"), "What is the weather like?");
}
