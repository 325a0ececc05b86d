//! `webhook`: it only edits the settings, which the supervisor and `webhook-receiver` follow.

use anyhow::Result;
use shared::admin::{status, webhooks};
use shared::base::text;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::config::settings;
use shared::service::Service;
use toml_edit::Value;

use crate::services;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List them, each with its address and what it does
    List,
    /// Make one, and print its address and secret. By default it passes on what it is sent
    Add(Add),
    /// Remove one. Its secret stops working at once
    #[command(aliases = ["rm", "del"])]
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    name: String,
    /// What the agent is to do with each call
    #[arg(long, conflicts_with = "text")]
    prompt: Option<String>,
    /// A line to pass on with no model call; {body} and {some.field} stand for what was sent
    #[arg(long)]
    text: Option<String>,
    /// The chat to tell, as CHANNEL:ID; by default your last one
    #[arg(long)]
    to: Option<String>,
    /// One of your named agents
    #[arg(long)]
    agent: Option<String>,
    /// A rule such as "WebFetch(domain:example.org)" that never asks in this webhook's runs; may be repeated
    #[arg(long, value_name = "RULE", requires = "prompt")]
    allow: Vec<String>,
    /// Only these events of GitHub's, such as push,workflow_run
    #[arg(long, value_delimiter = ',')]
    events: Vec<String>,
}

pub async fn run(home: &Home, action: Action) -> Result<()> {
    services::furnish(home)?;
    match action {
        Action::List => list(home),
        Action::Add(options) => add(home, options).await,
        Action::Remove { name } => {
            webhooks::remove(home, &name)?;
            say!("Removed the webhook `{name}`.");
            Ok(())
        }
    }
}

fn list(home: &Home) -> Result<()> {
    let settings = settings::load(home)?.settings;
    if settings.webhooks.is_empty() {
        say!("There are no webhooks. `tinyclaw webhook add NAME` makes one.");
    }
    for (name, webhook) in &settings.webhooks {
        let kind = if webhook.prompt.is_some() { "prompt" } else { "text" };
        let words = webhook.prompt.as_deref().or(webhook.text.as_deref()).unwrap_or_default();
        let address = webhooks::address(home, &settings, name);
        say!("{name:<16} {address}  {kind}: {}", harmless(&text::excerpt(words, 60)));
    }
    Ok(())
}

async fn add(home: &Home, Add { name, prompt, text, to, agent, allow, events }: Add) -> Result<()> {
    let name = name.to_lowercase();
    let text = text.or_else(|| prompt.is_none().then(|| "{body}".into()));
    let event = events.first().map(|event| format!(" -H {}", quoted(&format!("X-GitHub-Event: {event}"))));
    let words = [("prompt", prompt), ("text", text), ("to", to), ("agent", agent)];
    let words = words.into_iter().filter_map(|(key, value)| Some((key, Value::from(value?))));
    let lists = [("allow", allow), ("events", events)].into_iter().filter(|(_, list)| !list.is_empty());
    let keys = words.chain(lists.map(|(key, list)| (key, Value::from_iter(list))));
    let secret = webhooks::add(home, &name, keys.collect())?;
    // What an agent's command prints goes to the model.
    let secret = if std::env::var_os("TINYCLAW_LANE").is_some() { "SEE-CONFIG.TOML".into() } else { secret };

    let (settings, is_started) = (settings::load(home)?.settings, Lock::supervisor(home).is_held());
    if is_started {
        services::settle(home, &settings).await;
    }
    let address = webhooks::address(home, &settings, &name);
    say!("Made the webhook `{name}`.\n\n  Address  {address}\n  Secret   {secret}\n");
    // Through stdin, as other users can read a program's arguments.
    let event = event.unwrap_or_default();
    say!("Try it:\n\n  echo 'Authorization: Bearer {secret}' | curl -H @-{event} -d Hello {address}\n");
    say!("Only this computer reaches that address. For GitHub or a phone, put a tunnel in front of it.");
    match status::of(home, Service::Webhooks, &settings).detail {
        Some(problem) => say!("{}", harmless(&problem)),
        None if !is_started => say!("TinyClaw is not running. `tinyclaw start` starts it."),
        None => {}
    }
    Ok(())
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
