//! `/retry`: failed messages go to the agent again, with their files.

use anyhow::{Context, Result, ensure};
use shared::base::text;
use shared::protocol::message::Incoming;
use shared::store::retries::{self, Failed, Wanted};

use super::{Call, Effect, Reply, Response};

pub fn retry(call: &Call) -> Result<Response> {
    let (store, conversation) = (call.store(), call.conversation()?.id);
    // A button names its message, so that it cannot hit a later one.
    let wanted = match call.arguments.strip_prefix("id:") {
        Some(id) => Wanted::One(id.into()),
        None => {
            ensure!(call.arguments.is_empty(), call.misuse());
            Wanted::Since(store.history.latest_answers(conversation, 1)?.pop().and_then(|it| it.ended_at).unwrap_or(0))
        }
    };
    let failed = retries::take(&store.history, conversation, &wanted, call.message)?;
    let mut again = Vec::new();
    for Failed { message, file, .. } in failed {
        // `tinyclaw queue retry` may have been first.
        if store.take_back_failed(&file)? {
            let Incoming { message, files, plan, timestamp, .. } = message;
            // Its words are no answer to a request that came later. Nor need its sender be asked whether it is too old.
            let sent_at = Some(timestamp.max(shared::base::clock::now() - crate::limits::backlog::OLD / 2));
            again.push(Incoming { message, files, plan, sent_at, answer: None, ..call.message.clone() });
        }
    }
    let (first, others) = again.split_first().context("There is nothing to try again in this conversation.")?;
    let anew = |other: &Incoming| {
        let Incoming { message_id, timestamp, .. } = Incoming::new(other.from.clone(), "");
        Effect::Enqueue(Box::new(Incoming { message_id, timestamp, ..other.clone() }))
    };
    let what = match others {
        [] => text::code(&text::excerpt(&first.message, 60)),
        _ => text::count(again.len(), "message"),
    };
    Ok(Response::from(Reply::Turn(Box::new(first.clone()), format!("Trying {what} again.")))
        .with(others.iter().map(anew)))
}
