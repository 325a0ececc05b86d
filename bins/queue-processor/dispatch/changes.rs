//! Snapshots around each turn, and the commands that use them. They are taken on another thread, so nobody else waits.

use crate::lanes::Turn;
use crate::worker_id::WorkerId;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use shared::protocol::message::{Kind, Outgoing, without_prompt_mark};
use shared::store::history::{ConversationId, TurnId};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::{Event, Order, Report};
use crate::commands::changes::{self, Outcome, Request};
use crate::snapshots::diff::Summary;
use crate::snapshots::{Journal, TooLarge, Watched, Work};
use crate::store::{Claimed, unseen};

/// How long a folder that has been found too large is not looked at again.
const TOO_LARGE_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Snapshots {
    /// The turns that may be changing files.
    working: HashMap<WorkerId, (Watched, Work)>,
    /// The reports of a worker whose agent waits for a snapshot.
    delayed: HashMap<WorkerId, VecDeque<Report>>,
    /// The orders that wait for one.
    first_orders: HashMap<TurnId, Order>,
    /// What the turn that is just ending has changed.
    ended: Option<(TurnId, Summary)>,
    /// The last job of each folder. The next one waits for it.
    jobs: HashMap<PathBuf, JoinHandle<()>>,
    too_large: HashMap<PathBuf, Instant>,
}

impl Dispatcher {
    /// Takes an agent's report, after a snapshot if it needs one: before a first change, and before a turn's end.
    pub(super) fn on_report(&mut self, report: Report) -> Result<()> {
        // An agent that has been ended may still have had its say.
        let Some(worker) = self.lanes.worker_of(&report.lane, report.agent) else { return Ok(()) };
        if let Some(delayed) = self.snapshots.delayed.get_mut(&worker) {
            delayed.push_back(report);
            return Ok(());
        }
        let is_waiting = match &report.event {
            Event::Tool { call, .. } if Work::may_change_files(&call.action) => {
                let is_waiting = self.begin_snapshot(&worker)?;
                if let Some((_, work)) = self.snapshots.working.get_mut(&worker) {
                    work.note(call);
                }
                is_waiting
            }
            Event::End { .. } => self.end_snapshot(&worker, true),
            _ => false,
        };
        if !is_waiting {
            return self.on_event(&worker, report);
        }
        self.snapshots.delayed.insert(worker, [report].into());
        Ok(())
    }

    /// Gives the worker's agent a turn's first order. One that tells of no tool call gets it only after a snapshot.
    pub(super) fn give_first_order(&mut self, worker: &WorkerId, order: Order) -> Result<()> {
        if self.lanes.agent(worker).is_some_and(|agent| !agent.launch().profile.descriptor().reports_tools)
            && self.begin_snapshot(worker)?
            && let Some((_, work)) = self.snapshots.working.get_mut(worker)
        {
            work.note_unseen_commands();
            self.snapshots.first_orders.insert(work.turn, order);
        } else {
            self.lanes.order(worker, order);
        }
        Ok(())
    }

    /// Returns whether the agent has to wait for it.
    fn begin_snapshot(&mut self, worker: &WorkerId) -> Result<bool> {
        let Some(launch) = self.lanes.agent(worker).map(|agent| agent.launch()) else { return Ok(false) };
        let watched = Watched::new(&launch.home, &launch.folder, &launch.lane_folder);
        if worker.is_confined() || self.is_too_large(&watched) {
            return Ok(false);
        }
        let (turn, _) = self.account(worker)?;
        if self.snapshots.working.get(worker).is_some_and(|(_, work)| work.turn == turn) {
            return Ok(false);
        }
        self.end_snapshot(worker, false);
        let (work, others, worker) = (Work::new(turn, worker.conversation), self.at_work_in(&watched), worker.clone());
        self.snapshots.working.insert(worker.clone(), (watched.clone(), work.clone()));
        let folder = watched.folder.clone();
        let job = move |watched: &Watched| Journal::open(watched)?.begin(&work, &others);
        self.in_background(watched, job, move |dispatcher, outcome| {
            if let Err(error) = outcome {
                tracing::warn!("no snapshot of {}: {error:#}", folder.display());
                dispatcher.snapshots.working.remove(&worker);
                if error.is::<TooLarge>() {
                    dispatcher.snapshots.too_large.insert(folder, Instant::now());
                }
            }
            if let Some(order) = dispatcher.snapshots.first_orders.remove(&turn) {
                let is_wanted =
                    dispatcher.lanes.turn(&worker).is_some_and(|it| it.stop().is_none() && it.has_record(turn));
                if is_wanted {
                    dispatcher.lanes.order(&worker, order);
                }
                return Ok(());
            }
            dispatcher.resume_reports(&worker)
        });
        Ok(true)
    }

    /// Records what the worker's turn has changed, if it may have changed anything. Returns whether it may.
    pub(super) fn end_snapshot(&mut self, worker: &WorkerId, is_awaited: bool) -> bool {
        let Some((watched, work)) = self.snapshots.working.remove(worker) else { return false };
        let (others, worker, turn) = (self.at_work_in(&watched), worker.clone(), work.turn);
        let job = move |watched: &Watched| {
            let journal = Journal::open(watched)?;
            journal.end(&work, &others)?;
            Ok(journal.diff(turn)?.0)
        };
        self.in_background(watched, job, move |dispatcher, outcome| {
            let summary = outcome.inspect_err(|error| tracing::warn!("no record of turn {turn}'s changes: {error:#}"));
            if !is_awaited {
                return Ok(());
            }
            dispatcher.snapshots.ended = summary.ok().filter(|it| it.files > 0).map(|summary| (turn, summary));
            if let (Some((_, summary)), history) = (&dispatcher.snapshots.ended, &dispatcher.store.history) {
                history.without_sync(|| history.change_details(turn, |it| it.changes = Some(summary.to_string())))?;
            }
            dispatcher.resume_reports(&worker)
        });
        true
    }

    /// The first of them is the one that has waited for the snapshot.
    fn resume_reports(&mut self, worker: &WorkerId) -> Result<()> {
        let mut reports = self.snapshots.delayed.remove(worker).unwrap_or_default();
        reports.pop_front().map_or(Ok(()), |first| self.on_event(worker, first))?;
        self.snapshots.ended = None;
        reports.into_iter().try_for_each(|report| self.on_report(report))
    }

    /// Adds what the ending turn has changed to one of its replies.
    pub(super) fn with_changes(&self, mut reply: Outgoing) -> Outgoing {
        if let Some((turn, summary)) = &self.snapshots.ended {
            reply.footer =
                Some(reply.footer.map_or_else(|| summary.to_string(), |usage| format!("{summary} · {usage}")));
            reply.offers.extend(changes::offers(*turn));
        }
        reply
    }

    fn at_work_in(&self, watched: &Watched) -> Vec<Work> {
        let here = self.snapshots.working.iter().filter(|(_, (other, _))| other.folder == watched.folder);
        let is_paused =
            |worker| self.prompts.holds_up(worker) || self.lanes.turn(worker).is_some_and(Turn::is_displaced);
        here.map(|(worker, (_, work))| work.clone().paused_if(is_paused(worker))).collect()
    }

    fn is_too_large(&self, watched: &Watched) -> bool {
        self.snapshots.too_large.get(&watched.folder).is_some_and(|found| found.elapsed() < TOO_LARGE_FOR)
    }

    /// Ends the claimed message with `reply`, once that has been filled in.
    pub(super) fn run_on_changes(&mut self, claimed: Claimed, request: Request, reply: Outgoing) -> Result<()> {
        let (watched, conversation) = (request.watched.clone(), request.conversation);
        if self.is_too_large(&watched) {
            return self.store.refuse(claimed, &TooLarge.to_string());
        }
        if request.changes_files() && !self.at_work_in(&watched).is_empty() {
            return self.store.refuse(
                claimed,
                "I am still changing files in that folder. Wait until I have finished, or use /stop.",
            );
        }
        self.in_background(
            watched,
            move |_| request.run(),
            move |dispatcher, outcome| {
                let store = &dispatcher.store;
                let Outcome { text, offers, diff, news } = match outcome {
                    Ok(outcome) => outcome,
                    Err(error) => {
                        return store
                            .reply(claimed, Outgoing { kind: Kind::Error, message: format!("{error:#}"), ..reply });
                    }
                };
                if let Some((news, conversation)) = news.zip(store.history.conversation(conversation)?) {
                    unseen::remember(store, &Outgoing { message: news, ..reply.clone() }, Some(conversation.lane))?;
                }
                let files = diff
                    .map(|diff| store.attach("changes.diff", diff.as_bytes()))
                    .into_iter()
                    .collect::<Result<_>>()?;
                let reply = Outgoing { message: without_prompt_mark(&text), offers, files, ..reply };
                crate::store::deletion::note_sent_files(store, conversation, &reply)?;
                store.reply(claimed, reply)
            },
        );
        Ok(())
    }

    pub(super) fn forget_changes(&mut self, watched: Watched, conversation: ConversationId) {
        self.in_background(
            watched,
            move |watched| watched.forget(conversation),
            move |_, outcome| {
                outcome.unwrap_or_else(|error| {
                    tracing::warn!("cannot delete the snapshots of conversation {conversation}: {error:#}")
                });
                Ok(())
            },
        );
    }

    /// Runs `job` on another thread, after the folder's earlier jobs, and then `then` on this one.
    fn in_background<T: Send + 'static>(
        &mut self,
        watched: Watched,
        job: impl FnOnce(&Watched) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T>) -> Result<()> + 'static,
    ) {
        self.snapshots.jobs.retain(|_, job| !job.is_finished());
        let (folder, later) = (watched.folder.clone(), self.later.clone());
        let earlier = self.snapshots.jobs.remove(&folder);
        let task = tokio::task::spawn_local(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let outcome = tokio::task::spawn_blocking(move || job(&watched)).await.map_err(Into::into).flatten();
            let _ = later.send(Box::new(move |dispatcher| then(dispatcher, outcome)));
        });
        self.snapshots.jobs.insert(folder, task);
    }

    pub(super) fn take_snapshot_jobs(&mut self) -> impl Iterator<Item = JoinHandle<()>> {
        std::mem::take(&mut self.snapshots.jobs).into_values()
    }
}
