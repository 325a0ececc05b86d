//! Reading and changing one setting by its name, such as `agent.keep_warm`.

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{DocumentMut, Item, Value};

use super::{entry, load, rewrite};
use crate::base::{secrets, text, text_file};
use crate::config::home::Home;

const HIDDEN: &str = "(a secret, which is not shown)";

/// Whether the name of a setting, or of a flag in a command, says that its value is a secret.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["token", "key", "secret", "password"].iter().any(|ending| name.ends_with(ending))
}

/// A key's steps in lower case. An unknown one is refused, with the nearest.
fn steps(key: &str) -> Result<Vec<String>> {
    let key = key.trim().to_lowercase();
    let nearest = load::nearest(&key);
    ensure!(
        nearest == key,
        "There is no setting {}. The nearest is `{nearest}`.",
        text::code(&text::excerpt(&key, 60))
    );
    Ok(key.split('.').map(str::to_owned).collect())
}

fn find<'a>(document: &'a DocumentMut, steps: &[String]) -> Option<&'a Item> {
    steps.iter().try_fold(document.as_item(), |item, step| {
        item.as_table_like()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(step)).map(|(_, item)| item)
    })
}

fn read(home: &Home) -> Result<DocumentMut> {
    load::check(home)?;
    let text = text_file::read(&home.config(), text_file::HANDWRITTEN_BYTES)?.unwrap_or_default();
    Ok(text_file::without_bom(&text).parse()?)
}

fn shown(key: &str, value: &Value) -> String {
    let bare = value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), str::to_owned);
    if is_secret(key) { HIDDEN.into() } else { secrets::redact(&bare).into_owned() }
}

fn variable_of(steps: &[String]) -> String {
    format!("TINYCLAW_{}", steps.join("__").to_uppercase())
}

/// What holds for the key: by the environment, by the file or by default. `None` if nothing does.
pub fn get(home: &Home, key: &str) -> Result<Option<String>> {
    let (steps, document) = (steps(key)?, read(home)?);
    if let Ok(overriding) = std::env::var(variable_of(&steps)) {
        return Ok(Some(shown(key, &overriding.into())));
    }
    match find(&document, &steps) {
        Some(Item::Value(value)) if !value.is_inline_table() => Ok(Some(shown(key, value))),
        Some(section) => Ok(Some(lines(&format!("{}.", steps.join(".")), section).join("\n"))),
        None => Ok(default_of(&steps).map(|value| shown(key, &value))),
    }
}

/// The template's value, unless that is only an example.
fn default_of(steps: &[String]) -> Option<Value> {
    let value = find(&load::full_template().parse().ok()?, steps)?.as_value()?.clone();
    let settings = |text: &str| load::parse(text, Vec::new()).ok().map(|loaded| format!("{:?}", loaded.settings));
    let key = steps.join(".");
    (!is_secret(&key) && settings(&format!("{key} = {value}")) == settings("")).then_some(value)
}

/// Every key that the file sets, a line each.
pub fn all(home: &Home) -> Result<Vec<String>> {
    Ok(lines("", read(home)?.as_item()))
}

fn lines(prefix: &str, section: &Item) -> Vec<String> {
    let line = |(name, item): (&str, &Item)| match item.as_value().filter(|value| !value.is_inline_table()) {
        Some(value) => vec![format!("{prefix}{name} = {}", shown(name, value))],
        None => lines(&format!("{prefix}{name}."), item),
    };
    section.as_table_like().into_iter().flat_map(|table| table.iter()).flat_map(line).collect()
}

/// `written` is a TOML value, or else text. Nothing is saved unless the settings still load. Gives the value as shown.
pub fn set(home: &Home, key: &str, written: &str) -> Result<String> {
    let (steps, written) = (steps(key)?, written.trim());
    let variable = variable_of(&steps);
    ensure!(std::env::var_os(&variable).is_none(), "The variable {variable} overrides that setting. Change it there.");
    // Phones put curly quotes in the place of straight ones.
    let straight = written.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    let mut value = straight
        .parse::<Value>()
        .ok()
        .filter(|it| !it.is_datetime() && !written.starts_with('+'))
        .unwrap_or_else(|| written.into());
    let as_shown = shown(key, &value);
    rewrite(home, |before| {
        let mut document: DocumentMut = text_file::without_bom(before)
            .parse()
            .ok()
            .context("config.toml is not valid TOML. `tinyclaw doctor` says where")?;
        let Some((last, sections)) = steps.split_last() else { bail!("Name a setting.") };
        let mut item = document.as_item_mut();
        for section in sections {
            let mut unwritten = toml_edit::Table::new();
            unwritten.set_implicit(true);
            item = entry(item.as_table_like_mut().context("That is not a section.")?, section, unwritten.into());
        }
        let slot = entry(item.as_table_like_mut().context("That is not a section.")?, last, toml_edit::value(0));
        ensure!(!slot.is_table_like(), "`{key}` is a whole section. Name one of its settings.");
        if let Some(old) = slot.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *slot = value.into();
        Ok(document.to_string())
    })?;
    Ok(as_shown)
}
