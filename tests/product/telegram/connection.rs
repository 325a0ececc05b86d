//! Polling, confirming, and what `status` says when it goes wrong.

use stand_ins::{Fault, Telegram};

use super::*;

#[test]
fn telegram_and_the_terminal_share_one_conversation() {
    let rig = Rig::claude("").with_telegram().started();
    has(rig.echo("apricot").text, "echo: apricot\n\n↑100");
    rig.send("next");
    has(rig.model.last(), "apricot");
    assert!(shared::protocol::commands::TABLE.iter().all(|spec| rig.telegram.commands().contains(&spec.name().into())));
}

#[test]
fn an_update_is_on_disk_before_it_is_confirmed_and_its_repeat_is_dropped() {
    let rig = parrot("");
    rig.echo("warm");
    for step in ["drafted", "enqueued"] {
        rig.delivered();
        let crashed = rig.crash_at("telegram-client", step);
        rig.echo(step);
        assert!(crashed());
    }
    rig.echo("last");
    assert_eq!(rig.telegram.text(OWNER), "warm\ndrafted\nenqueued\nlast");
}

#[test]
fn what_was_sent_while_it_was_down_is_answered_in_order() {
    let rig = Rig::parrot("").with_telegram();
    let texts: Vec<_> = (0..120).map(|number| format!("text {number}")).collect();
    texts.iter().for_each(|text| _ = rig.telegram.say(OWNER, text));
    let rig = rig.started();
    rig.shown(OWNER, "text 119");
    assert_eq!(rig.telegram.text(OWNER).lines().filter(|it| it.starts_with("text")).collect::<Vec<_>>(), texts);
}

#[test]
fn a_bad_token_shows_with_its_cure_and_a_good_one_needs_no_restart() {
    let rig = Rig::parrot("").started();
    assert_eq!(rig.service("telegram-client")["state"], "off");
    let rig = rig.with_telegram();
    for (token, problem) in [("no token", "is not a bot token"), ("1:wrong", "does not accept the token")] {
        rig.set(&format!("telegram.token = '{token}'"));
        wait_until(problem, || rig.service("telegram-client")["detail"].to_string().contains(problem));
        assert_eq!(rig.run(&["status"]).status.code(), Some(1));
    }
    rig.set(&format!("telegram.token = '{}'", Telegram::TOKEN));
    rig.echo("hello");
    rig.ok(&["status"]);
}

#[test]
fn a_second_poller_shows_with_its_cure() {
    let rig = Rig::parrot("").with_telegram();
    rig.telegram.open_chat(OWNER);
    let conflict = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running";
    rig.telegram.fail("getUpdates", usize::MAX, Fault::Status(409, conflict));
    let rig = rig.started();
    wait_until("the conflict", || {
        rig.service("telegram-client")["detail"].to_string().contains("Another program polls this bot")
    });
    rig.shown(OWNER, "Another program polls this bot");
    rig.telegram.mend();
    rig.echo("hello");
    rig.ok(&["status"]);
}

#[test]
fn a_proxy_carries_the_calls() {
    let rig = Rig::parrot("").with_telegram();
    // Nothing listens at that address, so only the proxy can answer.
    rig.set(&format!("telegram.api_url = 'http://127.0.0.1:1/'\ntelegram.proxy = '{}'", rig.telegram.url()));
    rig.started().echo("hello");
}
