//! No secret that TinyClaw holds reaches a chat, a log, the history or a guest.

use serde_json::json;
use stand_ins::Telegram;

use crate::rig::*;

#[test]
fn every_secret_is_blanked_by_every_process() {
    let mut rig = Rig::parrot("profiles.far.base_url = 'https://me:url-password@example.org'").with_telegram();
    rig.env.insert("AWS_SECRET_ACCESS_KEY".into(), "cloud-secret".into());
    rig.write(".claude/settings.json", r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "settings-secret"}}"#);
    let rig = rig.started();
    rig.ok(&["console", "--new-key", "--url"]);
    let all = format!("{} url-password cloud-secret settings-secret {}", rig.console().key, Telegram::TOKEN);
    let blanked = ["[secret]"; 5].join(" ");
    assert_eq!(rig.ask(&all), blanked);
    assert_eq!(rig.query::<String>("SELECT prompt FROM turns"), blanked);
    rig.telegram.open_chat(OWNER);
    let direct = json!({ "channel": "telegram", "chatId": OWNER, "message": all });
    rig.write(rig.folder("outgoing").join("telegram_1.json"), &direct.to_string());
    wait_until("the script's message", || rig.telegram.text(OWNER) == blanked);
}

#[test]
fn a_preview_shows_no_beginning_of_a_token() {
    let (rig, gate) = (Rig::claude("").with_telegram().started(), Gate::new());
    // The answer pauses after its first word.
    rig.model.on("spell", [Step::say(format!("is:{} and so on", &Telegram::TOKEN[..20])).paused(&gate)]);
    rig.post("spell");
    let shown =
        wait_for("a snapshot", || rig.files("live").pop().map(|file| rig.read(file)).filter(|it| it.contains("is:")));
    has(shown, "is:[secret]");
    gate.open();
}

#[test]
fn a_guests_commands_see_none_of_the_owners_variables_and_nobodys_see_the_models_keys() {
    let mut rig = Rig::claude("");
    for name in
        ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"]
    {
        rig.env.insert(name.into(), format!("private-{name}"));
    }
    rig.env.insert("ALL_PROXY".into(), "http://me:private-proxy@127.0.0.1:1".into());
    rig.env.insert("NO_PROXY".into(), "127.0.0.1".into());
    let rig = rig.started();
    rig.bash("look", "env | grep -e private- -e ^PATH= | cut -d = -f 1 | sort");
    rig.ask("hello");
    let allowed = |id: String| {
        rig.choose(&rig.prompt(), "Allow");
        rig.reply_to(&id).message
    };
    assert_eq!(allowed(rig.guest_posts("look")), "PATH");
    assert_eq!(rig.ask("look"), "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE\nGITHUB_TOKEN\nPATH");
}

#[test]
fn the_owners_commands_use_the_secrets_in_the_environment_and_no_chat_shows_them() {
    let mut rig = Rig::claude("");
    rig.env.remove("ANTHROPIC_API_KEY");
    rig.write(".claude/settings.json", r#"{"apiKeyHelper": "echo sk-ant-from-the-helper"}"#);
    let variables = [("OPENAI_API_KEY", "quince-1"), ("DATABASE_URL", "pg://me:quince-2@db"), ("COLOUR", "quince-3")];
    rig.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    rig.write(rig.workspace().join("show.sh"), "echo $OPENAI_API_KEY $DATABASE_URL $COLOUR sk-ant-from-the-helper");
    let rig = rig.started();
    rig.bash("show", "sh show.sh");
    let blanked = "[secret] pg://me:[secret]@db quince-3 [secret]";
    assert_eq!([rig.ask("show"), rig.query("SELECT reply FROM turns")], [blanked; 2]);
    assert!(rig.model.saw("quince-1"));
}
