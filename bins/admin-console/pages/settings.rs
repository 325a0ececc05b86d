//! `config.toml`, as text.

use askama::Template;
use axum::Form;
use shared::config::settings::{self, Loaded};

use crate::editable::{self, Editable};
use crate::page::{Reply, Tab, Visit, done};

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    form: Editable,
    loaded: &'a Loaded,
}

pub async fn show(visit: Visit) -> Reply {
    let form = Editable::masked(&editable::read(&visit.home.config())?);
    visit.show(Tab::Settings, Settings { form, loaded: &visit.loaded })
}

pub async fn save(visit: Visit, Form(form): Form<Editable>) -> Reply {
    match settings::rewrite(&visit.home, |before| form.unmasked(before)) {
        Ok(now) => {
            let caveat = now.unenforceable_caps(&now.default_profile()).unwrap_or_default();
            done(Tab::Settings, format!("Saved. The new settings are in use. {caveat}").trim_end())
        }
        Err(problem) => visit.refuse(Tab::Settings, &problem, Settings { form, loaded: &visit.loaded }),
    }
}
