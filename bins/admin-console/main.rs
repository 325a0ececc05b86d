//! `admin-console` serves the web console on loopback.
//!
//! It reads the home, and changes it as the command line does: through the queue and the shared library. It is also the
//! channel `console`, whose replies it moves from `outgoing/` to `state/console/`.
//!
//! The supervisor starts it for a visitor, with the listening socket as its stdin. It ends once nobody is connected.

mod charts;
mod digest;
mod editable;
mod events;
mod form_size;
mod guard;
mod markdown;
mod masking;
mod page;
mod pages;
mod repeats;
mod session;
mod transcript;

use std::net::TcpListener;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use shared::admin::console;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::service::{self, Health, Service};
use tokio::sync::watch;

/// How often it looks whether anybody is still connected.
const LINGER: Duration = Duration::from_secs(15);

fn main() -> ExitCode {
    Service::Console.run(async |home| {
        let (stop, mut settings) = (service::stop_signal()?, Current::open(&home)?);
        let began_with = settings.get().console.clone();
        // The supervisor starts it again, if it is still wanted.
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
    let handed_over = TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let is_on_demand = handed_over.local_addr().is_ok();
    let listener = if is_on_demand { handed_over } else { console::listen(home, port).await? };
    let listener = tokio::net::TcpListener::from_std(listener)?;
    Service::Console.report(home, Health::Running);
    // The guard may change the address, so it comes before any route is chosen.
    let routes = axum::Router::new().fallback_service(pages::routes().with_state(home.clone()));
    let routes = routes.layer(axum::middleware::from_fn_with_state(home.clone(), guard::guard));
    let routes = routes.into_make_service_with_connect_info::<Visitor>();
    let deserted = async {
        tokio::time::sleep(LINGER).await;
        while VISITORS.receiver_count() > 0 {
            tokio::time::sleep(LINGER).await;
        }
    };
    tokio::select! {
        served = axum::serve(listener, routes) => Ok(served?),
        () = deserted, if is_on_demand => Ok(()),
    }
}

/// Has a receiver for each open connection.
static VISITORS: LazyLock<watch::Sender<()>> = LazyLock::new(Default::default);

/// Lives as long as one connection.
#[derive(Clone)]
struct Visitor {
    _counted: watch::Receiver<()>,
}

impl Connected<IncomingStream<'_, tokio::net::TcpListener>> for Visitor {
    fn connect_info(connection: IncomingStream<'_, tokio::net::TcpListener>) -> Self {
        let _ = connection.io().set_nodelay(true);
        Self { _counted: VISITORS.subscribe() }
    }
}
