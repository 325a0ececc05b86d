//! What people send, and the files that they get.

use wa::message as kinds;

use super::*;

fn some(text: &str) -> Option<String> {
    Some(text.into())
}

macro_rules! message {
    ($field:ident: $kind:ident { $($name:ident: $value:expr),* }) => {{
        #[allow(clippy::needless_update)]
        let content = kinds::$kind { $($name: $value,)* ..Default::default() };
        wa::Message { $field: MessageField::some(content), ..Default::default() }
    }};
}

#[test]
fn files_go_out_with_their_names_and_a_type_that_phones_open() {
    let rig = linked(Rig::parrot(""));
    let damaged = &crate::telegram::PNG[..40];
    let files: [(&str, &[u8], &str); 7] = [
        ("notes.txt", b"text", "text/plain"),
        ("Q1 (final) हिन्दी.CSV", b"a,b", "text/csv"),
        ("plan.md", b"# Plan", "text/markdown"),
        ("data.json", b"{}", "application/json"),
        ("app.ts", b"let a", "text/plain"),
        (".gitignore", b"target", "text/plain"),
        ("damaged.png", damaged, "image/png"),
    ];
    for (index, (name, bytes, mimetype)) in files.into_iter().enumerate() {
        std::fs::write(rig.root.join(name), bytes).unwrap();
        let caption = format!("file {index}");
        let reply =
            json!({ "channel": "whatsapp", "chatId": SELF, "message": caption, "files": [rig.root.join(name)] });
        rig.write(rig.folder("outgoing").join(format!("whatsapp_{index}.json")), &reply.to_string());
        let sent = rig.sent(SELF, &caption);
        let document = &sent.message.document_message;
        assert_eq!((&document.file_name, &document.mimetype), (&some(name), &some(mimetype)));
        assert!(sent.opens_on_a_phone() && rig.whatsapp.upload_of(&sent) == bytes);
    }
}

#[test]
fn polls_events_invitations_and_businesses_messages_arrive_in_words() {
    let rig = linked(Rig::parrot(""));
    let option = kinds::poll_creation_message::Option { option_name: some("Pizza"), ..Default::default() };
    let poll = message!(poll_creation_message_v3: PollCreationMessage { name: some("Lunch?"), options: vec![option] });
    let sticker =
        message!(sticker_message: StickerMessage { is_lottie: Some(true), accessibility_label: some("A cat") });
    let filled = kinds::template_message::HydratedFourRowTemplate {
        hydrated_content_text: some("Your parcel is late"),
        ..Default::default()
    };
    for (message, expected) in [
        (message!(poll_creation_message_v4: FutureProofMessage { message: MessageField::some(poll) }), "Pizza"),
        (
            message!(event_message: EventMessage { name: some("Party"), start_time: Some(1_800_000_000) }),
            "2027-01-15T08:00",
        ),
        (
            message!(live_location_message: LiveLocationMessage { degrees_latitude: Some(1.5), degrees_longitude: Some(2.5) }),
            "Live location: 1.5, 2.5",
        ),
        (message!(group_invite_message: GroupInviteMessage { group_name: some("Chess club") }), "Chess club"),
        (message!(list_message: ListMessage { description: some("Pick a slot") }), "Pick a slot"),
        (message!(buttons_message: ButtonsMessage { content_text: some("Confirm the visit") }), "Confirm the visit"),
        (
            message!(template_message: TemplateMessage { hydrated_template: MessageField::some(filled) }),
            "parcel is late",
        ),
        (message!(lottie_sticker_message: FutureProofMessage { message: MessageField::some(sticker) }), "A cat"),
    ] {
        rig.whatsapp.deliver(Inbound::new(SELF, message));
        rig.sent(SELF, expected);
    }
    assert_eq!(rig.whatsapp.downloads(), 0);
}

#[test]
fn a_reply_to_a_photo_brings_the_photo() {
    let rig = linked(Rig::parrot(""));
    let quoting = |text: &str, earlier: wa::Message| {
        let context = wa::ContextInfo {
            stanza_id: some("3AOLD"),
            quoted_message: MessageField::some(earlier),
            ..Default::default()
        };
        rig.whatsapp.deliver(Inbound::new(SELF, with_context(text, context)));
        rig.sent(SELF, text)
    };
    has(words(&quoting("what is this?", image(&rig, "a dot"))), "-photo.jpg");
    let saved = rig.workspace().join("files").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read(saved).unwrap(), crate::telegram::PNG);
    lacks(words(&quoting("and this?", message!(image_message: ImageMessage { view_once: Some(true) }))), "download");
}

#[test]
fn forwards_and_their_comment_are_one_turn() {
    let rig = linked(Rig::parrot(""));
    let forward = |text: &str| {
        let context = wa::ContextInfo { is_forwarded: Some(true), ..Default::default() };
        rig.whatsapp.deliver(Inbound::new(SELF, with_context(text, context)));
    };
    // As a backlog, they arrive together however busy the machine is.
    rig.ok(&["stop"]);
    ["apricot", "banana"].into_iter().for_each(forward);
    rig.note_to_self("which is sweeter?");
    rig.ok(&["start"]);
    let reply = rig.sent(SELF, "which is sweeter?");
    ["apricot", "banana", "Forwarded"].iter().for_each(|word| has(words(&reply), word));

    rig.ok(&["stop"]);
    rig.note_to_self("is this ripe?");
    forward("cherry");
    rig.ok(&["start"]);
    has(words(&rig.sent(SELF, "is this ripe?")), "cherry");
}

#[test]
fn a_round_video_is_transcribed() {
    let rig = Rig::parrot("");
    let (_speech, rig) = (rig.speech_service(), linked(rig));
    let media = rig.whatsapp.media(MediaKind::Video, b"....ftyp said in a circle");
    let round = message!(ptv_message: VideoMessage {
        direct_path: Some(media.direct_path),
        media_key: Some(media.media_key),
        file_sha256: Some(media.file_sha256),
        file_enc_sha256: Some(media.file_enc_sha256)
    });
    rig.whatsapp.deliver(Inbound::new(SELF, round));
    has(words(&rig.sent(SELF, "🎤")), "said in a circle");
    has(words(&rig.sent(SELF, "-video.mp4")), "said in a circle");
}
