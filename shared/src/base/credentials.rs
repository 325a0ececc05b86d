//! The environment variables that decide whose model Claude Code calls, and who pays.

/// Each is a credential for Anthropic's own API.
pub const CLAUDE_KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", LOGIN_TOKEN];

/// Holds what `claude setup-token` prints.
pub const LOGIN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

/// Each is a credential, or a part of one, for a cloud or a gateway that serves the model.
pub const CLOUD_KEYS: [&str; 11] = [
    "ANTHROPIC_AWS_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
    "AZURE_CLIENT_SECRET",
];

/// Each sends messages to a cloud, whatever `ANTHROPIC_BASE_URL` says.
pub const CLOUD_SWITCHES: [&str; 7] = [
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

/// The beginnings of the names that choose a region, a project, a model or a file of credentials.
const CLOUD_SETTINGS: &str = "ANTHROPIC_AWS_ ANTHROPIC_BEDROCK_ ANTHROPIC_DEFAULT_ ANTHROPIC_FOUNDRY_ \
    ANTHROPIC_GOOGLE_CLOUD_ ANTHROPIC_MODEL ANTHROPIC_SMALL_FAST_MODEL ANTHROPIC_VERTEX_ AWS_CONFIG_FILE \
    AWS_DEFAULT_REGION AWS_PROFILE AWS_REGION AWS_ROLE_ARN AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE \
    AZURE_CLIENT_ID AZURE_TENANT_ID CLAUDE_CODE_SKIP_ CLOUD_ML_REGION GCLOUD_PROJECT GOOGLE_APPLICATION_CREDENTIALS \
    GOOGLE_CLOUD_PROJECT VERTEX_REGION_";

/// The files of cloud credentials that the environment names.
pub fn files() -> impl Iterator<Item = std::path::PathBuf> {
    let names = ["AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS"];
    names.into_iter().filter_map(std::env::var_os).map(Into::into)
}

pub fn keys() -> impl Iterator<Item = &'static str> {
    CLAUDE_KEYS.into_iter().chain(CLOUD_KEYS)
}

pub fn is_key(name: &str) -> bool {
    keys().any(|key| key == name)
}

/// Whether the variable chooses a cloud or sets one up, and is no secret.
pub fn is_cloud_setting(name: &str) -> bool {
    CLOUD_SWITCHES.contains(&name) || (!is_key(name) && CLOUD_SETTINGS.split(' ').any(|start| name.starts_with(start)))
}

/// The variable in which Claude Code takes a profile's key. A token from `claude setup-token` needs another header.
pub fn variable_for(key: &str) -> &'static str {
    if key.starts_with("sk-ant-oat") { LOGIN_TOKEN } else { "ANTHROPIC_API_KEY" }
}
