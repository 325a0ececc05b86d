//! The web console, in a real browser and over plain HTTP.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};
use stand_ins::{Inbound, WhatsApp};

use crate::rig::*;

const ENTER: char = '\u{e007}';

/// Whether each point of WhatsApp's QR code is dark, row by row.
const WHATSAPP_CODE: &str = "(svg => {
    const side = svg.viewBox.baseVal.width / 2, pen = new OffscreenCanvas(side, side).getContext('2d');
    pen.scale(0.5, 0.5);
    pen.fill(new Path2D(svg.querySelector('path').getAttribute('d')));
    const dark = [...pen.getImageData(0, 0, side, side).data].filter((_, at) => at % 4 == 3).map(it => it > 127 ? '#' : ' ');
    return Array.from({ length: side }, (_, row) => dark.slice(row * side, (row + 1) * side).join(''));
})(document.querySelector('[aria-label$=WhatsApp] svg'))";

fn read_qr_code(rows: &Value) -> String {
    let rows: Vec<_> = rows.as_array().unwrap().iter().map(|row| row.as_str().unwrap().as_bytes()).collect();
    let shade = |x: usize, y: usize| if rows[y][x] == b'#' { 0 } else { 255 };
    rqrr::PreparedImage::prepare_from_greyscale(rows.len(), rows.len(), shade).detect_grids()[0].decode().unwrap().1
}

#[test]
fn a_browser_signs_in_chats_and_approves_a_tool() {
    let (rig, gate) = (Rig::claude("").started(), Gate::new());
    let browser = rig.browser();
    browser.shows("Nothing is running");
    assert_eq!(browser.eval("document.cookie"), "");
    browser.click("Chat");

    let hostile = "**Bold** <script>document.title='x'</script> ![cat](http://127.0.0.1:1/cat.png)";
    rig.model.on("hello", [Step::say(format!("Streaming {hostile}")).paused(&gate)]);
    browser.say("hello");
    browser.shows("Streaming");
    gate.open();
    browser.shows("Bold <script>document.title='x'</script> cat");
    assert_eq!(
        browser.eval("[...document.querySelectorAll('#live :is(strong, img, script)')].map(it => it.tagName)"),
        json!(["STRONG"])
    );

    rig.model.on("tidy", [Agent::Claude.run("touch ~/approved"), Step::say("All tidy.")]);
    browser.say("tidy");
    browser.click("Allow");
    lacks(browser.shows("All tidy."), "Always allow");
    assert!(rig.root.join("approved").exists());

    let report = rig.write(rig.workspace().join("report.html"), "<b>figures</b>");
    rig.model.on("notes.txt", [Agent::Claude.own_tool("send_file", json!({ "path": report })), Step::say("Sent.")]);
    browser.type_in("files", &rig.write("notes.txt", "some notes").to_string_lossy());
    browser.click("Send");
    has(browser.shows("Sent."), "📎 notes.txt");
    browser.shows("📎 report.html");
    let link = browser.eval("[...document.querySelectorAll('a.file')].pop().search");
    let file = rig.console().get(&format!("/chat/file{}", link.as_str().unwrap()));
    assert_eq!(file.body, "<b>figures</b>");
    has(file.headers["content-disposition"].to_str().unwrap(), "attachment");

    browser.say("/mode");
    let steer = "[...document.querySelectorAll('.prompt button')].find(it => /^steer/i.test(it.innerText))?.innerText";
    browser.click(&wait_for("the choices", || browser.eval(steer).as_str().map(str::to_owned)));
    let is_chosen = "!document.querySelector('.prompt') && /steer/i.test([...document.querySelectorAll('.bubble')].pop().innerText)";
    wait_until("the outcome", || browser.eval(is_chosen) == true);

    let gate = Gate::new();
    rig.model.on("ramble", [Step::say("Once upon").paused(&gate)]);
    let id = rig.guest_posts("ramble");
    browser.click("Overview");
    browser.shows("Once");
    browser.click("Stop");
    has(rig.reply_to(&id).message, "Stopped");
    has(rig.console().get("/history/export?id=2").body, "Guest");

    browser.open("/history/turn?id=2");
    for fact in ["touch ~/approved", "✅ Allowed", "delivered", "$0.00"] {
        browser.shows(fact);
    }
    browser.click("Run again");
    browser.click("Deny");
    browser.shows("🚫 Denied");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_browser_pauses_a_schedule_retries_a_message_and_saves_settings() {
    let secrets =
        "#voice.api_key = \"\"\nvoice.api_key = \"hu\\\"sh-1\"\nvoice.speech_command = ['hear', '--key',\n  'sh-2']";
    let rig = Rig::parrot(secrets).with_telegram().started();
    let browser = rig.browser();

    browser.click("Schedules");
    browser.click("Add a schedule");
    browser.type_in("words", "Water the plants");
    browser.select("Repeatedly, at an interval");
    browser.type_in("when", &format!("soon{ENTER}"));
    browser.shows("soon");
    assert_eq!(browser.eval("document.forms[0].words.value"), "Water the plants");
    browser.eval("document.forms[0].when.value = '2h'");
    browser.click("Save");
    browser.click("Pause");
    browser.shows("Resume");
    has(rig.ok(&["schedule", "list"]), "paused");
    browser.click("Edit");
    browser.type_in("words", " twice");
    browser.click("Save");
    rig.telegram.say(OWNER, "hello");
    browser.click("Run now");
    wait_until("the reminder", || rig.telegram.text(OWNER).contains("Water the plants twice"));
    browser.shows("Last run");
    browser.click("Delete");
    rig.ok(&["schedule", "add", "--name", "water-the-plants", "--every", "2h", "--text", "A namesake"]);
    has(browser.shows("A namesake"), "It has not run");
    browser.type_in("text", "- Look at the disk");
    browser.click("Save the checklist");
    browser.shows("Saved the checklist");
    has(rig.read(rig.home.join("heartbeat.md")), "- Look at the disk");

    browser.click("Queue");
    rig.write(rig.folder("incoming").join("script_bad.json"), r#"{"channel": "script"}"#);
    has(browser.shows("Try again"), "message");
    std::fs::remove_file(rig.files("outgoing").remove(0)).unwrap();
    let failed = rig.files("failed").into_iter().find(|file| file.extension().unwrap() == "json").unwrap();
    rig.write(failed, r#"{"channel": "script", "message": "mended", "messageId": "bad"}"#);
    browser.click("Try again");
    assert_eq!(rig.reply_to("bad").message, "mended");
    browser.shows("has not picked it up");
    browser.click("Remove");
    browser.shows("Nothing is waiting");

    browser.click("Settings");
    let page = browser.eval("document.documentElement.outerHTML").to_string();
    has(&page, "voice.api_key");
    [stand_ins::Telegram::TOKEN, "sh-1", "sh-2"].iter().for_each(|secret| lacks(&page, secret));
    browser.type_in("text", "\nagent.keep_warm = 'never'");
    browser.click("Check and save");
    browser.shows("never is not a duration");
    browser.eval("document.forms[0].text.value = document.forms[0].text.value.replace('never', '5m')");
    browser.click("Check and save");
    browser.shows("Saved. The new");
    let saved = rig.read(rig.home.join("config.toml"));
    has(&saved, "\nagent.keep_warm = '5m'");
    has(&saved, stand_ins::Telegram::TOKEN);
    rig.set("agent.footer = false");
    browser.click("Check and save");
    browser.shows("changed elsewhere");
    has(rig.read(rig.home.join("config.toml")), "footer");
    browser.eval("void (document.forms[0].version.value = 'x'.repeat(6e6))");
    browser.click("Check and save");
    browser.shows("too long, so nothing was saved");

    browser.click("Channels");
    rig.telegram.say(STRANGER, "hello");
    browser.click("Add as a guest");
    browser.shows(&format!("telegram:{STRANGER} guest"));
    browser.click("Make a pairing link");
    browser.shows("Open this in Telegram");
    browser.click("Show a QR code");
    browser.shows("Linked devices");
    assert_eq!(browser.eval("document.querySelectorAll('.qr svg').length"), 2);
    rig.whatsapp.scan(&read_qr_code(&browser.eval(WHATSAPP_CODE)));
    browser.shows("Linked to +15550100");
    rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, "from the phone"));
    wait_until("the reply", || crate::whatsapp::final_texts(&rig).concat().contains("from the phone"));

    browser.open("/logs?service=queue&level=warn");
    rig.write(rig.folder("incoming").join("script_worse.json"), "{}");
    lacks(browser.shows("script_worse"), "answered in");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn every_route_needs_the_key_our_host_and_our_origin() {
    let rig = Rig::parrot("").started();
    let (console, source) = (rig.console(), include_str!("../../bins/admin-console/pages/mod.rs"));
    let routes: Vec<_> = source.split(".route(\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(routes.len() > 15);
    let signed_in = http("GET", &format!("{}/login?key={}", console.origin, console.key), &[], "");
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    has(cookie, "HttpOnly; SameSite=Strict");
    let cookie = ("cookie", cookie.split(';').next().unwrap());
    let own = format!("{}{}", console.origin, signed_in.headers["location"].to_str().unwrap().trim_end_matches('/'));
    for route in routes.into_iter().chain(["/login", "/login?key=wrong", "/nowhere"]) {
        assert_eq!(http("GET", &format!("{}{route}", console.origin), &[cookie], "").status, 401, "{route}");
        let status = |method, headers: &[_]| http(method, &format!("{own}{route}"), headers, "").status;
        for method in ["GET", "POST"] {
            assert_eq!(
                [status(method, &[]), status(method, &[("authorization", "Bearer wrong")])],
                [401; 2],
                "{route}"
            );
            assert_eq!(status(method, &[cookie, ("host", "rebound.example")]), 403, "{route}");
        }
        if !route.starts_with("/login") {
            assert_eq!(
                [status("POST", &[cookie]), status("POST", &[cookie, ("origin", "http://127.0.0.1:1")])],
                [403; 2],
                "{route}"
            );
        }
    }
    has(console.get("/").headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    rig.ok(&["console", "--url", "--new-key"]);
    assert_eq!([console.get("/").status, http("GET", &format!("{own}/"), &[cookie], "").status], [401; 2]);
}

#[test]
fn files_come_only_from_a_lanes_own_folder() {
    let rig = Rig::parrot("").started();
    let folder = rig.write(rig.workspace().join("files/own.txt"), "own").with_file_name("");
    std::os::unix::fs::symlink(rig.home.join("config.toml"), folder.join("link")).unwrap();
    let (console, absolute) = (rig.console(), rig.home.join("config.toml").display().to_string());
    let statuses = ["own.txt", "link", "../../config.toml", &absolute, ".."]
        .map(|it| console.get(&format!("/chat/file?name={it}")).status);
    assert_eq!(statuses, [200, 404, 404, 404, 404]);
}

#[test]
fn the_history_is_searched_filtered_paged_and_exported() {
    let rig = Rig::parrot("").started();
    let ids: Vec<_> = (1..=45).map(|number| rig.post(&format!("apricot{number} fruit"))).collect();
    rig.reply_to(&ids[44]);
    rig.ok(&["send", "--lane", "side", "banana fruit"]);
    let console = rig.console();
    let rows = |query: &str| console.get(&format!("/history?{query}")).body.matches("/history/turn?id=").count();
    let queries = ["", "before=7", "q=APRICOT7", "q=fruit&lane=side", "channel=cli", "outcome=failed", "q=%22*"];
    assert_eq!(queries.map(rows), [40, 6, 1, 1, 1, 0, 0]);
    has(console.get("/history").body, "/history?before=7");
    has(console.get("/history/conversations").body, "#2 banana fruit");
    has(console.get("/history/export?id=1").body, "apricot45");
    has(console.get("/?days=30").body, "46 messages, 0 failed");
    assert_eq!(console.get("/history/turn?id=999").status, 404);
}

#[test]
fn a_port_that_is_taken_is_reported_and_the_rest_carries_on() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut rig = Rig::parrot(&format!("console.port = {}", taken.local_addr().unwrap().port()));
    rig.env.remove("TINYCLAW_CONSOLE__PORT");
    has(rig.ok(&["start"]), "Set another as `console.port`");
    assert_eq!(rig.send("hello"), "hello");
    has(rig.fails(&["console", "--url"]), "cannot have port");
    rig.set("console.port = 0");
    wait_until("the console", || rig.service("admin-console")["state"] == "running");

    // A browser's arguments get a link that works once, and never the key.
    rig.program("browser", "#!/bin/sh\necho \"$1\" >~/opening; mv ~/opening ~/opened");
    rig.env.insert("BROWSER".into(), "browser".into());
    rig.ok(&["console"]);
    let link = wait_for("the link", || Some(rig.read("opened")).filter(|link| !link.is_empty()));
    lacks(&link, &rig.console().key);
    assert_eq!([(); 2].map(|()| http("GET", link.trim(), &[], "").status), [303, 401]);

    rig.set("console.enabled = false");
    wait_until("its end", || rig.service("admin-console")["state"] == "off");
}

#[test]
fn another_server_on_this_machine_gets_nothing_and_the_plain_address_still_works() {
    let rig = Rig::parrot("").started();
    let (browser, server) = (rig.browser(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    browser.shows("Overview");
    let address = format!("http://{}/", server.local_addr().unwrap());
    let heard = std::thread::spawn(move || {
        let mut visits = server.incoming().map(Result::unwrap);
        let request = |mut visit: std::net::TcpStream| {
            let head: Vec<_> =
                BufReader::new(&visit).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let _ = visit.write_all(b"HTTP/1.0 200 OK\r\n\r\nA dev server");
            Some(head.join("\n").to_lowercase()).filter(|head| !head.is_empty())
        };
        visits.find_map(request).unwrap()
    });
    browser.eval(&format!("location.assign('{address}')"));
    let heard = heard.join().unwrap();
    ["cookie", "referer"].iter().for_each(|header| lacks(&heard, header));
    browser.shows("A dev server");
    browser.open("/logs?level=info");
    browser.shows("matching lines");
    assert_eq!(browser.eval("location.search"), "?level=info");

    browser.open("/login?key=a-used-link");
    browser.shows("Cost today");
    let link = rig.ok(&["console", "--url", "--new-key"]);
    browser.shows("Sign in to TinyClaw");
    browser.visit(&format!("data:text/html,<a href='{link}'>A link on another site</a>"));
    browser.click("A link on another site");
    browser.shows("Cost today");
}
