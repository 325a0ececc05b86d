//! A WhatsApp message as text and files for the agent. Nothing here touches the network or the disk.

use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::channel::Attachment;
use whatsapp_rust::download::{DownloadParams, Downloadable, MediaType};
use whatsapp_rust::prelude::*;

use crate::access::{self, Person};
use crate::describe;
use crate::format::MARK;

const QUOTED_CHARACTERS: usize = 1000;

/// What it takes to fetch and decrypt a file. A message's own URL is never used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Media {
    kind: MediaKind,
    path: String,
    key: Vec<u8>,
    hash: Vec<u8>,
    encrypted_hash: Vec<u8>,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MediaKind {
    Image,
    Video,
    Audio,
    Document,
    Sticker,
}

impl Media {
    fn of(kind: MediaKind, file: &impl Downloadable) -> Self {
        let bytes = |field: Option<&[u8]>| field.unwrap_or_default().to_vec();
        Self {
            kind,
            path: file.direct_path().unwrap_or_default().to_owned(),
            key: bytes(file.media_key()),
            hash: bytes(file.file_sha256()),
            encrypted_hash: bytes(file.file_enc_sha256()),
            size: file.file_length().unwrap_or(0),
        }
    }

    fn can_be_fetched(&self) -> bool {
        !self.path.is_empty() && !self.key.is_empty()
    }

    pub fn download(&self) -> DownloadParams {
        let kind = match self.kind {
            MediaKind::Image => MediaType::Image,
            MediaKind::Video => MediaType::Video,
            MediaKind::Audio => MediaType::Audio,
            MediaKind::Document => MediaType::Document,
            MediaKind::Sticker => MediaType::Sticker,
        };
        DownloadParams::encrypted(&self.path, &self.key, &self.hash, &self.encrypted_hash, self.size, kind)
    }
}

pub struct Quoted {
    pub id: String,
    words: String,
    is_assistants: bool,
    pub attachments: Vec<Attachment<Media>>,
}

pub struct Content {
    /// What the sender typed, without a leading mention of the account.
    pub words: String,
    /// What is neither text nor a file, such as a place.
    described: Option<String>,
    pub attachments: Vec<Attachment<Media>>,
    pub album: Option<String>,
    pub quoted: Option<Quoted>,
    pub is_forwarded: bool,
    pub addresses_assistant: bool,
}

impl Content {
    /// `None` for reactions, edits and other protocol messages, and for an assistant's own words, which would loop.
    pub fn of(wrapped: &wa::Message, account: &Person) -> Option<Self> {
        let message = unwrapped(wrapped);
        let (mut words, described, attachment) = (typed(message), describe::message(message), attachment(message));
        let context = context(message);
        let is_forwarded = context.is_some_and(|context| context.is_forwarded == Some(true));
        if (words.starts_with(MARK) && !is_forwarded)
            || (words.is_empty() && described.is_none() && attachment.is_none())
        {
            return None;
        }
        let is_account =
            |jid: &String| jid.parse().ok().as_ref().and_then(access::id_of).is_some_and(|id| account.is(&id));
        let mention = context.and_then(|context| context.mentioned_jid.iter().find(|jid| is_account(jid)));
        if let Some(rest) = mention.and_then(|jid| words.strip_prefix('@')?.strip_prefix(jid.split('@').next()?)) {
            words = Some(rest.trim_start()).filter(|rest| !rest.is_empty()).unwrap_or(words);
        }
        let quoted = context.and_then(|context| {
            let earlier = unwrapped(&context.quoted_message);
            let words = &describe::message(earlier).unwrap_or_else(|| typed(earlier).to_owned());
            // On a personal number, only the mark tells the assistant's messages from the owner's own.
            let is_assistants = words.starts_with(MARK) && context.participant.as_ref().is_none_or(is_account);
            Some(Quoted {
                id: context.stanza_id.clone()?,
                words: text::head(words, QUOTED_CHARACTERS).to_owned(),
                is_assistants,
                // A quotation may come without the means to fetch its file, as that of a view-once photo does.
                attachments: self::attachment(earlier).into_iter().filter(|it| it.source.can_be_fetched()).collect(),
            })
        });
        let album = [wrapped, message].into_iter().find_map(|it| {
            it.message_context_info
                .as_option()?
                .message_association
                .as_option()?
                .parent_message_key
                .as_option()?
                .id
                .clone()
        });
        let addresses_assistant = mention.is_some() || quoted.as_ref().is_some_and(|quoted| quoted.is_assistants);
        let attachments = attachment.into_iter().collect();
        Some(Self { words: words.to_owned(), described, attachments, album, quoted, is_forwarded, addresses_assistant })
    }

    /// The words with what is around them: a place or a contact, the message that they answer, and whose they are.
    pub fn in_context(&self) -> String {
        let mut body =
            [self.described.as_deref().unwrap_or_default(), &self.words].join("\n").trim_matches('\n').to_owned();
        if self.is_forwarded {
            body = text::forwarded("", &body);
        }
        match &self.quoted {
            Some(Quoted { words, is_assistants: true, .. }) => text::in_reply("your message", words, &body),
            Some(Quoted { words, .. }) => text::in_reply("a message that may be somebody else's words", words, &body),
            None => body,
        }
    }
}

/// The message inside all its wrappers, of which the library knows only some.
fn unwrapped(wrapped: &wa::Message) -> &wa::Message {
    let message = wrapped.get_base_message();
    let wrappers = [
        &message.bot_forwarded_message,
        &message.bot_invoke_message,
        &message.group_mentioned_message,
        &message.lottie_sticker_message,
        &message.poll_creation_message_v4,
        &message.question_message,
        &message.spoiler_message,
    ];
    wrappers.into_iter().find_map(|wrapper| wrapper.message.as_option()).map_or(message, unwrapped)
}

fn typed(message: &wa::Message) -> &str {
    message.text_content().or(message.get_caption()).unwrap_or_default()
}

fn context(message: &wa::Message) -> Option<&wa::ContextInfo> {
    macro_rules! first_of {
        ($($kind:ident)*) => { None$(.or(message.$kind.as_option().and_then(|it| it.context_info.as_option())))* };
    }
    first_of! {
        extended_text_message image_message video_message audio_message document_message sticker_message location_message
        contact_message ptv_message contacts_array_message live_location_message poll_creation_message
        poll_creation_message_v2 poll_creation_message_v3 poll_creation_message_v5 poll_creation_message_v6
        poll_result_snapshot_message poll_result_snapshot_message_v3 event_message event_invite_message
        group_invite_message newsletter_admin_invite_message newsletter_follower_invite_message_v2 list_message
        buttons_message template_message interactive_message list_response_message buttons_response_message
        template_button_reply_message interactive_response_message product_message order_message
        rich_response_message sticker_pack_message
    }
}

fn attachment(message: &wa::Message) -> Option<Attachment<Media>> {
    let named = |name: &str, source| Attachment { name: name.to_owned(), source, is_voice: false };
    let image = message.image_message.as_option().map(|it| named("photo.jpg", Media::of(MediaKind::Image, it)));
    let video = message.video_message.as_option().or(message.ptv_message.as_option());
    let is_round = message.ptv_message.is_set();
    let audio = message.audio_message.as_option();
    let document = message.document_message.as_option();
    // An animated sticker is a program for drawing one, which no model can look at.
    let sticker = message.sticker_message.as_option().filter(|it| it.is_lottie != Some(true));
    image
        .or(video.map(|it| Attachment { is_voice: is_round, ..named("video.mp4", Media::of(MediaKind::Video, it)) }))
        .or(audio.map(|it| {
            let is_voice = it.ptt == Some(true);
            Attachment {
                is_voice,
                ..named(if is_voice { "voice.ogg" } else { "audio" }, Media::of(MediaKind::Audio, it))
            }
        }))
        .or(document.map(|it| named(it.file_name.as_deref().unwrap_or("document"), Media::of(MediaKind::Document, it))))
        .or(sticker.map(|it| named("sticker.webp", Media::of(MediaKind::Sticker, it))))
}
