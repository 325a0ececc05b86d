//! Noticing that the network is back. The library's pauses between tries grow to a quarter of an hour, and only a new
//! session ends one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use whatsapp_rust::transport::TransportFactory;

const PROBE_EVERY: Duration = Duration::from_secs(5);
const PROBE_PATIENCE: Duration = Duration::from_secs(10);

/// Waits until WhatsApp can be reached, and says whether there was an outage. If not, the server itself is turning the
/// client away, and the library's pauses are what it asks for.
pub async fn outage_ends(server: Arc<dyn TransportFactory>) -> bool {
    let mut was_down = false;
    while !is_reachable(&*server).await {
        was_down = true;
        sleep(PROBE_EVERY).await;
    }
    was_down
}

/// Opens the WebSocket, which a hotel's login page cannot fake, and does not log in.
async fn is_reachable(server: &dyn TransportFactory) -> bool {
    let Ok(Ok((socket, _events))) = timeout(PROBE_PATIENCE, server.create_transport()).await else { return false };
    let _ = timeout(Duration::from_secs(1), socket.disconnect()).await;
    true
}
