//! One folder's database: its last known state, and each turn's changes to it.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use shared::base::handle::FolderHandle;
use shared::store::history::{ConversationId, TurnId};
use shared::store::snapshots::KEPT;

use super::scan::{self, Found, Nanos};
use super::{Change, ContentId, Version, Watched, Work};

const VERSION: u32 = 1;
const TURNS_KEPT: u32 = 100;
/// A file that is written twice within one tick of the file system's clock keeps its time.
const COARSEST_TICK: Duration = Duration::from_secs(2);
/// The kernel stamps files by a clock that runs up to this much behind.
const CLOCK_LAG: Duration = Duration::from_millis(20);

pub struct Journal<'a> {
    pub(super) watched: &'a Watched,
    pub(super) database: Connection,
}

/// A file as the last scan left it.
struct Known {
    inode: i64,
    changed: Nanos,
    version: Version,
}

pub(super) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

impl<'a> Journal<'a> {
    pub fn open(watched: &'a Watched) -> Result<Self> {
        watched.database.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::options().create(true).append(true).mode(0o600).open(&watched.database)?;
        let database = Connection::open(&watched.database)?;
        let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= VERSION, "this folder's snapshots are from a newer TinyClaw");
        if version == 0 {
            let schema = include_str!("schema.sql");
            database.execute_batch(&format!(
                "PRAGMA auto_vacuum = FULL; BEGIN; {schema} PRAGMA user_version = {VERSION}; COMMIT;"
            ))?;
        }
        database.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")?;
        Ok(Self { watched, database })
    }

    /// From now on, changes may be this turn's. `others` are the turns that are at work in the folder already.
    pub fn begin(&self, work: &Work, others: &[Work]) -> Result<()> {
        let transaction = self.database.unchecked_transaction()?;
        self.catch_up(others)?;
        self.database.execute(
            "INSERT INTO turns (id, conversation, began, is_working) VALUES (?1, ?2, ?3, 1)
             ON CONFLICT DO UPDATE SET is_working = 1",
            params![work.turn, work.conversation, scan::nanos(SystemTime::now())],
        )?;
        Ok(transaction.commit()?)
    }

    pub fn end(&self, work: &Work, others: &[Work]) -> Result<()> {
        let transaction = self.database.unchecked_transaction()?;
        self.catch_up(&[others, &[Work { is_paused: false, ..work.clone() }]].concat())?;
        let mut beyond_undo = work.beyond_undo.clone();
        for edited in work.edited.iter().filter(|path| path.exists()) {
            let relative = edited.strip_prefix(&self.watched.folder).ok();
            if relative.map(|path| self.version_of(path)).transpose()?.flatten().is_none() {
                beyond_undo.insert(shared::base::text::code(&relative.unwrap_or(edited).to_string_lossy()));
            }
        }
        self.database.execute(
            "UPDATE turns SET is_working = 0, beyond_undo = ?2 WHERE id = ?1",
            params![work.turn, serde_json::to_string(&beyond_undo)?],
        )?;
        self.prune()?;
        Ok(transaction.commit()?)
    }

    /// Scans the folder, and gives each change to whoever was at work. What changes while nobody is, the owner did.
    pub(super) fn catch_up(&self, working: &[Work]) -> Result<()> {
        let mut query = self.database.prepare("SELECT id, conversation FROM turns WHERE is_working")?;
        let recorded = query.query_map([], |row| Ok(Work::new(row.get(0)?, row.get(1)?)))?;
        let mut all = Vec::new();
        for work in recorded.collect::<Result<Vec<_>, _>>()? {
            // A turn that the dispatcher does not know was cut off by a crash.
            let known = working.iter().find(|known| known.turn == work.turn).cloned();
            if known.is_none() {
                self.database.execute("UPDATE turns SET is_working = 0 WHERE id = ?1", [work.turn])?;
            }
            all.push(known.unwrap_or(Work { ran_commands: true, ..work }));
        }
        let mut replaced = Vec::new();
        for change in self.scan()? {
            let authors = authors(&all, &self.watched.folder.join(&change.path));
            let is_doubtful = change.is_doubtful || authors.len() > 1;
            authors.iter().try_for_each(|turn| self.record(*turn, Change { is_doubtful, ..change.clone() }))?;
            replaced.extend(change.before.and_then(|version| version.content));
        }
        if replaced.is_empty() { Ok(()) } else { self.drop_unused_contents() }
    }

    /// Brings `files` up to date, and gives what has changed.
    fn scan(&self) -> Result<Vec<Change>> {
        let (began, mut present) = (SystemTime::now(), scan::list(self.watched)?);
        let last_scan: Option<Nanos> =
            self.database.query_row("SELECT began FROM scan", [], |row| row.get(0)).optional()?;
        let (mut differing, mut moved_inodes) = (Vec::new(), HashSet::new());
        let mut query = self.database.prepare("SELECT path, inode, changed, mode, content FROM files")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let path = row.get_ref(0)?.as_blob()?;
            let version = Version { mode: row.get(3)?, content: row.get(4)? };
            let (known, found) = (Known { inode: row.get(1)?, changed: row.get(2)?, version }, present.remove(path));
            if found.is_none_or(|found| (found.inode, found.changed) != (known.inode, known.changed)) {
                moved_inodes.insert(known.inode);
                differing.push((scan::path_of(path.to_vec()), Some(known), found));
            }
        }
        differing.extend(present.into_iter().map(|(path, found)| (scan::path_of(path), None, Some(found))));
        differing.sort_by(|one, other| bytes(&one.0).cmp(bytes(&other.0)));

        let (folder, mut changes) = (FolderHandle::open(&self.watched.folder)?, Vec::new());
        for (path, known, found) in differing {
            let before = known.as_ref().map(|known| known.version);
            let after = self.update(&folder, &path, before, found.as_ref(), scan::nanos(began - COARSEST_TICK))?;
            let is_older = |time: Nanos| last_scan.is_none_or(|scan| time < scan);
            let (is_change, is_doubtful) = match (known, found) {
                // It is still there, and has only come to be ignored.
                (_, None) => (!folder.metadata(&path).is_ok_and(|it| !it.is_dir()), false),
                // It may have been ignored until now, and an undo must not delete it.
                (None, Some(found)) if !moved_inodes.contains(&found.inode) => {
                    (!is_older(found.changed), found.created.is_some_and(is_older))
                }
                (Some(known), Some(found)) if known.version.content.is_none() => {
                    (known.changed != found.changed, false)
                }
                _ => (before != after, false),
            };
            changes.extend(is_change.then_some(Change { path, before, after, is_doubtful }));
        }
        self.database.execute("DELETE FROM scan", [])?;
        self.database.execute("INSERT INTO scan VALUES (?1)", [scan::nanos(began - CLOCK_LAG)])?;
        Ok(changes)
    }

    /// Records how a file is now. A time after `reliable_until` has it read again at the next scan.
    fn update(
        &self,
        folder: &FolderHandle,
        path: &Path,
        before: Option<Version>,
        found: Option<&Found>,
        reliable_until: Nanos,
    ) -> Result<Option<Version>> {
        let Some(found) = found else {
            self.database.prepare_cached("DELETE FROM files WHERE path = ?1")?.execute([bytes(path)])?;
            return Ok(None);
        };
        let earlier = before.and_then(|version| version.content);
        let content = match (scan::read(folder, path, found), earlier) {
            (None, _) => None,
            (Some(now), Some(earlier)) if now == self.content(earlier)? => Some(earlier),
            (Some(now), _) => {
                Some(self.database.prepare_cached("INSERT INTO contents (bytes) VALUES (?1)")?.insert([now])?)
            }
        };
        let changed = if found.changed < reliable_until || content.is_none() { found.changed } else { 0 };
        let mut replace = self.database.prepare_cached("REPLACE INTO files VALUES (?1, ?2, ?3, ?4, ?5)")?;
        replace.execute(params![bytes(path), found.inode, changed, found.mode, content])?;
        Ok(Some(Version { mode: found.mode, content }))
    }

    /// A turn keeps the first state that it found a file in, and the last that it left.
    fn record(&self, turn: TurnId, mut change: Change) -> Result<()> {
        if let Some(earlier) = self.select_changes(turn, Some(&change.path))?.pop() {
            change.is_doubtful |= earlier.is_doubtful || earlier.after != change.before;
            change.before = earlier.before;
        }
        self.save(turn, &change)
    }

    pub(super) fn save(&self, turn: TurnId, Change { path, before, after, is_doubtful }: &Change) -> Result<()> {
        let (mode, content) =
            (|it: &Option<Version>| it.map(|it| it.mode), |it: &Option<Version>| it.and_then(|it| it.content));
        let values =
            params![turn, bytes(path), mode(before), content(before), mode(after), content(after), is_doubtful];
        self.database.prepare_cached("REPLACE INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?.execute(values)?;
        Ok(())
    }

    /// Leaves out the files that the turn has put back as they were.
    pub(super) fn changes(&self, turn: TurnId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for change in self.select_changes(turn, None)? {
            if !self.are_same(change.before, change.after)? {
                changes.push(change);
            }
        }
        Ok(changes)
    }

    fn select_changes(&self, turn: TurnId, only: Option<&Path>) -> Result<Vec<Change>> {
        let range = only.map_or((&[][..], &[u8::MAX; 8][..]), |path| (bytes(path), bytes(path)));
        let mut query =
            self.database.prepare_cached("SELECT * FROM changes WHERE turn = ?1 AND path BETWEEN ?2 AND ?3")?;
        let changes = query.query_map(params![turn, range.0, range.1], |row| {
            let version = |mode: &str, content: &str| -> rusqlite::Result<_> {
                let (mode, content): (Option<u32>, _) = (row.get(mode)?, row.get(content)?);
                Ok(mode.map(|mode| Version { mode, content }))
            };
            Ok(Change {
                path: scan::path_of(row.get("path")?),
                before: version("before_mode", "before_content")?,
                after: version("after_mode", "after_content")?,
                is_doubtful: row.get("is_doubtful")?,
            })
        })?;
        Ok(changes.collect::<Result<_, _>>()?)
    }

    /// A file that was too large to keep is never known to be the same.
    pub(super) fn are_same(&self, one: Option<Version>, other: Option<Version>) -> Result<bool> {
        Ok(match (one, other) {
            (None, None) => true,
            (Some(Version { mode, content: Some(one) }), Some(Version { mode: other_mode, content: Some(other) })) => {
                mode == other_mode && (one == other || self.content(one)? == self.content(other)?)
            }
            _ => false,
        })
    }

    pub(super) fn content(&self, id: ContentId) -> Result<Vec<u8>> {
        Ok(self
            .database
            .prepare_cached("SELECT bytes FROM contents WHERE id = ?1")?
            .query_row([id], |row| row.get(0))?)
    }

    /// As of the last scan.
    pub(super) fn version_of(&self, path: &Path) -> Result<Option<Version>> {
        let mut query = self.database.prepare_cached("SELECT mode, content FROM files WHERE path = ?1")?;
        Ok(query.query_row([bytes(path)], |row| Ok(Version { mode: row.get(0)?, content: row.get(1)? })).optional()?)
    }

    pub(super) fn beyond_undo(&self, turn: TurnId) -> Result<BTreeSet<String>> {
        let listed: String =
            self.database.query_row("SELECT beyond_undo FROM turns WHERE id = ?1", [turn], |row| row.get(0))?;
        Ok(serde_json::from_str(&listed)?)
    }

    /// Of the turns without changes, each conversation's last stays, to show that it uses this folder.
    fn prune(&self) -> Result<()> {
        self.database.execute(
            "DELETE FROM turns WHERE NOT is_working AND NOT EXISTS (SELECT 1 FROM changes WHERE turn = turns.id)
               AND id NOT IN (SELECT max(id) FROM turns GROUP BY conversation)",
            [],
        )?;
        let expired = self.database.execute(
            "DELETE FROM turns WHERE NOT is_working AND (began < ?1 OR id NOT IN
               (SELECT DISTINCT turn FROM changes ORDER BY turn DESC LIMIT ?2) AND id IN (SELECT turn FROM changes))",
            params![scan::nanos(SystemTime::now() - KEPT), TURNS_KEPT],
        )?;
        if expired > 0 { self.drop_unused_contents() } else { Ok(()) }
    }

    /// Returns whether no turn is left.
    pub(super) fn forget(self, conversation: ConversationId) -> Result<bool> {
        let transaction = self.database.unchecked_transaction()?;
        self.database.execute("DELETE FROM turns WHERE conversation = ?1", [conversation])?;
        if !self.database.prepare("SELECT 1 FROM turns")?.exists([])? {
            return Ok(true);
        }
        self.drop_unused_contents()?;
        Ok(transaction.commit().map(|()| false)?)
    }

    fn drop_unused_contents(&self) -> Result<()> {
        let used = "SELECT content FROM files WHERE content NOT NULL
            UNION ALL SELECT before_content FROM changes WHERE before_content NOT NULL
            UNION ALL SELECT after_content FROM changes WHERE after_content NOT NULL";
        Ok(self.database.execute(&format!("DELETE FROM contents WHERE id NOT IN ({used})"), []).map(drop)?)
    }
}

/// The turns that may have changed a file: those that named it, or else those that ran commands.
fn authors(working: &[Work], file: &Path) -> Vec<TurnId> {
    let among = |is_meant: &dyn Fn(&Work) -> bool| {
        Some(working.iter().filter(|work| is_meant(work)).map(|work| work.turn).collect::<Vec<_>>())
            .filter(|it| !it.is_empty())
    };
    among(&|work| !work.is_paused && work.edited.contains(file))
        .or_else(|| among(&|work| !work.is_paused && work.ran_commands))
        .or_else(|| among(&|work| work.edited.contains(file) || work.ran_commands))
        .unwrap_or_default()
}
