//! A conversation as a file, written turn by turn so that its length does not matter.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::{Conversation, History, ToolRecord, TurnId, TurnRecord};
use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Markdown,
    JsonLines,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    version: u32,
    #[serde(flatten)]
    turn: TurnRecord,
    tool_calls: Vec<ToolRecord>,
}

impl History {
    pub fn export(
        &self,
        conversation: &Conversation,
        format: Format,
        zone: &TimeZone,
        mut out: impl Write,
    ) -> Result<()> {
        if format == Format::Markdown {
            writeln!(out, "# {}", conversation.name.as_deref().unwrap_or("Conversation"))?;
        }
        let writer = if conversation.lane.is_confined() { "Guest" } else { "You" };
        let mut after = TurnId(0);
        loop {
            let page = self.turns(conversation.id, after, 64)?;
            let Some(last) = page.last() else { return Ok(out.flush()?) };
            after = last.id;
            for turn in page {
                let line = Line { version: 1, tool_calls: self.tool_calls(turn.id)?, turn };
                match format {
                    Format::Markdown => write_markdown(&line, writer, zone, &mut out)?,
                    Format::JsonLines => writeln!(out, "{}", serde_json::to_string(&line)?)?,
                }
            }
        }
    }
}

fn write_markdown(
    Line { turn, tool_calls, .. }: &Line,
    writer: &str,
    zone: &TimeZone,
    out: &mut impl Write,
) -> Result<()> {
    if let Some(prompt) = &turn.prompt {
        let time = Timestamp::from_millisecond(turn.started_at)?.to_zoned_datetime(zone.clone());
        writeln!(out, "\n## {writer}, {}, on {}\n\n{prompt}", time.strftime("%Y-%m-%d %H:%M"), turn.channel)?;
    }
    writeln!(out, "\n## {}\n", if turn.failed { "Error" } else { "Assistant" })?;
    for call in tool_calls {
        writeln!(out, "- {} {}", call.name, text::code(&text::excerpt(&call.input.to_string(), 200)))?;
    }
    let gap = if tool_calls.is_empty() { "" } else { "\n" };
    Ok(writeln!(out, "{gap}{}", turn.reply.as_deref().unwrap_or("(No reply yet.)"))?)
}
