//! A bot's tokens: asked for, tried with its service, and only then saved.

use std::process::Command;

use anyhow::{Result, ensure};
use shared::base::paths;
use shared::config::channels::{BotPairing, ChannelDescriptor, Token};
use shared::config::home::Home;
use shared::config::settings;

use crate::services;
use crate::terminal::{self, say};

/// Asks until the tokens work, or one is left out.
pub async fn ask(home: &Home, channel: &ChannelDescriptor, pairing: &BotPairing) -> Result<()> {
    let is_on = (channel.is_on)(&settings::check(home)?.settings);
    if let Some(manifest) = pairing.manifest.as_ref().filter(|_| !is_on) {
        say!("{}\n\n{}", manifest.where_to_paste, manifest.text);
    }
    let (title, kept) = (channel.title, if is_on { "keep it" } else { "skip" });
    loop {
        let mut given = Vec::new();
        for Token { request, .. } in pairing.tokens {
            match terminal::secret(&format!("For {title}, {request}, and paste the token (it is not shown) [{kept}]:"))?
            {
                token if token.is_empty() => return Ok(()),
                token => given.push(token),
            }
        }
        match save(home, channel, pairing, &given.join("\n")).await {
            Ok(()) => return Ok(()),
            Err(refusal) => eprintln!("{refusal:#}"),
        }
    }
}

/// `given` has all of the bot's tokens, in any order.
pub async fn save(home: &Home, channel: &ChannelDescriptor, pairing: &BotPairing, given: &str) -> Result<()> {
    let tokens = pairing.find_tokens(given)?;
    services::ensure_built(channel).await?;
    let verdict = if tokens.len() == 1 { "The token works" } else { "The tokens work" };
    say!("{verdict}: the bot is @{}.", bot_name(channel, &tokens)?);
    tokens.into_iter().try_for_each(|(key, token)| settings::edit(home, (channel.name, key), |_| token))
}

/// Asks the service whose tokens these are. Those that are not given come from the settings.
pub fn bot_name(channel: &ChannelDescriptor, tokens: &[(&str, &str)]) -> Result<String> {
    let variables =
        tokens.iter().map(|(key, token)| (format!("TINYCLAW_{}__{key}", channel.name).to_uppercase(), token));
    let done = Command::new(paths::program(channel.program)?).arg("--check").envs(variables).output()?;
    let complaint = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{}", complaint.trim().trim_start_matches(&format!("{}: ", channel.name)));
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}
