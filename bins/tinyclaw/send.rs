//! `send`: the terminal as a channel, for the length of one message.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shared::home::{self, Home};
use shared::message::{Answer, Incoming, Kind, MAX_TEXT_BYTES, MessageId, Outgoing, PromptId};
use shared::queue::{self, Arrival, Inbox, TooLong};
use shared::service::{self, Service};
use shared::{files, owner, settings, state, text};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::runner::{self, Trouble};
use crate::services;
use crate::terminal::{self, harmless, say};

const INTERRUPTED: u8 = 130;

#[derive(clap::Args, Default)]
pub struct Send {
    /// The message, or - to read it from stdin
    #[arg(allow_hyphen_values = true, required_unless_present = "file")]
    text: Option<String>,
    /// The lane to send it in, instead of main
    #[arg(long)]
    lane: Option<String>,
    /// Attach a file; may be repeated
    #[arg(long, short)]
    file: Vec<PathBuf>,
    /// Print the whole reply as JSON
    #[arg(long)]
    json: bool,
    /// Only enqueue it, and print its id. The reply stays in queue/outgoing
    #[arg(long)]
    no_wait: bool,
}

/// Runs a chat command, so that the processor stays the history's only writer.
pub async fn command(home: &Home, lane: Option<String>, command: String) -> Result<ExitCode> {
    send(home, Send { text: Some(command), lane, ..Send::default() }).await
}

pub async fn send(home: &Home, options: Send) -> Result<ExitCode> {
    services::furnish(home)?;
    let message = compose(home, &options)?;
    if options.no_wait {
        home.queue().enqueue(&message)?;
        let id = &message.message_id;
        say!("{}", if options.json { serde_json::json!({ "messageId": id }).to_string() } else { id.to_string() });
        if !is_served(home) {
            eprintln!("It waits until `tinyclaw start`.");
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut exchange =
        Exchange { home, ours: HashSet::from([message.message_id.clone()]), message, options, asked: None };
    let mut processor = None;
    let outcome = exchange.run(&mut processor).await;
    // Its stdin is closed first, on which it finishes what runs and exits.
    if let Some(mut processor) = processor {
        let _ = tokio::time::timeout(Duration::from_secs(2), processor.wait()).await;
    }
    outcome
}

fn compose(home: &Home, options: &Send) -> Result<Incoming> {
    let text = match options.text.as_deref() {
        Some("-") => {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_TEXT_BYTES as u64 + 8).read_to_end(&mut bytes)?;
            ensure!(bytes.trim_ascii_end().len() <= MAX_TEXT_BYTES && bytes.len() < MAX_TEXT_BYTES + 8, TooLong);
            let text = String::from_utf8(bytes).context("stdin is not UTF-8 text; attach it with --file instead")?;
            text::without_bom(&text).trim_end().to_owned()
        }
        text => text.unwrap_or_default().to_owned(),
    };
    ensure!(!text.trim().is_empty() || !options.file.is_empty(), "the message is empty");
    let mut from = owner::terminal();
    from.abilities.unattended = options.no_wait || !terminal::is_attended();
    let (sender, lane) = (std::env::var("USER").unwrap_or_default(), options.lane.clone().unwrap_or_default());
    let mut message = Incoming { sender, sender_id: from.chat_id.to_string(), lane, ..Incoming::new(from, text) };
    for file in &options.file {
        message.files.push(files::keep_copy(home, &home.workspace(&settings::load(home)?.settings), file)?);
    }
    Ok(message)
}

fn is_served(home: &Home) -> bool {
    Service::Processor.lock(home).is_held() || runner::lock(home, Service::Processor).is_held()
}

struct Exchange<'a> {
    home: &'a Home,
    options: Send,
    message: Incoming,
    /// The message, and the answers given to its prompts.
    ours: HashSet<MessageId>,
    asked: Option<PromptId>,
}

impl Exchange<'_> {
    async fn run(&mut self, processor: &mut Option<Child>) -> Result<ExitCode> {
        let queue = self.home.queue();
        let mut interrupted = std::pin::pin!(service::stop_signal()?);
        let mut inbox = Inbox::<Outgoing>::open(queue.clone(), Some(&self.message.from.channel))?;
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let mut checks = tokio::time::interval(Duration::from_millis(250));
        if !is_served(self.home) {
            settings::load(self.home)?;
        }
        queue.enqueue(&self.message)?;
        let mut leaving = None;
        loop {
            tokio::select! {
                arrivals = inbox.next() => {
                    for arrival in arrivals? {
                        let Arrival::Ready(place) = arrival else { continue };
                        if let Some(code) = self.receive(inbox.path(&place.name))? {
                            return Ok(if leaving.is_some() { INTERRUPTED.into() } else { code });
                        }
                    }
                }
                line = lines.next_line(), if self.asked.is_some() => match line? {
                    Some(line) => self.follow_up(line, self.asked.clone())?,
                    None => self.asked = None,
                },
                () = &mut interrupted, if leaving.is_none() => {
                    self.follow_up(format!("/drop id:{}", self.message.message_id), None)?;
                    leaving = Some(tokio::time::Instant::now() + Duration::from_secs(2));
                }
                () = shared::clock::until(leaving) => return Ok(INTERRUPTED.into()),
                _ = checks.tick() => self.see_that_it_is_served(processor).await?,
            }
        }
    }

    /// With nothing started, a processor is run for this message alone.
    async fn see_that_it_is_served(&self, processor: &mut Option<Child>) -> Result<()> {
        const WAITS: &str = "Your message waits in the queue.";
        if let Some(ours) = processor {
            let Some(status) = ours.try_wait()? else { return Ok(()) };
            let said = processor.take().map(Child::wait_with_output).context("no processor")?.await?.stderr;
            // It may just have lost the race to another `send`.
            ensure!(
                status.code() != Some(1) || is_served(self.home),
                "{}\n{WAITS}",
                String::from_utf8_lossy(&said).trim()
            );
            ensure!(!status.success() || is_served(self.home), "TinyClaw was stopped. {WAITS}");
        }
        if !is_served(self.home) {
            let mut command = tokio::process::Command::new(home::program(Service::Processor.name())?);
            command.arg("--while-stdin").env(home::VARIABLE, self.home.root()).process_group(0);
            let spawned = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
            *processor = Some(spawned.context("cannot run queue-processor, which must lie beside tinyclaw")?);
        } else if !Service::Processor.lock(self.home).is_held()
            && let Some(Trouble { failures: 6.., cause }) =
                state::read(&runner::trouble_path(self.home, Service::Processor))
            && !cause.starts_with("signal: 9")
        {
            bail!("the processor keeps failing: {cause}\n{WAITS}");
        }
        Ok(())
    }

    fn follow_up(&mut self, text: String, answers: Option<PromptId>) -> Result<()> {
        let answer = answers.map(|prompt_id| Answer { prompt_id, choice: None });
        let Incoming { from, sender_id, lane, .. } = self.message.clone();
        let follow_up = Incoming { answer, sender_id, lane, ..Incoming::new(from, text) };
        self.ours.insert(follow_up.message_id.clone());
        self.home.queue().enqueue(&follow_up).map(drop)
    }

    /// Shows a file if it is for this `send`, or for whoever comes by. Gives the exit code once it is the reply.
    fn receive(&mut self, path: PathBuf) -> Result<Option<ExitCode>> {
        let Ok(mut reply) = queue::read::<Outgoing>(&path) else { return Ok(None) };
        let for_anyone = reply.message_id.as_str().is_empty() || !reply.to.abilities.fleeting;
        if !self.ours.contains(&reply.message_id) && !for_anyone {
            return Ok(None);
        }
        let delivered = reply.clone();
        let workspace = self.home.workspace(&settings::load(self.home).unwrap_or_default().settings);
        for file in &mut reply.files {
            *file = files::keep_copy(self.home, &workspace, file).unwrap_or_else(|_| file.clone());
            eprintln!("File: {}", file.display());
        }
        let is_the_reply = reply.kind.is_final() && reply.message_id == self.message.message_id;
        self.show(&reply, is_the_reply)?;
        self.home.queue().delivered(&path, &delivered)?;
        Ok(is_the_reply.then(|| u8::from(reply.kind == Kind::Error).into()))
    }

    fn show(&mut self, reply: &Outgoing, is_the_reply: bool) -> Result<()> {
        if reply.prompt_id == self.asked {
            self.asked = None;
        }
        let is_command = shared::commands::parse(&self.message.message) != shared::commands::Parsed::Text;
        match reply.kind {
            _ if is_the_reply && self.options.json => say!("{}", serde_json::to_string(reply)?),
            Kind::Reply if is_the_reply && io::stdout().is_terminal() => say!("{}", harmless(&reply.message)),
            Kind::Reply if is_the_reply => say!("{}", reply.message),
            // The list is what a command such as /tasks was sent for, and the next `send` may pick from it.
            Kind::Prompt if is_command && !self.options.json => say!("{}", harmless(&numbered(reply))),
            Kind::Prompt => {
                eprintln!("{}", harmless(&numbered(reply)));
                if !self.message.from.abilities.unattended && !is_command {
                    // What was typed before the question cannot be its answer.
                    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
                    eprint!("> ");
                    self.asked.clone_from(&reply.prompt_id);
                }
            }
            _ if reply.quiet && !is_the_reply => {}
            _ => eprintln!("{}", harmless(&reply.message)),
        }
        Ok(())
    }
}

fn numbered(prompt: &Outgoing) -> String {
    format!("{}\n\n{}", prompt.message, prompt.numbered_choices())
}
