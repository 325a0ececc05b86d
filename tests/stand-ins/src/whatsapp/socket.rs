//! One client's WebSocket: the server's half of the Noise handshake, then encrypted nodes both ways.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use tokio::sync::mpsc;
use whatsapp_rust::anyhow::{Context, Result, ensure};
use whatsapp_rust::buffa::{Message as _, MessageField};
use whatsapp_rust::wacore::framing::{FrameDecoder, encode_frame};
use whatsapp_rust::wacore::libsignal::protocol::{KeyPair, PrivateKey};
use whatsapp_rust::wacore::noise::{NoiseCipher, NoiseHandshake};
use whatsapp_rust::wacore_binary::consts::{NOISE_PATTERN_IK, NOISE_PATTERN_XX, WA_CONN_HEADER};
use whatsapp_rust::wacore_binary::{Node, marshal, util};
use whatsapp_rust::waproto::whatsapp as wa;

use super::State;
use crate::server::Shared;

/// Fixed, because clients remember the server's key and open later connections against it.
const SERVER_KEY: [u8; 32] = [0x48; 32];

pub async fn serve(socket: WebSocket, state: Shared<State>) {
    let mut frames = Frames { socket, decoder: FrameDecoder::new() };
    state.lock().connections += 1;
    let Ok(mut peer) = handshake(&mut frames).await else { return };

    let (outbox, mut queued) = mpsc::unbounded_channel();
    let id = state.lock().admit(peer.key.clone(), peer.logging_in, outbox);
    // Clients get killed in these tests, so a broken socket is no news.
    let _ = relay(&mut frames, &mut peer, &mut queued, |stanza| state.lock().receive(id, &stanza)).await;
    state.lock().clients.remove(&id);
    frames.close().await;
}

async fn relay(
    frames: &mut Frames,
    peer: &mut Peer,
    queued: &mut mpsc::UnboundedReceiver<Node>,
    receive: impl Fn(Node),
) -> Result<()> {
    let (mut read, mut written) = (0, 0);
    loop {
        tokio::select! {
            stanza = queued.recv() => {
                let Some(stanza) = stanza else { return Ok(()) };
                frames.write(&peer.to_client.encrypt_with_counter(written, &marshal::marshal(&stanza)?)?).await?;
                written += 1;
            }
            frame = frames.read() => {
                let mut frame = frame?;
                peer.from_client.decrypt_in_place_with_counter(read, &mut frame)?;
                read += 1;
                receive(marshal::unmarshal_ref(&util::unpack(&frame)?)?.to_owned());
            }
        }
    }
}

struct Frames {
    socket: WebSocket,
    decoder: FrameDecoder,
}

impl Frames {
    async fn chunk(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Message::Binary(bytes) = self.socket.recv().await.context("the client left")?? {
                return Ok(bytes.into());
            }
        }
    }

    async fn read(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(frame) = self.decoder.decode_frame() {
                return Ok(frame.to_vec());
            }
            let chunk = self.chunk().await?;
            self.decoder.feed(&chunk);
        }
    }

    async fn write(&mut self, payload: &[u8]) -> Result<()> {
        Ok(self.socket.send(Message::Binary(encode_frame(payload, None)?.into())).await?)
    }

    /// Reads to the end first: closing with unread input resets the connection, which can lose our last stanza.
    async fn close(mut self) {
        let _ = self.socket.send(Message::Close(None)).await;
        let drain = async { while self.chunk().await.is_ok() {} };
        let _ = tokio::time::timeout(Duration::from_secs(2), drain).await;
    }
}

struct Peer {
    /// The client's static Noise key, by which a linked device is recognised.
    key: Vec<u8>,
    logging_in: bool,
    from_client: NoiseCipher,
    to_client: NoiseCipher,
}

async fn handshake(frames: &mut Frames) -> Result<Peer> {
    let opening = frames.chunk().await?;
    ensure!(opening.starts_with(&WA_CONN_HEADER), "not a WhatsApp client");
    frames.decoder.feed(&opening[WA_CONN_HEADER.len()..]);
    let hello = wa::HandshakeMessage::decode_from_slice(&frames.read().await?)?.client_hello;
    let hello = hello.into_option().context("no hello")?;
    let theirs = hello.ephemeral.context("no ephemeral key")?;

    let fixed = KeyPair::try_from(PrivateKey::deserialize(&SERVER_KEY)?)?;
    let fresh = KeyPair::generate(&mut rand::rng());
    let (fixed_secret, fixed_public) = (fixed.private_key.serialize(), fixed.public_key.public_key_bytes());
    let (fresh_secret, fresh_public) = (fresh.private_key.serialize(), fresh.public_key.public_key_bytes());
    let mut reply = wa::handshake_message::ServerHello { ephemeral: Some(fresh_public.to_vec()), ..Default::default() };

    let (noise, key, payload) = if let Some(sealed_key) = hello.r#static {
        let mut noise = NoiseHandshake::new(NOISE_PATTERN_IK, &WA_CONN_HEADER)?;
        noise.authenticate(fixed_public);
        noise.authenticate(&theirs);
        noise.mix_shared_secret(fixed_secret, &theirs)?;
        let key = noise.decrypt(&sealed_key)?;
        noise.mix_shared_secret(fixed_secret, &key)?;
        let payload = noise.decrypt(&hello.payload.context("no payload")?)?;

        noise.authenticate(fresh_public);
        noise.mix_shared_secret(fresh_secret, &theirs)?;
        noise.mix_shared_secret(fresh_secret, &key)?;
        reply.payload = Some(noise.encrypt(&certificates(fixed_public))?);
        frames.write(&server_hello(reply)).await?;
        (noise, key, payload)
    } else {
        let mut noise = NoiseHandshake::new(NOISE_PATTERN_XX, &WA_CONN_HEADER)?;
        noise.authenticate(&theirs);
        noise.authenticate(fresh_public);
        noise.mix_shared_secret(fresh_secret, &theirs)?;
        reply.r#static = Some(noise.encrypt(fixed_public)?);
        noise.mix_shared_secret(fixed_secret, &theirs)?;
        reply.payload = Some(noise.encrypt(&certificates(fixed_public))?);
        frames.write(&server_hello(reply)).await?;

        let finish = wa::HandshakeMessage::decode_from_slice(&frames.read().await?)?.client_finish;
        let finish = finish.into_option().context("no finish")?;
        let key = noise.decrypt(&finish.r#static.context("no static key")?)?;
        noise.mix_shared_secret(fresh_secret, &key)?;
        let payload = noise.decrypt(&finish.payload.context("no payload")?)?;
        (noise, key, payload)
    };

    let logging_in = wa::ClientPayload::decode_from_slice(&payload)?.username.is_some();
    let (from_client, to_client) = noise.finish()?;
    Ok(Peer { key, logging_in, from_client, to_client })
}

fn server_hello(hello: wa::handshake_message::ServerHello) -> Vec<u8> {
    wa::HandshakeMessage { server_hello: MessageField::some(hello), ..Default::default() }.encode_to_vec()
}

/// A chain of the right shape. Only WhatsApp could sign it, so the client must be built not to check that.
fn certificates(key: &[u8]) -> Vec<u8> {
    let certificate = |serial: u32| {
        let details = wa::cert_chain::noise_certificate::Details {
            serial: Some(serial),
            issuer_serial: Some(serial - 1),
            key: Some(key.to_vec()),
            not_before: Some(1),
            not_after: Some(u32::MAX.into()),
        };
        let details = Some(details.encode_to_vec());
        MessageField::some(wa::cert_chain::NoiseCertificate { details, signature: Some(vec![0; 64]) })
    };
    wa::CertChain { intermediate: certificate(1), leaf: certificate(2) }.encode_to_vec()
}
