//! Changes to `config.toml` that keep its comments.

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item, TableLike};

use super::{Settings, load};
use crate::base::paths::resolve;
use crate::base::{durable, text_file};
use crate::config::home::Home;
use crate::config::lock::Lock;

/// Replaces `section.key`, or a top-level key if `section` is empty, with what `change` makes of the settings in the file.
pub fn edit<T: serde::Serialize>(
    home: &Home,
    (section, key): (&str, &str),
    change: impl FnOnce(Settings) -> T,
) -> Result<()> {
    edit_document(home, |document, settings| {
        let table = match section {
            "" => document.as_item_mut().as_table_like_mut(),
            _ => entry(document.as_table_mut(), section, toml_edit::table()).as_table_like_mut(),
        };
        let slot = entry(table.with_context(|| format!("`{section}` is not a section"))?, key, toml_edit::value(0));
        let mut value = change(settings).serialize(toml_edit::ser::ValueSerializer::new())?;
        if let Some(old) = slot.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *slot = value.into();
        Ok(())
    })
}

pub fn edit_document(home: &Home, change: impl FnOnce(&mut DocumentMut, Settings) -> Result<()>) -> Result<()> {
    let changed = rewrite(home, |before| {
        let settings = load::parse(
            before,
            load::overrides().into_iter().filter(|(name, _)| name.starts_with("TINYCLAW_PROFILES__")).collect(),
        );
        let settings = settings.with_context(|| home.config().display().to_string())?.settings;
        let mut document: DocumentMut = text_file::without_bom(before).parse()?;
        change(&mut document, settings).map(|()| document.to_string())
    });
    changed.map(drop)
}

/// Replaces the file's text, unless the result cannot be loaded. Gives the new settings.
pub fn rewrite(home: &Home, change: impl FnOnce(&str) -> Result<String>) -> Result<Settings> {
    let only_editor = Lock::named(home, "config").open()?;
    only_editor.lock()?;
    let path = resolve(&home.config());
    let after = change(&text_file::read(&path, text_file::HANDWRITTEN_BYTES)?.unwrap_or_default())?;
    ensure!(
        after.len() as u64 <= text_file::HANDWRITTEN_BYTES,
        "nothing was saved, as the settings would be larger than 256 KiB"
    );
    let loaded =
        load::parse(&after, load::overrides()).context("nothing was saved, as the settings would be invalid")?;
    durable::write(path.parent().unwrap_or(home.root()), &path, after.as_bytes()).map(|()| loaded.settings)
}

/// The entry of this name in any letter case, made if it is missing.
pub fn entry<'a>(table: &'a mut dyn TableLike, name: &str, new: Item) -> &'a mut Item {
    let spelling =
        table.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned();
    table.entry(&spelling).or_insert(new)
}
