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
    /// List the webhooks, each with its address and what it does
    List,
    /// Add a webhook, and print its address and secret. By default it forwards what it receives to your chat
    Add(Add),
    /// Remove a webhook. Its secret stops working at once
    #[command(aliases = ["rm", "del"])]
    Remove {
        /// The webhook's name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// One short word, such as ci
    name: String,
    /// What the agent should do each time the webhook is called
    #[arg(long, conflicts_with = "text")]
    prompt: Option<String>,
    /// A line to send to your chat without calling the model; {body} and {some.field} stand for what was sent
    #[arg(long)]
    text: Option<String>,
    /// The chat to send to, as CHANNEL:ID; by default the one you last wrote in
    #[arg(long)]
    to: Option<String>,
    /// The named agent that handles it
    #[arg(long)]
    agent: Option<String>,
    /// What its runs may do without asking, such as "WebFetch(domain:example.org)"; may be repeated
    #[arg(long, value_name = "RULE", requires = "prompt")]
    allow: Vec<String>,
    /// Accept only these GitHub events, such as push,workflow_run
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
    say!(
        "Only this computer can reach that address. To call it from GitHub or a phone, set up a tunnel; see \
         docs/webhooks.md."
    );
    match status::of(home, Service::Webhooks, &settings).detail {
        Some(problem) => say!("{}", harmless(&problem)),
        None if !is_started => say!("TinyClaw is not running. Start it with `tinyclaw start`."),
        None => {}
    }
    Ok(())
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
