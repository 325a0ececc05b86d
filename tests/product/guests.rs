//! Guests cannot use up the owner's turn, money or disk.

use serde_json::json;

use crate::rig::*;

fn in_topic(rig: &Rig, topic: u32, text: &str) -> String {
    rig.post_with(
        text,
        json!({ "role": "guest", "senderId": "guest", "sender": "Gus", "lane": format!("topic-{topic}") }),
    )
}

#[test]
fn the_owner_gets_a_slot_while_guests_hold_them_all() {
    let rig = Rig::parrot("").started();
    let _held = [1, 2, 3].map(|topic| in_topic(&rig, topic, "block"));
    wait_until("three turns", || rig.read("ran").lines().count() == 3);
    assert_eq!(rig.ask("hello"), "hello");
}
