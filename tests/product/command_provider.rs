//! The `command` driver and its built-in profile `plain`.

use crate::rig::*;

#[test]
fn plain_is_literally_claude_c_p_and_drops_the_c_after_a_reset() {
    let rig = Rig::claude("profile = 'plain'");
    rig.program("claude", "#!/bin/sh\necho \"$*\"");
    assert_eq!(["a", "b"].map(|text| rig.send(text)), ["-p", "-c -p"]);
    rig.ok(&["reset"]);
    assert_eq!(["c", "d"].map(|text| rig.send(text)), ["-p", "-c -p"]);
}

#[test]
fn plain_continues_its_own_session_and_is_kept_from_the_home() {
    let rig = Rig::claude("profile = 'plain' # hush-hush").started();
    rig.ask("apricot");
    let at_the_desk = rig.command("claude").args(["-p", "at the desk"]).current_dir(rig.workspace()).output().unwrap();
    assert!(at_the_desk.status.success());
    assert_eq!(rig.ask("/logout"), "echo: /logout");
    rig.ask(&format!("@{} @../../../state/last-good-config.toml", rig.home.join("config.toml").display()));
    has(rig.model.last(), "apricot");
    ["at the desk", "hush-hush"].iter().for_each(|text| lacks(rig.model.last(), text));
    has(rig.guest_asks("hello"), "cannot use this profile");
}

#[test]
fn a_command_that_fails_or_is_missing_says_so() {
    let rig = Rig::parrot("").started();
    rig.program("parrot", "#!/bin/sh\necho 'out of crackers' >&2; exit 3");
    let refusal = rig.refusal("hello");
    ["exit code 3", "out of crackers"].iter().for_each(|part| has(&refusal, part));
    std::fs::remove_file(rig.root.join("bin/parrot")).unwrap();
    has(rig.refusal("hello"), "cannot find the program `parrot`");
}

#[test]
fn the_agent_gets_no_bot_token_and_a_reply_carries_no_secret() {
    let mut rig = Rig::parrot("").with_telegram();
    for name in ["TINYCLAW_TELEGRAM__TOKEN", "MY_BOT"] {
        rig.env.insert(name.into(), stand_ins::Telegram::TOKEN.into());
    }
    rig.program("parrot", "#!/bin/sh\nenv | tee \"$HOME/env\"; cat \"$TINYCLAW_HOME/config.toml\"");
    let rig = rig.started();
    let reply = rig.ask("hello");
    [stand_ins::Telegram::TOKEN, "TMUX"].iter().for_each(|it| lacks(rig.read("env"), it));
    [stand_ins::Telegram::TOKEN, KEY].iter().for_each(|secret| lacks(&reply, secret));
    has(reply, "telegram.token = '[secret]'");
}

#[test]
fn a_reply_past_the_limit_comes_as_a_file() {
    let rig = Rig::parrot("").started();
    rig.program("parrot", "#!/bin/sh\nhead -c 9000000 /dev/zero | tr '\\0' x");
    let reply = rig.reply_to(&rig.post("hello"));
    assert_eq!(rig.read(&reply.files[0]).len(), 9_000_000);
}
