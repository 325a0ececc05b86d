//! What the agent is given: the message, its files, and what it needs to know around them.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shared::base::handle::open_resolved;
use shared::base::paths::resolve;
use shared::base::text;
use shared::config::settings::{Approvals, Profile};
use shared::protocol::message::Incoming;
use shared::store::files;
use shared::store::history::{Conversation, ToolRecord, TurnId};

use super::skills;
use crate::agent::{AgentCommand, Block, Launch, Order, Prompt, Tag};
use crate::lanes::Task;
use crate::lanes::attempt::Approach;
use crate::store::{Store, copies, handover, unheard};

const RECAP_TURNS: u32 = 12;
const RECAP_CHARACTERS: usize = 1500;

/// The API takes 32 MB a request, and base64 adds a third. Larger files reach the agent by their paths alone.
const MEDIA_BYTES: u64 = 16 << 20;
/// How much of a file's start tells its type.
const TYPE_BYTES: u64 = 8 << 10;
const MEDIA_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", PDF];
const PDF: &str = "application/pdf";
/// A page takes up to 3,000 tokens. The agent reads a longer PDF by its path, a few pages at a time.
const PDF_PAGES: usize = 10;

const CANNOT_SEE_HEIC: &str = "That picture is in Apple's HEIC format, which the model cannot see. Send it as a photo \
    instead of a file, and the app converts it. The agent gets the file all the same.";

/// A message that is about to begin a turn.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub message: &'a Incoming,
    pub conversation: &'a Conversation,
    pub approach: Approach,
    /// The calls that an earlier attempt began.
    pub tools: &'a [ToolRecord],
    /// What was sent in the assistant's name since the conversation's last message.
    pub unseen: &'a [String],
}

impl Opening<'_> {
    /// Whether the conversation's session is gone, so that its history has to stand in for it.
    pub fn has_lost_session(&self, profile: &Profile) -> bool {
        profile.descriptor().keeps_session && self.conversation.answered > 0 && self.conversation.session.is_none()
    }
}

/// An error is in words for the chat.
pub fn order(store: &Store, launch: &Launch, opening: &Opening, task: &Task, tag: Tag) -> Result<Order> {
    let (Opening { message, conversation, approach, tools, unseen }, profile) = (*opening, &launch.profile);
    if let Task::Compact(focus) = task {
        ensure!(profile.descriptor().compacts, "This profile cannot compact its context. /new begins afresh.");
        ensure!(conversation.session.is_some(), "There is nothing to compact yet.");
        return Ok(Order::Compact(tag, focus.clone()));
    }
    let command = command(launch, opening, task);
    let mut blocks = match &command {
        Some(AgentCommand::Servers(_)) => Vec::new(),
        Some(AgentCommand::Skill(..)) => [vec![setting(store, message)], content(store, launch, message, "")?].concat(),
        None => blocks(store, launch, message, approach, tools)?,
    };
    let known = handover::knows_up_to(&store.history, conversation.id)?.filter(|_| profile.has_model());
    if let Some(known) = opening.has_lost_session(profile).then_some(TurnId(0)).or(known) {
        blocks.splice(0..0, recap(store, conversation, known)?);
    }
    if let Some(original) = copies::original_of(&store.history, conversation.id)?.filter(|_| conversation.answered == 0)
        && let Some(original) = store.history.conversation(original)?.filter(|_| profile.has_model())
    {
        let note = "This task runs in a copy of the conversation. Whatever was under way goes on elsewhere, so leave it alone.";
        let history = if conversation.session.is_none() { recap(store, &original, TurnId(0))? } else { None };
        blocks.splice(0..0, history.into_iter().chain([Block::Note(note.into())]));
    }
    if profile.has_model() && approach == Approach::Fresh && !matches!(task, Task::Servers(_)) {
        blocks.splice(1..1, unheard::block(&store.history, conversation.id)?.into_iter().chain(sent_meanwhile(unseen)));
    }
    // The plan of a turn that was cut off may have been approved, but asking again is the safe side.
    let planning = message.plan || store.approvals(&conversation.lane)? == Approvals::Plan;
    let (channel, continues) = (message.from.channel.clone(), conversation.answered > 0);
    Ok(Order::Prompt(Prompt { tag, blocks, channel, continues, planning, steers: false, command }))
}

/// What the agent's driver carries out in the place of the message's words.
fn command(launch: &Launch, opening: &Opening, task: &Task) -> Option<AgentCommand> {
    if let Task::Servers(request) = task {
        return request.clone().map(AgentCommand::Servers);
    }
    let may_expand = launch.profile.descriptor().loads_skills && opening.approach == Approach::Fresh;
    let (skill, arguments) = skills::called_in(launch, &opening.message.message).filter(|_| may_expand)?;
    Some(AgentCommand::Skill(Box::new(skill), arguments.to_owned()))
}

/// Why this profile cannot do the task, in words for the chat.
pub fn objection(task: &Task, profile: &Profile) -> Option<&'static str> {
    match task {
        Task::Servers(None) => {
            Some("Use it like this: `/mcp`, or `/mcp on NAME`, `/mcp off NAME` or `/mcp login NAME`")
        }
        Task::Servers(_) if !(profile.runs_claude_code() && profile.descriptor().keeps_session) => {
            Some("/mcp manages Claude Code's servers, and this conversation uses another agent. /models switches.")
        }
        _ => None,
    }
}

/// For a message that joins the running turn.
pub fn steering_order(store: &Store, launch: &Launch, message: &Incoming, tag: Tag) -> Result<Order> {
    let (blocks, channel) = (blocks(store, launch, message, Approach::Fresh, &[])?, message.from.channel.clone());
    Ok(Order::Prompt(Prompt { tag, blocks, channel, continues: true, planning: false, steers: true, command: None }))
}

fn now(store: &Store) -> String {
    store.settings().now().strftime("%A %Y-%m-%d %H:%M %:Q").to_string()
}

fn setting(store: &Store, message: &Incoming) -> Block {
    let sender = if message.lane_id().is_confined() {
        format!(" from {:?}", text::excerpt(&message.sender, 60))
    } else {
        String::new()
    };
    let unattended = match message.background {
        true => {
            " Nobody is watching this run, and whatever you answer rings the owner's phone. If there is nothing to tell, answer only NO_REPLY."
        }
        false => "",
    };
    Block::Note(format!("It is {}. This comes through {}{sender}.{unattended}", now(store), message.from.channel))
}

fn blocks(
    store: &Store,
    launch: &Launch,
    message: &Incoming,
    approach: Approach,
    tools: &[ToolRecord],
) -> Result<Vec<Block>> {
    let (now, setting) = (now(store), setting(store, message));
    Ok(match approach {
        Approach::Retry => {
            let start = text::excerpt(&message.message, 200);
            let unseen = if message.background { " Nothing that you wrote for it has been passed on." } else { "" };
            let note = format!("It is {now}. The model was unavailable. Carry on with the request {start:?}.{unseen}");
            vec![Block::Note(note)]
        }
        Approach::Resume => {
            let begun =
                tools.iter().map(|tool| format!("\n- {} {}", tool.name, text::excerpt(&tool.input.to_string(), 300)));
            let record = format!(
                "The request was:\n{}\n\nTool calls begun for it:{}",
                message.message,
                begun.collect::<String>()
            );
            let order = "Your last turn was cut off by a restart. Its tool calls may or may not have finished, so check \
                         before you repeat one. Then finish the request, and mention that you were interrupted.";
            vec![setting, Block::Note(record), Block::Text(order.into())]
        }
        _ => [vec![setting], content(store, launch, message, &message.message)?].concat(),
    })
}

/// The message's files, and `words`.
fn content(store: &Store, launch: &Launch, message: &Incoming, words: &str) -> Result<Vec<Block>> {
    let lane_folder = &launch.lane_folder;
    let (mut blocks, mut text, mut room) = (Vec::new(), words.to_owned(), MEDIA_BYTES);
    let mut pages_left = PDF_PAGES;
    for file in &message.files {
        let path = within_reach(store, lane_folder, file)?;
        if path.starts_with(lane_folder.join(files::FOLDER)) {
            store.history.add_file(launch.conversation, &path)?;
        }
        text = format!("{text}\n\n[Attached file: {}]", path.display()).trim_start().to_owned();
        let mut content = open_resolved(&path).with_context(|| format!("cannot attach {}", path.display()))?;
        let (size, mut bytes) = (content.metadata()?.len(), Vec::new());
        (&mut content).take(TYPE_BYTES).read_to_end(&mut bytes)?;
        if infer::image::is_heif(&bytes) && launch.profile.has_model() {
            store.tell_sender(message, CANNOT_SEE_HEIC)?;
            text += " (a HEIC picture, which you cannot view unless you convert it)";
        }
        let kind = infer::get(&bytes).map(|kind| kind.mime_type()).filter(|kind| MEDIA_TYPES.contains(kind));
        if let Some(media_type) = kind.filter(|_| size <= room) {
            content.take(size).read_to_end(&mut bytes)?;
            let pages = if media_type == PDF { pdf_pages(&bytes) } else { Some(0) };
            let Some(pages) = pages.filter(|pages| *pages <= pages_left) else { continue };
            (room, pages_left) = (room - size, pages_left - pages);
            blocks.push(Block::Media { media_type, bytes });
        }
    }
    let called = skills::called(&launch.knowledge.skills, words);
    blocks.extend(called.map(|(skill, arguments)| Block::Text(skill.instructions(arguments))));
    blocks.extend((!text.is_empty()).then_some(Block::Text(text)));
    Ok(blocks)
}

/// `None` if the file packs its objects, and so may have any number.
fn pdf_pages(pdf: &[u8]) -> Option<usize> {
    let names = pdf.split(|byte| *byte == b'/');
    let is = |wanted: &'static [u8]| {
        move |name: &&[u8]| {
            name.strip_prefix(wanted).is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
        }
    };
    names.clone().find(is(b"ObjStm")).is_none().then(|| names.filter(is(b"Page")).count())
}

/// The file itself if it lies in the lane's folder, or else a copy there.
fn within_reach(store: &Store, lane_folder: &Path, file: &Path) -> Result<PathBuf> {
    let given = lane_folder.join(shared::base::paths::expand(file));
    let real = resolve(&given);
    if real.starts_with(lane_folder) {
        ensure!(real.is_file(), "cannot attach {}: there is no such file", file.display());
        return Ok(real);
    }
    // The agent may have put a link in the place of a file that was waiting in its folder.
    let allowed = !given.starts_with(lane_folder) && !real.starts_with(store.home.root());
    ensure!(allowed, "cannot attach {}: it leads to a file that may not be read from this chat", file.display());
    files::keep_copy(lane_folder, &real)
}

/// Reminders and alerts went out in the assistant's name, and the message may be about them.
fn sent_meanwhile(sent: &[String]) -> Option<Block> {
    let told = format!("For context only, you have sent these since the last message:\n\n{}", sent.join("\n\n"));
    (!sent.is_empty()).then(|| Block::Text(told + "\n\nThe new message follows."))
}

/// The recent turns after `known`, for an agent whose session lacks them.
fn recap(store: &Store, conversation: &Conversation, known: TurnId) -> Result<Option<Block>> {
    let mut recap = "For context only, these were the last exchanges, which your session lacks:".to_owned();
    let mut turns = store.history.latest_answers(conversation.id, RECAP_TURNS)?;
    turns.retain(|turn| turn.id.0 > known.0);
    for turn in turns.iter().rev() {
        for (who, said) in [("User", &turn.prompt), ("You", &turn.reply)] {
            recap.extend(said.iter().map(|said| format!("\n\n{who}: {}", text::head(said, RECAP_CHARACTERS))));
        }
    }
    Ok((!turns.is_empty()).then(|| Block::Text(recap + "\n\nThe new message follows.\n")))
}
