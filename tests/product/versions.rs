//! Other versions of Claude Code: the real one, behind a script that changes what it says.

use crate::rig::*;

/// `script` has the real program in `$real`.
fn wrap(rig: &Rig, script: &str) {
    rig.program("claude", &format!("#!/bin/sh\nreal='{}'\n{script}", tool("node_modules/.bin/claude").display()));
}

#[test]
fn messages_wait_for_an_update_and_then_run_whole() {
    let rig = Rig::claude("");
    rig.send("an earlier turn");
    wait_until("the end of that processor", || rig.processes().is_empty());
    let old = rig.write("old", "");
    wrap(&rig, r#"[ -e ~/old ] || exec "$real" "$@"; [ $1 = --version ] && echo '2.1.258 (Claude Code)' || exit 1"#);
    has(rig.ok(&["start"]), "2.1.258 is too old");
    has(String::from_utf8(rig.run(&["doctor"]).stdout).unwrap(), "Run `claude update`");

    let long = format!("{} the end", "word ".repeat(100));
    let ids = [rig.post(&long), rig.post("second")];
    has(rig.notice("Run `claude update`"), "Messages wait");
    assert_eq!((rig.replies().len(), rig.model.calls()), (0, 1));
    std::fs::remove_file(old).unwrap();
    assert_eq!(ids.map(|id| rig.reply_to(&id).message), [format!("echo: {long}"), "echo: second".into()]);
    assert_eq!(rig.notices().iter().filter(|notice| notice.contains("too old")).count(), 1);
}

#[test]
fn a_field_that_a_newer_version_drops_is_named_and_never_hangs_or_passes_for_free() {
    for (dropped, warning, footer) in [
        ("user_message_uuids", Some("which message it answers"), "$0.00"),
        ("model_usage_since_last_result", None, "$0.00"),
        ("costUSD", Some("the daily caps do not hold"), "cost unknown"),
    ] {
        let rig = Rig::claude("");
        wrap(&rig, &format!(r#""$real" "$@" | sed -u 's/"{dropped}"/"renamed"/g'"#));
        let rig = rig.started();
        for word in ["one", "two"] {
            let reply = rig.reply_to(&rig.post(word));
            assert_eq!(reply.message, format!("echo: {word}"));
            has(reply.footer.as_ref().unwrap(), footer);
            has(reply.footer.as_ref().unwrap(), "↓50 ");
            lacks(reply.footer.unwrap(), "$0.00 ");
        }
        assert_eq!(rig.notices().len(), usize::from(warning.is_some()), "{dropped}");
        warning.into_iter().for_each(|warning| has(&rig.notices()[0], warning));
    }
}

#[test]
fn a_version_that_does_not_confirm_its_sandbox_is_started_with_it_on() {
    for unknown in ["apply_flag_settings", "get_sandbox_dialog"] {
        let rig = Rig::claude("agent.approvals = 'auto'");
        wrap(
            &rig,
            &format!(
                r#"[ $1 = --version ] && exec "$real" $1; echo >>~/starts; sed -u 's/{unknown}/unknown/' | "$real" "$@""#
            ),
        );
        rig.write(rig.workspace().join("probe.sh"), "echo out >~/escaped; [ -e \"$GIT_CONFIG_GLOBAL\" ] && echo ran");
        rig.bash("probe", "sh probe.sh 2>/dev/null");
        assert_eq!(rig.send("probe"), "ran");
        assert_eq!((rig.read("starts").as_str(), rig.root.join("escaped").exists()), ("\n\n", false), "{unknown}");
    }
}
