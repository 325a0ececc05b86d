//! The terminal as a channel: a message goes in, and all that comes of it is shown, up to its reply.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shared::base::{clock, paths};
use shared::config::home::{self, Home};
use shared::config::lock::Lock;
use shared::config::settings;
use shared::protocol::message::{Answer, Incoming, Kind, MessageId, Outgoing, PromptId};
use shared::service::{self, Service, owner};
use shared::store::live;
use shared::store::queue::{Inbox, Reply};
use tokio::process::Child;
use tokio::time::Instant;

use crate::screen::Screen;
use crate::terminal::{harmless, say, typed_line};
use shared::admin::status::Trouble;

const INTERRUPTED: u8 = 130;

pub enum View {
    Plain,
    Json,
    /// Rendered, and with progress.
    Live(Screen),
}

pub fn message(text: String) -> Incoming {
    let from = owner::terminal();
    Incoming {
        sender: std::env::var("USER").unwrap_or_default(),
        sender_id: from.chat_id.to_string(),
        ..Incoming::new(from, text)
    }
}

pub fn is_served(home: &Home) -> bool {
    Service::Processor.lock(home).is_held() || Lock::supervisor(home).is_held()
}

pub struct Client<'a> {
    home: &'a Home,
    view: View,
    /// With nothing started, one is run for as long as this lasts.
    processor: Option<Child>,
}

struct Exchange {
    message: Incoming,
    /// The message, and the answers given to its prompts.
    ours: HashSet<MessageId>,
    asked: Option<PromptId>,
}

impl Exchange {
    fn stop(&mut self, home: &Home) -> Result<()> {
        self.asked = None;
        self.follow_up(home, format!("/drop id:{}", self.message.message_id), None)
    }

    fn follow_up(&mut self, home: &Home, text: String, answers: Option<PromptId>) -> Result<()> {
        let answer = answers.map(|prompt_id| Answer { prompt_id, choice: None });
        let Incoming { from, sender_id, lane, agent, .. } = self.message.clone();
        let follow_up = Incoming { answer, sender_id, lane, agent, ..Incoming::new(from, text) };
        self.ours.insert(follow_up.message_id.clone());
        home.queue().enqueue(&follow_up).map(drop)
    }
}

impl<'a> Client<'a> {
    pub fn new(home: &'a Home, view: View) -> Self {
        Self { home, view, processor: None }
    }

    /// A processor of ours has its stdin closed, on which it finishes what runs and exits.
    pub async fn close(self) {
        if let Some(mut processor) = self.processor {
            let _ = tokio::time::timeout(Duration::from_secs(2), processor.wait()).await;
        }
    }

    pub async fn exchange(&mut self, message: Incoming) -> Result<ExitCode> {
        let outcome = self.follow(message).await;
        if let View::Live(screen) = &mut self.view {
            screen.clear_progress()?;
        }
        outcome
    }

    async fn follow(&mut self, message: Incoming) -> Result<ExitCode> {
        let (home, mut interrupted) = (self.home, std::pin::pin!(service::stop_signal()?));
        let mut inbox = Inbox::<Outgoing>::open(home.queue(), Some(&message.from.channel))?;
        let mut ticks = tokio::time::interval(Duration::from_millis(250));
        if !is_served(home) {
            settings::load(home)?;
        }
        home.queue().enqueue(&message)?;
        let mut exchange = Exchange { ours: HashSet::from([message.message_id.clone()]), message, asked: None };
        let mut leaving = None;
        loop {
            tokio::select! {
                replies = inbox.replies() => for reply in replies? {
                    if let Some(code) = self.receive(&mut exchange, reply)? {
                        return Ok(if leaving.is_some() { INTERRUPTED.into() } else { code });
                    }
                },
                line = typed_line(), if exchange.asked.is_some() => match line? {
                    Some(line) => exchange.follow_up(home, line, exchange.asked.clone())?,
                    None => exchange.stop(home)?,
                },
                () = &mut interrupted, if leaving.is_none() => {
                    exchange.stop(home)?;
                    leaving = Some(Instant::now() + Duration::from_secs(2));
                }
                () = clock::until(leaving) => return Ok(INTERRUPTED.into()),
                _ = ticks.tick() => {
                    self.see_that_it_is_served().await?;
                    self.show_progress(&exchange)?;
                }
            }
        }
    }

    async fn see_that_it_is_served(&mut self) -> Result<()> {
        const WAITS: &str = "Your message is kept in the queue.";
        let home = self.home;
        if let Some(ours) = &mut self.processor {
            let Some(status) = ours.try_wait()? else { return Ok(()) };
            let said = self.processor.take().map(Child::wait_with_output).context("no processor")?.await?.stderr;
            let said = String::from_utf8_lossy(&said);
            // It may just have lost the race to another `send`.
            ensure!(status.code() != Some(1) || said.contains("already runs"), "{}\n{WAITS}", said.trim());
            ensure!(!status.success() || is_served(home), "TinyClaw was stopped. {WAITS}");
        }
        if !is_served(home) {
            let mut command = tokio::process::Command::new(paths::program(Service::Processor.name())?);
            command.arg("--while-stdin").env(home::VARIABLE, home.root()).process_group(0);
            let spawned = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
            self.processor =
                Some(spawned.context("cannot run queue-processor, which must be in the same folder as tinyclaw")?);
        } else if !Service::Processor.lock(home).is_held()
            && let Some(Trouble { failures: 6.., cause }) = Trouble::read(home, Service::Processor)
            && !cause.starts_with("signal: 9")
        {
            bail!("the processor keeps failing: {cause}\n{WAITS}");
        }
        Ok(())
    }

    fn show_progress(&mut self, exchange: &Exchange) -> Result<()> {
        let (View::Live(screen), None) = (&mut self.view, &exchange.asked) else { return Ok(()) };
        let ours = live::snapshots(self.home)?.into_iter().find(|turn| turn.message_id == exchange.message.message_id);
        ours.map_or(Ok(()), |turn| screen.show_progress(&turn.progress, clock::since(turn.started_at)))
    }

    /// Shows a file if it is for this exchange, or for whoever comes by. Gives the exit code once it is the reply.
    fn receive(&mut self, exchange: &mut Exchange, file: Reply) -> Result<Option<ExitCode>> {
        let reply = &file.message;
        let for_anyone = reply.message_id.as_str().is_empty() || !reply.to.abilities.fleeting;
        if !exchange.ours.contains(&reply.message_id) && !for_anyone {
            return Ok(None);
        }
        if let View::Live(screen) = &mut self.view {
            screen.clear_progress()?;
        }
        let is_the_reply = reply.kind.is_final() && reply.message_id == exchange.message.message_id;
        let code = is_the_reply.then(|| u8::from(reply.kind == Kind::Error).into());
        self.home.queue().hand_over(file, |reply| {
            reply.files.iter().for_each(|file| eprintln!("File: {}", file.display()));
            self.show(exchange, &reply, is_the_reply)
        })?;
        Ok(code)
    }

    fn show(&self, exchange: &mut Exchange, reply: &Outgoing, is_the_reply: bool) -> Result<()> {
        exchange.asked.take_if(|asked| reply.prompt_id.as_ref() == Some(asked));
        // A list is what a command such as /tasks was sent for, and the next message may pick from it.
        let is_list = reply.kind == Kind::Prompt && !reply.is_request();
        let with_choices = format!("{}\n\n{}", reply.message, reply.numbered_choices());
        match (&self.view, reply.kind) {
            _ if reply.quiet && !is_the_reply => {}
            (View::Live(screen), _) => screen.show(reply)?,
            (View::Json, _) if is_the_reply => say!("{}", serde_json::to_string(reply)?),
            (_, Kind::Reply) if is_the_reply && io::stdout().is_terminal() => say!("{}", harmless(&reply.message)),
            (_, Kind::Reply) if is_the_reply => say!("{}", reply.message),
            (View::Plain, _) if is_list => say!("{}", harmless(&with_choices)),
            _ => eprintln!("{}", harmless(with_choices.trim_end())),
        }
        if reply.kind == Kind::Prompt && !is_list && !exchange.message.from.abilities.unattended {
            // What was typed before the question cannot be its answer.
            let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
            eprint!("? ");
            exchange.asked.clone_from(&reply.prompt_id);
        }
        Ok(())
    }
}
