//! The environment of a guest's or a group's agent. It is built from a list, so the owner's keys are not in it.

use std::collections::BTreeMap;

use serde_json::Value;
use shared::base::credentials;

/// Commands see these too.
const BASICS: &str =
    "HOME LANG LANGUAGE LOGNAME NODE_EXTRA_CA_CERTS PATH SHELL SSL_CERT_DIR SSL_CERT_FILE TERM TZ USER";

/// The sandbox puts its own in their place.
const PROXIES: [&str; 4] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

/// The beginnings of the names that Claude Code reads, or that a password manager needs to hand it a key.
const FOR_CLAUDE: &str = "ANTHROPIC_ API_TIMEOUT_MS AWS_CA_BUNDLE CLAUDE_CODE_ CLAUDE_CONFIG_DIR DBUS_SESSION_BUS_ADDRESS \
    DISABLE_ GNUPGHOME PASSWORD_STORE_DIR XDG_";

/// The settings in which the owner can name a command that gets a credential.
pub const HELPERS: [&str; 5] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper"];

pub type Variables = BTreeMap<String, String>;

pub fn is_for_commands(name: &str) -> bool {
    BASICS.split(' ').any(|basic| basic == name)
        || name.starts_with("LC_")
        || PROXIES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

/// What Claude Code needs beside that, to reach the model. `settings` are the owner's, which a guest's agent does not load.
pub fn for_claude(mut ours: Variables, settings: &Value) -> Variables {
    let own = settings["env"].as_object().into_iter().flatten();
    ours.extend(
        own.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))),
    );
    let uses_cloud = credentials::CLOUD_SWITCHES.iter().any(|switch| ours.contains_key(*switch));
    let helper_reads = |name: &str| {
        let mut helpers = HELPERS.iter().filter_map(|helper| settings[helper].as_str());
        helpers.any(|command| command.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name))
    };
    ours.retain(|name, _| {
        is_for_commands(name)
            || FOR_CLAUDE.split(' ').any(|start| name.starts_with(start))
            || (uses_cloud && (credentials::is_key(name) || credentials::is_cloud_setting(name)))
            || helper_reads(name)
    });
    ours
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_reaches_the_model_is_kept() {
        let kept = |settings: Value| {
            let names = ["PATH", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_API_KEY", "VAULT"];
            let all = names.map(|name| (name.to_owned(), String::new())).into();
            for_claude(all, &settings).into_keys().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(kept(Value::Null), "ANTHROPIC_API_KEY PATH");
        assert_eq!(
            kept(json!({ "apiKeyHelper": "get ${VAULT}", "env": { "NPM_TOKEN": "" } })),
            "ANTHROPIC_API_KEY PATH VAULT"
        );
        assert_eq!(
            kept(json!({ "env": { "CLAUDE_CODE_USE_BEDROCK": 1 } })),
            "ANTHROPIC_API_KEY AWS_SECRET_ACCESS_KEY CLAUDE_CODE_USE_BEDROCK PATH"
        );
    }
}
