//! Drives the Telegram stand-in over HTTP, for the behaviour that other tests take on trust.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};
use stand_ins::{Fault, Telegram, Upload, wait_until};

const ANN: i64 = 42;

/// Sends one request and returns the response's body, or nothing if the connection just closed.
fn request(telegram: &Telegram, line: &str, content_type: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(telegram.url().trim_start_matches("http://")).expect("a connection");
    let headers = format!("Connection: close\r\nContent-Type: {content_type}\r\nContent-Length: {}", body.len());
    write!(stream, "{line} HTTP/1.1\r\nHost: telegram.invalid\r\n{headers}\r\n\r\n{body}").expect("a sent request");
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    Some(response.split_once("\r\n\r\n")?.1.to_owned())
}

fn call(telegram: &Telegram, method: &str, params: Value) -> Value {
    let body =
        request(telegram, &format!("POST /bot{}/{method}", Telegram::TOKEN), "application/json", &params.to_string());
    body.map_or(Value::Null, |body| serde_json::from_str(&body).expect("a JSON answer"))
}

#[test]
fn updates_stay_until_a_higher_offset_confirms_them() {
    let telegram = Telegram::start();
    let message = telegram.say(ANN, "/start");
    let update = call(&telegram, "GetUpdates", json!({"allowed_updates": ["message"]}))["result"][0].take();
    assert_eq!(update["message"]["entities"], json!([{"type": "bot_command", "offset": 0, "length": 6}]));

    telegram.edit(ANN, message, "not among the allowed updates");
    assert_eq!(telegram.unconfirmed(), 1);
    call(&telegram, "getUpdates", json!({"offset": update["update_id"].as_i64().unwrap() + 1}));
    assert_eq!(telegram.unconfirmed(), 0);
}

#[test]
fn a_second_poller_ousts_the_first() {
    let telegram = Telegram::start();
    let poll = || call(&telegram, "getUpdates", json!({"timeout": 30}));
    thread::scope(|scope| {
        let first = scope.spawn(poll);
        wait_until("the first poll", || telegram.calls("getUpdates").len() == 1);
        let second = scope.spawn(poll);
        assert_eq!(first.join().unwrap()["error_code"], 409);
        telegram.say(ANN, "hello");
        assert_eq!(second.join().unwrap()["result"][0]["message"]["text"], "hello");
    });
}

#[test]
fn an_edit_must_change_something_and_drops_the_keyboard() {
    let telegram = Telegram::start();
    telegram.open_chat(ANN);
    let keyboard = json!({"inline_keyboard": [[{"text": "Yes", "callback_data": "y"}]]});
    let sent = call(&telegram, "sendMessage", json!({"chat_id": ANN, "text": "Sure?", "reply_markup": keyboard}));
    telegram.tap(ANN, ANN, "Yes");
    assert_eq!(call(&telegram, "getUpdates", json!({}))["result"][0]["callback_query"]["message"], sent["result"]);

    let edit = json!({"chat_id": ANN, "message_id": sent["result"]["message_id"], "text": "Sure?"});
    assert_eq!(call(&telegram, "editMessageText", edit.clone())["ok"], true);
    assert_eq!(call(&telegram, "editMessageText", edit)["error_code"], 400);
    assert_eq!((telegram.buttons(ANN), telegram.messages(ANN)[0].edits), (vec![], 1));
}

#[test]
fn what_telegram_refuses_is_refused() {
    let telegram = Telegram::start();
    telegram.post(ANN, -7, json!({"text": "hi", "message_thread_id": 1}));
    for (method, params, reason) in [
        ("sendMessage", json!({"chat_id": 8, "text": "x"}), "chat not found"),
        ("sendMessage", json!({"chat_id": -7, "text": "x", "message_thread_id": 1}), "message thread not found"),
        ("sendMessage", json!({"chat_id": -7, "text": "🦀".repeat(2049)}), "message is too long"),
        ("sendMessage", json!({"chat_id": -7, "text": "<b> </b>", "parse_mode": "HTML"}), "text must be non-empty"),
        ("sendMessageDraft", json!({"chat_id": -7, "draft_id": 1}), "TEXTDRAFT_PEER_INVALID"),
        (
            "setMessageReaction",
            json!({"chat_id": -7, "message_id": 1, "reaction": [{"emoji": "✅"}]}),
            "REACTION_INVALID",
        ),
        ("setMyCommands", json!({"commands": [{"command": "a-b", "description": "x"}]}), "BOT_COMMAND_INVALID"),
    ] {
        assert_eq!(call(&telegram, method, params)["description"], format!("Bad Request: {reason}"));
    }
}

#[test]
fn files_travel_both_ways() {
    let telegram = Telegram::start();
    telegram.open_chat(ANN);
    let part = |name: &str, rest: &str| format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"{rest}\r\n");
    let form = part("chat_id", "\r\n\r\n42")
        + &part("document", "\r\n\r\nattach://f")
        + &part("f", "; filename=\"a.txt\"\r\n\r\nout")
        + "--x--\r\n";
    request(&telegram, &format!("POST /bot{}/SendDocument", Telegram::TOKEN), "multipart/form-data; boundary=x", &form);
    let upload = Upload { kind: "document".into(), name: "a.txt".into(), bytes: b"out".into() };
    assert_eq!(telegram.messages(ANN)[0].file, Some(upload));

    let file = call(&telegram, "getFile", json!({"file_id": telegram.add_file("in")}));
    let path = file["result"]["file_path"].as_str().unwrap().replace('/', "%2F");
    let by_proxy = format!("GET http://telegram.invalid/file/bot{}/{path}", Telegram::TOKEN);
    assert_eq!(request(&telegram, &by_proxy, "text/plain", "").as_deref(), Some("in"));
}

#[test]
fn faults_take_turns_and_run_out() {
    let telegram = Telegram::start();
    telegram.open_chat(ANN);
    telegram.fail_in(ANN + 1, "sendMessage", usize::MAX, Fault::Status(403, "Forbidden"));
    telegram.fail("sendMessage", 1, Fault::Disconnect);
    telegram.fail("sendMessage", 1, Fault::RetryAfter(3));
    let send = || call(&telegram, "sendMessage", json!({"chat_id": ANN, "text": "once"}));
    assert_eq!(send(), Value::Null);
    assert_eq!(send()["parameters"], json!({"retry_after": 3}));
    assert_eq!(send()["ok"], true);
    assert_eq!(telegram.text(ANN), "once");
    assert_eq!(telegram.calls("").iter().map(|call| call.status).collect::<Vec<_>>(), [0, 429, 200]);
}
