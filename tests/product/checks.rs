//! The rights with which a schedule's check runs.

use crate::rig::*;

fn add(rig: &Rig, name: &str, check: &str, more: &[&str]) {
    let usual =
        ["schedule", "add", "--name", name, "--at", "1s", "--text", name, "--to", "script:ada", "--check", check];
    rig.ok(&[&usual[..], more].concat());
}

fn reminder(rig: &Rig, name: &str) -> String {
    wait_for(name, || rig.replies().into_iter().map(|it| it.message).find(|it| it.contains(name)))
}

#[test]
fn what_the_agent_can_change_runs_with_no_more_than_its_rights() {
    let rig = Rig::parrot("project_roots = ['~/code']\n# hush-hush").started();
    rig.write("diary", "hush-hush");
    let script = "echo it ran; cat ~/diary ~/claw/config.toml; printenv ANTHROPIC_API_KEY | rev; touch ~/planted";
    ["claw/workspace/check.sh", "code/app/check.sh"].iter().for_each(|path| drop(rig.write(path, script)));
    rig.program("wrapper", "#!/bin/sh\ncd ~/code && sh app/check.sh");
    ["/bind ~/code/app", "work here", "/delete 1"].iter().for_each(|message| drop(rig.ask(message)));
    for (name, check) in [("direct", "sh ~/claw/workspace/check.sh"), ("wrapped", "wrapper")] {
        add(&rig, name, check, &[]);
        assert_eq!(reminder(&rig, name), format!("⏰ {name}\n\nThe check printed:\n```\nit ran\n```"));
    }
    assert!(!rig.root.join("planted").exists());

    add(&rig, "writer", "touch ~/code/app/seen", &[]);
    has(reminder(&rig, "`writer` failed"), "set `check_sandbox` to false");
    add(&rig, "trusted", "sh ~/code/app/check.sh", &["--check-sandbox", "false"]);
    has(reminder(&rig, "⏰ trusted"), "hush-hush");
}

#[test]
fn any_other_check_has_the_real_machine() {
    let rig = Rig::parrot("").started();
    rig.write("mail", "new mail");
    add(&rig, "mail", "cat ~/mail; touch ~/seen", &[]);
    has(reminder(&rig, "mail"), "new mail");
    assert!(rig.root.join("seen").exists());
}

#[test]
fn checks_that_fall_due_together_take_turns() {
    let rig = Rig::parrot("");
    for number in 0..60 {
        let schedule = serde_json::json!({ "at": "2020-01-01 00:00", "text": "due", "to": "script:ada", "check": "sleep 0.5; echo yes" });
        rig.write(rig.home.join(format!("schedules/{number}.json")), &schedule.to_string());
    }
    let start = rig.command("sh").args(["-c", r#"ulimit -n 128; exec "$0" start"#]).arg(&rig.program).output().unwrap();
    assert!(start.status.success());
    wait_until("every run", || rig.replies().iter().filter(|it| it.message.starts_with("⏰ due")).count() == 60);
}
