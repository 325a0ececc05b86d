//! Reminders that are set and put off from a chat.

use crate::rig::*;

#[test]
fn a_reminder_needs_no_model_and_its_buttons_work_after_a_power_cut() {
    let rig = Rig::parrot("").with_telegram().started();
    let shows = |text: &str| wait_until(text, || rig.telegram.text(OWNER).contains(text));
    rig.telegram.say(OWNER, "/remind 2s tea");
    shows("⏰ tea");
    assert_eq!(rig.telegram.buttons(OWNER), ["Done", "10 min", "1 hour", "Tomorrow"]);
    wait_until("its end", || rig.files("outgoing").is_empty() && !rig.home.join("schedules/tea.json").exists());
    rig.kill_all();
    rig.ok(&["start"]);
    rig.telegram.tap(OWNER, OWNER, "10 min");
    rig.telegram.tap(OWNER, OWNER, "Tomorrow");
    shows("I will remind you tomorrow");
    wait_until("both answers", || rig.telegram.text(OWNER).matches("I will remind you").count() == 3);
    assert_eq!(rig.ok(&["schedule", "list"]).matches("`tea`").count(), 1);
    rig.telegram.tap(OWNER, OWNER, "Done");
    shows("Done: tea");
    lacks(rig.ok(&["schedule", "list"]), "tea");
    assert_eq!(rig.read("ran"), "");
}

#[test]
fn an_unclear_time_gets_a_question_and_a_number_after_a_reminder_is_for_the_agent() {
    let rig = Rig::parrot("").started();
    rig.ask("/remind tomorrow call the bank");
    has(rig.prompt().message, "When should I remind you of `call the bank`?");
    assert_eq!(rig.ask("17:30"), "I will remind you tomorrow at 17:30: call the bank");
    rig.ask("/remind 1s tea");
    wait_until("the reminder", || rig.replies().iter().any(|it| it.message.contains("⏰ tea")));
    assert_eq!(rig.ask("1"), "1");
    has(rig.guest_asks("/remind done id:1"), "no longer have");
    has(rig.ask("/remind again 2h"), ": tea");
}
