//! Long polling. A batch is confirmed by the next poll, which is sent only once the batch is on disk.

use shared::channel::RemoteId;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use shared::admin::invitation::{self, Invitation};
use shared::base::clock;
use shared::channel::strangers::Strangers;
use shared::channel::{Runtime, SendError};
use shared::config::channels::telegram;
use shared::config::home::Home;
use shared::config::settings::{self, Current};
use shared::protocol::message::{Kind, Outgoing};
use shared::service::alerts::Alert;
use shared::service::{Health, Service, owner};
use shared::store::skills::{self, Found};
use tokio::time::sleep;

use crate::SERVICE;
use crate::api::{self, Error, POLL_SECONDS};
use crate::channel::Telegram;
use crate::chat::{Bot, CHANNEL, Chat};
use crate::edits::Wordings;
use crate::update::{self, Acknowledge, Meaning};
use crate::{content, menu};

/// A quick answer goes out before the reaction, and so does not share the line with it.
const REACT_AFTER: Duration = Duration::from_millis(200);
/// After a conflict, a poll must last this long undisturbed to show that the rival has gone.
const PROOF_SECONDS: u64 = 5;

type Client = Rc<Runtime<Telegram>>;

/// Ends when the settings call for another connection.
pub async fn run(home: &Home, runtime: &Client, settings: &mut Current) -> Result<()> {
    let mut poller = Poller {
        home,
        runtime,
        bot: None,
        skills: None,
        wordings: Wordings::default(),
        offset: None,
        failures: 0,
        seconds: POLL_SECONDS,
    };
    offer_owner(home, &settings.get().telegram)?;
    while runtime.channel.api.suits(&settings.get().telegram) {
        // A poll that is dropped half-way would look like a rival to the next one.
        let mut poll = Box::pin(poller.poll(home.workspace(settings.get())));
        let updates = loop {
            tokio::select! {
                updates = &mut poll => break updates,
                () = settings.changed() => if !adopt(home, runtime, settings)? { return Ok(()) },
            }
        };
        drop(poll);
        let updates = updates?;
        for (index, update) in updates.iter().enumerate() {
            if settings.refresh() {
                adopt(home, runtime, settings)?;
            }
            poller.take(update, &updates[index + 1..])?;
        }
    }
    Ok(())
}

/// Puts the settings in force. False if they need another connection.
fn adopt(home: &Home, runtime: &Client, settings: &Current) -> Result<bool> {
    let telegram = &settings.get().telegram;
    let before = std::mem::replace(&mut runtime.channel.access.borrow_mut().settings, telegram.clone());
    if before.owner != telegram.owner {
        offer_owner(home, telegram)?;
    }
    Ok(runtime.channel.api.suits(telegram))
}

fn offer_owner(home: &Home, settings: &telegram::Telegram) -> Result<()> {
    owner::offer_chat(home, SERVICE, settings.owner.first().map(|id| Chat { id: *id, topic: None }.address()))
}

struct Poller<'a> {
    home: &'a Home,
    runtime: &'a Client,
    bot: Option<Bot>,
    /// Those that the menu was last made of.
    skills: Option<Vec<Found>>,
    wordings: Wordings,
    /// Never stored: Telegram may begin its ids anew, and forgets by itself what has been confirmed.
    offset: Option<i64>,
    failures: u32,
    seconds: u64,
}

impl Poller<'_> {
    async fn poll(&mut self, workspace: PathBuf) -> Result<Vec<Value>> {
        let error = match self.fetch(&workspace).await? {
            Ok(updates) => {
                (self.failures, self.seconds, self.offset) = (0, POLL_SECONDS, None);
                SERVICE.report(self.home, Health::Running);
                return Ok(updates);
            }
            Err(error) => error,
        };
        self.failures += 1;
        self.seconds = if matches!(error, Error::Conflict { .. }) { PROOF_SECONDS } else { 0 };
        let mut pause = clock::backoff(self.failures, Duration::from_millis(250), Duration::from_secs(30));
        let (is_unknown, is_conflict) = (matches!(error, Error::Unknown), matches!(error, Error::Conflict { .. }));
        let problem = match error {
            Error::Unknown => {
                "Telegram does not accept the token. Put a valid one from @BotFather into `telegram.token`.".into()
            }
            Error::Conflict { webhook: true } => {
                "Telegram sends this bot's messages to a webhook, so TinyClaw cannot receive them. Remove the webhook \
                 with the Bot API's deleteWebhook, or make another bot with @BotFather."
                    .into()
            }
            Error::Conflict { webhook: false } => {
                "Another program polls this bot, and takes its messages. Stop that program, or make a separate bot for \
                 TinyClaw with @BotFather."
                    .into()
            }
            Error::Send(SendError::RetryAfter(asked)) => {
                pause = pause.max(asked);
                format!("Telegram has asked the bot to slow down. It will try again in {}.", clock::span(asked))
            }
            other => format!("{}. Check the network, `telegram.api_url` and `telegram.proxy`.", SendError::from(other)),
        };
        SERVICE.report(self.home, Health::degraded(&problem));
        let alert = Alert::Disconnected(SERVICE);
        match self.failures {
            // Sending still works, and this is where the owner waits in vain.
            3.. if is_conflict => alert.raise_among(self.home, [SERVICE].into_iter().chain(Service::all()), &problem),
            3.. if is_unknown => alert.raise(self.home, &problem),
            _ => {}
        }
        sleep(pause).await;
        Ok(Vec::new())
    }

    async fn fetch(&mut self, workspace: &Path) -> Result<Result<Vec<Value>, Error>> {
        let api = &self.runtime.channel.api;
        if self.bot.is_none() {
            let me = match api.call(api::GetMe(json!({}))).await {
                Ok(me) => me,
                Err(error) => return Ok(Err(error)),
            };
            let username = me["username"].as_str().unwrap_or_default().to_owned();
            self.bot = Some(Bot { id: api.bot_id, username: username.clone() });
            invitation::Bot { id: api.bot_id.to_string(), username }.announce(self.home, &telegram::CHANNEL)?;
            SERVICE.report(self.home, Health::Running);
        }
        self.update_menu(workspace);
        let poll =
            json!({ "offset": self.offset.unwrap_or(0), "timeout": self.seconds, "allowed_updates": update::KINDS });
        Ok(api.poll(api::GetUpdates(poll)).await.map(|updates| serde_json::from_value(updates).unwrap_or_default()))
    }

    fn update_menu(&mut self, workspace: &Path) {
        let found = skills::find(&[workspace]);
        if self.skills.as_ref() == Some(&found) {
            return;
        }
        let (runtime, menu) = (Rc::clone(self.runtime), menu::with_skills(&skills::load_runnable(&found)));
        tokio::task::spawn_local(async move {
            let api = &runtime.channel.api;
            if let Err(Error::Send(SendError::Refused(why))) = api.call(menu).await {
                tracing::warn!("Telegram refused the menu, so it will list no skills: {why}");
                let _ = api.call(menu::with_skills(&[])).await;
            }
        });
        self.skills = Some(found);
    }

    /// `later` are the updates that came after this one in the same poll.
    fn take(&mut self, update: &Value, later: &[Value]) -> Result<()> {
        let (channel, Some(bot)) = (&self.runtime.channel, &self.bot) else { return Ok(()) };
        let meaning = update::read(update, &channel.access.borrow(), bot);
        match meaning {
            Meaning::Message(..) if !self.wordings.note(update) => {}
            Meaning::Message(mut received, acknowledge) => {
                let message = &update["message"];
                if let Some(quoted) = content::replied_to(message) {
                    let (id, words) = (RemoteId(quoted["message_id"].to_string()), message["text"].as_str());
                    self.runtime.match_quotation(&mut received.message, words.unwrap_or_default(), &id);
                }
                let next = later.iter().find(|next| Chat::of(&next["message"]) == Chat::of(message));
                if let Some(Meaning::Message(next, _)) =
                    next.map(|next| update::read(next, &channel.access.borrow(), bot))
                {
                    received.await_forward(&next);
                }
                let quoted_files = content::quoted(message).map(content::attachments).unwrap_or_default();
                self.runtime.receive(received.quoting(quoted_files))?;
                match acknowledge {
                    Acknowledge::React(chat, id) => {
                        let reaction = json!({ "chat_id": chat.id, "message_id": id, "reaction": [{ "type": "emoji", "emoji": "👀" }] });
                        self.call_later(REACT_AFTER, api::SetMessageReaction(reaction));
                    }
                    Acknowledge::Query(id) => {
                        self.call_later(Duration::ZERO, api::AnswerCallbackQuery(json!({ "callback_query_id": id })))
                    }
                    Acknowledge::No => {}
                }
            }
            Meaning::Pairing { user, code } => self.pair(user, &code)?,
            Meaning::Stranger { id, name } => Strangers::note(self.home, CHANNEL, &id.to_string(), &name)?,
            Meaning::Moved { from, to } => channel.moved(from, to)?,
            Meaning::Nothing => {}
        }
        self.offset = update["update_id"].as_i64().map(|id| id + 1).or(self.offset);
        Ok(())
    }

    fn pair(&self, user: i64, code: &str) -> Result<()> {
        let mut access = self.runtime.channel.access.borrow_mut();
        let tell = |text: &str| {
            self.home.queue().publish(Outgoing::new(Chat { id: user, topic: None }.address(), Kind::Notice, text))
        };
        if !Invitation::redeem(self.home, &telegram::CHANNEL, code)? {
            return match access.role(user) {
                Some(_) => tell(
                    "That link has been used or has expired, but you are already connected. /help lists the commands.",
                ),
                None => Strangers::note(self.home, CHANNEL, &user.to_string(), "somebody with an old pairing link"),
            };
        }
        access.settings.owner.push(user);
        offer_owner(self.home, &access.settings)?;
        let saved = settings::edit(self.home, ("telegram", "owner"), |settings| {
            settings.telegram.owner.into_iter().filter(|owner| *owner != user).chain([user]).collect::<Vec<_>>()
        });
        match saved {
            Ok(()) => tell("✅ Paired: you are the owner. Send me a message to begin, or /help to see the commands."),
            Err(cause) => tell(&format!(
                "I could not save you as the owner: {cause:#}. Fix that, then run `tinyclaw pair` again."
            )),
        }
    }

    /// Makes a call that nothing waits for, and whose failure does no harm.
    fn call_later(&self, delay: Duration, method: impl api::Method) {
        let runtime = Rc::clone(self.runtime);
        tokio::task::spawn_local(async move {
            sleep(delay).await;
            runtime
                .channel
                .api
                .call(method)
                .await
                .inspect_err(|error| tracing::debug!("a minor call failed: {error:?}"))
        });
    }
}
