//! Every command and page that reads the history, over 100 turns and over 100,000.

use serde_json::json;
use shared::config::home::Home;
use shared::protocol::message::LaneId;
use shared::protocol::usage::Usage;
use shared::store::history::History;

use crate::rig::*;
use crate::{median, millis};

const COMMANDS: &str = "status|doctor|task list|task export 1|queue list|schedule list|model list|skills|logs|user list|\
    history search word1999|history search the word1|send hello";
const CHAT_COMMANDS: &str =
    "/cost|/tasks|/status|/why|/help|/queue|/context|/models|/skills|/cron list|/export|/search the";
const PAGES: &str = "/|/?days=30|/chat|/history|/history?q=the|/history?q=word1999|/history?lane=rare|/history?outcome=failed|\
    /history?q=the&channel=rare|/history/conversations|/history/turn?id=50|/queue|/schedules|/channels|/settings|/logs";

/// A hundred turns to a conversation, each with a tool call. A few words are in every turn, and most are rare.
fn fill(history: &History, turns: u64) -> anyhow::Result<()> {
    let words = |turn: u64, count: u64| {
        (1..count).map(|at| format!("the word{} ", (turn * 7919 + at * at * 31) % (at * 50))).collect::<String>()
    };
    for number in 0..turns {
        let (lane, channel) = if number == 0 { (LaneId::owners("rare"), "rare") } else { (LaneId::main(), "cli") };
        let conversation = if number % 100 == 0 {
            history.begin_conversation(&lane, None, None)
        } else {
            history.current_conversation(&lane)
        };
        let turn = history.begin_turn(conversation?.id, channel, Some(&words(number, 10)))?;
        history.begin_tool_call(turn, "call", "Bash", &json!({ "command": "ls" }))?;
        let day = jiff::civil::date(2026, 1, 1) + jiff::Span::new().days((number / 300) as i64);
        history.add_usage(turn, day, "owner", Usage { output: 50, cost: Some(0.01), ..Usage::default() })?;
        history.end_turn(turn, &words(number, 50), number == 1)?;
        history.index_ended()?;
    }
    Ok(())
}

pub fn history() {
    let [small, large] = [100, 100_000].map(|turns| {
        let rig = Rig::parrot("");
        let history = History::open(&Home::at(&rig.home)).unwrap();
        history.with_sync(|| fill(&history, turns)).unwrap();
        drop(history);
        let rig = rig.started();
        let (console, time) = (rig.console(), |work: &dyn Fn()| median((0..9).map(|_| millis(work))));
        let commands = COMMANDS.split('|').map(|it| (it, time(&|| drop(rig.ok(&it.split(' ').collect::<Vec<_>>())))));
        let chat = CHAT_COMMANDS.split('|').map(|it| (it, time(&|| drop(rig.send(it)))));
        let pages = PAGES.split('|').map(|it| (it, time(&|| assert_eq!(console.get(it).status, 200))));
        commands.chain(chat).chain(pages).collect::<Vec<_>>()
    });
    println!("Over 100,000 turns, and against 100: commands, chat commands through `send`, and pages.");
    for ((call, small), (_, large)) in small.into_iter().zip(large) {
        println!("{large:6.1} ms {:5.1}x  {call}", large / small);
    }
}
