//! One ACP session: opening it, and running its prompts one after the other.

use std::rc::Rc;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, ImageContent, InitializeRequest, InitializeResponse, LoadSessionRequest,
    NewSessionRequest, PromptRequest, ResumeSessionRequest, SessionConfigKind, SessionConfigOption,
    SessionConfigOptionCategory as Category, SessionConfigSelectOptions, SessionId, SetSessionConfigOptionRequest,
    StopReason,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use shared::base::text;
use shared::config::providers::Provider;
use shared::protocol::usage::Usage;
use shared::store::history::Model;
use tokio::sync::{mpsc, watch};

use super::processor::ProcessorLink;
use super::recipe::Recipe;
use super::updates::{self, PromptState};
use super::{Connection, Heard, failure};
use crate::agent::{Block, Event, Failure, Launch, Order, Orders, Prompt, Resume, claude};

const TIME_TO_OPEN: Duration = Duration::from_secs(90);

/// Codex would otherwise go on for as long as the network is down.
const MOST_RETRIES: usize = 1;

/// Codex ends its turn at a denial, and is told to go on this often.
const MOST_DENIALS: usize = 8;

const PLAN_FIRST: &str = "Nothing may change, and no command may run, until the user approves a plan. If this needs \
    either, look around, and then present your plan with TinyClaw's tool ExitPlanMode.";

pub struct Session<'a> {
    launch: &'a Launch,
    resume: &'a Resume,
    recipe: &'a Recipe,
    agent: Connection,
    processor: Rc<ProcessorLink>,
    turn: watch::Sender<PromptState>,
    stopped: watch::Sender<bool>,
}

struct Open {
    id: SessionId,
    sees_images: bool,
    /// For an agent that takes instructions no other way.
    instructions: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(
        launch: &'a Launch,
        resume: &'a Resume,
        recipe: &'a Recipe,
        agent: Connection,
        processor: Rc<ProcessorLink>,
    ) -> Self {
        Self { launch, resume, recipe, agent, processor, turn: Default::default(), stopped: Default::default() }
    }

    /// Until the orders end, or the agent does.
    pub async fn serve(&self, orders: Orders, heard: mpsc::UnboundedReceiver<Heard>) {
        let (prompts, work) = mpsc::unbounded_channel();
        tokio::select! {
            // All that was said before an answer must be taken in before it.
            biased;
            () = tokio::task::unconstrained(self.listen(heard)) => {}
            () = self.agent.incoming_closed() => {}
            () = self.route(orders, prompts) => {}
            () = self.work(work) => {}
        }
    }

    async fn listen(&self, mut heard: mpsc::UnboundedReceiver<Heard>) {
        while let Some(heard) = heard.recv().await {
            match heard {
                // Loading a session replays its history.
                Heard::Update(_) if !self.processor.in_turn.get() => {}
                Heard::Update(said) => self.turn.send_modify(|turn| turn.take_in(said.update, &self.processor)),
                Heard::Request(asked) => {
                    let (request, responder) = *asked;
                    let decision =
                        updates::decide(request, self.turn.clone(), self.processor.clone(), self.recipe.tickets());
                    tokio::task::spawn_local(async { responder.respond(decision.await) });
                }
            }
        }
    }

    async fn route(&self, mut orders: Orders, prompts: mpsc::UnboundedSender<Prompt>) {
        while let Some(order) = orders.recv().await {
            let prompt = match order {
                Order::Prompt(prompt) => prompt,
                Order::Compact(tag, _) => Prompt::bare(tag, "/compact"),
                Order::SideQuestion(..) | Order::StopTask(_) => continue,
                Order::Interrupt => {
                    self.stopped.send_replace(true);
                    self.processor.end_turn();
                    continue;
                }
                Order::Gate(ref id, _) | Order::Verdict(ref id, _) | Order::Mcp(ref id, _) => {
                    self.processor.answer(&id.clone(), order);
                    continue;
                }
            };
            self.stopped.send_replace(false);
            let _ = prompts.send(prompt);
        }
    }

    async fn work(&self, mut prompts: mpsc::UnboundedReceiver<Prompt>) {
        let introduce = self.agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task();
        let about = self.patiently(async { introduce.await.map_err(|error| self.failure(&error)) }).await;
        let open = async || self.patiently(self.open(about.as_ref().map_err(Failure::clone)?)).await;
        let mut session = open().await;
        while let Some(prompt) = prompts.recv().await {
            if session.is_err() && about.is_ok() {
                session = open().await;
            }
            let tags = vec![prompt.tag.clone()];
            let outcome = match &mut session {
                Ok(open) => self.run(open, prompt).await,
                Err(failure) => Err(failure.clone()),
            };
            self.processor.end_turn();
            self.processor.reporter.send(Event::End { tags, outcome, spent: None });
        }
    }

    async fn patiently<T>(&self, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let program = text::code(self.launch.profile.program());
        let silent = format!("{program} does not answer. Check that the profile's `command` starts it in ACP mode.");
        tokio::time::timeout(TIME_TO_OPEN, step).await.unwrap_or(Err(Failure::Other(silent)))
    }

    async fn open(&self, about: &InitializeResponse) -> Result<Open, Failure> {
        let (folder, can, servers) = (&self.launch.folder, &about.agent_capabilities, || self.recipe.servers.clone());
        let resumed = match self.resume.session.clone().map(SessionId::new) {
            Some(id) if can.session_capabilities.resume.is_some() => {
                let request = ResumeSessionRequest::new(id.clone(), folder).mcp_servers(servers());
                self.agent.send_request(request).block_task().await.ok().map(|it| (id, it.config_options))
            }
            Some(id) if can.load_session => {
                let request = LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers());
                self.agent.send_request(request).block_task().await.ok().map(|it| (id, it.config_options))
            }
            _ => None,
        };
        let (id, options) = match resumed {
            Some(resumed) => resumed,
            None => {
                let new = self.agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers())).block_task();
                let new = new.await.map_err(|error| self.failure(&error))?;
                // Errors do not say that a session is unknown, but a new one working does.
                if self.resume.session.is_some() {
                    self.processor.reporter.send(Event::SessionLost);
                    std::future::pending::<()>().await;
                }
                (new.session_id, new.config_options)
            }
        };
        self.configure(&id, &options.unwrap_or_default()).await?;
        Ok(Open { id, sees_images: can.prompt_capabilities.image, instructions: self.recipe.instructions.clone() })
    }

    /// A resumed session has the model that it had, whatever the recipe says.
    async fn configure(&self, session: &SessionId, options: &[SessionConfigOption]) -> Result<(), Failure> {
        let (profile, effort) = (&self.launch.profile, self.launch.profile.effort.map(|it| it.to_string()));
        let Recipe { mode, model, .. } = self.recipe;
        for (category, wanted) in [(Category::Mode, mode), (Category::Model, model), (Category::ThoughtLevel, &effort)]
        {
            let Some(option) = options.iter().find(|it| it.category.as_ref() == Some(&category)) else { continue };
            let SessionConfigKind::Select(select) = &option.kind else { continue };
            let offered: Vec<_> = match &select.options {
                SessionConfigSelectOptions::Grouped(groups) => groups.iter().flat_map(|it| &it.options).collect(),
                SessionConfigSelectOptions::Ungrouped(options) => options.iter().collect(),
                _ => Vec::new(),
            };
            if category == Category::Model && profile.provider != Provider::OpenAi {
                let models = offered.iter().map(|it| Model { id: it.value.to_string(), name: it.name.clone() });
                self.processor.reporter.send(Event::Models(models.collect()));
            }
            let Some(wanted) = wanted.as_deref().filter(|wanted| *wanted != &*select.current_value.0) else { continue };
            let request = SetSessionConfigOptionRequest::new(session.clone(), option.id.clone(), wanted);
            if self.agent.send_request(request).block_task().await.is_err() {
                let offered: Vec<_> = offered.iter().take(12).map(|it| text::code(&it.value.0)).collect();
                return Err(Failure::Other(format!(
                    "The agent does not take {}. Correct the profile `{}`, or see /models. It offers {}.",
                    text::code(wanted),
                    profile.name,
                    offered.join(", ")
                )));
            }
        }
        Ok(())
    }

    async fn run(&self, open: &mut Open, prompt: Prompt) -> Result<String, Failure> {
        if *self.stopped.borrow() {
            return Err(Failure::Interrupted);
        }
        // Not before: a session without a prompt has neither the history, nor anything that could be resumed.
        self.processor.reporter.send(Event::Session(open.id.to_string()));
        self.processor.in_turn.set(true);
        self.processor.planning.set(prompt.planning);
        let is_command = matches!(prompt.blocks.as_slice(), [Block::Text(_)]);
        let notes =
            open.instructions.take_if(|_| !is_command).into_iter().chain(prompt.planning.then(|| PLAN_FIRST.into()));
        let content = notes.map(Block::Note).chain(prompt.blocks).filter_map(|it| content_block(it, open.sees_images));
        let (mut content, mut denials) = (content.collect(), 0..MOST_DENIALS);
        loop {
            let (reason, turn) = self.exchange(&open.id, content).await?;
            return match (reason, turn.denial) {
                _ if *self.stopped.borrow() => Err(Failure::Interrupted),
                (StopReason::Cancelled, Some(denial)) if denials.next().is_some() => {
                    self.processor.reporter.send(Event::Passage(turn.text));
                    content = vec![ContentBlock::from(format!("That tool call was denied. {denial}"))];
                    continue;
                }
                (StopReason::Cancelled, _) => Err(Failure::Interrupted),
                (StopReason::Refusal, _) => Err(Failure::Other("The model declined to answer that.".into())),
                (StopReason::EndTurn, _) => Ok(turn.text),
                _ => Ok(format!("{}\n\n(The model reached a limit here. Say “continue” to go on.)", turn.text)),
            };
        }
    }

    async fn exchange(
        &self,
        session: &SessionId,
        content: Vec<ContentBlock>,
    ) -> Result<(StopReason, PromptState), Failure> {
        self.turn.send_replace(PromptState::default());
        let mut answer =
            std::pin::pin!(self.agent.send_request(PromptRequest::new(session.clone(), content)).block_task());
        let (mut stopped, mut turn, mut hopeless) = (self.stopped.subscribe(), self.turn.subscribe(), None);
        let answer = tokio::select! {
            answer = &mut answer => answer,
            () = async {
                tokio::select! {
                    _ = stopped.wait_for(|stopped| *stopped) => {}
                    Ok(turn) = turn.wait_for(|turn| turn.retries.len() > MOST_RETRIES) => hopeless = turn.retries.last().cloned(),
                }
            } => {
                let _ = self.agent.send_notification(CancelNotification::new(session.clone()));
                answer.await
            }
        };
        let (turn, proxied) =
            (self.turn.send_replace(PromptState::default()), self.recipe.proxy.as_ref().and_then(|it| it.end_turn()));
        if let Some(used) = answer
            .as_ref()
            .ok()
            .and_then(|answer| answer.usage.as_ref())
            .filter(|_| self.launch.profile.provider != Provider::OpenAi)
        {
            self.processor.reporter.send(Event::Usage(Usage {
                input: used.input_tokens,
                cache_write: used.cached_write_tokens.unwrap_or(0),
                cache_read: used.cached_read_tokens.unwrap_or(0),
                output: used.output_tokens,
                cost: turn.agent_gave_cost.then_some(0.0),
            }));
        }
        match (answer, hopeless) {
            (_, Some(words)) => Err(failure::of_words(&self.launch.profile, &words)),
            (Ok(_), None) if turn.failed => {
                Err(proxied.unwrap_or_else(|| failure::of_words(&self.launch.profile, &turn.text)))
            }
            (Ok(answer), None) => Ok((answer.stop_reason, turn)),
            (Err(error), None) => Err(proxied.unwrap_or_else(|| self.failure(&error))),
        }
    }

    fn failure(&self, error: &agent_client_protocol::Error) -> Failure {
        failure::of_error(&self.launch.profile, error)
    }
}

/// Any other file reaches the agent by its path, which is in the text.
fn content_block(block: Block, sees_images: bool) -> Option<ContentBlock> {
    match block {
        Block::Note(note) => Some((claude::note(&note) + "\n").into()),
        Block::Text(text) => Some(text.into()),
        Block::Media { media_type, bytes } => (sees_images && media_type.starts_with("image/"))
            .then(|| ContentBlock::Image(ImageContent::new(BASE64_STANDARD.encode(bytes), media_type))),
    }
}
