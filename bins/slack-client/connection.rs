//! Keeps a connection open: first what was missed, then what comes live, and a named state for each failure.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use shared::admin::invitation::Bot;
use shared::base::clock;
use shared::channel::marks::Marks;
use shared::channel::troubles::Trouble;
use shared::channel::{Runtime, SendError};
use shared::config::channels::slack;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::service::alerts::Alert;
use shared::service::{Service, owner};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};

use crate::api::Error;
use crate::channel::Slack;
use crate::chat::Chat;
use crate::identity::Identity;
use crate::receive::Receiver;
use crate::socket::Socket;
use crate::{SERVICE, downtime};

const RIVAL: &str = "Another program is connected to this Slack app, and takes some of its messages. Stop that program, \
                     or make a separate app for TinyClaw.";
/// A connection that lasts so long has worked, however it ends.
const STEADY: Duration = Duration::from_secs(10);
/// After so many failures in a row, the owner is told in a chat.
const PERSISTENT: u32 = 3;

/// Ends when the settings call for another connection.
pub async fn run(home: &Home, runtime: &Rc<Runtime<Slack>>, settings: &mut Current) -> Result<()> {
    offer_owner(home, &settings.get().slack)?;
    let mut connector = Connector { home, runtime, failures: 0, rivalled: 0 };
    let watching = async {
        while runtime.channel.api.suits(&settings.get().slack) {
            settings.changed().await;
            // A connected receiver has its own look at the settings, but replies go out without one too.
            runtime.channel.settings.replace(settings.get().slack.clone());
            offer_owner(home, &settings.get().slack)?;
        }
        Ok(())
    };
    tokio::select! {
        ended = watching => ended,
        ended = connector.keep_connected() => ended,
    }
}

fn offer_owner(home: &Home, settings: &slack::Slack) -> Result<()> {
    owner::offer_chat(home, SERVICE, settings.owner.first().map(|id| Chat::whole(id).address()))
}

struct Connector<'a> {
    home: &'a Home,
    runtime: &'a Rc<Runtime<Slack>>,
    failures: u32,
    /// How many connections in a row have found another one.
    rivalled: u32,
}

impl Connector<'_> {
    async fn keep_connected(&mut self) -> Result<()> {
        loop {
            let began = Instant::now();
            let outcome = self.connect().await?;
            self.failures = if began.elapsed() < STEADY { self.failures + 1 } else { 1 };
            let mut pause = clock::backoff(self.failures, Duration::from_millis(250), Duration::from_secs(60));
            if let Err(error) = outcome {
                self.runtime.channel.troubles.raise(Trouble::Connection, &error.to_string());
                match error {
                    Error::Send(SendError::RetryAfter(asked)) => pause = pause.max(asked),
                    Error::Setup(cure) if self.failures >= PERSISTENT => {
                        Alert::Disconnected(SERVICE).raise(self.home, &cure)
                    }
                    _ => {}
                }
            }
            sleep(pause).await;
        }
    }

    /// The outer error is the disk's.
    async fn connect(&mut self) -> Result<Result<(), Error>> {
        let (home, api) = (self.home, &self.runtime.channel.api);
        let opening = async { Ok((Identity::learn(api).await?, Socket::open(api).await?)) };
        let (identity, socket) = match opening.await {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        self.rivalled = if socket.has_rival { self.rivalled + 1 } else { 0 };
        let receiver = Receiver {
            home,
            runtime: self.runtime,
            marks: Marks::open(home, slack::CHANNEL.name, &identity.user),
            settings: Current::open(home)?,
            connected_at: api.position_at(clock::now()),
            bot: identity.user,
        };
        receiver.adopt(receiver.connected_at)?;
        let bot = Bot { id: api.made_from.app_id().unwrap_or_default().into(), username: identity.name };
        bot.announce(home, &slack::CHANNEL)?;

        let ((pass_on, envelopes), (acknowledge, handled)) = (unbounded_channel(), unbounded_channel());
        // Only a new connection tells whether the rival has gone. It may have been our own last one.
        let lifetime = match self.rivalled {
            0 => Duration::MAX,
            times => clock::backoff(times, Duration::from_secs(3), Duration::from_secs(120)),
        };
        let carrying = async { Ok(timeout(lifetime, socket.carry(pass_on, handled)).await.unwrap_or(Ok(()))) };
        Ok(tokio::try_join!(carrying, self.receive(receiver, envelopes, acknowledge))?.0)
    }

    /// Ends once the socket has, and all that it brought is on disk.
    async fn receive(
        &self,
        mut receiver: Receiver<'_>,
        mut envelopes: UnboundedReceiver<Value>,
        acknowledge: UnboundedSender<Value>,
    ) -> Result<()> {
        downtime::catch_up(&receiver).await?;
        let troubles = &self.runtime.channel.troubles;
        match self.rivalled {
            0 => troubles.clear(&Trouble::Rival),
            _ => troubles.raise(Trouble::Rival, RIVAL),
        }
        troubles.clear(&Trouble::Connection);
        troubles.report();
        receiver.learn_names_soon();
        if self.rivalled >= PERSISTENT {
            // Sending still works, and this is where the owner waits in vain.
            Alert::Disconnected(SERVICE).raise_among(self.home, [SERVICE].into_iter().chain(Service::all()), RIVAL);
        }
        loop {
            tokio::select! {
                envelope = envelopes.recv() => {
                    let Some(envelope) = envelope else { return Ok(()) };
                    receiver.take(&envelope["payload"]).await?;
                    let _ = acknowledge.send(envelope["envelope_id"].clone());
                }
                () = receiver.settings.changed() => {
                    receiver.adopt(self.runtime.channel.api.position_at(clock::now()))?;
                }
            }
        }
    }
}
