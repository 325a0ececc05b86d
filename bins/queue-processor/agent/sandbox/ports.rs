//! On Linux, each sandboxed command has a network of its own. This joins those networks to the machine's localhost.
//!
//! A server in the sandbox is published on the same port of the machine. The other way, `prelude.sh` relays the ports that
//! are chosen here through the sandbox's proxy, which asks the owner.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Pid;
use shared::base::network::{self, Server};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

/// PostgreSQL, MySQL, Redis and MongoDB, whose clients need not name a port.
const DATABASES: [u16; 4] = [5432, 3306, 6379, 27017];
const FIRST_UNPRIVILEGED: u16 = 1024;
/// For this long after a background command starts, a command that names a local address waits for it to open.
const STARTING: Duration = Duration::from_secs(10);
const MOST_SERVERS: usize = 32;
const MOST_CONNECTIONS: usize = 128;

#[derive(Default)]
pub struct Ports {
    agent: Option<Pid>,
    published: BTreeMap<Server, Published>,
    /// Commands may run side by side, and share one list.
    named: BTreeSet<u16>,
    starting_until: Option<Instant>,
}

struct Published {
    _closes: DropGuard,
}

impl Ports {
    /// The ports of the machine that this command should find on its own localhost.
    pub async fn for_command(&mut self, agent: Option<Pid>, command: &str, in_background: bool) -> BTreeSet<u16> {
        if !shared::base::os::SANDBOX_HAS_NAMESPACES {
            return BTreeSet::new();
        }
        self.agent = agent.or(self.agent);
        let awaited = local_ports(command);
        let open = loop {
            self.publish();
            // Lets the listeners of ended servers close.
            tokio::task::yield_now().await;
            let open = network::open_ports();
            if awaited.is_subset(&open) || self.starting_until.is_none_or(|until| until < Instant::now()) {
                break open;
            }
            sleep(Duration::from_millis(100)).await;
        };
        if in_background {
            self.starting_until = Some(Instant::now() + STARTING);
        }
        self.named.extend(command.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u16>().ok()));
        let servers = self.published.keys().map(|server| server.address.port());
        let wanted = self.named.iter().copied().chain(DATABASES).chain(servers);
        wanted.filter(|port| *port >= FIRST_UNPRIVILEGED && open.contains(port)).collect()
    }

    /// Publishes new servers, and withdraws those that have ended. A port that is taken is tried again the next time.
    pub fn publish(&mut self) {
        let servers = self.agent.map(network::servers_in_sandboxes).unwrap_or_default();
        self.published.retain(|server, _| servers.contains(server));
        for server in servers.into_iter().filter(|server| server.address.port() >= FIRST_UNPRIVILEGED) {
            if self.published.len() < MOST_SERVERS
                && !self.published.contains_key(&server)
                && let Ok(listener) = listen(server.address.port())
            {
                let closed = CancellationToken::new();
                tokio::spawn(closed.clone().run_until_cancelled_owned(serve(listener, server)));
                self.published.insert(server, Published { _closes: closed.drop_guard() });
            }
        }
    }
}

/// The ports in addresses such as `localhost:3000`.
fn local_ports(command: &str) -> BTreeSet<u16> {
    let after_hosts = ["localhost:", "127.0.0.1:"].into_iter().flat_map(|host| command.split(host).skip(1));
    after_hosts.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()).collect()
}

fn listen(port: u16) -> Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    Ok(TcpListener::from_std(listener)?)
}

async fn serve(listener: TcpListener, server: Server) {
    let mut relays = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if relays.len() < MOST_CONNECTIONS => {
                match accepted.map_err(Into::into).and_then(|(connection, _)| relay(connection, server)) {
                    Ok(mut relay) => _ = relays.spawn(async move { relay.wait().await }),
                    Err(cause) => {
                        tracing::warn!("cannot reach port {} in the sandbox: {cause:#}", server.address.port());
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            }
            Some(_) = relays.join_next() => {}
        }
    }
}

/// Hands the connection to a `socat` in the server's network.
fn relay(connection: TcpStream, server: Server) -> Result<Child> {
    let connection = connection.into_std()?;
    connection.set_nonblocking(false)?;
    let family = if matches!(server.address, SocketAddr::V4(_)) { 4 } else { 6 };
    let mut socat = std::process::Command::new("socat");
    // A client may stop writing long before the answer comes, and must hear at once when that has ended.
    socat.args(["-t", "60", "FD:0,shut-down", &format!("TCP{family}:{}", server.address)]);
    socat.stdin(OwnedFd::from(connection)).stdout(Stdio::null()).stderr(Stdio::null());
    network::join(&mut socat, server.process)?;
    shared::base::os::end_with_parent(&mut socat);
    Ok(Command::from(socat).kill_on_drop(true).spawn()?)
}
