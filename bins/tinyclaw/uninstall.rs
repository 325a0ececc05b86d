//! `uninstall`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use shared::base::durable;
use shared::config::channels;
use shared::config::home::{ENTRIES, Home};

use crate::terminal::{self, output, say};
use crate::upgrade::programs::{self, Programs};
use crate::{service, services};

#[derive(clap::Args)]
pub struct Uninstall {
    /// Also delete TinyClaw's home folder, with your settings, history, workspace and linked accounts
    #[arg(long)]
    delete_home: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(home: &Home, options: Uninstall) -> Result<()> {
    let (programs, root) = (Programs::running()?, home.root().display());
    // TINYCLAW_HOME could name a folder that holds other things too.
    let is_foreign = |name: &std::ffi::OsString| {
        name != "workspace" && !ENTRIES.into_iter().chain(channels::private_folders()).any(|ours| name == ours)
    };
    let foreign =
        home.root().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).find(is_foreign);
    if let Some(name) = foreign.filter(|_| options.delete_home) {
        bail!(
            "{root} also holds {}, which is not TinyClaw's. Move that away, or delete the home by hand",
            name.display()
        );
    }
    let question = format!(
        "Stop TinyClaw, remove its programs, and {} {root}?",
        if options.delete_home { "DELETE" } else { "keep" }
    );
    let agreed = options.yes || (terminal::is_attended() && terminal::confirm(&question, false)?);
    ensure!(agreed, "nothing was removed; add --yes to uninstall without being asked");

    if service::is_installed(home) {
        service::uninstall(home)?;
    }
    services::halt(home).await?;
    if let Some(checkout) = programs.checkout() {
        say!("The programs are part of the checkout {}, which stays.", checkout.0.display());
    } else {
        // So that Cargo's own list stays true. It fails for programs that it did not install.
        if let Some(prefix) = programs.0.parent().filter(|prefix| prefix.join(".crates.toml").exists()) {
            let _ = output(Command::new("cargo").args(["uninstall", "tinyclaw", "--root"]).arg(prefix));
        }
        programs::names().try_for_each(|name| durable::remove(&programs.0.join(name)))?;
        say!("Removed the programs from {}.", programs.0.display());
    }
    if options.delete_home {
        fs::remove_dir_all(home.root()).with_context(|| format!("cannot delete {root}"))?;
    }
    say!(
        "{} {root}. Speech models, if any, are in ~/.cache/tinyclaw.",
        if options.delete_home { "Deleted" } else { "Kept" }
    );
    Ok(())
}
