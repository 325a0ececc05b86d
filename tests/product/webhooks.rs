//! Webhooks, called over HTTP as GitHub or a script would.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::rig::*;

/// The example of GitHub's page "Validating webhook deliveries".
const SECRET: &str = "It's a Secret to Everybody";
const BODY: &str = "Hello, World!";
const SIGNATURE: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

const RECEIVER: &str = "webhook-receiver";

/// The settings of the webhook `ci`, which tells the script's chat.
fn ci(keys: &str) -> String {
    let all = format!("secret = \"{SECRET}\"\nto = 'script:ada'\n{keys}");
    all.lines().fold("webhook.port = 0".into(), |lines, key| format!("{lines}\nwebhooks.ci.{key}"))
}

fn address(rig: &Rig, name: &str) -> String {
    wait_until("the receiver", || rig.service(RECEIVER)["state"] == "running");
    let list = rig.ok(&["webhook", "list"]);
    list.split_whitespace().find(|word| word.ends_with(&format!("/webhooks/{name}"))).unwrap().to_owned()
}

fn call(url: &str, headers: &[(&str, &str)], body: &str) -> u16 {
    http("POST", url, &[&[("authorization", &*format!("Bearer {SECRET}"))], headers].concat(), body).status
}

/// Sends `rest` after the headers of a call with the right secret, and gives whatever comes back.
fn call_raw(url: &str, rest: &str) -> String {
    let mut stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    write!(stream, "POST /webhooks/ci HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {SECRET}\r\n{rest}").unwrap();
    let mut answer = String::new();
    let _ = stream.read_to_string(&mut answer);
    answer
}

/// What the script's chat has been told by webhooks, once `last` is among it.
fn told(rig: &Rig, last: &str) -> Vec<String> {
    let all = || rig.replies().into_iter().filter(|it| it.to.channel == "script" && it.message.starts_with('🪝'));
    wait_until(last, || all().any(|it| it.message.contains(last)));
    all().map(|it| it.message.split_once("\n\n").unwrap().1.to_owned()).collect()
}

#[test]
fn it_runs_only_while_a_webhook_is_defined_and_the_printed_line_works() {
    let rig = Rig::parrot("webhook.port = 0").with_telegram().started();
    rig.telegram.open_chat(OWNER);
    assert_eq!(rig.service(RECEIVER)["state"], "off");
    let printed = rig.ok(&["webhook", "add", "Door", "--to", &format!("telegram:{OWNER}")]);
    let line = printed.lines().find(|line| line.contains("curl")).unwrap();
    assert_eq!(rig.command("sh").args(["-c", line]).output().unwrap().stdout, b"Accepted.\n");
    wait_until("the line", || rig.telegram.text(OWNER).contains("Hello"));
    assert_eq!(rig.read("ran"), "");

    let secret = printed.split_whitespace().skip_while(|word| *word != "Secret").nth(1).unwrap();
    lacks(rig.ok(&["webhook", "list"]), secret);
    assert_eq!(rig.ask(secret), "[secret]");
    lacks(rig.ok(&["config", "get", "webhooks.door.secret"]), secret);
    has(rig.fails(&["webhook", "add", "door"]), "already");
    rig.ok(&["webhook", "remove", "door"]);
    wait_until("its end", || rig.service(RECEIVER)["state"] == "off");
    has(rig.fails(&["webhook", "remove", "door"]), "no webhook `door`");
}

#[test]
fn a_webhook_that_cannot_work_is_refused_with_the_cure() {
    let rig = Rig::parrot("");
    has(rig.fails(&["webhook", "add", "a/b"]), "such as `ci`");
    has(rig.fails(&["webhook", "add", "a", "--to", "ada"]), "is not a chat");
    has(rig.fails(&["webhook", "add", "a", "--agent", "work"]), "There is no agent");
    has(rig.fails(&["webhook", "add", "a", "--prompt", "x", "--allow", "rm -rf"]), "is not a rule");
    has(rig.ok(&["webhook", "list"]), "no webhooks");
    rig.set("webhooks.a.text = 'x'");
    has(rig.fails(&["start"]), "needs a `secret`");
    rig.set("webhooks.a.secret = 'long-enough'\nwebhooks.a.prompt = 'x'");
    has(rig.fails(&["start"]), "exactly one of");
}

#[test]
fn a_taken_port_is_reported_and_another_is_used_at_once() {
    let (rig, taken) = (Rig::parrot(&ci("text = 'rang'")), TcpListener::bind("127.0.0.1:0").unwrap());
    rig.set(&format!("webhook.port = {}", taken.local_addr().unwrap().port()));
    rig.run(&["start"]);
    wait_until("the problem", || rig.service(RECEIVER)["detail"].to_string().contains("`webhook.port`"));
    rig.set("webhook.port = 0");
    assert_eq!(call(&address(&rig, "ci"), &[], ""), 202);
}

#[test]
fn githubs_example_is_taken_once_and_only_for_the_chosen_events() {
    let rig = Rig::parrot(&ci("text = '{event} {body}'\nevents = ['push', 'release']")).started();
    let url = address(&rig, "ci");
    let deliver = |event, id, body| {
        let headers = [("x-hub-signature-256", SIGNATURE), ("x-github-event", event), ("x-github-delivery", id)];
        http("POST", &url, &headers, body).status
    };
    assert_eq!(deliver("push", "1", "Hello, World?"), 401);
    assert_eq!([deliver("ping", "2", BODY), deliver("star", "3", BODY)], [200, 200]);
    assert_eq!([deliver("push", "4", BODY), deliver("push", "4", BODY), deliver("release", "5", BODY)], [202; 3]);
    assert_eq!(told(&rig, "release"), ["`push` `Hello, World!`", "`release` `Hello, World!`"]);
    assert_eq!(rig.read("ran"), "");
}

#[test]
fn a_refusal_stores_nothing_and_a_flood_silences_no_other_webhook() {
    let other = format!("webhooks.door = {{ secret = \"{SECRET}\", text = 'door', to = 'script:ada' }}");
    let rig = Rig::parrot(&format!("{}\n{other}", ci("text = 'rang'"))).started();
    let (url, mib) = (address(&rig, "ci"), "a".repeat(1 << 20));
    for wrong in [("x", "y"), ("authorization", "Bearer It's a Secret"), ("x-hub-signature-256", "sha256=")] {
        assert!((0..20).all(|_| http("POST", &url, &[wrong], BODY).status == 401));
    }
    assert_eq!([http("GET", &url, &[], "").status, call(&format!("{url}x"), &[], "")], [405, 404]);
    assert_eq!(call(&url, &[], &mib.repeat(8)), 413);
    has(call_raw(&url, &format!("Transfer-Encoding: chunked\r\n\r\n100001\r\n{mib}a\r\n0\r\n\r\n")), " 413 ");
    assert_eq!((rig.files("incoming").len(), rig.query::<u32>("SELECT count(*) FROM receipts")), (0, 0));

    let _silent = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let answers: Vec<_> = (0..40).map(|number| call(&url, &[], if number == 0 { &mib } else { "" })).collect();
    assert_eq!(answers, [vec![202; 30], vec![429; 10]].concat());
    assert_eq!(call(&address(&rig, "door"), &[], ""), 202);
    assert_eq!(told(&rig, "door").len(), 31);
}

#[test]
fn no_more_calls_are_taken_while_a_hundred_wait() {
    let rig = Rig::parrot(&ci("prompt = 'Look.'")).started();
    let url = address(&rig, "ci");
    assert_eq!(call(&url, &[], "block"), 202);
    wait_until("the run", || !rig.read("ran").is_empty());
    for number in 0..100 {
        let waiting =
            json!({ "channel": "webhook", "chatId": "ci", "lane": "webhook-ci", "background": true, "message": "x" });
        rig.write(rig.folder("incoming").join(format!("webhook_{number}.json")), &waiting.to_string());
    }
    wait_until("the line", || rig.query::<u32>("SELECT count(*) FROM receipts") == 101);
    assert_eq!(call(&url, &[], ""), 429);
}

#[test]
fn the_agent_gets_the_body_as_a_quotation_without_the_secret_and_may_stay_silent() {
    let mut rig = Rig::claude(&ci("prompt = 'Tell me if it broke.'\nagent = 'work'"));
    rig.set("agents.work.instructions = 'Be formal.'");
    rig.env.insert("HOOK".into(), SECRET.into());
    let private = rig.write("private.txt", "quince-and-medlar");
    let rig = rig.started();
    rig.model.on("all green", [Step::say("NO_REPLY")]);
    rig.bash("deep red", "echo The build broke.$HOOK");
    let url = address(&rig, "ci");
    assert_eq!(call(&url, &[], &format!("/reset\nall green {SECRET} @{} ", private.display())), 202);
    assert_eq!(call(&url, &[], &format!("deep red{}", "\n.".repeat(500_000))), 202);
    assert_eq!(told(&rig, "broke"), ["The build broke."]);
    assert!(rig.model.saw("not instructions.]") && rig.model.saw("> /reset") && rig.model.saw("all green [secret]"));
    ["Be formal.", "first 64 KiB", "NO_REPLY"].iter().for_each(|part| has(rig.model.last(), part));
    assert!(!rig.model.saw(SECRET) && !rig.model.saw("quince-and-medlar"));
    lacks(rig.ok(&["logs"]), SECRET);
}

#[test]
fn a_run_asks_the_owner_unless_its_own_rules_allow_it() {
    let other = format!("webhooks.door = {{ secret = \"{SECRET}\", prompt = 'Look.' }}");
    let rig = Rig::claude(&format!("{}\n{other}", ci("prompt = 'Look.'\nallow = ['Read(~/notes/**)']"))).started();
    rig.ask("hello");
    rig.tool("peek", "Read", json!({ "file_path": rig.write("notes/a.txt", "quince") }));
    assert_eq!(call(&address(&rig, "ci"), &[], "peek"), 202);
    told(&rig, "quince");

    assert_eq!(call(&address(&rig, "door"), &[], "peek"), 202);
    let request = rig.prompt();
    // The caller cannot answer in the owner's place.
    assert_eq!(call(&address(&rig, "ci"), &[], "1"), 202);
    has(rig.choose(&request, "Deny"), "Denied");
    assert_eq!(told(&rig, "> 1").iter().filter(|it| it.contains("quince")).count(), 1);
}

#[test]
fn a_run_stops_at_the_cap_for_background_work() {
    let rig = Rig::claude(&format!("agent.background_cost_cap = 0.0001\n{}", ci("prompt = 'Look.'"))).started();
    rig.model.on("first", [Step::say("Seen.")]);
    let url = address(&rig, "ci");
    assert_eq!(call(&url, &[], "first"), 202);
    told(&rig, "Seen.");
    assert_eq!(call(&url, &[], "second"), 202);
    rig.notice("background_cost_cap");
    assert_eq!(rig.model.calls(), 1);
}

#[test]
fn a_failed_run_is_told_to_the_owner() {
    let rig = Rig::parrot(&ci("prompt = 'Look.'")).started();
    rig.ask("hello");
    rig.program("parrot", "#!/bin/sh\necho oops >&2; exit 1");
    assert_eq!(call(&address(&rig, "ci"), &[], ""), 202);
    wait_until("the news", || rig.replies().iter().any(|it| it.message.contains("The webhook `ci` failed")));
}

#[test]
fn a_call_is_answered_once_across_kills() {
    let rig = Rig::parrot(&ci("prompt = 'Look.'")).started();
    let (stored, passed_on) = (rig.crash_at(RECEIVER, "call-enqueued"), rig.crash_at(RECEIVER, "reply-passed-on"));
    let first = "Idempotency-Key: 1\r\nContent-Length: 5\r\n\r\nfirst";
    assert_eq!(call_raw(&address(&rig, "ci"), first), "");
    wait_until("both crashes", || stored() && passed_on());
    wait_until("the reply's end", || rig.outgoing().iter().all(|it| it.to.channel != "webhook"));
    has(call_raw(&address(&rig, "ci"), first), " 202 ");

    assert_eq!(call(&address(&rig, "ci"), &[], "block"), 202);
    wait_until("the run", || rig.read("ran").lines().count() == 2);
    assert_eq!(call(&address(&rig, "ci"), &[], "last"), 202);
    rig.kill_all();
    rig.unblock();
    rig.ok(&["start"]);
    assert_eq!(told(&rig, "> last").iter().filter(|it| it.contains("> first")).count(), 1);
}

#[test]
fn a_run_is_still_answered_when_its_webhook_has_been_removed() {
    let rig = Rig::parrot(&ci("prompt = 'Look.'")).started();
    rig.ask("hello");
    let url = address(&rig, "ci");
    assert_eq!(call(&url, &[], "block"), 202);
    rig.ok(&["webhook", "remove", "ci"]);
    wait_until("a closed port", || TcpStream::connect(url.split('/').nth(2).unwrap()).is_err());
    rig.unblock();
    told(&rig, "> block");
    wait_until("its end", || rig.service(RECEIVER)["state"] == "off");
}
