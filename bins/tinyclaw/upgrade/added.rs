//! Programs that a version has added. An upgrade is carried out by the version before, which copies only the programs
//! that it knows. So the new `tinyclaw` sets its programs aside when it is checked, and fills the gaps once it is installed.

use std::fs;

use anyhow::Result;
use shared::base::durable;
use shared::config::home::Home;
use shared::config::lock::Lock;

use super::programs::Programs;

const FOLDER: &str = "added-programs";

pub fn set_aside(home: &Home) -> Result<()> {
    if Lock::upgrade(home).is_held() {
        durable::if_present(fs::remove_dir_all(home.state(FOLDER)))?;
        Programs::running()?.copy_to(&home.state(FOLDER))?;
    }
    Ok(())
}

pub fn install(home: &Home) -> Result<()> {
    let waiting = Programs(home.state(FOLDER));
    if !waiting.0.exists() {
        return Ok(());
    }
    let installed = Programs::running()?;
    let is_same_build = fs::read(waiting.0.join("tinyclaw")).ok() == Some(fs::read(installed.0.join("tinyclaw"))?);
    if !is_same_build && Lock::upgrade(home).is_held() {
        return Ok(());
    }
    // A checkout builds what it lacks.
    if is_same_build && installed.checkout().is_none() {
        waiting.fill_gaps_in(&installed)?;
    }
    durable::if_present(fs::remove_dir_all(&waiting.0))?;
    Ok(())
}
