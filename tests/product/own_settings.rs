//! The user's own Claude Code settings, which the CLI merges into TinyClaw's.

use serde_json::{Value, json};

use crate::rig::*;

fn with_own(rig: Rig, settings: &Value) -> Rig {
    rig.write(".claude/settings.json", &settings.to_string());
    rig
}

#[test]
fn guests_use_a_credential_that_lives_there_and_never_see_it() {
    let helper = json!({ "apiKeyHelper": "sh key.sh # hush-hush" });
    for (settings, key) in
        [(helper, "helpers-key"), (json!({ "env": { "ANTHROPIC_API_KEY": "settings-key" } }), "settings-key")]
    {
        let mut rig = with_own(Rig::claude(""), &settings);
        rig.env.remove("ANTHROPIC_API_KEY");
        rig.write("key.sh", "echo helpers-key");
        rig.write("claw/guests/script-guest/key.sh", "echo planted-key");
        let rig = rig.started();
        rig.bash("look", "env | grep -c -e -key; true");
        assert_eq!((rig.guest_asks("look").as_str(), rig.model.last_key().as_str()), ("0", key));
        assert!(rig.processes().iter().all(|(_, line)| !line.contains("claude -p") || !line.contains("hush-hush")));
    }
}

#[test]
fn a_profiles_endpoint_wins_over_a_cloud_wherever_that_is_switched_on() {
    let (mut rig, cloud) = (Rig::claude(""), stand_ins::Model::start());
    let switched_on = |name: &str| {
        [("CLAUDE_CODE_USE_@", "1"), ("CLAUDE_CODE_SKIP_@_AUTH", "1"), ("ANTHROPIC_@_BASE_URL", &cloud.url())]
            .map(|(variable, value)| (variable.replace('@', name), value.to_owned()))
    };
    rig.env.extend(switched_on("BEDROCK"));
    rig.set(&format!("profiles.claude.base_url = '{}'\nprofiles.claude.api_key = 'profiles-key'", rig.model.url()));
    let own = json!({ "env": Value::from_iter(switched_on("FOUNDRY")), "apiKeyHelper": "echo helpers-key" });
    let rig = with_own(rig, &own).started();
    assert_eq!([rig.ask("owner"), rig.guest_asks("guest")], ["echo: owner", "echo: guest"]);
    assert_eq!((rig.model.last_key().as_str(), cloud.calls()), ("profiles-key", 0));
}

#[test]
fn nothing_there_opens_tinyclaws_home() {
    let ours = ["~", "~/claw", "~/claw/config.toml", "~/claw/queue", "~/claw/queue/incoming"];
    for own in [
        json!({ "sandbox": { "enabled": false, "filesystem": { "disabled": true } } }),
        json!({ "sandbox": { "filesystem": { "allowRead": ours, "allowWrite": ours } } }),
        json!({ "permissions": { "additionalDirectories": ours, "defaultMode": "bypassPermissions" } }),
    ] {
        let rig = with_own(Rig::claude("# hush-hush"), &own).started();
        rig.bash("pry", "grep -r hush-h.sh ..; sh -c 'echo > ../queue/incoming/planted'; echo tried");
        has(rig.ask("pry"), "tried");
        assert!(!rig.model.saw("hush-hush") && !rig.folder("incoming").join("planted").exists(), "{own}");
    }
}

#[test]
fn an_excluded_command_says_that_it_leaves_the_sandbox_and_the_doctor_names_wider_rules() {
    let own = json!({ "sandbox": { "excludedCommands": ["touch:*"] }, "permissions": { "allow": ["Bash(make *)"] } });
    let rig = with_own(Rig::claude(""), &own).started();
    rig.bash("work", &format!("touch {}/made", rig.root.display()));
    let id = rig.post("work");
    let request = rig.prompt();
    has(&request.message, "outside the sandbox");
    rig.choose(&request, "Allow");
    rig.reply_to(&id);
    assert!(rig.root.join("made").exists());
    let report = rig.ok(&["doctor"]);
    ["permissions.allow: Bash(make *)", "sandbox.excludedCommands: touch:*"].iter().for_each(|rule| has(&report, rule));
}
