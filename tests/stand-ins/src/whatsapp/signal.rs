//! The Signal layer of every phone that the linked client talks to.

use std::collections::{HashMap, HashSet, VecDeque};

use futures_util::FutureExt;
use whatsapp_rust::anyhow::{Context, Result, bail};
use whatsapp_rust::async_trait;
use whatsapp_rust::buffa::MessageField;
use whatsapp_rust::wacore::libsignal::protocol::{
    self as libsignal, CiphertextMessage, Direction, GenericSignedPreKey, IdentityChange, IdentityKey, IdentityKeyPair,
    IdentityKeyStore, KeyPair, PreKeyBundle, PreKeyId, PreKeyRecord, PreKeyStore, ProtocolAddress, PublicKey,
    SenderKeyName, SenderKeyRecord, SenderKeyStore, SessionRecord, SessionStore, SignalProtocolError, SignedPreKeyId,
    SignedPreKeyRecord, SignedPreKeyStore, Timestamp, UsePQRatchet,
};
use whatsapp_rust::wacore::messages::{MessageUtils, decode_plaintext};
use whatsapp_rust::wacore_binary::Node;
use whatsapp_rust::waproto::whatsapp as wa;

use super::stanza::{attr, bytes_of, children_at, content, leaf, node, number_of, parent};

const REGISTRATION: u32 = 1;
/// The name under which the client's own sender keys are kept.
const CLIENT: &str = "client";

/// All phones have the same keys, which the client cannot tell from coincidence, but each has a session of its own.
#[derive(Default)]
pub struct Signal {
    keys: PhoneKeys,
    client: Option<ClientKeys>,
    sessions: Sessions,
    sender_keys: SenderKeys,
    /// The (group, sender) pairs whose sender key the client has been given.
    distributed: HashSet<(String, String)>,
}

struct ClientKeys {
    registration: u32,
    identity: IdentityKey,
    signed: Node,
    one_time: VecDeque<Node>,
}

impl Signal {
    /// Signs as the account's phone, and gives the public key with the signature.
    pub fn sign(&self, message: &[u8]) -> Result<(Vec<u8>, Vec<u8>)> {
        let signature = self.keys.identity.calculate_signature(message, &mut rand::rng())?;
        Ok((self.keys.identity.public_key.public_key_bytes().to_vec(), signature.to_vec()))
    }

    /// What a client needs to start a session with a phone.
    pub fn bundle(&self) -> [Node; 4] {
        let signed = [
            leaf("id", [0, 0, 1]),
            leaf("value", self.keys.signed.public_key.public_key_bytes()),
            leaf("signature", self.keys.signature),
        ];
        [
            leaf("registration", REGISTRATION.to_be_bytes()),
            leaf("type", [5]),
            leaf("identity", self.keys.identity.public_key.public_key_bytes()),
            parent("skey", signed),
        ]
    }

    pub fn store_client_keys(&mut self, upload: &Node) -> Result<()> {
        self.client = Some(ClientKeys {
            registration: number_of(upload, "registration")?,
            identity: PublicKey::from_djb_public_key_bytes(bytes_of(upload, "identity")?)?.into(),
            signed: upload.get_optional_child("skey").context("no signed prekey")?.clone(),
            one_time: children_at(upload, &["list"]).iter().cloned().collect(),
        });
        Ok(())
    }

    pub fn has_client_keys(&self) -> bool {
        self.client.is_some()
    }

    pub fn one_time_keys(&self) -> usize {
        self.client.as_ref().map_or(0, |client| client.one_time.len())
    }

    /// Two names turned out to be one phone.
    pub fn rename(&mut self, old: &str, new: &str) {
        if let Some(session) = self.sessions.0.remove(&address(old)) {
            self.sessions.0.insert(address(new), session);
        }
    }

    /// Starts a session afresh. An earlier one is archived, so that what is already under way still decrypts.
    pub fn start_session(&mut self, phone: &str) -> Result<()> {
        let client = self.client.as_mut().context("the client has uploaded no keys")?;
        let public = |key: &Node| -> Result<_> { Ok(PublicKey::from_djb_public_key_bytes(bytes_of(key, "value")?)?) };
        let one_time = match client.one_time.pop_front() {
            Some(key) => Some((number_of(&key, "id")?.into(), public(&key)?)),
            None => None,
        };
        let bundle = PreKeyBundle::new(
            client.registration,
            1.into(),
            one_time,
            number_of(&client.signed, "id")?.into(),
            public(&client.signed)?,
            bytes_of(&client.signed, "signature")?.to_vec(),
            client.identity,
        )?;
        self.distributed.retain(|(_, sender)| sender != phone);
        run(libsignal::process_prekey_bundle(
            &address(phone),
            &mut self.sessions,
            &mut self.keys,
            &bundle,
            &mut rand::rng(),
            UsePQRatchet::No,
        ))?;
        Ok(())
    }

    pub fn encrypt(&mut self, phone: &str, message: &wa::Message) -> Result<Node> {
        if !self.sessions.0.contains_key(&address(phone)) {
            self.start_session(phone)?;
        }
        let padded = MessageUtils::encode_and_pad(message);
        let sealed = run(libsignal::message_encrypt(&padded, &address(phone), &mut self.sessions, &mut self.keys))?;
        let kind = if matches!(sealed, CiphertextMessage::PreKeySignalMessage(_)) { "pkmsg" } else { "msg" };
        Ok(enc(kind, sealed.serialize()))
    }

    /// The message under the sender's key for the group, preceded by that key if the client does not have it yet.
    pub fn encrypt_for_group(&mut self, group: &str, phone: &str, message: &wa::Message) -> Result<Vec<Node>> {
        let name = SenderKeyName::from_parts(group, phone);
        let rng = &mut rand::rng();
        let mut parts = Vec::new();
        let pair = (group.to_owned(), phone.to_owned());
        if !self.distributed.contains(&pair) {
            let key = run(libsignal::create_sender_key_distribution_message(&name, &mut self.sender_keys, rng))?;
            let sender_key_distribution_message = MessageField::some(wa::message::SenderKeyDistributionMessage {
                group_id: Some(group.to_owned()),
                axolotl_sender_key_distribution_message: Some(key.serialized().to_vec()),
            });
            parts.push(self.encrypt(phone, &wa::Message { sender_key_distribution_message, ..Default::default() })?);
            self.distributed.insert(pair);
        }
        let padded = MessageUtils::encode_and_pad(message);
        let sealed = run(libsignal::group_encrypt(&mut self.sender_keys, &name, &padded, rng))?;
        parts.push(enc("skmsg", sealed.serialized()));
        Ok(parts)
    }

    /// Decrypts what the client sent to one phone, and keeps any sender key in it.
    pub fn decrypt(&mut self, phone: &str, enc: &Node) -> Result<wa::Message> {
        let sealed = match attr(enc, "type").as_str() {
            "pkmsg" => CiphertextMessage::PreKeySignalMessage(content(enc)?.try_into()?),
            "msg" => CiphertextMessage::SignalMessage(content(enc)?.try_into()?),
            other => bail!("unknown encryption {other}"),
        };
        let opened = run(libsignal::message_decrypt(
            &sealed,
            &address(phone),
            &mut self.sessions,
            &mut self.keys.clone(),
            &mut NoOneTimeKeys,
            &self.keys,
            &mut rand::rng(),
            UsePQRatchet::No,
        ))?;
        let message = decode_plaintext(&opened.plaintext, 2)?;
        if let Some(shared) = message.sender_key_distribution_message.as_option() {
            let name = SenderKeyName::from_parts(shared.group_id.as_deref().context("no group")?, CLIENT);
            let key = shared.axolotl_sender_key_distribution_message.as_deref().context("no sender key")?.try_into()?;
            run(libsignal::process_sender_key_distribution_message(&name, &key, &mut self.sender_keys))?;
        }
        Ok(message)
    }

    pub fn decrypt_for_group(&mut self, group: &str, enc: &Node) -> Result<wa::Message> {
        let name = SenderKeyName::from_parts(group, CLIENT);
        decode_plaintext(&run(libsignal::group_decrypt(content(enc)?, &mut self.sender_keys, &name))?, 2)
    }
}

fn enc(kind: &str, bytes: &[u8]) -> Node {
    node("enc").attr("v", "2").attr("type", kind).bytes(bytes).build()
}

fn address(phone: &str) -> ProtocolAddress {
    ProtocolAddress::new(phone, 0.into())
}

/// libsignal is async only for the sake of its stores.
fn run<T>(operation: impl Future<Output = T>) -> T {
    operation.now_or_never().expect("stores in memory never wait")
}

type Stored<T> = Result<T, SignalProtocolError>;

#[derive(Clone)]
struct PhoneKeys {
    identity: KeyPair,
    signed: KeyPair,
    signature: [u8; 64],
}

impl Default for PhoneKeys {
    fn default() -> Self {
        let rng = &mut rand::rng();
        let (identity, signed) = (KeyPair::generate(rng), KeyPair::generate(rng));
        let signature = identity.calculate_signature(&signed.public_key.serialize(), rng).expect("a signature");
        Self { identity, signed, signature }
    }
}

#[async_trait]
impl IdentityKeyStore for PhoneKeys {
    async fn get_identity_key_pair(&self) -> Stored<IdentityKeyPair> {
        Ok(self.identity.clone().into())
    }

    async fn get_local_registration_id(&self) -> Stored<u32> {
        Ok(REGISTRATION)
    }

    async fn save_identity(&mut self, _: &ProtocolAddress, _: &IdentityKey) -> Stored<IdentityChange> {
        Ok(IdentityChange::NewOrUnchanged)
    }

    async fn is_trusted_identity(&self, _: &ProtocolAddress, _: &IdentityKey, _: Direction) -> Stored<bool> {
        Ok(true)
    }

    async fn get_identity(&self, _: &ProtocolAddress) -> Stored<Option<IdentityKey>> {
        Ok(None)
    }
}

#[async_trait]
impl SignedPreKeyStore for PhoneKeys {
    async fn get_signed_pre_key(&self, id: SignedPreKeyId) -> Stored<SignedPreKeyRecord> {
        Ok(SignedPreKeyRecord::new(id, Timestamp::from_epoch_millis(0), &self.signed, &self.signature))
    }

    async fn save_signed_pre_key(&mut self, _: SignedPreKeyId, _: &SignedPreKeyRecord) -> Stored<()> {
        Ok(())
    }
}

/// One-time keys are optional, and the phones offer none.
struct NoOneTimeKeys;

#[async_trait]
impl PreKeyStore for NoOneTimeKeys {
    async fn get_pre_key(&self, _: PreKeyId) -> Stored<PreKeyRecord> {
        Err(SignalProtocolError::InvalidPreKeyId)
    }

    async fn save_pre_key(&mut self, _: PreKeyId, _: &PreKeyRecord) -> Stored<()> {
        Ok(())
    }

    async fn remove_pre_key(&mut self, _: PreKeyId) -> Stored<()> {
        Ok(())
    }
}

/// Each phone's session with the client, under the phone's name.
#[derive(Default)]
struct Sessions(HashMap<ProtocolAddress, SessionRecord>);

#[async_trait]
impl SessionStore for Sessions {
    async fn load_session(&self, address: &ProtocolAddress) -> Stored<Option<SessionRecord>> {
        Ok(self.0.get(address).cloned())
    }

    async fn has_session(&self, address: &ProtocolAddress) -> Stored<bool> {
        Ok(self.0.contains_key(address))
    }

    async fn store_session(&mut self, address: &ProtocolAddress, record: SessionRecord) -> Stored<()> {
        self.0.insert(address.clone(), record);
        Ok(())
    }
}

#[derive(Default)]
struct SenderKeys(HashMap<String, SenderKeyRecord>);

#[async_trait]
impl SenderKeyStore for SenderKeys {
    async fn store_sender_key(&mut self, name: &SenderKeyName, record: SenderKeyRecord) -> Stored<()> {
        self.0.insert(name.cache_key().to_owned(), record);
        Ok(())
    }

    async fn load_sender_key(&self, name: &SenderKeyName) -> Stored<Option<SenderKeyRecord>> {
        Ok(self.0.get(name.cache_key()).cloned())
    }
}
