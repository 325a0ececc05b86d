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
