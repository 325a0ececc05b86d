//! The WhatsApp client, with its real Noise and Signal layers, against a loopback server.

mod content;
mod service;

use serde_json::json;
use stand_ins::{Inbound, MediaKind, Sent, WhatsApp};
use whatsapp_rust::prelude::{MessageBuilderExt, MessageExt, MessageField, wa};

use crate::rig::*;

const SELF: &str = WhatsApp::ACCOUNT;
const FRIEND: &str = "15550111@s.whatsapp.net";
const SPARE_OWNER: &str = "491701234567@s.whatsapp.net";
const GROUP: &str = "120363000000000001@g.us";

/// Reads the last QR code that is drawn in half blocks on a screen, as a camera would.
fn decode(screen: &str) -> Option<String> {
    let screen = screen.replace("\x1b[38;5;16;48;5;231m", "");
    let lines: Vec<Vec<char>> = screen.lines().map(|line| line.chars().collect()).collect();
    let is_dark = |x: usize, y: usize| {
        let cell = lines.get(y / 2).and_then(|line| line.get(x)).copied();
        cell == Some('█') || cell == Some(if y.is_multiple_of(2) { '▀' } else { '▄' })
    };
    let shade = |x: usize, y: usize| if is_dark(x / 4, y / 4) { 0 } else { 255 };
    let mut image = rqrr::PreparedImage::prepare_from_greyscale(100 * 4, (lines.len() * 2 + 4) * 4, shade);
    Some(image.detect_grids().last()?.decode().ok()?.1)
}

fn linked(rig: Rig) -> Rig {
    link(&rig);
    rig
}

fn link(rig: &Rig) {
    let terminal = rig.terminal(&["pair", "whatsapp"]);
    rig.whatsapp.scan(&decode(&terminal.shows("Link a device")).unwrap());
    terminal.shows("WhatsApp is linked to +15550100");
}

/// What the owner's chat shows in the end: a message that is sent again under its id shows once.
pub fn final_texts(rig: &Rig) -> Vec<String> {
    let mut ids = std::collections::HashSet::new();
    let sent = rig.whatsapp.sent(WhatsApp::ACCOUNT).into_iter().filter(|sent| ids.insert(sent.id.clone()));
    let edited = |sent: &Sent| {
        Some(sent.message.protocol_message.as_option()?.edited_message.as_option()?.text_content()?.to_owned())
    };
    sent.map(|sent| edited(&sent).unwrap_or_else(|| words(&sent).to_owned())).collect()
}

fn words(sent: &Sent) -> &str {
    sent.message.text_content().or(sent.message.get_caption()).unwrap_or_default()
}

fn with_context(text: &str, context: wa::ContextInfo) -> wa::Message {
    let mut message = wa::Message::text(text);
    message.set_context_info(context);
    message
}

pub fn quoting(text: &str, earlier: &Sent) -> wa::Message {
    let (stanza_id, quoted_message) = (Some(earlier.id.clone()), MessageField::some(earlier.message.clone()));
    with_context(
        text,
        wa::ContextInfo { stanza_id, quoted_message, participant: Some(SELF.into()), ..Default::default() },
    )
}

impl Rig {
    #[track_caller]
    fn sent(&self, chat: &str, text: &str) -> Sent {
        wait_for(&format!("{text:?} in {chat}"), || {
            self.whatsapp.sent(chat).into_iter().find(|it| it.accepted && words(it).contains(text))
        })
    }

    fn note_to_self(&self, text: &str) -> String {
        self.whatsapp.deliver(Inbound::text(SELF, text))
    }

    #[track_caller]
    fn self_echo(&self, text: &str) -> Sent {
        self.note_to_self(text);
        self.sent(SELF, text)
    }

    #[track_caller]
    fn whatsapp_is(&self, state: &str) -> String {
        let is_it = |service: &serde_json::Value| service["state"] == state;
        wait_for(state, || Some(self.service("whatsapp-client")).filter(is_it))["detail"].to_string()
    }
}

#[test]
fn the_first_start_offers_a_code_that_is_redrawn_and_the_link_survives_a_power_cut() {
    let rig = Rig::parrot("");
    let terminal = rig.terminal(&["start"]);
    for question in ["Your time zone", "holds your projects", "For Telegram"] {
        terminal.shows(question);
        terminal.press(&["Enter"]);
    }
    has(terminal.shows("Link WhatsApp now?"), "unofficial client");
    terminal.press(&["y", "Enter"]);
    let first = decode(&terminal.shows("Link a device")).unwrap();
    rig.whatsapp.offer_new_codes();
    let second = wait_for("another code", || decode(&terminal.shows("Link a device")).filter(|code| *code != first));
    let pane = rig
        .command("tmux")
        .current_dir(rig.home.join("state"))
        .args(["-S", "tmux.sock", "capture-pane", "-p", "-S", "-40"])
        .output();
    assert!(decode(&String::from_utf8(pane.unwrap().stdout).unwrap()).is_some());
    rig.whatsapp.scan(&second);
    terminal.shows("when this computer starts?");
    terminal.press(&["Enter"]);
    terminal.shows("exit code 0");
    drop(terminal);

    rig.kill_all();
    rig.note_to_self("while it was down");
    rig.terminal(&["start"]).shows("exit code 0");
    assert_eq!(words(&rig.sent(SELF, "down")), "🤖 while it was down");
    wait_until("the phone's notifications", || rig.whatsapp.presences().last().is_some_and(|it| it == "unavailable"));
    let mode = std::os::unix::fs::MetadataExt::mode(&rig.home.join("whatsapp-session").metadata().unwrap());
    assert_eq!(mode & 0o777, 0o700);
    has(rig.ok(&["pair", "whatsapp", "--phone", "+15550100"]), "is linked");
}

#[test]
fn a_phone_number_gets_a_code_to_type() {
    let rig = Rig::parrot("");
    rig.terminal(&["pair", "whatsapp", "--phone", "+49 170 1234567"]).shows("Link with phone number instead");
    assert_eq!(rig.whatsapp.pair_code_requests(), ["491701234567"]);
}

#[test]
fn whatsapp_telegram_and_send_share_one_conversation() {
    let rig = linked(Rig::claude("").with_telegram());
    rig.self_echo("apricot");
    rig.echo("banana");
    rig.send("cherry");
    ["apricot", "banana"].iter().for_each(|word| has(rig.model.last(), word));
}

#[test]
fn friends_strangers_and_its_own_words_are_never_a_prompt() {
    let rig = linked(Rig::parrot(""));
    let (whatsapp, photo) = (&rig.whatsapp, image(&rig, "secret-photo"));
    whatsapp.deliver(Inbound::text(FRIEND, "secret-from-friend"));
    whatsapp.deliver(Inbound::new(FRIEND, photo));
    whatsapp.deliver(Inbound::text(SELF, "secret-to-friend").to(FRIEND));
    whatsapp.deliver(Inbound::text(SELF, "secret-status").as_status());
    whatsapp.deliver(Inbound::text("15550100@lid", "secret-look-alike"));
    rig.note_to_self("🤖 another assistant");
    whatsapp.deliver(Inbound::text(SELF, "by LID").to(WhatsApp::ACCOUNT_LID));
    rig.sent(SELF, "by LID");
    wait_until("every acknowledgement", || whatsapp.pending() == 0);
    assert_eq!((rig.read("ran"), whatsapp.downloads()), ("by LID\n".into(), 0));
    assert!(whatsapp.stanzas_to(FRIEND).iter().all(|stanza| stanza == "receipt:inactive"));
    wait_until("no trace of their text", || {
        rig.command("grep").args(["-rq", "secret-"]).arg(&rig.home).status().unwrap().code() == Some(1)
    });
    has(rig.ok(&["user", "list"]), "stranger whatsapp:15550111");
}

#[test]
fn a_listed_person_is_recognised_by_phone_number_or_by_lid() {
    let rig = linked(Rig::parrot("whatsapp.owner = '+49 170 1234567'"));
    rig.whatsapp.deliver(Inbound::text("200000000000001@lid", "first").with_phone(SPARE_OWNER));
    rig.whatsapp.deliver(Inbound::text("200000000000001@lid", "!approve auto"));
    rig.sent(SPARE_OWNER, "*auto*");
    rig.ok(&["user", "add", "200000000000002@lid"]);
    rig.whatsapp.deliver(Inbound::text("200000000000002@lid", "/approve auto"));
    rig.sent("200000000000002@lid", "Only the owner");
}

#[test]
fn in_a_listed_group_it_answers_allowed_people_who_address_it() {
    let rig = linked(Rig::parrot(&format!("whatsapp.groups = ['{GROUP}']\nwhatsapp.guests = ['{FRIEND}']")));
    let (whatsapp, stranger) = (&rig.whatsapp, "15550122@s.whatsapp.net");
    whatsapp.group(GROUP, &[FRIEND, stranger]);
    let mention = |text: &str| {
        with_context(
            &format!("@15550100 {text}"),
            wa::ContextInfo { mentioned_jid: vec![SELF.into()], ..Default::default() },
        )
    };
    whatsapp.deliver(Inbound::text(FRIEND, "just talk").in_group(GROUP));
    whatsapp.deliver(Inbound::text(SELF, "the owner's talk").in_group(GROUP));
    whatsapp.deliver(Inbound::new(stranger, mention("a stranger")).in_group(GROUP));
    whatsapp.deliver(Inbound::new(FRIEND, mention("mentioned")).in_group(GROUP));
    whatsapp.deliver(Inbound::new(SELF, quoting("and why?", &rig.sent(GROUP, "mentioned"))).in_group(GROUP));
    rig.sent(GROUP, "and why?");
    assert_eq!(rig.read("ran"), "mentioned\n[In reply to your message:]\n");
    assert_eq!(rig.query::<String>("SELECT group_concat(lane) FROM conversations"), format!("guests/whatsapp-{GROUP}"));
}

fn image(rig: &Rig, caption: &str) -> wa::Message {
    let media = rig.whatsapp.media(MediaKind::Image, crate::telegram::PNG);
    let image = wa::message::ImageMessage {
        caption: Some(caption.into()),
        direct_path: Some(media.direct_path),
        media_key: Some(media.media_key),
        file_sha256: Some(media.file_sha256),
        file_enc_sha256: Some(media.file_enc_sha256),
        file_length: Some(media.file_length),
        ..Default::default()
    };
    wa::Message { image_message: MessageField::some(image), ..Default::default() }
}

#[test]
fn files_come_in_through_their_wrappers_and_within_limits() {
    let rig = linked(Rig::parrot(""));
    let wrapped =
        |message| MessageField::some(wa::message::FutureProofMessage { message: MessageField::some(message) });
    let view_once = wa::Message { view_once_message_v2: wrapped(image(&rig, "look once")), ..Default::default() };
    rig.whatsapp
        .deliver(Inbound::new(SELF, wa::Message { ephemeral_message: wrapped(view_once), ..Default::default() }));
    rig.sent(SELF, "look once");
    let saved = rig.workspace().join("files").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read(saved).unwrap(), crate::telegram::PNG);

    macro_rules! file {
        ($field:ident, $message:ident, $kind:ident $(, $more:ident: $value:expr)*) => {{
            let media = rig.whatsapp.media(MediaKind::$kind, b"content");
            let mut file = wa::message::$message::default();
            (file.direct_path, file.media_key) = (Some(media.direct_path), Some(media.media_key));
            (file.file_sha256, file.file_enc_sha256) = (Some(media.file_sha256), Some(media.file_enc_sha256));
            $(file.$more = Some($value);)*
            wa::Message { $field: MessageField::some(file), ..Default::default() }
        }};
    }
    for (message, expected) in [
        (file!(audio_message, AudioMessage, Audio, ptt: true), "-voice.ogg"),
        (file!(video_message, VideoMessage, Video), "-video.mp4"),
        (file!(document_message, DocumentMessage, Document, file_name: "../a b.txt".into()), "-a b.txt"),
        (file!(video_message, VideoMessage, Video, file_length: 1 << 30), "too big"),
        (file!(video_message, VideoMessage, Video, direct_path: "0/elsewhere".into()), "download from WhatsApp failed"),
    ] {
        rig.whatsapp.deliver(Inbound::new(SELF, message));
        rig.sent(SELF, expected);
    }
    assert_eq!(rig.whatsapp.downloads(), 4);
}

#[test]
fn files_go_out_long_replies_are_split_and_a_chats_timer_is_kept() {
    let rig = linked(Rig::parrot(""));
    let disappearing =
        with_context(&"word ".repeat(1000), wa::ContextInfo { expiration: Some(86_400), ..Default::default() });
    rig.whatsapp.deliver(Inbound::new(SELF, disappearing));
    let parts = || rig.whatsapp.sent(SELF).into_iter().filter(|it| words(it).contains("word")).collect::<Vec<_>>();
    wait_until("two parts", || parts().len() == 2);
    assert_eq!(parts().iter().map(|it| words(it).matches("word").count()).sum::<usize>(), 1000);
    assert_eq!(parts()[0].message.get_ephemeral_expiration(), Some(86_400));

    rig.note_to_self("/export");
    has(String::from_utf8(rig.whatsapp.upload_of(&rig.sent(SELF, "#1"))).unwrap(), "## Assistant");
    std::fs::write(rig.root.join("dot.png"), crate::telegram::PNG).unwrap();
    let photo =
        json!({ "channel": "whatsapp", "chatId": SELF, "message": "a photo", "files": [rig.root.join("dot.png")] });
    rig.write(rig.folder("outgoing").join("whatsapp_photo.json"), &photo.to_string());
    let sent = rig.sent(SELF, "a photo");
    assert!(sent.message.image_message.is_set() && sent.opens_on_a_phone());
    assert_eq!(infer::get(&rig.whatsapp.upload_of(&sent)).unwrap().mime_type(), "image/jpeg");
}

#[test]
fn a_long_turn_shows_typing_a_reaction_and_one_sparing_note() {
    let rig = linked(Rig::parrot(""));
    rig.note_to_self("block");
    rig.sent(SELF, "Working");
    assert!(rig.whatsapp.stanzas_to(SELF).contains(&"chatstate:composing".into()));
    assert!(rig.whatsapp.sent(SELF).iter().any(|it| it.message.reaction_message.is_set()));
    rig.unblock();
    wait_until("the note to be taken back", || {
        rig.whatsapp.sent(SELF).iter().any(|it| it.message.protocol_message.is_set())
    });
}

#[test]
fn a_number_approves_but_not_once_the_talk_has_moved_on() {
    let rig = linked(Rig::claude("agent.sandbox = false"));
    ["one", "two"].iter().for_each(|name| rig.bash(&format!("make {name}"), &format!("touch {name}")));
    let asked = |name: &str| {
        rig.note_to_self(&format!("make {name}"));
        let prompt = rig.sent(SELF, &format!("touch {name}"));
        wait_until("the prompt on record", || rig.read("claw/state/whatsapp.ledger.json").contains(&prompt.id));
        prompt
    };
    has(words(&asked("one")), "1. Allow\n2. Always allow\n3. Deny");
    rig.note_to_self("1");
    wait_until("the first file", || rig.workspace().join("one").exists());

    let prompt = asked("two");
    ["/eggs how many?", "1", "/status"].iter().for_each(|text| drop(rig.note_to_self(text)));
    rig.sent(SELF, "Waiting for an answer to a request, 2 messages waiting");
    rig.whatsapp.deliver(Inbound::new(SELF, quoting("3", &prompt)));
    rig.sent(SELF, "Denied");
    assert!(!rig.workspace().join("two").exists());
}

#[test]
fn a_voice_note_counts_as_typed_but_approves_nothing() {
    let rig = Rig::claude("agent.sandbox = false");
    let (_speech, rig) = (rig.speech_service(), linked(rig));
    let say = |words: &str, prompt: Option<&Sent>| {
        let media = rig.whatsapp.media(MediaKind::Audio, words.as_bytes());
        let context = wa::ContextInfo { stanza_id: prompt.map(|it| it.id.clone()), ..Default::default() };
        let note = wa::message::AudioMessage {
            ptt: Some(true),
            direct_path: Some(media.direct_path),
            media_key: Some(media.media_key),
            file_sha256: Some(media.file_sha256),
            file_enc_sha256: Some(media.file_enc_sha256),
            context_info: MessageField::some(context),
            ..Default::default()
        };
        let message = wa::Message { audio_message: MessageField::some(note), ..Default::default() };
        rig.whatsapp.deliver(Inbound::new(SELF, message));
        rig.sent(SELF, &format!("🎤 {words}"));
    };
    rig.bash("risky", "touch made");
    say("risky", None);
    let prompt = rig.sent(SELF, "touch made");
    wait_until("the prompt on record", || rig.read("claw/state/whatsapp.ledger.json").contains(&prompt.id));
    say("1", None);
    say("yes", Some(&prompt));
    rig.sent(SELF, "choose Allow on the request itself");
    rig.note_to_self("/status");
    rig.sent(SELF, "Waiting for an answer to a request, 1 message waiting");
    assert!(!rig.workspace().join("made").exists());
}

#[test]
fn a_kill_before_the_acknowledgement_loses_and_repeats_nothing() {
    let rig = linked(Rig::parrot(""));
    for step in ["drafted", "enqueued"] {
        wait_until("a quiet moment", || rig.whatsapp.pending() == 0 && rig.files("outgoing").is_empty());
        let crashed = rig.crash_at("whatsapp-client", step);
        rig.self_echo(step);
        assert!(crashed());
    }
    let id = rig.note_to_self("once");
    rig.whatsapp.deliver(Inbound::text(SELF, "once").with_id(&id));
    rig.whatsapp.disconnect();
    rig.self_echo("after a reconnect");
    assert_eq!(rig.read("ran"), "drafted\nenqueued\nonce\nafter a reconnect\n");
}

#[test]
fn a_reply_leaves_the_queue_only_on_a_clean_ack_and_keeps_its_id() {
    let rig = linked(Rig::parrot(""));
    rig.whatsapp.swallow_sends(1);
    rig.note_to_self("/why");
    let unacknowledged = wait_for("the first try", || rig.whatsapp.sent(SELF).pop());
    assert_eq!(rig.files("outgoing").len(), 1);
    kill(rig.pid("whatsapp-client"));
    assert_eq!(rig.sent(SELF, "No message").id, unacknowledged.id);

    rig.whatsapp.reject_sends(1, 463);
    rig.note_to_self("/queue");
    wait_until("the failure", || rig.status()["queue"]["failed"] == 1);
    has(rig.ok(&["queue", "list"]), "(error 463)");
}

#[test]
fn a_logout_is_named_and_told_once_and_linking_again_just_works() {
    let rig = linked(Rig::parrot("").with_telegram());
    rig.telegram.open_chat(OWNER);
    rig.whatsapp.log_out();
    has(rig.whatsapp_is("logged-out"), "tinyclaw pair whatsapp");
    rig.shown(OWNER, "logged this device out");
    let connections = rig.whatsapp.connections();
    rig.ok(&["restart"]);
    rig.whatsapp_is("logged-out");
    rig.echo("hello");
    assert_eq!((rig.telegram.messages(OWNER).len(), rig.whatsapp.connections()), (2, connections));
    link(&rig);
    rig.self_echo("back again");
    rig.ok(&["status"]);
}

#[test]
fn replaced_banned_and_outdated_are_named_and_never_a_restart_loop() {
    let rig = linked(Rig::parrot(""));
    let pid = rig.pid("whatsapp-client");
    rig.whatsapp.replace();
    has(rig.whatsapp_is("replaced"), "tinyclaw restart");
    has(String::from_utf8(rig.run(&["send", "hello"]).stderr).unwrap(), "taken over");
    assert_eq!((rig.pid("whatsapp-client"), rig.run(&["status"]).status.code()), (pid, Some(1)));
    for (code, state) in [(402, "banned"), (405, "outdated")] {
        rig.whatsapp.refuse_logins(Some(code));
        rig.ok(&["restart"]);
        rig.whatsapp_is(state);
    }
    rig.whatsapp.refuse_logins(None);
    rig.ok(&["restart"]);
    rig.self_echo("still linked");
}

#[test]
fn a_message_of_the_owners_that_cannot_be_decrypted_is_asked_for_again() {
    let rig = linked(Rig::parrot("").started());
    rig.self_echo("one");
    rig.whatsapp.deliver(Inbound::text(SELF, "two").garbled());
    rig.sent(SELF, "two");
    assert_eq!(rig.read("ran"), "one\ntwo\n");
    has(rig.ok(&["logs", "whatsapp"]), "asked for again");
}
