//! `whatsapp-client` carries WhatsApp to and from the queue. It alone knows whatsapp-rust.
//!
//! It writes `incoming/` and `whatsapp-session/`, and reads its own files in `outgoing/` and `live/`. A message is on
//! disk before it is acknowledged, so after a crash WhatsApp delivers it again, and the processor drops the repeat.
//!
//! One process is one session. When that ends for good it stays, says why, and waits to be asked to link again.

mod access;
mod channel;
mod connect;
mod content;
mod describe;
mod format;
mod halt;
mod network;
mod outgoing;
mod presence;
mod receive;
mod session;

use std::process::ExitCode;

use anyhow::Result;
use shared::admin::linking::Linking;
use shared::config::channels::whatsapp;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::service::{self, Service};

use crate::session::Session;

const SERVICE: Service = Service::Channel(&whatsapp::CHANNEL);

fn main() -> ExitCode {
    SERVICE.run(serve)
}

fn linking(home: &Home) -> Linking<'_> {
    Linking { home, channel: &whatsapp::CHANNEL }
}

/// Ends well when another session is called for, and is then started again by the supervisor.
async fn serve(home: Home) -> Result<()> {
    let mut stop = std::pin::pin!(service::stop_signal()?);
    let (mut settings, mut requests) = (Current::open(&home)?, linking(&home).watch()?);
    let (mut session, mut inputs) = Session::begin(&home, &settings.get().whatsapp).await?;
    let mut goes_on = settings.get().whatsapp.enabled;
    while goes_on {
        tokio::select! {
            () = &mut stop => break,
            input = inputs.next() => {
                settings.refresh();
                session.adopt(&settings.get().whatsapp)?;
                session.take(input?, &mut inputs).await?;
            }
            () = settings.changed() => session.adopt(&settings.get().whatsapp)?,
            _ = requests.changed() => goes_on = !linking(&home).is_requested() || session.serves_request()?,
        }
        session.notice_silent_loss(&mut inputs);
        goes_on &= settings.get().whatsapp.enabled && !session.is_stalled;
    }
    session.end().await
}
