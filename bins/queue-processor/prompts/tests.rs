use std::time::{Duration, UNIX_EPOCH};

use super::*;
use crate::approvals::Resolution;

const SHOWN_AT: u64 = 10;

fn worker() -> WorkerId {
    WorkerId { lane: LaneId::main(), conversation: shared::store::history::ConversationId(1) }
}

fn chat() -> Address {
    Address::new("sms", "1")
}

fn plan(id: &str) -> Purpose {
    Purpose::Request(Request::Plan { id: RequestId(id.into()), plan: String::new() })
}

/// Opens these in one chat without buttons, and shows what may be shown.
fn opened(purposes: impl IntoIterator<Item = Purpose>) -> Prompts {
    let mut prompts = Prompts::default();
    for purpose in purposes {
        prompts.open(Prompt { worker: worker(), purpose }, Posting::new(chat(), MessageId::default(), true));
    }
    show(&mut prompts);
    prompts
}

fn show(prompts: &mut Prompts) -> usize {
    let form = Form { text: String::new(), choices: vec![String::new(); 2], free_answer: false, files: Vec::new() };
    let mut count = 0;
    while let Some((posted, _)) = prompts.next_to_show() {
        prompts.mark_shown(&posted.id, &form, UNIX_EPOCH + Duration::from_secs(SHOWN_AT), Some(Instant::now()));
        count += 1;
    }
    count
}

#[test]
fn only_what_the_owner_writes_after_the_request_answers_it() {
    let owner = |text: &str| Incoming::new(chat(), text);
    let abilities = shared::protocol::message::Abilities { answers: true, ..Default::default() };
    let with_buttons = |text: &str| Incoming::new(Address { abilities, ..chat() }, text);
    let instead = |words: &str| {
        Some(Resolution::Denied(format!("The owner did not allow this, and says to do this instead:\n\n{words}")))
    };
    for (message, second, expected) in [
        (owner("1"), SHOWN_AT, Some(Resolution::Allowed)),
        (owner("1"), SHOWN_AT - 1, None),
        (owner("Yes!"), SHOWN_AT, Some(Resolution::Allowed)),
        (owner("1 egg"), SHOWN_AT, instead("1 egg")),
        (owner("1 egg"), SHOWN_AT - 1, None),
        (Incoming { sent_at: Some(8000), ..owner("1 egg") }, SHOWN_AT, None),
        (owner("3"), SHOWN_AT, None),
        (owner("/a-skill"), SHOWN_AT, None),
        (with_buttons("1"), SHOWN_AT, None),
        (with_buttons("yes"), SHOWN_AT, None),
        (with_buttons("use tabs"), SHOWN_AT, instead("use tabs")),
        (Incoming { role: Role::Guest, ..owner("1") }, SHOWN_AT, None),
        (Incoming { background: true, ..owner("1") }, SHOWN_AT, None),
        (Incoming::new(Address::new("sms", "2"), "1"), SHOWN_AT, None),
    ] {
        let mut prompts = opened([plan("a")]);
        let answer = prompts.answer_in(&message, UNIX_EPOCH + Duration::from_secs(second), true);
        let resolution = match answer.map(|(id, selection)| prompts.answer(&id, selection, &message)) {
            Some(Outcome::Decided(.., decision)) => Some(decision.resolution),
            _ => None,
        };
        assert_eq!(prompts.holds_up(&worker()), expected.is_none());
        assert_eq!(resolution, expected, "{message:?}");
    }
}

#[test]
fn where_answers_are_typed_requests_come_one_at_a_time() {
    let mut prompts = opened([plan("a"), plan("b"), plan("c")]);
    assert_eq!(prompts.withdraw(&worker(), Some(&RequestId("c".into()))), [], "it was never shown");
    assert_eq!((prompts.take_expired(Instant::now()).len(), show(&mut prompts)), (1, 1));
    assert_eq!((prompts.withdraw(&worker(), None).len(), show(&mut prompts)), (1, 0));
}

#[test]
fn a_picker_gives_its_command_once() {
    let entries = [("One".to_owned(), "/one".to_owned()), ("Two".to_owned(), "/two".to_owned())];
    let (mut prompts, message) = (opened([Purpose::Picker(Picker::new("Pick", entries))]), Incoming::new(chat(), "2"));
    let (id, selection) = prompts.answer_in(&message, SystemTime::now(), true).unwrap();
    assert!(matches!(prompts.answer(&id, selection, &message), Outcome::Picked(command, _) if command == "/two"));
    assert!(matches!(prompts.answer(&id, Selection::Chosen(vec![0]), &message), Outcome::Refused(_)));
}

#[test]
fn a_request_follows_the_owner_and_the_first_answer_closes_every_copy() {
    let (mut prompts, elsewhere) = (opened([plan("a")]), Address::new("sms", "2"));
    (0..2).for_each(|_| prompts.follow_owner(&elsewhere, &MessageId::default()));
    assert_eq!((show(&mut prompts), prompts.owners_requests().len()), (1, 1));
    assert!(prompts.answer_in(&Incoming::new(elsewhere.clone(), "good morning"), SystemTime::now(), true).is_none());
    let message = Incoming::new(elsewhere, "1");
    let (id, selection) = prompts.answer_in(&message, SystemTime::now(), true).unwrap();
    assert!(
        matches!(prompts.answer(&id, selection, &message), Outcome::Decided(closed, _) if closed.shown_in.len() == 2)
    );
    assert!(prompts.asking().is_empty());
}
