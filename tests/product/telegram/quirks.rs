//! What Telegram and its self-hosted server do that the Bot API's documentation does not say.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use shared::protocol::commands::TABLE;
use stand_ins::Fault;

use super::*;

#[test]
fn a_link_whose_words_are_code_stays_a_link() {
    let rig = parrot("");
    rig.queue_reply("a", OWNER, json!({ "message": "See [`main.rs`](https://e.org/main.rs)." }));
    let links: Vec<_> = rig.shown(OWNER, "main.rs").entities.into_iter().filter_map(|it| it.detail).collect();
    assert_eq!(links, ["https://e.org/main.rs"]);
}

fn with_skills(count: usize) -> Rig {
    let rig = Rig::parrot("").with_telegram();
    for number in 0..count {
        let skill = format!("---\nname: chore{number}\ndescription: {}\n---\nDo it.", "Tidies things up. ".repeat(12));
        rig.write(rig.workspace().join(format!(".claude/skills/chore{number}/SKILL.md")), &skill);
    }
    rig
}

/// Waits for a menu that has all of TinyClaw's own commands, and counts the skills in it.
fn skills_in_menu(rig: &Rig) -> usize {
    let menu = wait_for("the menu", || Some(rig.telegram.commands()).filter(|menu| !menu.is_empty()));
    assert!(TABLE.iter().all(|spec| menu.contains(&spec.name().into())));
    menu.iter().filter(|name| name.starts_with("chore")).count()
}

#[test]
fn many_skills_do_not_cost_the_menu() {
    assert_eq!(skills_in_menu(&with_skills(30).started()), 30);
    assert!(skills_in_menu(&with_skills(150).started()) >= 30);
}

#[test]
fn a_menu_that_is_refused_is_set_without_skills() {
    let rig = with_skills(1);
    rig.telegram.fail("setMyCommands", 1, Fault::Status(400, "Bad Request: BOT_COMMANDS_TOO_MUCH"));
    assert_eq!(skills_in_menu(&rig.started()), 0);
}

#[test]
fn a_server_of_ones_own_that_lacks_a_method_gets_the_reply_the_usual_way() {
    let rig = parrot("telegram.rich_messages = true");
    rig.telegram.as_own_server(&rig.root);
    rig.telegram.without_modern_methods();
    rig.queue_reply("a", OWNER, json!({ "message": "# Title\n\n| a | b |\n|---|---|\n| 1 | 2 |" }));
    assert!(!rig.shown(OWNER, "Title").rich);
    assert_eq!(rig.telegram.calls("sendRichMessage").len(), 1);
}

#[test]
fn a_server_of_ones_own_hands_over_files_on_its_disk_even_large_ones() {
    let (rig, size) = (parrot(""), 21 << 20);
    rig.telegram.as_own_server(&rig.root);
    let file = json!({ "file_id": rig.telegram.add_file(vec![7; size]), "file_name": "big.iso", "file_size": size });
    rig.telegram.post(OWNER, OWNER, json!({ "document": file }));
    rig.shown(OWNER, "-big.iso]");
    let kept = rig.workspace().join("files").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(kept.metadata().unwrap().len(), size as u64);
}

#[test]
fn a_certificate_that_only_the_system_trusts_is_accepted() {
    let rig = Rig::parrot("").with_telegram();
    let openssl = |arguments: &str| {
        let mut command = rig.command(which::which("openssl").unwrap());
        command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().unwrap()
    };
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=company \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(openssl(request).wait().unwrap().success());
    let mut server = openssl("s_server -accept 127.0.0.1:0 -naccept 1 -key key.pem -cert cert.pem");
    let mut heard = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = heard.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
    rig.set(&format!("telegram.api_url = 'https://{address}/'"));

    let mut check = rig.command(env!("CARGO_BIN_EXE_telegram-client"));
    let check = check.arg("--check").env("SSL_CERT_FILE", "cert.pem").stdout(Stdio::piped()).spawn().unwrap();
    assert!(heard.any(|line| line.starts_with("POST /bot")), "the client did not trust the server");
    let body = json!({ "ok": true, "result": { "username": "behind_a_proxy" } }).to_string();
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    server.stdin.as_mut().unwrap().write_all(response.as_bytes()).unwrap();
    assert_eq!(check.wait_with_output().unwrap().stdout, b"behind_a_proxy\n");
    server.wait().unwrap();
}

#[test]
fn a_reaction_that_is_reported_as_an_edit_gets_no_answer() {
    let rig = Rig::parrot("").with_telegram();
    let parts = rig.telegram.paste(OWNER, &format!("{}the end", "word ".repeat(900)));
    let rig = rig.started();
    rig.shown(OWNER, "the end");
    rig.telegram.first_reaction(OWNER, parts[0]);
    rig.telegram.edit(OWNER, parts[1], "changed");
    rig.telegram.first_reaction(OWNER, parts[1]);
    rig.echo("last");
    assert_eq!(rig.telegram.text(OWNER).matches("too late").count(), 1);
}

#[test]
fn the_keyboard_has_sessions_and_queue() {
    let rig = parrot("telegram.keyboard = true");
    rig.telegram.say(OWNER, "block");
    ["waiting", "📋 Queue"].iter().for_each(|text| _ = rig.telegram.say(OWNER, text));
    rig.shown(OWNER, "1. waiting");
    let calls = rig.telegram.calls("sendMessage");
    assert!(calls.iter().any(|call| call.params["reply_markup"]["keyboard"][1][2]["text"] == "💻 Sessions"));
}
