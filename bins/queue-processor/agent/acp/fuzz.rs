//! Property tests of the stream from an ACP agent, from its bytes to the processor's events.

use std::collections::HashSet;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::RequestPermissionOutcome;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use shared::config::home::Home;
use shared::config::settings::Profile;
use shared::protocol::message::LaneId;
use shared::store::history::ConversationId;
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;

use super::updates::{self, PromptState};
use super::*;
use crate::agent::{Activity, AgentId, Event, Failure, Gate, Knowledge, Order, Report};
use crate::fuzz_inputs::{damaged, seeded, soup};

const TEXT: &str = "/¦..¦~¦*¦'¦\0¦a¦b¦completed¦failed¦edit¦execute¦read¦tinyclaw_¦USD";
const LAST_WORDS: &str = "the end";
/// Lines that are no JSON-RPC, or no UTF-8.
const NOISE: [&[u8]; 7] =
    [b"", b"Starting \xff", b"{", b"{}", b"{\"id\":7}", b"{\"\xc3", b"{\"jsonrpc\":\"2.0\",\"id\":7,\"result\":1}"];

fn processor() -> (Rc<ProcessorLink>, mpsc::UnboundedReceiver<Report>) {
    let folder = PathBuf::from("/no/such/folder");
    let launch = Launch {
        home: Home::at(&folder),
        lane: LaneId::main(),
        conversation: ConversationId(1),
        profile: Profile::default(),
        lane_folder: folder.clone(),
        folder,
        trusted: false,
        instructions: String::new(),
        zone: None,
        allowed_tools: Vec::new(),
        denied_tools: Vec::new(),
        project_permissions: Default::default(),
        sandbox: None,
        sandbox_hosts: Vec::new(),
        max_turns: None,
        knowledge: Knowledge { skills: Vec::new(), edits: Vec::new(), servers: None },
    };
    let (reports, received) = mpsc::unbounded_channel();
    let reporter =
        Reporter { lane: LaneId::main(), agent: AgentId(0), reports, activity: watch::Sender::new(Activity::Idle) };
    let processor = ProcessorLink::new(&launch, &reporter);
    processor.in_turn.set(true);
    (Rc::new(processor), received)
}

fn tool_calls() -> Vec<Value> {
    let diff = json!([{ "type": "diff", "path": "b", "oldText": "x", "newText": "y" }]);
    vec![
        json!({ "toolCallId": "a", "title": "ls", "kind": "execute", "rawInput": { "command": ["ls", "a"], "cwd": ".." } }),
        json!({ "toolCallId": "a", "title": "edit", "kind": "edit", "status": "in_progress", "content": diff, "locations": [{ "path": "a" }] }),
        json!({ "toolCallId": "b", "title": "get", "kind": "fetch", "status": "failed", "rawInput": { "url": "http://a" } }),
        json!({ "toolCallId": "a", "title": "", "status": "completed" }),
    ]
}

fn text(words: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": words } })
}

fn notification(update: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

fn line() -> impl Strategy<Value = Vec<u8>> {
    let mut updates = vec![
        text("word"),
        json!({ "sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": { "amount": 0.1, "currency": "USD" } }),
        json!({ "sessionUpdate": "session_info_update", "_meta": { "codex": { "error": { "message": "a" } } } }),
    ];
    for kind in ["tool_call", "tool_call_update"] {
        updates.extend(tool_calls().into_iter().map(|mut call| {
            call["sessionUpdate"] = kind.into();
            call
        }));
    }
    let json =
        damaged(updates.into_iter().map(notification).collect(), TEXT).prop_map(|it| it.to_string().into_bytes());
    prop_oneof![4 => json, 1 => select(&NOISE[..]).prop_map(Vec::from)]
}

/// What the processor hears of these lines, up to the last words. `None` if those never arrive.
async fn events_of(lines: Vec<Vec<u8>>) -> Option<Vec<Event>> {
    let ((processor, mut reports), mut turn) = (processor(), PromptState::default());
    let (mut agents_end, our_end) = tokio::io::duplex(1 << 20);
    agents_end.write_all(&[lines.join(&b'\n'), b"\n".into()].concat()).await.unwrap();
    let conversation = connect(tokio::io::sink(), our_end, async |_, mut heard| {
        while let Some(Heard::Update(said)) = heard.recv().await {
            turn.take_in(said.update, &processor);
            if turn.text.contains(LAST_WORDS) {
                return true;
            }
        }
        false
    });
    conversation.await.then(|| std::iter::from_fn(|| reports.try_recv().ok()).map(|report| report.event).collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_line_ends_the_stream_and_only_calls_on_record_end(
        mut lines in prop::collection::vec(line(), 0..8),
        (escaped, read) in select(&[("", ""), (r"\ud83d", "\u{fffd}"), (r"\ud83d\ude00", "😀"), (r"\\ud83d", r"\ud83d")][..]),
    ) {
        lines.push(notification(text("cut §")).to_string().replace('§', escaped).into());
        lines.push(notification(text(LAST_WORDS)).to_string().into());
        let events = shared::service::block_on(events_of(lines)).unwrap();
        let (events, mut on_record) = (events.ok_or(TestCaseError::fail("the stream ended"))?, HashSet::new());
        prop_assert_eq!(events.iter().nth_back(1), Some(&Event::Text(format!("cut {read}"))));
        for event in events {
            match event {
                Event::Tool { call, .. } => _ = on_record.insert(call.id),
                Event::ToolDone { call, .. } => prop_assert!(on_record.remove(&call)),
                Event::Context { used, size } => prop_assert!(i64::try_from(used.max(size.unwrap_or(0))).is_ok()),
                _ => {}
            }
        }
    }

    #[test]
    fn no_request_is_allowed_unless_the_processor_allows_it(call in damaged(tool_calls(), TEXT)) {
        let options = ["allow_once", "allow_always", "reject_once"].map(|kind| json!({ "optionId": kind, "name": "", "kind": kind }));
        let request = json!({ "sessionId": "s", "toolCall": call, "options": options });
        let Ok(request) = serde_json::from_value(request) else { return Ok(()) };
        let (processor, mut reports) = processor();
        let deny_all = async {
            while let Some(Report { event: Event::Tool { request, .. }, .. }) = reports.recv().await {
                processor.answer(&request.clone(), Order::Gate(request, Gate::Deny("No.".into())));
            }
        };
        let decision = updates::decide(request, watch::Sender::default(), processor.clone(), None);
        let outcome = shared::service::block_on(async {
            tokio::select! {
                response = decision => Some(response.outcome),
                () = deny_all => None,
            }
        });
        let is_denial = matches!(&outcome, Ok(Some(RequestPermissionOutcome::Selected(it))) if &*it.option_id.0 == "reject_once");
        prop_assert!(is_denial, "{outcome:?}");
    }

    #[test]
    fn no_words_of_a_failure_pass_for_a_stop(words in soup("status¦: ¦\"¦{¦401¦429¦50¦é¦credit balance¦context window")) {
        prop_assert_ne!(failure::of_words(&Profile::default(), &words), Failure::Interrupted);
    }
}
