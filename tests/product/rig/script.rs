//! A third-party channel called "script", which writes its files in place as a shell script would.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use shared::protocol::message::{Kind, Outgoing};

use super::{Rig, wait_for};

impl Rig {
    pub fn folder(&self, name: &str) -> PathBuf {
        self.home.join("queue").join(name)
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.folder(folder)).into_iter().flatten().map(|it| it.unwrap().path()).collect();
        files.sort();
        files
    }

    /// Enqueues a message with these fields on top of the usual ones, and gives its id.
    pub fn post_with(&self, text: &str, fields: Value) -> String {
        let number = self.next_id.replace(self.next_id.get() + 1);
        let mut message =
            json!({ "channel": "script", "senderId": "ada", "message": text, "messageId": format!("m{number}") });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.write(self.folder("incoming").join(format!("script_{number}.json")), &message.to_string());
        message["messageId"].as_str().unwrap().to_owned()
    }

    pub fn post(&self, text: &str) -> String {
        self.post_with(text, json!({}))
    }

    /// Everything in `outgoing/`, in the order written.
    pub fn outgoing(&self) -> Vec<Outgoing> {
        self.files("outgoing").iter().filter_map(|file| shared::store::queue::read(file).ok()).collect()
    }

    pub fn replies(&self) -> Vec<Outgoing> {
        self.outgoing().into_iter().filter(|it| it.kind.is_final()).collect()
    }

    pub fn notices(&self) -> Vec<String> {
        self.outgoing().into_iter().filter(|it| it.kind == Kind::Notice && !it.quiet).map(|it| it.message).collect()
    }

    #[track_caller]
    pub fn notice(&self, part: &str) -> String {
        wait_for(part, || self.notices().into_iter().find(|notice| notice.contains(part)))
    }

    #[track_caller]
    pub fn reply_to(&self, id: &str) -> Outgoing {
        wait_for(&format!("the reply to {id}"), || self.replies().into_iter().find(|it| it.message_id.as_str() == id))
    }

    /// Takes the next prompt out of the queue.
    #[track_caller]
    pub fn prompt(&self) -> Outgoing {
        let is_prompt = |file: PathBuf| {
            Some((shared::store::queue::read::<Outgoing>(&file).ok().filter(|it| it.kind == Kind::Prompt)?, file))
        };
        let (prompt, file) = wait_for("a prompt", || self.files("outgoing").into_iter().find_map(is_prompt));
        fs::remove_file(file).unwrap();
        prompt
    }

    /// Answers with the number of the first choice that has `label` in it, and gives the reply to that.
    #[track_caller]
    pub fn choose(&self, prompt: &Outgoing, label: &str) -> String {
        let index = prompt.choices.iter().position(|choice| choice.contains(label));
        let number = index.unwrap_or_else(|| panic!("no {label:?} in {:?}", prompt.choices)) + 1;
        let answer = json!({ "answer": { "promptId": prompt.prompt_id, "choice": number } });
        self.reply_to(&self.post_with("", answer)).message
    }

    #[track_caller]
    pub fn ask(&self, text: &str) -> String {
        let reply = self.reply_to(&self.post(text));
        assert_eq!(reply.kind, Kind::Reply, "{text}: {}", reply.message);
        reply.message
    }

    #[track_caller]
    pub fn refusal(&self, text: &str) -> String {
        let reply = self.reply_to(&self.post(text));
        assert_eq!(reply.kind, Kind::Error, "{text}: {}", reply.message);
        reply.message
    }

    pub fn guest_posts(&self, text: &str) -> String {
        self.post_with(text, json!({ "role": "guest", "senderId": "guest" }))
    }

    #[track_caller]
    pub fn guest_asks(&self, text: &str) -> String {
        self.reply_to(&self.guest_posts(text)).message
    }

    /// Sends the parrot a message on which it blocks until `unblock`, and gives its id.
    pub fn block(&self) -> String {
        let id = self.post("block");
        super::wait_until("the blocking turn", || self.read("ran").contains("block"));
        id
    }

    pub fn unblock(&self) {
        self.write("go", "");
    }
}
