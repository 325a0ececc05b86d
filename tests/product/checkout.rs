//! `tinyclaw.sh`, and the programs that a checkout builds later. The scripts are real, and Cargo is a stand-in that
//! hands out the programs under test.

use std::fs;

use crate::rig::*;

/// Notes each build in `~/builds`, and waits while `~/hold` exists.
const CARGO: &str = r#"#!/bin/sh
echo "$*" >>~/builds
echo "   Compiling everything" >&2
while [ -e ~/hold ]; do sleep 0.02; done
[ ! -e ~/broken ] || { echo "error[E0425]" >&2; exit 101; }
mkdir -p target/release
for word; do
  [ "${last:-}" != --bin ] || [ -e "target/release/$word" ] || cp ~/built/"$word" target/release/
  last=$word
done
"#;

fn in_checkout(mut rig: Rig, scripts: &[(&str, &str)]) -> Rig {
    rig.programs_in("built", scripts);
    rig.program("cargo", CARGO);
    for source in
        ["Cargo.toml", "Cargo.lock", "askama.toml", "build.rs", ".claude/a", "bins/a.rs", "shared/a.rs", "scripts/a"]
    {
        rig.write(format!("checkout/{source}"), "");
    }
    for script in ["tinyclaw.sh", "scripts/build.sh", "scripts/cargo.sh"] {
        fs::copy(format!("{}/{script}", env!("CARGO_MANIFEST_DIR")), rig.root.join("checkout").join(script)).unwrap();
    }
    rig.program = rig.root.join("checkout/tinyclaw.sh");
    rig
}

fn builds(rig: &Rig) -> usize {
    rig.read("builds").lines().count()
}

#[test]
fn only_a_change_is_built_and_no_build_is_silent() {
    let rig = in_checkout(Rig::parrot(""), &[]);
    assert_eq!((rig.run(&["status"]).status.code(), builds(&rig)), (Some(3), 0));
    has(String::from_utf8(rig.run(&["start"]).stderr).unwrap(), "Compiling everything");
    ["whatsapp", "speech", "transcriber"].iter().for_each(|later| lacks(rig.read("builds"), later));
    assert_eq!((rig.send("hello").as_str(), builds(&rig)), ("hello", 1));
    has(rig.ok(&["doctor"]), "ok   programs");

    rig.write("checkout/bins/a.rs", "changed");
    ["status", "logs"].iter().for_each(|command| drop(rig.ok(&[command])));
    assert_eq!(builds(&rig), 1);
    has(String::from_utf8(rig.run(&["send", "again"]).stderr).unwrap(), "Compiling everything");
    assert_eq!((rig.send("once more").as_str(), builds(&rig)), ("once more", 2));
    has(rig.ok(&["upgrade"]), "Upgraded");
}

#[test]
fn whatsapp_is_built_once_it_is_wanted_and_holds_nothing_up() {
    let rig = in_checkout(Rig::parrot("").with_telegram(), &[]).started();
    let hold = rig.write("hold", "");
    rig.telegram.open_chat(OWNER);
    rig.set("whatsapp.enabled = true");
    wait_until("the notice", || rig.telegram.text(OWNER).contains("I am building whatsapp-client"));
    assert_eq!(rig.service("whatsapp-client")["state"], "building");
    assert_eq!(rig.send("meanwhile"), "meanwhile");
    rig.ok(&["stop"]);
    wait_until("the end of the build", || rig.processes().is_empty());

    let broken = rig.write("broken", "");
    fs::remove_file(hold).unwrap();
    rig.run(&["start"]);
    wait_until("the failure", || rig.telegram.text(OWNER).contains("E0425"));
    fs::remove_file(broken).unwrap();
    rig.ok(&["restart"]);
    wait_until("the client", || rig.service("whatsapp-client")["state"] == "unlinked");
}

#[test]
fn the_first_voice_note_waits_for_its_build_and_other_messages_do_not() {
    let rig =
        in_checkout(Rig::parrot("").with_telegram(), &[("transcriber", "#!/bin/sh\necho spoken words")]).started();
    let hold = rig.write("hold", "");
    rig.voice_note("audio", serde_json::json!({}));
    wait_until("the notice", || rig.telegram.text(OWNER).contains("I am building speech recognition"));
    rig.telegram.say(OWNER, "typed words");
    wait_until("the answer", || rig.read("ran") == "typed words\n");
    fs::remove_file(hold).unwrap();
    wait_until("the note's answer", || rig.read("ran") == "typed words\nspoken words\n");
}
