//! One session with WhatsApp: linking, connecting, and what each of the client's reports means.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use shared::admin::linking::{Request, Step};
use shared::base::{clock, qr};
use shared::channel::Runtime;
use shared::config::channels::whatsapp;
use shared::config::home::Home;
use shared::service::Health;
use shared::service::owner::{self, Offer};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use whatsapp_rust::prelude::*;

use crate::channel::WhatsApp;
use crate::connect::{self, Report, Store};
use crate::halt::Halt;
use crate::{SERVICE, access, linking, network, receive};

/// A drop that is mended within this time is not worth a word.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// By then the library has cleared what it had acknowledged, or sent the presence that ours must follow.
const SHORTLY: Duration = Duration::from_secs(1);
/// How long the library gets, once the backlog is in, to call itself connected. It never does if its first sync fails.
const SYNC_PATIENCE: Duration = Duration::from_secs(3);

pub enum Input {
    Report(Report),
    StillOffline,
    NetworkIsBack,
    /// Messages arrive, though the library has not said that it is connected.
    Unannounced,
    TimeToScrub,
    /// The client has given up.
    Ended,
}

pub struct Inputs {
    reports: mpsc::UnboundedReceiver<Report>,
    client: JoinSet<()>,
    runtime: JoinSet<Result<()>>,
    outage: JoinSet<bool>,
    offline_at: Option<Instant>,
    online_at: Option<Instant>,
    scrub_at: Option<Instant>,
}

impl Inputs {
    /// Safe to cancel. A client's last reports come before its end.
    pub async fn next(&mut self) -> Result<Input> {
        Ok(tokio::select! {
            biased;
            Some(report) = self.reports.recv() => Input::Report(report),
            Some(_) = self.client.join_next() => Input::Ended,
            Some(ended) = self.runtime.join_next() => return ended?.map(|()| Input::Ended),
            Some(Ok(true)) = self.outage.join_next() => Input::NetworkIsBack,
            () = clock::until(self.online_at) => {
                self.online_at = None;
                Input::Unannounced
            }
            () = clock::until(self.offline_at) => {
                self.offline_at = None;
                Input::StillOffline
            }
            () = clock::until(self.scrub_at) => {
                self.scrub_at = None;
                Input::TimeToScrub
            }
        })
    }
}

pub struct Session {
    home: Home,
    store: Store,
    client: Arc<Client>,
    runtime: Rc<Runtime<WhatsApp>>,
    request: Request,
    halt: Option<Halt>,
    /// The network is back, but the library may wait for minutes yet. A new session does not.
    pub is_stalled: bool,
}

impl Session {
    pub async fn begin(home: &Home, settings: &whatsapp::WhatsApp) -> Result<(Self, Inputs)> {
        let (store, request, last_halt) = (Store::of(home), linking(home).take_request()?, Halt::last(home));
        let logged_out = last_halt.filter(Halt::needs_new_link);
        let (reporter, reports) = mpsc::unbounded_channel();
        let bot = connect::build(&store, request.as_ref().and_then(|it| it.phone.as_deref()), reporter).await?;
        let client = bot.client();
        let runtime = Runtime::new(home, WhatsApp::new(home, Arc::clone(&client), settings))?;
        let mut inputs = Inputs {
            reports,
            client: JoinSet::new(),
            runtime: JoinSet::new(),
            outage: JoinSet::new(),
            offline_at: None,
            online_at: None,
            scrub_at: None,
        };
        // Nobody would be watching for a code, and `status` should go on saying what happened.
        let halt = logged_out.filter(|_| request.is_none() && client.pn().is_none());
        match &halt {
            Some(halt) => halt.announce(home)?,
            None if settings.enabled => {
                inputs.client.spawn_local(bot.run());
                inputs.offline_at = Some(Instant::now() + RECONNECT_PATIENCE);
            }
            None => {}
        }
        Ok((
            Self {
                home: home.clone(),
                store,
                client,
                runtime,
                request: request.unwrap_or_default(),
                halt,
                is_stalled: false,
            },
            inputs,
        ))
    }

    pub fn adopt(&self, settings: &whatsapp::WhatsApp) -> Result<()> {
        let before = self.runtime.channel.settings.replace(settings.clone());
        if before.owner != settings.owner && self.runtime.channel.is_online() { self.offer_chat() } else { Ok(()) }
    }

    /// Answers a pending request to link if the account is linked and online. If not, that takes a new session.
    pub fn serves_request(&mut self) -> Result<bool> {
        if !self.runtime.channel.is_online() {
            return Ok(false);
        }
        self.request = linking(&self.home).take_request()?.unwrap_or_default();
        self.show_linked().map(|()| true)
    }

    /// A connection that the library's keepalive gives up on ends with no event.
    pub fn notice_silent_loss(&self, inputs: &mut Inputs) {
        if self.runtime.channel.is_online() && !self.client.is_connected() {
            self.lost_connection(inputs);
        }
    }

    fn lost_connection(&self, inputs: &mut Inputs) {
        self.runtime.channel.set_online(false);
        inputs.online_at = None;
        inputs.offline_at.get_or_insert(Instant::now() + RECONNECT_PATIENCE);
    }

    pub async fn take(&mut self, input: Input, inputs: &mut Inputs) -> Result<()> {
        match input {
            Input::Report(Report::Unacknowledged(batch, stored)) => {
                receive::all(&self.home, &self.runtime, &batch).await?;
                let _ = stored.send(());
                inputs.scrub_at = Some(Instant::now() + SHORTLY);
            }
            _ if self.halt.is_some() => {}
            Input::Report(Report::Event(event)) => self.on_event(&event, inputs).await?,
            Input::Report(Report::Connecting) => self.lost_connection(inputs),
            Input::Unannounced if self.client.is_logged_in() => self.on_connected(inputs).await?,
            Input::Unannounced => {}
            Input::NetworkIsBack => self.is_stalled = !self.client.is_connected(),
            Input::TimeToScrub => self.store.scrub(),
            Input::StillOffline => {
                SERVICE.report(
                    &self.home,
                    Health::degraded("I cannot reach WhatsApp, and keep trying. Check the network."),
                );
                // A new session would forget a request to link.
                if inputs.outage.is_empty() && self.client.pn().is_some() {
                    inputs.outage.spawn_local(network::outage_ends(connect::server()?));
                }
            }
            Input::Ended if self.client.pn().is_none() => {
                self.halt(Halt::unlinked("Linking broke off."), inputs).await?
            }
            Input::Ended => bail!("WhatsApp has closed the connection"),
        }
        Ok(())
    }

    async fn on_event(&mut self, event: &Event, inputs: &mut Inputs) -> Result<()> {
        let channel = &self.runtime.channel;
        match event {
            Event::PairingQrCode(code) => {
                inputs.offline_at = None;
                Halt::unlinked("WhatsApp is not linked until you scan a QR code.").announce(&self.home)?;
                if self.request.phone.is_none() {
                    // Straight to the pane, as the log would keep it.
                    let help = format!(
                        "{}\n{} Ctrl-B Z enlarges this pane.",
                        whatsapp::PAIRING.warning,
                        whatsapp::PAIRING.where_to_scan
                    );
                    let _ = std::io::Write::write_all(
                        &mut std::io::stdout(),
                        format!("{}{help}\n", qr::draw(&code.code)?).as_bytes(),
                    );
                    linking(&self.home).show(&self.request, Step::Scan { qr: code.code.clone() })?;
                }
            }
            Event::PairingCode(code) => {
                linking(&self.home).show(&self.request, Step::Type { code: code.code.clone() })?
            }
            // The library saves every half minute, and a kill before then would lose the link.
            Event::PairSuccess(_) => self.client.persistence_manager().flush().await?,
            Event::Connected(_) => self.on_connected(inputs).await?,
            Event::OfflineSyncCompleted(_) if !channel.is_online() => {
                (inputs.offline_at, inputs.online_at) = (None, Some(Instant::now() + SYNC_PATIENCE));
            }
            Event::SelfPushNameUpdated(_) => channel.presence.withdraw_after(SHORTLY),
            Event::Disconnected(_) => self.lost_connection(inputs),
            Event::ServerAck(ack) => channel.acknowledged(&ack.id, ack.error.clone()),
            // Those that are recovered from the phone pass the hook by.
            Event::Messages(batch) if !batch.hook_committed => {
                receive::all(&self.home, &self.runtime, &batch.messages).await?
            }
            Event::UndecryptableMessage(unread) => receive::unreadable(&self.home, &self.runtime, unread).await?,
            _ => {
                // Asking for a code fails once the account is linked, and that is no reason to give the link up.
                if let Some(halt) = Halt::of(event).filter(|halt| !halt.is_unlinked() || self.client.pn().is_none()) {
                    self.halt(halt, inputs).await?;
                }
            }
        }
        Ok(())
    }

    async fn on_connected(&self, inputs: &mut Inputs) -> Result<()> {
        let channel = &self.runtime.channel;
        // The library announces itself as available at each login.
        channel.presence.withdraw_after(Duration::ZERO);
        self.client.persistence_manager().flush().await?;
        channel.set_online(true);
        (inputs.offline_at, inputs.online_at, inputs.outage) = (None, None, JoinSet::new());
        // Until now it was not known which chat is the account's own, and so where replies may go.
        if inputs.runtime.is_empty() {
            let runtime = Rc::clone(&self.runtime);
            inputs.runtime.spawn_local(async move { runtime.run().await });
        }
        self.offer_chat()?;
        Halt::forget(&self.home)?;
        SERVICE.report(&self.home, Health::Running);
        self.show_linked()
    }

    /// What an account writes to itself raises no notification.
    fn offer_chat(&self) -> Result<()> {
        let (channel, account) = (&self.runtime.channel, self.runtime.channel.account());
        let owner = channel.settings.borrow().owner.iter().find(|id| !account.is(id)).map(access::address);
        let silent = account.phone.as_ref().map(access::address);
        Offer { chat: owner.or(silent.clone()), silent }.make(&self.home, SERVICE)
    }

    fn show_linked(&self) -> Result<()> {
        let account = self.client.pn().map(|own| own.user.to_string()).unwrap_or_default();
        linking(&self.home).show(&self.request, Step::Linked { account })
    }

    async fn halt(&mut self, halt: Halt, inputs: &mut Inputs) -> Result<()> {
        self.runtime.channel.set_online(false);
        let _ = timeout(RECONNECT_PATIENCE, self.client.disconnect()).await;
        inputs.client.abort_all();
        inputs.outage.abort_all();
        if halt.needs_new_link() {
            self.store.discard()?;
        }
        owner::offer_chat(&self.home, SERVICE, None)?;
        halt.announce(&self.home)?;
        linking(&self.home).show(&self.request, Step::Failed { problem: halt.problem.clone() })?;
        self.halt = Some(halt);
        Ok(())
    }

    pub async fn end(self) -> Result<()> {
        if self.halt.is_none() {
            let _ = timeout(Duration::from_secs(2), self.client.disconnect()).await;
            self.store.scrub();
        }
        Ok(())
    }
}
