//! The console in daily use: hasty clicks, long chats, and work that came from elsewhere.

use serde_json::json;

use crate::rig::*;

const ENTER: char = '\u{e007}';

#[test]
fn a_request_from_a_phone_shows_in_the_title_and_the_chat_and_a_double_click_answers_one() {
    let rig = Rig::claude("").with_telegram().started();
    let steps = [Agent::Claude.run("touch ~/first"), Agent::Claude.run("mkdir ~/second"), Step::say("Ended.")];
    rig.model.on("risky", steps);
    let browser = rig.browser();
    browser.open("/settings");
    rig.telegram.say(OWNER, "risky");
    wait_until("the title", || browser.eval("document.title") == "(1) Waiting for you · Settings · TinyClaw");
    browser.click("Chat");
    browser.shows("touch ~/first");
    let allow = "document.querySelector('[data-request] button')?.click()";
    browser.eval(&format!("new Promise(done => {{ {allow}; setTimeout(() => done({allow}), 450) }})"));
    browser.shows("mkdir ~/second");
    assert_eq!(browser.eval("document.activeElement.name"), "text");
    browser.click("Deny");
    browser.shows("Ended.");
    assert!(rig.root.join("first").exists() && !rig.root.join("second").exists());

    rig.ask("/new");
    rig.ask("/resume 1");
    browser.open("/chat");
    assert_eq!(browser.shows("🚫 Denied").matches("✅ Allowed").count(), 1);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn the_chat_reaches_back_and_has_the_files_of_other_channels() {
    let rig = Rig::parrot("").started();
    rig.ok(&["send", "--file", rig.write("notes.txt", "some notes").to_str().unwrap(), "the first"]);
    let ids: Vec<_> = (1..=20).map(|number| rig.post(&format!("number {number}"))).collect();
    rig.reply_to(&ids[19]);
    let browser = rig.browser();
    browser.click("Chat");
    lacks(browser.shows("number 20"), "📎");
    browser.eval("scrollTo(0, 0)");
    browser.click("Earlier messages");
    lacks(browser.shows("📎 notes.txt"), "number 20");
    let link = browser.eval("document.querySelector('a.file').search");
    assert_eq!(rig.console().get(&format!("/chat/file{}", link.as_str().unwrap())).body, "some notes");

    browser.open("/history/turn?id=1");
    browser.shows("in the workspace");
    browser.click("Run again");
    has(browser.shows("-notes.txt]"), "📎 notes.txt");
}

#[test]
fn a_form_that_is_sent_twice_acts_once_and_nothing_typed_is_lost() {
    let rig = Rig::parrot("timezone = 'UTC'").started();
    let browser = rig.browser();
    browser.click("Chat");
    // The first request arrives, but its answer does not.
    browser.eval("(real => window.fetch = async (to, how) => { const answer = await real(to, how); if (!how) return answer; window.fetch = real; throw Error() })(fetch.bind(window))");
    browser.type_in("text", &format!("once{ENTER}a draft"));
    wait_until("the draft", || browser.eval("document.forms[document.forms.length - 1].text.value") == "a draft");
    wait_until("the reply", || browser.text().matches("once").count() >= 2);
    browser.click("Schedules");
    browser.click("Add a schedule");
    browser.type_in("words", "Dentist");
    browser.type_in("tz", "Europe/Berlin");
    browser.type_in("when", "2098-03-20 09:00");
    browser.eval("(form => { form.requestSubmit(); fetch(form.action, { method: 'POST', body: new URLSearchParams(new FormData(form)), keepalive: true }) })(document.forms[0])");
    browser.shows("20 Mar 2098 09:00");
    browser.type_in("text", "- unsaved");
    browser.click("Pause");
    browser.click("Resume");
    browser.shows("Resumed");
    has(browser.eval("document.getElementById('checklist').value").to_string(), "- unsaved");
    browser.call("/refresh", json!({})).unwrap();
    lacks(browser.shows("Dentist"), "Resumed");
    browser.click("Edit");
    browser.shows("Time zone");
    browser.eval("document.forms[0].when.value = document.forms[0].when.value.replace('-03-', '-04-')");
    browser.click("Save");
    browser.shows("20 Apr 2098 09:00");
    has(rig.read(rig.home.join("schedules/dentist.json")), "2098-04-20T09:00:00+02:00");
    assert_eq!((rig.home.join("schedules").read_dir().unwrap().count(), rig.read("ran").as_str()), (1, "once\n"));

    browser.click("Chat");
    wait_until("the draft", || browser.eval("document.querySelector('[data-sends]')?.value") == "a draft");
    rig.ok(&["console", "--url", "--new-key"]);
    browser.shows("Sign in to TinyClaw");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn an_error_is_found_in_the_logs_and_tried_again_from_the_queue_and_a_stop_is_no_failure() {
    let rig = Rig::parrot("").started();
    rig.program("parrot", "#!/bin/sh\necho 'out of paper' >&2; exit 1");
    rig.fails(&["send", "print it"]);
    let log = rig.home.join("logs/queue.log");
    let filler = "2020-01-01T00:00:00.000Z  INFO a line of no interest\n".repeat(12_000);
    std::fs::write(&log, rig.read(&log) + &filler).unwrap();
    let browser = rig.browser();
    browser.open("/logs?level=error");
    has(browser.shows("out of paper"), "ERROR");

    rig.program("parrot", "#!/bin/sh\ntouch ~/began; exec sleep 999");
    browser.click("Queue");
    browser.shows("print it");
    browser.click("Try again");
    wait_until("the second try", || rig.root.join("began").exists());
    browser.click("Stop");
    browser.shows("Stopped");
    let console = rig.console();
    wait_until("the count", || console.get("/").body.contains("2 turns, 1 failed"));
    assert_eq!(console.get("/history?outcome=failed").body.matches("/history/turn?id=").count(), 1);
}

#[test]
fn the_channels_page_renews_a_link_warns_of_the_last_owner_and_changes_a_project() {
    let rig = Rig::parrot("project_roots = ['~/code']").with_telegram().started();
    rig.write("code/shop/README.md", "A shop");
    rig.send("hello");
    let browser = rig.browser();
    browser.click("Channels");
    browser.click("Make a pairing link");
    browser.shows("It expires at");
    let link = || browser.eval("document.querySelector('.qr + p a')?.href");
    let first = link();
    browser.click("Make a new one");
    wait_until("another link", || link().is_string() && link() != first);
    has(browser.eval("document.querySelector('[value=remove]').dataset.confirm").to_string(), "the only owner");
    browser.type_in("project", &format!("shop{ENTER}"));
    browser.shows("Now in");
    has(rig.ask("/status"), "code/shop");
}

#[test]
fn a_turn_shows_why_a_tool_failed_and_its_changes_are_undone_from_the_chat() {
    let rig = Rig::claude("").started();
    let steps = [Step::tool("Bash", json!({ "command": "echo a >made; ls no-such-file" })), Step::say("Made it.")];
    rig.model.on("make", steps);
    rig.ask("make");
    let browser = rig.browser();
    browser.open("/history/turn?id=1");
    browser.shows("No such file or directory");
    browser.open("/costs");
    has(browser.shows("The workspace"), "$0.00");
    browser.click("Chat");
    browser.shows("1 file +1");
    browser.click("Undo");
    wait_until("the undo", || !rig.workspace().join("made").exists());
}
