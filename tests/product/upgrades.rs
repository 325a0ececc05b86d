//! `upgrade`, `/upgrade` and `/restart`. A new build is the real programs, with a script in the place of one.

use crate::rig::*;

fn new_heartbeat() -> String {
    format!("#!/bin/sh\n: >~/new-ran\nexec '{}'", binary("heartbeat"))
}

#[test]
fn an_upgrade_builds_lets_the_running_turn_end_and_reports_to_the_chat() {
    let rig = Rig::parrot("").installed().started();
    rig.programs_in("built", &[("heartbeat", &new_heartbeat())]);
    rig.write("checkout/Cargo.toml", "");
    rig.program("cargo", "#!/bin/sh\nmkdir -p target/release && ln -f ~/built/* target/release");
    let (running, before) = (rig.block(), rig.pid("queue-processor"));
    has(rig.ask("/upgrade ~/checkout"), "Upgrading");
    wait_until("the pause", || shared::config::lock::Lock::pause(&shared::config::home::Home::at(&rig.home)).is_held());
    let waiting = rig.post("next");
    has(rig.refusal("/restart"), "under way");
    assert_eq!(rig.pid("queue-processor"), before);
    rig.unblock();
    assert_eq!([running, waiting].map(|id| rig.reply_to(&id).message), ["block", "next"]);
    has(rig.notice("✅"), "Upgraded to tinyclaw");
    assert!(rig.root.join("new-ran").exists());

    rig.program("cargo", "#!/bin/sh\necho 'error[E0425]' >&2; exit 101");
    rig.ask("/upgrade");
    has(rig.notice("nothing was changed"), "E0425");
    has(rig.guest_asks("/upgrade"), "Only the owner");
}

#[test]
fn a_broken_upgrade_is_rolled_back_with_the_history_that_it_migrated() {
    let rig = Rig::parrot("").installed().started();
    rig.ask("apricot");
    // The format's version is the 64th byte of the file.
    let migrate = r#"printf '\143' | dd of="$TINYCLAW_HOME/history.db" bs=1 seek=63 conv=notrunc 2>/dev/null"#;
    rig.programs_in("broken", &[("queue-processor", &format!("#!/bin/sh\n{migrate}\necho panicked >&2; exit 101"))]);
    let said = rig.fails(&["upgrade", "broken"]);
    has(&said, "I went back to the old programs: the new queue-processor did not stay up");
    has(&said, "panicked");
    assert_eq!(rig.send("hello"), "hello");
    has(rig.ok(&["history", "search", "apricot"]), "«apricot»");
    rig.ok(&["status"]);

    rig.programs_in("strict", &[("tinyclaw", "#!/bin/sh\necho 'line 2: no such key' >&2; exit 1")]);
    let before = rig.pid("queue-processor");
    has(rig.fails(&["upgrade", "strict"]), "do not take your settings");
    assert_eq!(rig.pid("queue-processor"), before);
}

#[test]
fn an_upgrade_mends_a_crashing_install_and_keeps_its_environment() {
    let mut rig = Rig::parrot("");
    rig.program = rig.programs_in("installed", &[("queue-processor", "#!/bin/sh\nexit 1")]).join("tinyclaw");
    rig.tinyclaw(&["start"]).env("TINYCLAW_PROFILES__PARROT__COMMAND", "tr a-z A-Z").output().unwrap();
    assert_eq!(rig.service("queue-processor")["state"], "failing");
    rig.programs_in("good", &[]);
    has(rig.ok(&["upgrade", "good"]), "Upgraded");
    assert_eq!(rig.send("hello"), "HELLO");
}

#[test]
fn a_package_upgrades_only_with_its_checksum() {
    let rig = Rig::parrot("").installed();
    let small = "#!/bin/sh\necho tinyclaw 9.9.9";
    let names = [
        "tinyclaw",
        "queue-processor",
        "slack-client",
        "telegram-client",
        "whatsapp-client",
        "discord-client",
        "heartbeat",
        "admin-console",
        "transcriber",
    ];
    let built = rig.programs_in("built", &names.map(|name| (name, small)));
    let mut script = rig.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package.sh"));
    let package =
        String::from_utf8(script.arg(built).env("TINYCLAW_PACKAGES", &rig.root).output().unwrap().stdout).unwrap();
    let (package, sum_file) = (package.trim(), format!("{}.sha256", package.trim()));
    let sum = rig.read(&sum_file);
    rig.write(&sum_file, "0000");
    has(rig.fails(&["upgrade", package]), "does not match its checksum");
    rig.write(&sum_file, &sum);
    has(rig.ok(&["upgrade", package]), "Upgraded to tinyclaw 9.9.9");
    assert_eq!(rig.read("installed/heartbeat"), small);
}

#[test]
fn programs_that_the_version_before_did_not_copy_are_installed_at_the_first_command() {
    let rig = Rig::parrot("").installed();
    let (home, new) = (shared::config::home::Home::at(&rig.home), rig.programs_in("new", &[]));
    home.create().unwrap();
    let upgrading = shared::config::lock::Lock::upgrade(&home).take().unwrap();
    assert!(rig.command(new.join("tinyclaw")).arg("check-settings").status().unwrap().success());
    std::fs::remove_dir_all(new).unwrap();
    let added = ["service-supervisor", "slack-client"].map(|name| rig.root.join("installed").join(name));
    added.iter().for_each(|program| std::fs::remove_file(program).unwrap());
    drop(upgrading);
    let rig = rig.started();
    assert_eq!(rig.send("hello"), "hello");
    assert!(added.iter().all(|program| program.exists()) && !home.state("added-programs").exists());
}

#[test]
fn an_agent_that_restarts_tinyclaw_ends_its_turn_first_and_does_it_once() {
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false").started();
    let before = rig.pid("queue-processor");
    rig.bash("renew", &format!("{} restart; echo >>~/restarts", binary("tinyclaw")));
    has(rig.ask("renew"), "once this turn has ended");
    rig.notice("has restarted");
    assert_eq!(rig.ask("hello"), "echo: hello");
    assert!(rig.pid("queue-processor") != before && rig.read("restarts") == "\n");
}

/// The backup was made by the programs of 0.1.0, and must never be made again by later ones.
#[test]
fn a_home_of_the_first_release_opens_whole() {
    let rig = Rig::claude("");
    std::fs::remove_dir_all(&rig.home).unwrap();
    rig.ok(&["restore", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/product/released/0.1.0.tar.gz")]);
    let rig = rig.started();
    let replies = wait_for("the waiting message", || Some(rig.replies()).filter(|replies| replies.len() == 2));
    assert!(replies.iter().any(|reply| reply.message == "UNDELIVERED"));
    assert!(rig.model.saw("still waiting") && rig.model.saw("quinces ripen"));
    has(rig.send("/prompt"), "Answer in one line");
    has(rig.ok(&["task", "list"]), "Orchard");
    has(rig.ok(&["history", "search", "spare key"]), "flowerpot");
    has(rig.ok(&["queue", "list"]), "script_broken");
    let schedules = rig.ok(&["schedule", "list"]);
    ["Pay the rent", "paused"].into_iter().for_each(|part| has(&schedules, part));
}
