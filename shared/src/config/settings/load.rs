//! From the file and the environment to `Settings`, with the last good copy to fall back on.

use serde::de::DeserializeOwned;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use config::ConfigError;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::Instant;
use toml_edit::{Document, Item};

use super::named_agents::{self, NamedAgent};
use super::{Profile, Settings, TEMPLATE};
use crate::base::watch::Watch;
use crate::base::{clock, fields, secrets, text_file};
use crate::config::channels;
use crate::config::home::Home;

/// Editors save in steps, between which the file is missing or empty.
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<String>,
    /// Why `config.toml` is not in use.
    pub problem: Option<String>,
    text: String,
}

impl Loaded {
    /// The defaults, for a report on a home whose settings have never been readable.
    pub fn unusable(problem: &anyhow::Error) -> Self {
        Self { problem: Some(format!("{problem:#}")), ..Self::default() }
    }

    pub fn keep_as_last_good(&self, home: &Home) -> Result<()> {
        let path = last_good(home);
        if self.problem.is_some() || fs::read_to_string(&path).is_ok_and(|kept| kept == self.text) {
            return Ok(());
        }
        home.write(&path, self.text.as_bytes())
    }
}

/// Reads `config.toml` and nothing else.
pub fn check(home: &Home) -> Result<Loaded> {
    secrets::remember_file(home.console_key());
    let path = home.config();
    let text = text_file::read(&path, text_file::HANDWRITTEN_BYTES)?;
    parse(&text.unwrap_or_default(), overrides()).with_context(|| path.display().to_string())
}

/// Reads `config.toml`, or the last good copy if that fails.
pub fn load(home: &Home) -> Result<Loaded> {
    check(home).or_else(|problem| {
        let Some(good) = fs::read_to_string(last_good(home)).ok().and_then(|text| parse(&text, overrides()).ok())
        else {
            return Err(problem);
        };
        Ok(Loaded { problem: Some(format!("{problem:#}. The last good settings stay in use.")), ..good })
    })
}

fn last_good(home: &Home) -> PathBuf {
    home.state("last-good-config.toml")
}

pub(super) fn overrides() -> Vec<(String, String)> {
    let variables = std::env::vars_os();
    variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect()
}

/// This must not be generic: each variant would add 200 KB of readers to every program.
pub(super) fn parse(text: &str, environment: Vec<(String, String)>) -> Result<Loaded> {
    let source = text_file::without_bom(text);
    let line_of = |offset: usize| source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    // The parser's own wording quotes the line, which may hold a token.
    let document = Document::parse(source).map_err(|error| {
        anyhow!("line {}: {}", line_of(error.span().map_or(0, |span| span.start)), error.message().trim())
    })?;
    let mut tree = fold_case(Value::deserialize(toml_edit::de::Deserializer::from(document.clone()))?)?;
    let overridden = apply_overrides(&mut tree, environment);
    let place = |key: &str| match (overridden.iter().find(|(known, _)| known == key), offset_of(&document, key)) {
        (Some((_, variable)), _) => variable.clone(),
        (None, Some(offset)) => format!("line {}", line_of(offset)),
        (None, None) => "somewhere".into(),
    };

    let (mut unknown, general) = (Vec::new(), tree["agent"].clone());
    let agents = tree.as_object_mut().and_then(|tree| tree.remove("agents")).unwrap_or_else(|| Map::new().into());
    let mut settings: Settings = read_table(tree, "", &place, &mut unknown)?;
    let not_a_section = || anyhow!("{}: write each agent as a section, such as [agents.work]", place("agents"));
    for (name, own) in agents.as_object().ok_or_else(not_a_section)? {
        let (own, prefix) = (own.as_object().ok_or_else(not_a_section)?, format!("agents.{name}."));
        named_agents::check_name(name).with_context(|| place(&format!("agents.{name}")))?;
        let (persona, agent) = named_agents::with_inherited(name, own.clone(), &general);
        let persona = read_table(persona, &prefix, &place, &mut unknown)?;
        let mut agent: super::Agent = read_table(agent, &prefix, &place, &mut unknown)?;
        agent.background_cost_cap.take_if(|_| !own.contains_key("background_cost_cap"));
        unknown.retain(|key| key.strip_prefix(&prefix).is_none_or(|key| own.contains_key(key)));
        settings.agents.insert(name.clone(), NamedAgent { persona, agent });
    }
    channels::ALL.iter().flat_map(|channel| (channel.secrets)(&settings)).for_each(secrets::remember);
    settings.voice.key().iter().for_each(|key| secrets::remember(key));
    settings.profiles.values().filter_map(Profile::key).for_each(|key| secrets::remember(&key));
    let urls = settings.profiles.values().map(|it| &it.base_url).chain([&settings.voice.base_url]);
    urls.flatten().filter_map(url::Url::password).for_each(secrets::remember);
    super::webhooks::adopt(&settings, place)?;
    unknown.sort();
    let warn = |key: &String| format!("{}: unknown setting `{key}`; the nearest is `{}`", place(key), nearest(key));
    let warnings = unknown.iter().map(warn).chain(check_profiles(&settings, place)?).collect();
    Ok(Loaded { warnings, settings, problem: None, text: text.to_owned() })
}

/// `prefix` comes before each of the table's keys, and `place` says where a key is set.
fn read_table<T: DeserializeOwned>(
    table: Value,
    prefix: &str,
    place: &impl Fn(&str) -> String,
    unknown: &mut Vec<String>,
) -> Result<T> {
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(format!("{prefix}{path}"));
    let mut note: &mut dyn FnMut(serde_ignored::Path<'_>) = &mut note;
    let lenient = serde_ignored::Deserializer::new(config::Value::deserialize(table)?, &mut note);
    T::deserialize(lenient).map_err(|error| {
        let key = match &error {
            ConfigError::At { key, .. } | ConfigError::Type { key, .. } => key.as_deref(),
            ConfigError::NotFound(key) => Some(key.as_str()),
            _ => None,
        };
        let (key, cause) = (format!("{prefix}{}", key.unwrap_or_default()), error.to_string());
        let cause = cause.split(" for key `").next().unwrap_or_default();
        let cause = cause.replace("invalid type: ", "found ").replace("expected a boolean", "expected true or false");
        anyhow!("{}: `{key}`: {cause}", place(&key))
    })
}

/// Gives warnings. `place` says where a key is set.
fn check_profiles(settings: &Settings, place: impl Fn(&str) -> String) -> Result<Vec<String>> {
    let (mut warnings, Settings { profile, fallback, heartbeat, .. }) = (Vec::new(), settings);
    let general = [
        ("profile", Some(profile)),
        ("fallback", fallback.as_ref()),
        ("heartbeat.profile", heartbeat.profile.as_ref()),
    ];
    let mut named = general.map(|(key, name)| (key.to_owned(), name)).to_vec();
    named.extend(
        settings.agents.iter().map(|(name, it)| (format!("agents.{name}.profile"), it.persona.profile.as_ref())),
    );
    for (name, profile) in &settings.profiles {
        let table = format!("profiles.{name}");
        for unused in profile.check().with_context(|| format!("{}: `{table}`", place(&table)))? {
            let key = format!("{table}.{unused}");
            warnings.push(format!("{}: `{key}` has no effect with this provider", place(&key)));
        }
        named.push((format!("{table}.fallback"), profile.fallback.as_ref()));
    }
    for (key, name) in named {
        if let Some(name) = name.filter(|name| settings.profile_named(name).is_none()) {
            bail!(
                r#"{}: there is no profile `{name}`; use "claude" or "plain", or add [profiles.{name}]"#,
                place(&key)
            );
        }
    }
    Ok(warnings)
}

fn fold_case(value: Value) -> Result<Value> {
    let Value::Object(table) = value else { return Ok(value) };
    let folded = fields::in_lower_case(table).map(|(key, value)| Ok((key, fold_case(value)?)));
    Ok(fields::collect_once(folded.collect::<Result<Vec<_>>>()?)?.into())
}

/// Lays `TINYCLAW_AGENT__KEEP_WARM` over `agent.keep_warm`, and so on. Returns each key with its variable.
fn apply_overrides(tree: &mut Value, environment: Vec<(String, String)>) -> Vec<(String, String)> {
    let mut applied = Vec::new();
    for (variable, text) in environment {
        let Some(key) = variable.strip_prefix("TINYCLAW_").map(|key| key.to_lowercase().replace("__", ".")) else {
            continue;
        };
        // TINYCLAW_HOME and its like are not settings.
        if !key.contains('.') && !known_keys().contains(&key) {
            continue;
        }
        let slot = key.split('.').fold(&mut *tree, |table, step| {
            if !table.is_object() {
                *table = Map::new().into();
            }
            &mut table[step]
        });
        let list = text.parse::<toml_edit::de::ValueDeserializer>().ok().and_then(|it| Value::deserialize(it).ok());
        *slot = list.filter(Value::is_array).unwrap_or(text.into());
        applied.push((key, variable));
    }
    applied
}

fn offset_of(document: &Document<&str>, key: &str) -> Option<usize> {
    let (mut item, mut offset): (&Item, _) = (document.as_item(), None);
    for step in key.split(['.', '[']) {
        let Some(table) = item.as_table_like() else { break };
        let (name, _) = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(step))?;
        let (key, value) = table.get_key_value(name)?;
        (item, offset) = (value, key.span().map(|span| span.start));
    }
    offset
}

/// The template with every key switched on.
pub(super) fn full_template() -> String {
    let lines =
        TEMPLATE.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

fn known_keys() -> Vec<String> {
    fn walk(prefix: &str, item: &Item) -> Vec<String> {
        let entries = item.as_table().into_iter().flat_map(|table| table.iter());
        entries
            .flat_map(|(key, item)| [vec![format!("{prefix}{key}")], walk(&format!("{prefix}{key}."), item)].concat())
            .collect()
    }
    Document::parse(full_template()).map(|template| walk("", template.as_item())).unwrap_or_default()
}

pub(super) fn nearest(key: &str) -> String {
    let section =
        ["profiles.", "agents.", "webhooks."].iter().find_map(|start| key.strip_prefix(start)?.split('.').next());
    let own = key.starts_with("agents.").then(known_keys).into_iter().flatten();
    let repeated = own.filter_map(|known| Some(format!("agents.example.{}", known.strip_prefix("agent.")?)));
    let last = |key: &'_ str| key.rsplit('.').next().unwrap_or_default().to_owned();
    // A right name in the wrong section is nearer than any misspelling.
    let distance = |known: &String| (last(known) != last(key), strsim::damerau_levenshtein(known, key));
    known_keys()
        .into_iter()
        .chain(repeated)
        .map(|known| known.replace("example", section.unwrap_or("example")))
        .min_by_key(distance)
        .unwrap_or_default()
}

/// The settings of a running service, which follow the file.
pub struct Current {
    home: Home,
    loaded: Loaded,
    fingerprint: Option<(SystemTime, u64)>,
    watch: Watch,
    settled_at: Option<Instant>,
}

impl Current {
    pub fn open(home: &Home) -> Result<Self> {
        let watch = Watch::new(home.root(), "config.toml")?;
        let mut current =
            Self { home: home.clone(), loaded: Loaded::default(), fingerprint: None, watch, settled_at: None };
        current.fingerprint = current.look();
        current.adopt(load(home)?);
        Ok(current)
    }

    pub fn loaded(&self) -> &Loaded {
        &self.loaded
    }

    pub fn get(&self) -> &Settings {
        &self.loaded.settings
    }

    /// Takes in an edit that was saved just now, ahead of its event. Returns whether there was one.
    pub fn refresh(&mut self) -> bool {
        self.look().is_some_and(|(_, size)| size > 0) && self.reload()
    }

    /// Returns once the file has changed. Safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            tokio::select! {
                _ = self.watch.changed() => {
                    self.settled_at = (self.look() != self.fingerprint).then(|| Instant::now() + SETTLE);
                }
                () = clock::until(self.settled_at) => {
                    self.settled_at = None;
                    if self.reload() {
                        return;
                    }
                }
            }
        }
    }

    fn look(&self) -> Option<(SystemTime, u64)> {
        let about = fs::metadata(self.home.config()).ok()?;
        Some((about.modified().ok()?, about.len()))
    }

    fn reload(&mut self) -> bool {
        let fingerprint = self.look();
        if std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint {
            return false;
        }
        match load(&self.home) {
            Ok(loaded) => self.adopt(loaded),
            Err(problem) => tracing::warn!("{problem:#}. The last good settings stay in use."),
        }
        true
    }

    fn adopt(&mut self, loaded: Loaded) {
        loaded.settings.log_level.put_in_force();
        if let Some(problem) = &loaded.problem {
            tracing::warn!("{problem}");
        }
        self.loaded = loaded;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::{Agent, Approvals};

    fn read(text: &str) -> Result<Loaded> {
        parse(text, Vec::new())
    }

    #[test]
    fn the_template_names_only_real_keys_and_shows_their_defaults() {
        let full = read(&full_template()).unwrap();
        assert_eq!(full.warnings, Vec::<String>::new());
        let examples = Agent { max_turns: None, daily_cost_cap: None, daily_token_cap: None, ..full.settings.agent };
        assert_eq!(examples, Agent::default());
        assert_eq!(read(TEMPLATE).unwrap().settings.agent, Agent::default());
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let untidy = "\u{feff}\r\n[Agent]\r\nApprovals = 'AUTO'\r\nmax_parallel = \"5\"\r\nkeep_warm = '2 Minutes'\r\n\
                      footer = 'false'\r\ndaily_cost_cap = '$2.5'\r\n\r\n[telegram]\r\nowner = '42'\r\n";
        let clean =
            "[agent]\napprovals = 'auto'\nmax_parallel = 5\nkeep_warm = '2m'\nfooter = false\ndaily_cost_cap = 2.5";
        let untidy = read(untidy).unwrap();
        assert_eq!(untidy.settings.agent, read(clean).unwrap().settings.agent);
        assert_eq!((untidy.settings.telegram.owner, untidy.warnings), (vec![42], vec![]));
    }

    #[test]
    fn a_named_agent_inherits_all_but_the_folder_and_the_caps() {
        let text = "[agent]\nfooter = false\nworkspace = 'w'\ndaily_cost_cap = 9\n[Agents.Work]\napprovals = 'auto'\nkeep_worm = 1";
        let Loaded { settings, warnings, .. } = read(text).unwrap();
        let (workspace, approvals) = ("agents/work".into(), Approvals::Auto);
        let expected = Agent { workspace, approvals, footer: false, background_cost_cap: None, ..Agent::default() };
        assert_eq!(settings.agents["work"].agent, expected);
        assert_eq!(
            warnings,
            ["line 7: unknown setting `agents.work.keep_worm`; the nearest is `agents.work.keep_warm`"]
        );
    }

    #[test]
    fn the_environment_wins() {
        let environment =
            [("AGENT__APPROVALS", "plan"), ("TELEGRAM__OWNER", "[1, 2]"), ("PROFILE", "plain"), ("HOME", "/x")];
        let environment = environment.map(|(name, value)| (format!("TINYCLAW_{name}"), value.to_owned()));
        let Loaded { settings, warnings, .. } = parse("agent.approvals = 'auto'", environment.into()).unwrap();
        assert_eq!((settings.agent.approvals, settings.profile.as_str()), (Approvals::Plan, "plain"));
        assert_eq!((settings.telegram.owner, warnings), (vec![1, 2], vec![]));
    }

    #[test]
    fn an_unknown_key_names_the_nearest() {
        assert_eq!(
            read("keyboard = true\n[agent]\nkeep_worm = '1m'").unwrap().warnings,
            [
                "line 3: unknown setting `agent.keep_worm`; the nearest is `agent.keep_warm`",
                "line 1: unknown setting `keyboard`; the nearest is `telegram.keyboard`"
            ]
        );
    }

    #[test]
    fn a_refusal_has_the_line_and_the_cause_but_no_token() {
        for (text, expected) in [
            ("\n[telegram]\ntoken = \"1:hush-hush", "line 3: "),
            ("[agent]\n\nkeep_warm = 30", "line 3: `agent.keep_warm`: `30` is not a duration"),
            ("[agent]\napprovals = 'never'", "line 2: `agent.approvals`: "),
            ("[agent]\nmax_parallel = 0", "line 2: `agent.max_parallel`: "),
            ("[telegram]\nowner = ['@ada']", "line 2: `telegram.owner`: `@ada` is not a numeric id"),
            ("agent.denied_tools = 'Bash(a, b), rm -rf'", "line 1: `agent.denied_tools`: `rm -rf` is not a rule"),
            ("agent.daily_token_cap = 2.000", "line 1: `agent.daily_token_cap`: it must be a whole number"),
            ("retention.downloads = '3m'", "line 1: `retention.downloads`: it must be an hour or more"),
            ("[agents.a]\nkeep_warm = 30", "line 2: `agents.a.keep_warm`: "),
            ("[agents.a]\nprofile = 'gpt'", "line 2: there is no profile `gpt`"),
            ("\n[agents.'../a']", "somewhere"),
            ("profile = 'gpt'", "line 1: there is no profile `gpt`"),
            ("[profiles.a]\nfallback = 'b'", "line 2: there is no profile `b`"),
            ("\n[profiles.a]\nprovider = 'OpenAI'", "line 2: `profiles.a`"),
            ("profiles.a.api_key_env = 'sk-hush'", "line 1: `profiles.a`"),
        ] {
            let refusal = read(text).err().unwrap().to_string();
            assert!(refusal.starts_with(expected) && !refusal.contains("hush"), "{refusal}");
        }
    }
}
