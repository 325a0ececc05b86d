//! `/mcp`: the state of the CLI's MCP servers, turning one on or off, and signing in to one.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use shared::base::text;
use shared::protocol::sign_in::Callback;
use tokio::time::Instant;

use super::output::{MessageKind, Output};
use super::{items, string};
use crate::agent::{Block, Failure, RequestId, ServerRequest, Tag, own_tools};

/// How long a server that is starting is waited for, and how often it is looked at meanwhile.
const TIME_TO_START: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Only the process that made a link can finish its sign-in, so it is kept this long.
const TIME_TO_SIGN_IN: Duration = Duration::from_secs(600);

const NO_SERVERS: &str = "There are no MCP servers here. On the computer, `claude mcp add -s user NAME -- COMMAND` adds \
    one. In a project whose settings you have not trusted, none is loaded.";
const NO_SIGN_IN: &str = "That looks like the end of a sign-in, but not of one that is open, so I have passed it to \
    nobody. `/mcp login NAME` gives a new link. If it was meant for the agent, put it in backticks.";

#[derive(Default)]
pub struct Servers {
    job: Option<Job>,
    /// By their `state`.
    sign_ins: HashMap<String, SignIn>,
    /// The reply, which waits for the CLI to take the turn into its session.
    reply: Option<(Tag, String)>,
}

struct SignIn {
    server: String,
    until: Instant,
}

struct Job {
    tag: Tag,
    blocks: Vec<Block>,
    step: Step,
    awaits: Awaited,
    /// Until when servers that are starting are waited for.
    patient_until: Instant,
}

/// What the CLI is being asked. A string is a server's name.
enum Step {
    /// For the state of all, before the request is carried out.
    Look(ServerRequest),
    Authenticate(String),
    HandOverCode(String),
    /// To toggle or reconnect.
    Change(String),
    /// For the state of all, to tell that of one.
    Report(String),
}

#[derive(PartialEq)]
enum Awaited {
    Answer(RequestId),
    Time(Instant),
}

enum Next {
    Ask(Step, Value),
    LookAgain(Step),
    Reply(String),
    Fail(String),
}

impl Servers {
    pub fn begin(&mut self, tag: Tag, blocks: Vec<Block>, request: ServerRequest, output: &mut Output) {
        let (awaits, patient_until) =
            (Awaited::Answer(output.request("mcp", status())), Instant::now() + TIME_TO_START);
        self.job = Some(Job { tag, blocks, step: Step::Look(request), awaits, patient_until });
    }

    pub fn on_response(&mut self, id: &RequestId, response: &Value, output: &mut Output) {
        let Some(mut job) = self.job.take_if(|job| job.awaits == Awaited::Answer(id.clone())) else { return };
        let now = Instant::now();
        match self.next(job.step, response, now < job.patient_until) {
            Next::Ask(step, request) => {
                let awaits = Awaited::Answer(output.request("mcp", request));
                self.job = Some(Job { step, awaits, patient_until: now + TIME_TO_START, ..job });
            }
            Next::LookAgain(step) => self.job = Some(Job { step, awaits: Awaited::Time(now + LOOK_EVERY), ..job }),
            Next::Reply(reply) => {
                // The turn counts as answered, so the session must exist, and have what came with the message.
                job.blocks.push(Block::Note("The user has looked at or changed the MCP servers.".into()));
                output.message(job.tag.clone(), &job.blocks, MessageKind::Context);
                self.reply = Some((job.tag, reply));
            }
            Next::Fail(reason) => output.fail(job.tag, Failure::Other(reason)),
        }
    }

    /// The reply for a result that answers these messages, if one of them is `/mcp`.
    pub fn take_reply(&mut self, tags: &[Tag]) -> Option<String> {
        self.reply.take_if(|(tag, _)| tags.contains(tag)).map(|(_, reply)| reply)
    }

    pub fn awaits_sign_in(&self) -> bool {
        !self.sign_ins.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let look = self.job.as_ref().and_then(|job| if let Awaited::Time(at) = job.awaits { Some(at) } else { None });
        self.sign_ins.values().map(|sign_in| sign_in.until).chain(look).min()
    }

    pub fn on_time(&mut self, now: Instant, output: &mut Output) {
        self.sign_ins.retain(|_, sign_in| sign_in.until > now);
        if let Some(job) = self.job.as_mut().filter(|job| matches!(job.awaits, Awaited::Time(at) if at <= now)) {
            job.awaits = Awaited::Answer(output.request("mcp", status()));
        }
    }

    pub fn interrupt(&mut self, output: &mut Output) {
        if let Some(job) = self.job.take() {
            output.fail(job.tag, Failure::Interrupted);
        }
    }

    fn next(&mut self, step: Step, response: &Value, may_wait: bool) -> Next {
        let (answer, error) = (&response["response"], response["error"].as_str().map(reason));
        let servers: Vec<_> = items(&answer["mcpServers"]).filter(|it| it["name"] != own_tools::SERVER).collect();
        let is_starting = |server: &&Value| server["status"] == "pending" && step.is_about(string(&server["name"]));
        if may_wait && servers.iter().any(is_starting) {
            return Next::LookAgain(step);
        }
        match (step, error) {
            // Turning a server on also fails if it then cannot connect, and its state tells more.
            (Step::Change(name), _) => Next::Ask(Step::Report(name), status()),
            (Step::Look(_) | Step::Report(_), Some(error)) => {
                Next::Fail(format!("Claude Code does not tell the state of its servers ({error})."))
            }
            (Step::Authenticate(name), Some(error)) => {
                Next::Fail(format!("I cannot sign in to {} ({error}).", text::code(&name)))
            }
            (Step::HandOverCode(name), Some(error)) => {
                let cure = text::code(&format!("/mcp login {name}"));
                Next::Reply(format!("The sign-in has failed ({error}). {cure} gives a new link."))
            }
            (Step::Look(request), None) => self.carry_out(request, &servers),
            (Step::Authenticate(name), None) if answer["authUrl"].is_string() => self.offer_link(name, answer),
            (Step::Authenticate(name) | Step::HandOverCode(name), None) => {
                let request = json!({ "subtype": "mcp_reconnect", "serverName": name });
                Next::Ask(Step::Change(name), request)
            }
            (Step::Report(name), None) => {
                let server = servers.into_iter().find(|server| server["name"] == name);
                server.map_or_else(|| no_such(&name), |server| Next::Reply(describe(server)))
            }
        }
    }

    fn carry_out(&mut self, request: ServerRequest, servers: &[&Value]) -> Next {
        let known = |typed: &str| {
            let names = || servers.iter().map(|server| string(&server["name"]));
            names().find(|name| *name == typed).or_else(|| names().find(|name| name.eq_ignore_ascii_case(typed)))
        };
        match request {
            ServerRequest::Finish(callback) => self.finish_sign_in(&callback),
            ServerRequest::List if servers.is_empty() => Next::Reply(NO_SERVERS.into()),
            ServerRequest::List => {
                let lines: String = servers.iter().map(|server| format!("- {}\n", describe(server))).collect();
                Next::Reply(format!(
                    "{lines}\n`/mcp off NAME` turns one off in this folder, and `/mcp on NAME` on again."
                ))
            }
            ServerRequest::Switch { server, on } => known(&server).map_or(no_such(&server), |name| {
                Next::Ask(
                    Step::Change(name.into()),
                    json!({ "subtype": "mcp_toggle", "serverName": name, "enabled": on }),
                )
            }),
            ServerRequest::SignIn(server) => known(&server).map_or(no_such(&server), |name| {
                Next::Ask(Step::Authenticate(name.into()), json!({ "subtype": "mcp_authenticate", "serverName": name }))
            }),
        }
    }

    fn offer_link(&mut self, server: String, answer: &Value) -> Next {
        let opening = format!("Sign in to {} here: {}", text::code(&server), super::link(string(&answer["authUrl"])));
        if answer["callbackExpected"] == false {
            return Next::Reply(format!("{opening}\n\nThen send {}.", text::code(&format!("/mcp on {server}"))));
        }
        self.sign_ins.retain(|_, earlier| earlier.server != server);
        self.sign_ins
            .insert(string(&answer["state"]).into(), SignIn { server, until: Instant::now() + TIME_TO_SIGN_IN });
        Next::Reply(format!(
            "{opening}\n\nThe browser then ends on a page at `localhost` that does not load. Copy that page's whole address, \
             and send it to me right away. It reaches neither the model nor the history."
        ))
    }

    fn finish_sign_in(&mut self, callback: &Callback) -> Next {
        let Some(SignIn { server, .. }) = callback.state().and_then(|state| self.sign_ins.remove(&state)) else {
            return Next::Reply(NO_SIGN_IN.into());
        };
        let request =
            json!({ "subtype": "mcp_oauth_callback_url", "serverName": server, "callbackUrl": callback.expose() });
        Next::Ask(Step::HandOverCode(server), request)
    }
}

impl Step {
    /// Whether it is worth waiting for this server to start.
    fn is_about(&self, name: &str) -> bool {
        match self {
            Self::Look(ServerRequest::List) => true,
            Self::Look(ServerRequest::Switch { server, .. } | ServerRequest::SignIn(server)) | Self::Report(server) => {
                server.eq_ignore_ascii_case(name)
            }
            _ => false,
        }
    }
}

fn status() -> Value {
    json!({ "subtype": "mcp_status" })
}

fn no_such(name: &str) -> Next {
    Next::Fail(format!("There is no MCP server called {}. /mcp lists them.", text::code(name)))
}

/// Never its `config`, which may hold keys.
fn describe(server: &Value) -> String {
    let name = string(&server["name"]);
    let command = |verb: &str| text::code(&format!("/mcp {verb} {name}"));
    let state = match string(&server["status"]) {
        "connected" => format!("is connected, with {}.", text::count(items(&server["tools"]).count(), "tool")),
        "needs-auth" => format!("needs you to sign in: {}", command("login")),
        "disabled" => "is off.".into(),
        "pending" => "is still starting.".into(),
        "failed" => format!("has failed ({}). {} tries it again.", reason(string(&server["error"])), command("on")),
        other => format!("is {}.", text::literal(other)),
    };
    format!("{} {state}", text::code(name))
}

/// Without the addresses in it, which may hold keys.
fn reason(error: &str) -> String {
    let words: Vec<_> = error.split_whitespace().map(|word| if word.contains("://") { "…" } else { word }).collect();
    text::literal(&text::excerpt(&words.join(" "), 200))
}
