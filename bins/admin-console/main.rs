//! `admin-console` serves the web console on loopback.
//!
//! It reads the home, and changes it as the command line does: through the queue and the shared library. It is also the
//! channel `console`, whose replies it moves from `outgoing/` to `state/console/`. With no page open it only waits.

mod charts;
mod editable;
mod events;
mod guard;
mod markdown;
mod page;
mod pages;
mod transcript;

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use axum::serve::ListenerExt;
use shared::console;
use shared::home::Home;
use shared::service::{self, Health, Service};
use shared::settings::Current;
use tokio::net::TcpListener;

const PORT_RETRY: Duration = Duration::from_secs(30);

fn main() -> ExitCode {
    Service::Console.run(async |home| {
        let (stop, mut settings) = (service::stop_signal()?, Current::open(&home)?);
        let began_with = settings.get().console.clone();
        // Its runner starts it again, if it is still wanted.
        let changed = async {
            while settings.get().console == began_with {
                settings.changed().await;
            }
        };
        tokio::select! {
            () = stop => Ok(()),
            () = changed => Ok(()),
            ended = serve(&home, began_with.port) => ended,
            ended = transcript::collect(&home) => ended,
        }
    })
}

async fn serve(home: &Home, port: u16) -> Result<()> {
    let listener = loop {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => break listener,
            Err(error) => {
                let problem = format!("The console cannot have port {port}: {error}. Set another as `console.port`.");
                Service::Console.report(home, Health::degraded(&problem));
            }
        }
        tokio::time::sleep(PORT_RETRY).await;
    };
    console::key(home)?;
    console::announce(home, listener.local_addr()?.port())?;
    Service::Console.report(home, Health::Running);
    let routes = pages::routes().layer(axum::middleware::from_fn_with_state(home.clone(), guard::guard));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, routes.with_state(home.clone())).await?)
}
