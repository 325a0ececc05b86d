//! Going back and forth between the chat and the desk.

use crate::rig::*;

#[test]
fn after_the_desk_the_next_message_offers_to_pick_up_from_there_once() {
    let rig = Rig::claude("").started();
    rig.ask("hello");
    for (word, choice, is_known) in
        [("quince", "Continue without it", false), ("medlar", "Pick up", true), ("sloe", "Pick up", true)]
    {
        let status = rig.ask("/status");
        let command = status.lines().find(|line| line.contains("claude --resume")).unwrap();
        assert!(rig.command("sh").args(["-c", &format!("{command} -p {word}")]).output().unwrap().status.success());
        let id = rig.post("and now?");
        rig.choose(&rig.prompt(), choice);
        rig.reply_to(&id);
        assert_eq!(rig.model.last().contains(word), is_known, "{word}");
        rig.ask("once more");
    }
}
