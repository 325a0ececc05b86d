use std::process::Command;

use shared::store::history::TurnId;
use tempfile::TempDir;

use super::*;
use crate::agent::{Action, Change as Edit, ToolCall};

struct Scene {
    watched: Watched,
    _scratch: TempDir,
}

impl Scene {
    fn new(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (root, home) = (scratch.path().canonicalize().unwrap(), Home::at(&scratch.path().join("home")));
        fs::create_dir(root.join("code")).unwrap();
        let scene = Self { watched: Watched::new(&home, &root.join("code"), &root.join("other")), _scratch: scratch };
        scene.sh(script);
        scene
    }

    fn sh(&self, script: &str) -> String {
        let done = Command::new("sh").args(["-ec", script]).current_dir(&self.watched.folder).output().unwrap();
        assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    fn journal(&self) -> Journal<'_> {
        Journal::open(&self.watched).unwrap()
    }

    fn turn(&self, id: i64, script: &str) -> String {
        let work = work(id, Action::Run { command: script.into(), unsandboxed: false });
        self.journal().begin(&work, &[]).unwrap();
        self.sh(script);
        self.journal().end(&work, &[]).unwrap();
        self.summary(id)
    }

    fn summary(&self, id: i64) -> String {
        self.journal().diff(TurnId(id)).unwrap().0.to_string()
    }

    fn restore(&self, id: i64, direction: Direction, conflicts: Conflicts) -> Restored {
        self.journal().restore(TurnId(id), direction, conflicts, "").unwrap()
    }

    fn state(&self) -> String {
        self.sh("find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort")
    }
}

fn work(id: i64, action: Action) -> Work {
    let mut work = Work::new(TurnId(id), ConversationId(1));
    work.note(&ToolCall { id: String::new(), name: String::new(), input: ().into(), action });
    work
}

#[test]
fn every_kind_of_change_goes_back_and_forth_exactly() {
    let start = "mkdir -p d/e; echo 1 >a; printf 'x\\r\\n' >d/e/b; echo run >s; ln -s a link; printf '\\0\\377' >bin";
    for (script, summary) in [
        ("echo 2 >a; echo 3 >>a", "1 file +2 −1"),
        ("rm -r d bin", "2 files +0 −1"),
        ("mv d moved", "2 files +1 −1"),
        ("chmod 755 s", "1 file +0 −0"),
        ("ln -sf /etc/hostname link", "1 file +1 −1"),
        ("rm a; mkdir a; echo in >a/file", "2 files +1 −1"),
        ("rm -r d; ln -s /tmp d", "2 files +1 −1"),
        ("mkdir -p new/.git; echo n >'new/ä b'; rmdir new/.git", "1 file +1 −0"),
        ("touch a; cp s t; mv t s", "0 files +0 −0"),
    ] {
        let scene = Scene::new(start);
        let before = scene.state();
        assert_eq!(scene.turn(1, script), summary, "{script}");
        let after = scene.state();
        for (direction, expected) in [(Direction::Undo, &before), (Direction::Redo, &after), (Direction::Undo, &before)]
        {
            scene.restore(1, direction, Conflicts::Ask);
            assert_eq!(&scene.state(), expected, "{script} {direction:?}");
        }
    }
}

#[test]
fn a_later_edit_is_asked_about_and_comes_back_with_redo() {
    let scene = Scene::new("echo 1 >a; echo 1 >b");
    scene.turn(1, "echo 2 >a; echo 2 >b");
    scene.sh("echo mine >a; echo mine >c");
    assert_eq!(scene.restore(1, Direction::Undo, Conflicts::Ask), Restored::Conflicts(vec!["a".into()]));
    assert_eq!(scene.sh("cat a b c"), "mine\n2\nmine\n");
    scene.restore(1, Direction::Undo, Conflicts::Keep);
    assert_eq!(scene.sh("cat a b c"), "mine\n1\nmine\n");
    scene.restore(1, Direction::Undo, Conflicts::Overwrite);
    assert_eq!(scene.sh("cat a b c"), "1\n1\nmine\n");
    scene.restore(1, Direction::Redo, Conflicts::Ask);
    assert_eq!(scene.sh("cat a b c"), "mine\n2\nmine\n");
}

#[test]
fn a_file_that_was_ignored_is_never_deleted_and_a_huge_one_is_named() {
    let scene = Scene::new("echo .env >.gitignore; echo KEY >.env; echo 1 >a; truncate -s 11M big");
    // The file must be older than the scan, by more than the kernel's clock lags.
    let made = std::time::Instant::now();
    while made.elapsed().as_millis() < 50 {
        scene.turn(1, "true");
    }
    assert_eq!(scene.turn(2, "echo a >.gitignore; echo more >>big"), "2 files +1 −1");
    let Restored::Done { left, .. } = scene.restore(2, Direction::Undo, Conflicts::Ask) else { panic!() };
    assert_eq!((scene.sh("cat .gitignore .env a").as_str(), left[0].0.as_path()), (".env\nKEY\n1\n", Path::new("big")));
}

#[test]
fn turns_that_share_a_folder_each_get_their_own_changes() {
    let scene = Scene::new("echo 1 >a; echo 1 >b");
    let command = |id| work(id, Action::Run { command: String::new(), unsandboxed: false });
    let (editor, runner) =
        (work(1, Action::Edit(scene.watched.folder.join("a"), Edit::Whole(String::new()))), command(2));
    scene.journal().begin(&editor, &[]).unwrap();
    scene.journal().begin(&runner, std::slice::from_ref(&editor)).unwrap();
    scene.sh("echo 2 >a; echo 2 >b");
    scene.journal().end(&editor, std::slice::from_ref(&runner)).unwrap();
    scene.journal().end(&runner, &[]).unwrap();
    scene.restore(1, Direction::Undo, Conflicts::Ask);
    assert_eq!(scene.sh("cat a b"), "1\n2\n");

    // Of two commands that run at once, nobody knows which wrote a file.
    scene.journal().begin(&command(3), &[]).unwrap();
    scene.journal().begin(&command(4), &[command(3)]).unwrap();
    scene.sh("echo 3 >b");
    scene.journal().end(&command(3), &[command(4)]).unwrap();
    assert_eq!(scene.restore(3, Direction::Undo, Conflicts::Ask), Restored::Conflicts(vec!["b".into()]));
}

#[test]
fn a_turn_that_a_crash_cut_off_keeps_its_changes_and_deleting_leaves_nothing() {
    let scene = Scene::new("echo 1 >a");
    scene.journal().begin(&work(1, Action::Foreign), &[]).unwrap();
    scene.sh("echo 2 >a");
    assert_eq!(scene.turn(1, "echo 1 >b"), "2 files +2 −1");
    scene.watched.forget(ConversationId(2)).unwrap();
    assert_eq!(scene.summary(1), "2 files +2 −1");
    scene.watched.forget(ConversationId(1)).unwrap();
    assert!(!scene.watched.has_snapshots());
}
