//! A WhatsApp message as text and files for the agent. Nothing here touches the network or the disk.

use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::channel::Attachment;
use whatsapp_rust::download::{DownloadParams, Downloadable, MediaType};
use whatsapp_rust::prelude::*;

use crate::access::{self, Person};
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
        let message = wrapped.get_base_message();
        let (mut words, described, attachment) = (typed(message), described(message), attachment(message));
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
            let words = context.quoted_message.as_option().map(typed).unwrap_or_default();
            // On a personal number, only the mark tells the assistant's messages from the owner's own.
            let is_assistants = words.starts_with(MARK) && context.participant.as_ref().is_none_or(is_account);
            Some(Quoted {
                id: context.stanza_id.clone()?,
                words: text::head(words, QUOTED_CHARACTERS).to_owned(),
                is_assistants,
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

fn typed(message: &wa::Message) -> &str {
    message.text_content().or(message.get_caption()).unwrap_or_default()
}

fn context(message: &wa::Message) -> Option<&wa::ContextInfo> {
    macro_rules! first_of {
        ($($kind:ident)*) => { None$(.or(message.$kind.as_option().and_then(|it| it.context_info.as_option())))* };
    }
    first_of! {
        extended_text_message image_message video_message audio_message document_message sticker_message location_message
        contact_message ptv_message
    }
}

fn attachment(message: &wa::Message) -> Option<Attachment<Media>> {
    let named = |name: &str, source| Attachment { name: name.to_owned(), source, is_voice: false };
    let image = message.image_message.as_option().map(|it| named("photo.jpg", Media::of(MediaKind::Image, it)));
    let video = message.video_message.as_option().or(message.ptv_message.as_option());
    let audio = message.audio_message.as_option();
    let document = message.document_message.as_option();
    image
        .or(video.map(|it| named("video.mp4", Media::of(MediaKind::Video, it))))
        .or(audio.map(|it| {
            let is_voice = it.ptt == Some(true);
            Attachment {
                is_voice,
                ..named(if is_voice { "voice.ogg" } else { "audio" }, Media::of(MediaKind::Audio, it))
            }
        }))
        .or(document.map(|it| named(it.file_name.as_deref().unwrap_or("document"), Media::of(MediaKind::Document, it))))
        .or(message.sticker_message.as_option().map(|it| named("sticker.webp", Media::of(MediaKind::Sticker, it))))
}

fn described(message: &wa::Message) -> Option<String> {
    if let Some(place) = message.location_message.as_option() {
        let name = [&place.name, &place.address].into_iter().flatten().cloned().collect::<Vec<_>>().join(", ");
        return Some(
            format!("[Location: {}, {}] {name}", place.degrees_latitude?, place.degrees_longitude?)
                .trim_end()
                .to_owned(),
        );
    }
    let several = message.contacts_array_message.as_option().into_iter().flat_map(|list| &list.contacts);
    let cards: Vec<_> =
        several.chain(message.contact_message.as_option()).filter_map(|contact| contact.vcard.clone()).collect();
    (!cards.is_empty()).then(|| format!("[Contact]\n{}", cards.join("\n")))
}
