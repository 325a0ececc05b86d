//! Where the web console listens, and what signs in to it.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::base::{durable, secrets};
use crate::config::home::Home;
use crate::config::lock::Lock;
use crate::config::state;
use crate::service::{Health, Service};

pub const CHANNEL: &str = "console";

const PORT_RETRY: Duration = Duration::from_secs(30);
const ADDRESS: &str = "console.address.json";
const TICKET: &str = "console.ticket.json";
const TICKET_LASTS: Millis = 60_000;

#[derive(Serialize, Deserialize)]
struct Address {
    port: u16,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    code: String,
    expires_at: Millis,
}

/// Binds the console's port, and says where it is. If it is taken, `status` says so, and this keeps trying.
pub async fn listen(home: &Home, port: u16) -> Result<TcpListener> {
    let listener = loop {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(listener) => break listener,
            Err(error) => {
                let problem = format!("The console cannot have port {port}: {error}. Set another as `console.port`.");
                Service::Console.report(home, Health::degraded(&problem));
            }
        }
        tokio::time::sleep(PORT_RETRY).await;
    };
    listener.set_nonblocking(true)?;
    key(home)?;
    state::snapshot(home, &home.state(ADDRESS), &Address { port: listener.local_addr()?.port() })?;
    Ok(listener)
}

/// A link that signs in with `key`.
pub fn link(home: &Home, key: &str) -> Result<String> {
    let Address { port } =
        state::read(&home.state(ADDRESS)).context("the console's address is not known yet; see `tinyclaw status`")?;
    Ok(format!("http://127.0.0.1:{port}/login?key={key}"))
}

/// Made when it is first needed. It is plain text, for scripts to read.
pub fn key(home: &Home) -> Result<String> {
    let stored =
        || fs::read_to_string(home.console_key()).ok().map(|key| key.trim().to_owned()).filter(|key| key.len() >= 16);
    let make = || {
        let only_maker = Lock::named(home, "console.key").open()?;
        only_maker.lock()?;
        stored().map_or_else(|| renew_key(home), Ok)
    };
    stored().map_or_else(make, Ok).inspect(|key| secrets::remember(key))
}

/// Signs everybody out.
pub fn renew_key(home: &Home) -> Result<String> {
    let key = secrets::token();
    home.write(&home.console_key(), key.as_bytes()).map(|()| key)
}

/// Stands in for the key once, where other users could see it: in a browser's arguments.
pub fn issue_ticket(home: &Home) -> Result<String> {
    let ticket = Ticket { code: secrets::token(), expires_at: clock::now() + TICKET_LASTS };
    state::snapshot(home, &home.state(TICKET), &ticket).map(|()| ticket.code)
}

pub fn redeem_ticket(home: &Home, code: &str) -> bool {
    let is_valid =
        state::read::<Ticket>(&home.state(TICKET)).is_some_and(|it| it.code == code && clock::now() < it.expires_at);
    is_valid && durable::remove(&home.state(TICKET)).is_ok()
}
