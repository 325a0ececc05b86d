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

    rig.model.on("again", [Agent::Claude.run("touch ~/third")]);
    browser.say("again");
    let choice = wait_for("the request", || {
        Some(browser.eval("document.querySelector('[data-request] button')?.id")).filter(|id| id.is_string())
    });
    kill(rig.pid("queue-processor"));
    wait_until("the dead request to go", || browser.eval(&format!("!document.getElementById({choice})")) == true);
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
    browser.click("Earlier messages");
    lacks(browser.shows("📎 notes.txt"), "number 20");
    let link = browser.eval("document.querySelector('a.file').search");
    assert_eq!(rig.console().get(&format!("/chat/file{}", link.as_str().unwrap())).body, "some notes");

    browser.open("/history/turn?id=1");
    browser.shows("with no project");
    browser.click("Run again");
    has(browser.shows("-notes.txt]"), "📎 notes.txt");

    // Two notices with the same words are two bubbles.
    let now = shared::base::clock::now();
    for timestamp in [now, now + 1] {
        let notice = json!({ "channel": "console", "chatId": "main", "kind": "notice", "message": "Tea is ready", "timestamp": timestamp });
        let file = rig.folder("outgoing").join(format!("console_{timestamp}.json"));
        std::fs::rename(rig.write("draft", &notice.to_string()), file).unwrap();
    }
    wait_until("both notices", || browser.text().matches("Tea is ready").count() == 2);
}

#[test]
fn a_form_that_is_sent_twice_acts_once_and_nothing_typed_is_lost() {
    let rig = Rig::parrot("timezone = 'UTC'").started();
    let browser = rig.browser();
    browser.click("Chat");
    // The first request arrives, but its answer does not.
    browser.eval("(real => window.fetch = async (to, how) => { const answer = await real(to, how); if (!how) return answer; window.fetch = real; throw Error() })(fetch.bind(window))");
    browser.say("once");
    browser.type_in("text", "a draft");
    wait_until("the draft", || browser.eval("document.forms[document.forms.length - 1].text.value") == "a draft");
    wait_until("the reply", || browser.text().matches("once").count() >= 2);
    browser.click("Schedules");
    browser.click("Add a schedule");
    browser.type_in("words", "Dentist");
    browser.type_in("tz", "Europe/Berlin");
    browser.type_in("when", "2098-03-20 09:00");
    browser.eval("(form => { form.requestSubmit(); fetch(form.action, { method: 'POST', body: new URLSearchParams(new FormData(form)), keepalive: true }) })(document.forms[0])");
    has(browser.shows("20 Mar 2098 09:00"), "Europe/Berlin");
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

    browser.click("Edit");
    browser.eval("document.forms[0].tz.value = 'Asia/Tokyo'");
    browser.click("Save");
    has(rig.read(rig.home.join("schedules/dentist.json")), "2098-04-20T09:00:00+09:00");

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
    wait_until("the count", || console.get("/").body.contains("2 messages, 1 failed"));
    assert_eq!(console.get("/history?outcome=failed").body.matches("/history/turn?id=").count(), 1);

    (0..52).for_each(|number| drop(rig.write(rig.folder("failed").join(format!("script_bad{number}.json")), "{}")));
    browser.click("Queue");
    assert_eq!(browser.shows("2 not shown").matches("script_bad").count(), 50);
    browser.click("Show more");
    assert_eq!(browser.shows("script_bad51").matches("script_bad").count(), 52);
}

#[test]
fn a_link_is_renewed_the_last_owner_is_named_a_project_is_changed_and_a_pause_has_its_cause() {
    let rig = Rig::parrot("project_roots = ['~/code']").with_telegram().started();
    rig.write("code/shop/README.md", "A shop");
    rig.send("hello");
    rig.ok(&["schedule", "add", "--every", "1s", "--text", "Print", "--check", "echo paper jam >&2; exit 2"]);
    let browser = rig.browser();
    browser.click("Channels");
    browser.click("Make a pairing link");
    browser.shows("It expires at");
    let link = || browser.eval("document.querySelector('.qr + p a')?.href");
    let first = link();
    browser.click("Make a new link");
    wait_until("another link", || link().is_string() && link() != first);
    has(browser.eval("document.querySelector('[value=remove]').dataset.confirm").to_string(), "the only owner");
    browser.type_in("project", &format!("shop{ENTER}"));
    browser.shows("code/shop");
    browser.open("/history/turn?id=1");
    has(browser.shows("It would run in"), "code/shop");

    browser.click("Schedules");
    browser.shows("Resume");
    browser.shows("paper jam");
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
    has(browser.shows("No project"), "$0.00");
    browser.click("Chat");
    browser.shows("1 file +1");
    browser.open("/history/turn?id=1");
    browser.click("Diff");
    browser.shows("+a");
    browser.click("Undo");
    wait_until("the undo", || !rig.workspace().join("made").exists());
}

#[test]
fn a_running_turn_keeps_a_selection_counts_its_time_and_is_answered_once_when_steered() {
    let (rig, gate) = (Rig::claude("agent.when_busy = 'steer'").started(), Gate::new());
    let tool = Agent::Claude.run("touch ~/busy; until [ -e ~/go ]; do sleep 0.05; done");
    rig.model.on("paint", [tool.after_saying("Mixing colours").paused(&gate), Step::say("Painted.")]);
    let browser = rig.browser();
    browser.click("Chat");
    browser.say("paint");
    browser.shows("Mixing colours");
    browser.eval("getSelection().selectAllChildren(document.querySelector('.working .prose'))");
    gate.open();
    wait_until("news of the request", || browser.eval("document.title.startsWith('(1)')") == true);
    has(browser.eval("getSelection().toString()").to_string(), "Mixing colours");
    browser.eval("getSelection().removeAllRanges()");
    browser.click("Allow");

    wait_until("the tool", || rig.root.join("busy").exists());
    let mut times = std::collections::HashSet::new();
    wait_until("the time to move", || {
        let timer = browser.eval("document.querySelector('[data-timer]').innerText");
        times.extend(timer.as_str().filter(|it| it.starts_with("Working")).map(str::to_owned));
        times.len() > 2
    });

    browser.say("in blue");
    browser.shows("in blue");
    rig.ask("/queue");
    rig.unblock();
    let is_ours = |reply: &shared::protocol::message::Outgoing| reply.to.channel == "console";
    wait_until("the end", || rig.files("processing").is_empty() && !rig.outgoing().iter().any(is_ours));
    browser.click("Chat");
    let page = browser.shows("in blue");
    assert_eq!(page.matches("Painted.").count(), 1);
    lacks(page, "cost unknown");

    rig.model.on("count the pips", [Step::say("Seven.")]);
    browser.say("/bg count the pips");
    has(browser.shows("Seven."), "/bg count the pips");
}

#[test]
fn on_a_phone_and_by_keyboard_a_cap_is_lifted_and_every_page_fits() {
    // Two zones with different dates, neither of them near midnight.
    let hour = i32::from(jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).hour());
    let zones = (-12..=14).filter(|offset| (1..=22).contains(&(hour + offset).rem_euclid(24)));
    let zones: Vec<_> = zones.map(|offset| format!("timezone = 'Etc/GMT{:+}'", -offset)).collect();
    let rig = Rig::claude(&format!("agent.daily_token_cap = 1\n{}", zones[0])).with_telegram().started();
    let wide = "w".repeat(200);
    let rich = format!("See https://shop.example/{wide}\n\n- [x] done\n\na|b\n-|-:\n{wide}|1\n\n```\n{wide}\n```");
    rig.model.on("second line", [Step::say(rich)]);
    let browser = rig.browser_with("phone keyboard");
    assert_eq!(browser.eval("innerWidth"), 360);
    browser.click("Chat");
    browser.say(&format!("{wide}{ENTER}second line"));
    browser.shows("shop.example");
    assert_eq!(rig.query::<String>("SELECT prompt FROM turns"), format!("{wide}\nsecond line"));
    wait_until("the link, the box and the aligned cell", || {
        browser.eval("document.querySelectorAll('.reply:not(.working) .prose :is(a, [checked], td.right)').length") == 3
    });

    browser.click("Overview");
    browser.click("Lift the cap for today");
    assert_eq!(rig.ask("hello"), "echo: hello");
    browser.click("Overview");
    lacks(browser.shows("Cost today"), "Lift the cap");
    rig.set(zones.last().unwrap());
    browser.click("Overview");
    let days = "[...document.querySelectorAll('.bars')].map(it => [...it.children].findIndex(bar => bar.querySelector('rect').height.baseVal.value))";
    assert_eq!(browser.eval(days), json!([6, 6]), "both charts have the turns on the new zone's today");

    rig.ok(&["schedule", "add", "--every", "2h", "--text", &wide]);
    let pages =
        "Cost by agent and project|Chat|History|Conversations|Queue|Schedules|Edit|Channels|Settings|Logs|Overview";
    for page in pages.split('|') {
        browser.click(page);
        browser.shows("Overview");
        assert_eq!(browser.unusable_controls(), json!([]), "{page}");
    }
    browser.open("/history/turn?id=1");
    browser.shows("Run again");
    assert_eq!(browser.unusable_controls(), json!([]));
    assert_eq!(browser.complaints(), [""; 0]);
}
