//! `/retry`: failed messages go to the agent again, with their files.

use anyhow::{Context, Result, ensure};
use shared::base::text;
use shared::protocol::message::Incoming;
use shared::store::history::Receipt;
use shared::store::queue::Folder;

use super::{Call, Response};
use crate::Processor;
use crate::retries::{self, Failed, Wanted};

pub fn retry(p: &mut Processor, call: &Call) -> Result<Response> {
    let (desk, conversation) = (&p.desk, call.conversation(p)?.id);
    // A button names its message, so that it cannot hit a later one.
    let wanted = match call.arguments.strip_prefix("id:") {
        Some(id) => Wanted::One(id.into()),
        None => {
            ensure!(call.arguments.is_empty(), call.misuse());
            Wanted::Since(desk.history.latest_answers(conversation, 1)?.pop().and_then(|it| it.ended_at).unwrap_or(0))
        }
    };
    let failed = retries::take(&desk.history, conversation, &wanted, call.message)?;
    let mut again = Vec::new();
    for Failed { message, file, .. } in failed {
        // `tinyclaw queue retry` may have been first.
        if !desk.history.receipt_for_file(&file)?.as_ref().is_some_and(Receipt::has_failed) {
            continue;
        }
        desk.queue.discard(Folder::Failed, file.as_ref())?;
        again.push(Incoming { message: message.message, files: message.files, answer: None, ..call.message.clone() });
    }
    let (first, others) = again.split_first().context("There is nothing to try again in this conversation.")?;
    for other in others {
        let Incoming { message_id, timestamp, .. } = Incoming::new(other.from.clone(), "");
        desk.queue.enqueue(&Incoming { message_id, timestamp, ..other.clone() })?;
    }
    let what = match others {
        [] => text::code(&text::excerpt(&first.message, 60)),
        _ => text::count(again.len(), "message"),
    };
    Ok(Response::Turn(Box::new(first.clone()), format!("Trying {what} again.")))
}
