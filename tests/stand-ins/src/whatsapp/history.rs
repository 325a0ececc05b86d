//! The past chats that a phone sends to a newly linked device.

use std::io::Read;

use flate2::Compression;
use flate2::read::ZlibEncoder;
use whatsapp_rust::buffa::{Message as _, MessageField};
use whatsapp_rust::waproto::whatsapp as wa;

use super::State;
use super::stanza::now;

impl State {
    pub(super) fn send_history(&mut self, phone: &str, lid: &str, old_text: &str) {
        let key = wa::MessageKey { remote_jid: Some(lid.into()), id: Some("3AOLD".into()), ..Default::default() };
        let old = wa::WebMessageInfo {
            key: MessageField::some(key),
            message: MessageField::some(wa::Message { conversation: Some(old_text.into()), ..Default::default() }),
            ..Default::default()
        };
        let chat = wa::Conversation {
            id: lid.into(),
            messages: vec![wa::HistorySyncMsg { message: MessageField::some(old), ..Default::default() }],
            tc_token: Some(b"privacy token".to_vec()),
            tc_token_timestamp: Some(now()),
            ..Default::default()
        };
        let ids = wa::PhoneNumberToLIDMapping { pn_jid: Some(phone.into()), lid_jid: Some(lid.into()) };
        let history = wa::HistorySync {
            conversations: vec![chat],
            phone_number_to_lid_mappings: vec![ids],
            ..Default::default()
        };
        let mut packed = Vec::new();
        ZlibEncoder::new(&history.encode_to_vec()[..], Compression::fast()).read_to_end(&mut packed).expect("zlib");
        let notification = wa::message::HistorySyncNotification {
            initial_hist_bootstrap_inline_payload: Some(packed),
            ..Default::default()
        };
        self.phones.insert(lid.into(), phone.into());
        self.guarded.push(phone.into());
        self.queue_internal(wa::message::ProtocolMessage {
            r#type: Some(wa::message::protocol_message::Type::HistorySyncNotification),
            history_sync_notification: MessageField::some(notification),
            ..Default::default()
        });
        self.send_new();
    }
}
