//! Where new programs come from: a checkout, a package, or a folder that holds them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shared::base::paths;
use shared::config::home::Home;
use shared::config::settings::Settings;
use shared::config::state;
use shared::service::Service;
use shared::service::checkout::{Checkout, is_built_later};

use super::programs::Programs;

const LAST: &str = "upgrade-source.json";

#[derive(Serialize, Deserialize)]
struct Last {
    checkout: PathBuf,
}

pub async fn obtain(home: &Home, settings: &Settings, given: Option<&Path>, scratch: &Path) -> Result<Programs> {
    let usual = Programs::running()?.checkout().map(|checkout| checkout.0);
    let source = given.map(paths::expand).or(usual).or_else(|| Some(state::read::<Last>(&home.state(LAST))?.checkout));
    let source = source.context("name a checkout or a package, as in `tinyclaw upgrade ~/code/tinyclaw`")?;
    let source = fs::canonicalize(&source).with_context(|| format!("cannot find {}", source.display()))?;
    if source.join("Cargo.toml").is_file() {
        state::write(home, &home.state(LAST), &Last { checkout: source.clone() })?;
        return build(Checkout(source), settings).await;
    }
    let folder = if source.is_dir() { source } else { unpack(&source, &scratch.join("new"))? };
    Ok(Programs(Some(folder.join("bin")).filter(|bin| bin.is_dir()).unwrap_or(folder)))
}

async fn build(checkout: Checkout, settings: &Settings) -> Result<Programs> {
    eprintln!("Building {}, which can take ten minutes.", checkout.0.display());
    let (built, progress) = (Programs(checkout.0.join("target/release")), |line: &str| eprintln!("{line}"));
    if built.0 != Programs::running()?.0 {
        // The programs leave the checkout, so none can be built later.
        let cargo = ["sh", "-c", include_str!("../../../scripts/cargo.sh"), "cargo"];
        checkout
            .run(&[&cargo[..], &["build", "--release", "--locked", "--target-dir", "target"]].concat(), progress)
            .await?;
        return Ok(built);
    }
    checkout.build(None, progress).await?;
    for service in Service::all().filter(|it| it.is_wanted(settings) && is_built_later(it.name())) {
        checkout.build(Some(service.name()), progress).await?;
    }
    Ok(built)
}

/// Gives the one folder that a package holds.
fn unpack(package: &Path, into: &Path) -> Result<PathBuf> {
    let sum_file = package.with_added_extension("sha256");
    let expected = fs::read_to_string(&sum_file)
        .with_context(|| format!("download its checksum too, as {}", sum_file.display()))?;
    let actual = hex::encode(Sha256::digest(fs::read(package)?));
    ensure!(
        expected.to_lowercase().contains(&actual),
        "{} does not match its checksum; download it again",
        package.display()
    );
    let unpacked = tar::Archive::new(flate2::read::GzDecoder::new(File::open(package)?)).unpack(into);
    unpacked.with_context(|| format!("{} is not a package of TinyClaw", package.display()))?;
    Ok(into.read_dir()?.next().context("the package is empty")??.path())
}
