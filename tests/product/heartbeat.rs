//! The heartbeat.

use crate::rig::*;

#[test]
fn only_a_checklist_with_tasks_reaches_the_agent_and_only_an_alert_the_owner() {
    let rig = Rig::parrot("heartbeat.interval = '50ms'").started();
    rig.ask("hello");
    assert_eq!(rig.read("ran"), "hello\n");

    rig.program("parrot", "#!/bin/sh\ncat >>\"$HOME/ran\"; cat \"$HOME/verdict\"");
    rig.write("verdict", "HEARTBEAT_OK");
    rig.write(rig.home.join("heartbeat.md"), "# Checks\n- the disk\n");
    wait_until("two beats", || rig.read("ran").matches("- the disk").count() >= 2);
    assert_eq!(rig.outgoing().len(), 1);

    rig.write("verdict", "The disk is full.");
    let alert = wait_for("the alert", || rig.outgoing().into_iter().find(|it| it.message == "The disk is full."));
    assert_eq!((alert.to.channel.as_str(), alert.to.chat_id.as_str()), ("script", "ada"));
}
