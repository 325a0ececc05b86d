//! Changes to `config.toml` that keep its comments.

use std::fs;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, TableLike};

use super::load;
use crate::home::{Home, resolve};
use crate::service::Lock;
use crate::{durable, text};

/// Replaces `section.key` with what `change` makes of the settings in the file.
pub fn edit<T: serde::Serialize>(
    home: &Home,
    (section, key): (&str, &str),
    change: impl FnOnce(super::Settings) -> T,
) -> Result<()> {
    let only_editor = Lock::named(home, "config").open()?;
    only_editor.lock()?;
    let path = resolve(&home.config());
    let before = durable::if_present(fs::read_to_string(&path))?.unwrap_or_default();
    let settings = load::parse(&before, std::iter::empty()).with_context(|| path.display().to_string())?.settings;
    let mut document: DocumentMut = text::without_bom(&before).parse()?;
    let table = entry(document.as_table_mut(), section, toml_edit::table()).as_table_like_mut();
    let slot = entry(table.with_context(|| format!("`{section}` is not a section"))?, key, toml_edit::value(0));
    let mut value = change(settings).serialize(toml_edit::ser::ValueSerializer::new())?;
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = value.into();
    durable::write(path.parent().unwrap_or(home.root()), &path, document.to_string().as_bytes())
}

/// The entry of this name in any letter case, made if it is missing.
fn entry<'a>(table: &'a mut dyn TableLike, name: &str, new: Item) -> &'a mut Item {
    let spelling =
        table.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned();
    table.entry(&spelling).or_insert(new)
}
