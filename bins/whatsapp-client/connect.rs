//! Building the client: its store, the hosts that it may reach, and the two lines on which it reports.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use diesel::connection::SimpleConnection;
use shared::base::durable;
use shared::config::channels::whatsapp::SESSION_FOLDER;
use shared::config::home::Home;
use shared::store::files;
use tokio::sync::{mpsc, oneshot};
use url::Url;
use whatsapp_rust::http::{HttpClient, HttpRequest, HttpResponse, UreqHttpClient};
use whatsapp_rust::pair_code::PairCodeOptions;
use whatsapp_rust::prelude::*;
use whatsapp_rust::store::{SqliteStoreConfig, Synchronous};
use whatsapp_rust::transport::{TokioWebSocketTransportFactory, Transport, TransportEvent, TransportFactory};
use whatsapp_rust::wacore::store::DevicePropsOverride;
use whatsapp_rust::{CacheConfig, InboundDurabilityHook, MsgSecretPolicy, async_channel, async_trait};

const HOSTS: [&str; 2] = [".whatsapp.net", ".whatsapp.com"];

pub enum Report {
    Event(Arc<Event>),
    /// The library is opening a connection, so any earlier one is gone. No event says that of every loss.
    Connecting,
    /// These are acknowledged once the sender is used, and not if it is dropped.
    Unacknowledged(Vec<InboundMessage>, oneshot::Sender<()>),
}

pub struct Store(PathBuf);

impl Store {
    pub fn of(home: &Home) -> Self {
        Self(home.root().join(SESSION_FOLDER))
    }

    fn database(&self) -> PathBuf {
        self.0.join("session.db")
    }

    /// The library keeps a logged-out session, and would try it again instead of showing a QR code.
    pub fn discard(&self) -> Result<()> {
        durable::if_present(fs::remove_dir_all(&self.0))?;
        Ok(durable::sync_folder_of(&self.0)?)
    }

    /// The library holds every message here until it is acknowledged, a stranger's too. Deleting it overwrites it in
    /// the database, and this does so in the database's log.
    pub fn scrub(&self) {
        if let Err(error) = rusqlite::Connection::open(self.database())
            .and_then(|it| it.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))
        {
            tracing::debug!("cannot empty the session's log: {error}");
        }
    }

    async fn open(&self) -> Result<SqliteStore> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        // Keys that a power cut rolled back would make later messages unreadable.
        let config = SqliteStoreConfig { synchronous: Synchronous::Full, ..SqliteStoreConfig::default() };
        let config =
            config.with_connection_init(|connection| Ok(connection.batch_execute("PRAGMA secure_delete = ON")?));
        let opened = SqliteStore::with_config(&self.database().to_string_lossy(), config).await;
        opened.with_context(|| {
            format!("cannot open {} (if it is damaged, move it away and link again)", self.0.display())
        })
    }
}

/// Opens WebSockets to WhatsApp.
pub fn server() -> Result<Arc<dyn TransportFactory>> {
    let server = TokioWebSocketTransportFactory::new();
    Ok(Arc::new(if let Some(url) = stand_in()? { server.with_url(url.as_str()) } else { server }))
}

/// The history that the phone sends after linking is not skipped: the library takes people's ids and privacy tokens
/// from it, without which replies can be rejected. Its messages are neither kept nor read.
pub async fn build(store: &Store, phone: Option<&str>, reports: mpsc::UnboundedSender<Report>) -> Result<Bot> {
    let stand_in = stand_in()?;
    let http =
        Http { inner: UreqHttpClient::new().with_max_body_bytes(files::MAX_BYTES + 1024), stand_in: stand_in.clone() };
    let mut bot = Bot::builder()
        .with_backend(store.open().await?)
        .with_transport_factory(Dialer { server: server()?, reports: reports.clone() })
        .with_http_client(http)
        .with_device_props(DevicePropsOverride::new().with_os("TinyClaw"))
        // These would be kept for every chat of the account, and serve only polls and the like.
        .with_cache_config(CacheConfig { msg_secret_policy: MsgSecretPolicy::Disabled, ..CacheConfig::default() })
        // Unlike a closure, this cannot lose the race with the end of the connection.
        .with_event_handler(Reporter(reports.clone()))
        .with_inbound_durability_hook(Reporter(reports));
    if stand_in.is_some() {
        bot = bot.with_version((2, 3000, 1)).with_wanted_pre_key_count(30);
    }
    if let Some(phone) = phone {
        bot = bot.with_pair_code(PairCodeOptions { phone_number: phone.to_owned(), ..PairCodeOptions::default() });
    }
    Ok(bot.build().await?)
}

/// A test build checks no certificate, and so talks to a stand-in or to nobody.
fn stand_in() -> Result<Option<Url>> {
    if !cfg!(feature = "testing") {
        return Ok(None);
    }
    Ok(Some(
        std::env::var("WHATSAPP_STAND_IN").context("this is a test build, which needs WHATSAPP_STAND_IN")?.parse()?,
    ))
}

struct Dialer {
    server: Arc<dyn TransportFactory>,
    reports: mpsc::UnboundedSender<Report>,
}

#[async_trait]
impl TransportFactory for Dialer {
    async fn create_transport(&self) -> Result<(Arc<dyn Transport>, async_channel::Receiver<TransportEvent>)> {
        let _ = self.reports.send(Report::Connecting);
        self.server.create_transport().await
    }
}

struct Reporter(mpsc::UnboundedSender<Report>);

impl EventHandler for Reporter {
    fn handle_event(&self, event: Arc<Event>) {
        let _ = self.0.send(Report::Event(event));
    }
}

#[async_trait]
impl InboundDurabilityHook for Reporter {
    async fn on_messages(&self, _: Arc<Client>, batch: &[InboundMessage]) -> Result<()> {
        let (stored, is_stored) = oneshot::channel();
        let _ = self.0.send(Report::Unacknowledged(batch.to_vec(), stored));
        is_stored.await.context("the messages were not stored")
    }
}

/// A message says where its file is, so downloads are kept to WhatsApp's own hosts.
struct Http {
    inner: UreqHttpClient,
    stand_in: Option<Url>,
}

#[async_trait]
impl HttpClient for Http {
    async fn execute(&self, mut request: HttpRequest) -> Result<HttpResponse> {
        request.url = permitted(&request.url, self.stand_in.as_ref())?;
        self.inner.execute(request).await
    }
}

fn permitted(address: &str, stand_in: Option<&Url>) -> Result<String> {
    let url = Url::parse(address)?;
    let is_known = match stand_in {
        Some(stand_in) => url.authority() == stand_in.authority(),
        None => {
            url.domain().is_some_and(|host| host == url.authority() && HOSTS.iter().any(|known| host.ends_with(known)))
        }
    };
    ensure!(is_known && url.scheme() == "https", "that is not one of WhatsApp's hosts");
    Ok(if stand_in.is_some() { url.as_str().replacen("https", "http", 1) } else { url.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whatsapps_own_hosts_are_reached() {
        assert!(permitted("https://mmg.whatsapp.net/v/file?auth=x", None).is_ok());
        for other in [
            "https://mmg.whatsapp.net@e.org/",
            "https://mmg.whatsapp.net.e.org/",
            "https://ewhatsapp.net/",
            "http://mmg.whatsapp.net/",
        ] {
            assert!(permitted(other, None).is_err(), "{other}");
        }
    }
}
