//! A webhook's caller that, like GitHub, sends each call again under the same id until it has been accepted.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::Value;

use crate::rig::*;

const SECRET: &str = "the-secret-of-the-kill-test";
const PORT_FILE: &str = "claw/state/webhook.address.json";

#[derive(Default)]
pub struct Caller {
    unaccepted: VecDeque<String>,
    /// Of the oldest call. Its answer is read later, so that a kill can come in between.
    connection: Option<TcpStream>,
}

impl Caller {
    pub fn settings() -> String {
        format!("webhook.port = 0\nwebhooks.kills = {{ secret = '{SECRET}', prompt = 'Look.', to = 'script:ada' }}")
    }

    /// The port of a receiver that has been killed may go to another test.
    pub fn forget_port(rig: &Rig) {
        let _ = std::fs::remove_file(rig.root.join(PORT_FILE));
    }

    pub fn add(&mut self, body: &str) {
        self.unaccepted.push_back(body.to_owned());
    }

    pub fn is_done(&self) -> bool {
        self.unaccepted.is_empty()
    }

    /// Reads the answer to the last try, and makes the next.
    pub fn go_on(&mut self, rig: &Rig) {
        let mut answer = String::new();
        if let Some(mut connection) = self.connection.take() {
            let _ = connection.read_to_string(&mut answer);
        }
        self.unaccepted.pop_front_if(|_| answer.starts_with("HTTP/1.1 202"));
        self.connection = self.unaccepted.front().and_then(|body| send(rig, body));
    }
}

fn send(rig: &Rig, body: &str) -> Option<TcpStream> {
    let port = serde_json::from_str::<Value>(&rig.read(PORT_FILE)).ok()?["port"].as_u64()?;
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port.try_into().ok()?)).ok()?;
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {SECRET}\r\nIdempotency-Key: {body}");
    let request = format!("POST /webhooks/kills HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    connection.write_all(request.as_bytes()).ok().map(|()| connection)
}
