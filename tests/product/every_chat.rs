//! One scenario of conversation, approval, files, downtime and kills, which runs unchanged on every chat channel.

use serde_json::json;
use stand_ins::{Discord, Inbound, MediaKind, Slack, WhatsApp};
use whatsapp_rust::prelude::{MessageField, wa};

use crate::discord::{self, ADA};
use crate::rig::*;
use crate::slack;

const SETTINGS: &str = "agent.sandbox = false\nagent.footer = false";

/// The owner's private chat, as the owner uses it.
trait Chat {
    const PROGRAM: &str;
    /// Whether the service can tell a message that is sent again.
    const DROPS_REPEATS: bool = true;

    fn rig(&self) -> &Rig;
    fn say(&self, text: &str);
    fn send_file(&self, name: &str, bytes: &[u8], caption: &str);
    /// False while there is no prompt.
    fn allow(&self) -> bool;
    fn texts(&self) -> Vec<String>;
    fn files(&self) -> Vec<Vec<u8>>;
}

fn scenario<C: Chat>(chat: &C) {
    let rig = chat.rig();
    let shown = |text: &str| wait_until(text, || chat.texts().iter().any(|it| it.contains(text)));
    let ask = |number: u32| {
        rig.model.on(&format!("question {number}"), [Step::say(format!("answer {number}"))]);
        chat.say(&format!("question {number}"));
    };

    ask(1);
    shown("answer 1");

    rig.model.on("risky", [Step::tool("Bash", json!({ "command": "touch made" })), Step::say("approved and done")]);
    chat.say("risky");
    shown("touch made");
    assert!(!rig.workspace().join("made").exists());
    wait_until("the prompt", || chat.allow());
    shown("approved and done");
    assert!(rig.workspace().join("made").exists());

    rig.model.on("keep this", [Step::say("kept it")]);
    chat.send_file("notes.txt", b"there and back", "keep this");
    shown("kept it");
    let is_it = |entry: &ignore::DirEntry| entry.file_name().to_string_lossy().ends_with("notes.txt");
    let kept = ignore::WalkBuilder::new(&rig.home).standard_filters(false).build().flatten().find(is_it).unwrap();
    rig.tool("return it", "mcp__tinyclaw__send_file", json!({ "path": kept.path() }));
    chat.say("return it");
    wait_until("the file", || chat.files() == [b"there and back"]);
    ask(2);
    shown("answer 2");

    rig.ok(&["stop"]);
    (3..=5).for_each(ask);
    rig.ok(&["start"]);
    shown("answer 5");

    for (number, step) in [(6, "enqueued"), (7, "delivered")] {
        wait_until("an empty outgoing/", || rig.files("outgoing").is_empty());
        let has_crashed = rig.crash_at(C::PROGRAM, step);
        ask(number);
        wait_until(step, &has_crashed);
        shown(&format!("answer {number}"));
    }
    ask(8);
    shown("answer 8");

    let mut answers: Vec<u32> = chat.texts().iter().filter_map(|it| it.split_once("answer ")?.1.parse().ok()).collect();
    if !C::DROPS_REPEATS {
        answers.dedup();
    }
    assert_eq!(answers, Vec::from_iter(1..=8));
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM turns WHERE prompt LIKE 'question %'"), 8);
}

struct OnTelegram(Rig);

impl Chat for OnTelegram {
    const PROGRAM: &str = "telegram-client";
    const DROPS_REPEATS: bool = false;

    fn rig(&self) -> &Rig {
        &self.0
    }

    fn say(&self, text: &str) {
        self.0.telegram.say(OWNER, text);
    }

    fn send_file(&self, name: &str, bytes: &[u8], caption: &str) {
        let document = json!({ "file_id": self.0.telegram.add_file(bytes), "file_name": name });
        self.0.telegram.post(OWNER, OWNER, json!({ "document": document, "caption": caption }));
    }

    fn allow(&self) -> bool {
        let telegram = &self.0.telegram;
        telegram.buttons(OWNER).contains(&"Allow".into()).then(|| telegram.tap(OWNER, OWNER, "Allow")).is_some()
    }

    fn texts(&self) -> Vec<String> {
        let is_reply = |it: &stand_ins::Shown| !it.buttons.iter().any(|button| button.label.contains("Stop"));
        self.0.telegram.messages(OWNER).into_iter().filter(is_reply).map(|it| it.text).collect()
    }

    fn files(&self) -> Vec<Vec<u8>> {
        self.0.telegram.messages(OWNER).into_iter().filter_map(|it| Some(it.file?.bytes)).collect()
    }
}

#[test]
fn on_telegram() {
    scenario(&OnTelegram(Rig::claude(SETTINGS).with_telegram().started()));
}

struct OnWhatsApp(Rig);

impl Chat for OnWhatsApp {
    const PROGRAM: &str = "whatsapp-client";

    fn rig(&self) -> &Rig {
        &self.0
    }

    fn say(&self, text: &str) {
        self.0.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, text));
    }

    fn send_file(&self, name: &str, bytes: &[u8], caption: &str) {
        let media = self.0.whatsapp.media(MediaKind::Document, bytes);
        let document = wa::message::DocumentMessage {
            file_name: Some(name.into()),
            caption: Some(caption.into()),
            direct_path: Some(media.direct_path),
            media_key: Some(media.media_key),
            file_sha256: Some(media.file_sha256),
            file_enc_sha256: Some(media.file_enc_sha256),
            ..Default::default()
        };
        let message = wa::Message { document_message: MessageField::some(document), ..Default::default() };
        self.0.whatsapp.deliver(Inbound::new(WhatsApp::ACCOUNT, message));
    }

    fn allow(&self) -> bool {
        let is_asked =
            self.texts().iter().any(|it| it.contains("Reply with a number")) && self.0.files("outgoing").is_empty();
        is_asked.then(|| self.say("1")).is_some()
    }

    fn texts(&self) -> Vec<String> {
        crate::whatsapp::final_texts(&self.0).into_iter().filter(|it| !it.contains('⏳')).collect()
    }

    fn files(&self) -> Vec<Vec<u8>> {
        let sent = self.0.whatsapp.sent(WhatsApp::ACCOUNT);
        sent.iter().filter(|it| it.message.document_message.is_set()).map(|it| self.0.whatsapp.upload_of(it)).collect()
    }
}

#[test]
fn on_whatsapp() {
    let rig = Rig::claude(SETTINGS).started();
    rig.link_whatsapp();
    scenario(&OnWhatsApp(rig));
}

impl Chat for discord::Bot {
    const PROGRAM: &str = "discord-client";

    fn rig(&self) -> &Rig {
        &self.rig
    }

    fn say(&self, text: &str) {
        self.discord.say(ADA, text);
    }

    fn send_file(&self, name: &str, bytes: &[u8], caption: &str) {
        self.discord.post(
            ADA,
            self.chat(),
            json!({ "content": caption, "attachments": [self.discord.attachment(name, bytes)] }),
        );
    }

    fn allow(&self) -> bool {
        self.discord.tap(ADA, self.chat(), "Allow").is_some()
    }

    fn texts(&self) -> Vec<String> {
        discord::replies(&self.discord, self.chat()).iter().map(discord::content).collect()
    }

    fn files(&self) -> Vec<Vec<u8>> {
        let messages = self.discord.messages(self.chat());
        messages.iter().filter_map(|it| it["attachments"].get(0)).map(|file| self.discord.bytes_of(file)).collect()
    }
}

#[test]
fn on_discord() {
    let bot = discord::Bot::new(Rig::claude(SETTINGS)).started();
    scenario(&bot);
    assert_eq!(bot.discord.violations(), [""; 0]);
}

struct OnSlack(Rig);

impl Chat for OnSlack {
    const PROGRAM: &str = "slack-client";

    fn rig(&self) -> &Rig {
        &self.0
    }

    fn say(&self, text: &str) {
        self.0.slack.say(slack::ADA, slack::ADA, text);
    }

    fn send_file(&self, name: &str, bytes: &[u8], caption: &str) {
        let files = [self.0.slack.file(name, bytes)];
        self.0
            .slack
            .send(slack::ADA, json!({ "user": slack::ADA, "subtype": "file_share", "text": caption, "files": files }));
    }

    fn allow(&self) -> bool {
        let is_asked = self.0.slack.posts(slack::ADA).iter().any(|it| it.buttons.contains(&"Allow".into()));
        is_asked.then(|| self.0.slack.tap(slack::ADA, slack::ADA, "Allow")).is_some()
    }

    fn texts(&self) -> Vec<String> {
        let is_reply = |it: &stand_ins::SlackPost| !it.buttons.iter().any(|label| label.contains("Stop"));
        self.0.slack.posts(slack::ADA).into_iter().filter(is_reply).map(|it| it.text).collect()
    }

    fn files(&self) -> Vec<Vec<u8>> {
        self.0.slack.posts(slack::ADA).into_iter().flat_map(|it| it.files).map(|(_, bytes)| bytes).collect()
    }
}

#[test]
fn on_slack() {
    let rig = Rig::claude(SETTINGS).with_slack().started();
    wait_until("the connection", || rig.service("slack-client")["state"] == "running");
    scenario(&OnSlack(rig));
}

/// Gives the console's Channels page once it has `text` on it.
#[track_caller]
fn channels_page(rig: &Rig, text: &str) -> String {
    let console = rig.console();
    wait_for(text, || Some(console.get("/channels").body).filter(|page| page.contains(text)))
}

fn submit(rig: &Rig, path: &str, fields: &[(&str, &str)]) -> u16 {
    let (console, form) =
        (rig.console(), url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish());
    let key = format!("Bearer {}", console.key);
    let headers = [("authorization", key.as_str()), ("content-type", "application/x-www-form-urlencoded")];
    http("POST", &format!("{}{path}", console.origin), &headers, &form).status
}

/// Saves the settings in the console, with these lines added.
fn save_in_console(rig: &Rig, lines: &str) {
    let page = rig.console().get("/settings").body;
    let version = page.split(r#"name="version" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let text = format!("{}\n{lines}", rig.read("claw/config.toml"));
    assert_eq!(submit(rig, "/settings", &[("text", &text), ("version", version)]), 303);
}

/// Presses the button for pairing, and gives the code once the page shows it beside the link.
fn code_from_console(rig: &Rig, channel: &str, link: &str) -> String {
    wait_until("the connection", || rig.service(&format!("{channel}-client"))["state"] == "running");
    assert_eq!(submit(rig, "/channels", &[("verb", "pair"), ("id", channel)]), 303);
    let page = channels_page(rig, link);
    let invitation: serde_json::Value =
        serde_json::from_str(&rig.read(format!("claw/state/{channel}.invitation.json"))).unwrap();
    let code = invitation["code"].as_str().unwrap();
    has(page, code);
    code.to_owned()
}

#[test]
fn the_console_alone_connects_and_pairs_discord_and_slack() {
    let (rig, service) = (Rig::parrot(""), Discord::start());
    rig.set(&format!("discord.api_url = '{}'\nslack.api_url = '{}'", service.url(), rig.slack.url()));
    let rig = rig.started();
    has(channels_page(&rig, "socket_mode_enabled"), "discord.com/developers/applications");

    save_in_console(&rig, &format!("discord.token = '{}'", Discord::TOKEN));
    let code = code_from_console(&rig, "discord", &format!("client_id={}", Discord::BOT));
    service.say(ADA, &code);
    channels_page(&rig, &format!("discord:{ADA}"));
    service.say(ADA, "on Discord");
    wait_until("the turn", || rig.read("ran") == "on Discord\n");

    save_in_console(
        &rig,
        &format!("slack.bot_token = '{}'\nslack.app_token = '{}'", Slack::BOT_TOKEN, Slack::APP_TOKEN),
    );
    let code = code_from_console(&rig, "slack", "app_redirect?app=A0APP");
    rig.slack.say(slack::ADA, slack::ADA, &code);
    rig.slack.say(slack::ADA, slack::ADA, "on Slack");
    wait_until("the turn", || rig.read("ran") == "on Discord\non Slack\n");
    let pages = rig.console().get("/channels").body + &rig.console().get("/settings").body;
    [Discord::TOKEN, Slack::BOT_TOKEN, Slack::APP_TOKEN].iter().for_each(|token| lacks(&pages, token));
}
