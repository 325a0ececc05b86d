//! Carries out what commands and tools have decided.

use crate::agent::{Order, RequestId};
use crate::lanes::WarmAgent;
use crate::snapshots::Watched;
use crate::worker_id::WorkerId;
use anyhow::Result;
use serde_json::Value;
use shared::protocol::commands::Spec;
use shared::protocol::message::{Incoming, Kind, Outgoing, PromptId};
use shared::store::history::Conversation;

use super::{Dispatcher, refusal};
use crate::commands::{self, Effect, Reply, Response};
use crate::prompts::{Posting, Prompt, Purpose};
use crate::store::{Claimed, deletion, unseen};
use crate::tools::{self, Done, mcp};

impl Dispatcher {
    /// Ends the claimed message. `message` differs from it, and `chosen_in` is given, if a picker stood for the command.
    pub(super) fn run_command(
        &mut self,
        claimed: Claimed,
        message: &Incoming,
        (spec, arguments): (&'static Spec, &str),
        chosen_in: Option<PromptId>,
    ) -> Result<()> {
        self.close_typed_pickers(&message.from)?;
        let respond = |kind, text: String| Outgoing { prompt_id: chosen_in.clone(), ..message.respond(kind, text) };
        let (lane, before) = (message.lane_id(), self.store.history.lane(&message.lane_id())?.conversation);
        let Response { reply, effects } = match commands::respond(self.view(), message, spec, arguments) {
            Ok(response) => response,
            Err(error) => return self.store.reply(claimed, respond(Kind::Error, refusal(error)?)),
        };
        if self.store.history.lane(&lane)?.conversation != before {
            self.prompts.leave_conversation(&lane);
        }
        for effect in effects {
            self.carry_out(effect)?;
        }
        let reply = match reply {
            Reply::Text(text) => respond(Kind::Reply, text),
            Reply::FromNoAgent(text) => Outgoing { agent: None, ..respond(Kind::Reply, text) },
            Reply::Offering(text, offers) => Outgoing { offers, ..respond(Kind::Reply, text) },
            Reply::Quiet(text) => respond(Kind::Reply, text).quietly(),
            Reply::File(text, file) => Outgoing { files: vec![file], ..respond(Kind::Reply, text) },
            Reply::Picker(picker) => {
                let mut posting = Posting::new(message.from.clone(), message.message_id.clone(), true);
                if let Some(earlier) = chosen_in.clone() {
                    posting = posting.replacing(earlier);
                }
                let worker = WorkerId::of(&self.store.history.current_conversation(&lane)?);
                self.open_prompt(Prompt { worker, purpose: Purpose::Picker(picker) }, posting)?;
                message.respond(Kind::Reply, "Answer with a number.").quietly()
            }
            Reply::Changes(request) => {
                return self.run_on_changes(claimed, *request, respond(Kind::Reply, String::new()));
            }
            Reply::Checks => {
                let reply = respond(Kind::Reply, String::new());
                self.run_doctor(move |dispatcher, message| {
                    dispatcher.store.reply(claimed, Outgoing { message, ..reply })
                });
                return Ok(());
            }
            Reply::SideQuestion(question) => return self.ask_aside(claimed, message, question),
            Reply::Turn(instead, note) => {
                self.store.publish(respond(Kind::Notice, note))?;
                return self.store.reword(claimed, &instead);
            }
        };
        self.store.reply(claimed, reply)
    }

    fn carry_out(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Interrupt(worker, stop) => self.interrupt(&worker, stop)?,
            Effect::StopTask(worker, task) => self.lanes.order(&worker, Order::StopTask(task)),
            Effect::Steer(worker, waiting) => self.steer(&worker, *waiting)?,
            Effect::RunAlongside(worker, waiting) => self.run_alongside(&worker, *waiting)?,
            Effect::ReleaseAgent(worker) => self.release(&worker)?,
            Effect::DropWaiting { file, quiet } => {
                if let Some(claimed) = self.claim_waiting(&file)? {
                    let error =
                        claimed.message().respond(Kind::Error, "That message was dropped before it was answered.");
                    self.store.reply(claimed, Outgoing { quiet, ..error })?;
                }
            }
            Effect::Delete(conversation) => self.delete_conversation(&conversation)?,
            Effect::SettleBacklog { chat, run } => self.settle_backlog(&chat, run)?,
            Effect::RetryHeld => self.holds.retry_now(),
            Effect::ForgetDeclined(lane) => self.lanes.forget_declined(&lane),
            Effect::Enqueue(message) => self.store.enqueue(&message)?,
        }
        Ok(())
    }

    /// Takes a message out of its line, to end it without a turn.
    pub(super) fn claim_waiting(&mut self, file: &str) -> Result<Option<Claimed>> {
        let Ok(message) = self.store.peek(file) else { return Ok(None) };
        Ok(self.store.claim(file, message)?.inspect(|_| drop(self.lanes.remove_waiting(file))))
    }

    pub(super) fn delete_conversation(&mut self, conversation: &Conversation) -> Result<()> {
        let transcripts = deletion::delete(&self.store, conversation)?;
        let (folder, lane_folder) = (self.store.folder(conversation), self.store.lane_folder(&conversation.lane));
        self.forget_changes(Watched::new(&self.store.home, &folder, &lane_folder), conversation.id);
        let (home, owner) = (self.store.home.clone(), self.store.owners_chat()?);
        // An agent writes to its transcript once more on its way out.
        self.lanes.open(&WorkerId::of(conversation)).after_agent(deletion::delete_transcripts(
            transcripts,
            home,
            owner,
        ));
        Ok(())
    }

    /// Answers a message to TinyClaw's own MCP server.
    pub(super) fn serve_tools(&mut self, worker: &WorkerId, request: RequestId, message: &Value) -> Result<()> {
        let (owner, agent) = (worker.clone(), self.lanes.agent(worker).map(WarmAgent::id));
        let answer = move |dispatcher: &Self, answer: Value| {
            if dispatcher.lanes.agent(&owner).map(WarmAgent::id) == agent {
                dispatcher.lanes.order(&owner, Order::Mcp(request, answer));
            }
            Ok(())
        };
        let call = match mcp::read(message) {
            mcp::Message::Answered(result) => return answer(self, result),
            mcp::Message::Call(call) => call,
        };
        let caller = tools::Caller::new(self.view(), worker);
        let outcome = caller.and_then(|caller| Ok((tools::run(&caller, &call)?, caller.is_scheduled())));
        let (Done { text, notice, adds_checks }, is_scheduled) = match outcome {
            Ok(done) => done,
            Err(error) => return answer(self, call.answer(Err(refusal(error)?))),
        };
        if let Some(notice) = notice {
            deletion::note_sent_files(&self.store, worker.conversation, &notice)?;
            if is_scheduled {
                unseen::remember(&self.store, &notice, None)?;
            }
            self.store.publish(notice)?;
        }
        if adds_checks {
            self.run_doctor(move |dispatcher, checks| answer(dispatcher, call.answer(Ok(text + &checks))));
            return Ok(());
        }
        answer(self, call.answer(Ok(text)))
    }
}
