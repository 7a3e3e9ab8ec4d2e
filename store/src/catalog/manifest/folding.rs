//! Keeps the catalog small: of the commits of a past hour, one row stays, with the counts of all.

use rrsi_model::time::HOUR;
use std::time::Duration;

use rrsi_model::time::Time;

use super::Manifest;
use crate::Result;

/// Longer than any session that a rollout waits for.
const KEPT_APART: Duration = Duration::from_hours(7 * 24);
/// Commits wait meanwhile.
const AT_ONCE: i64 = 20_000;

const FOLDED_TO: &str = "folded_to";

impl Manifest<'_> {
    /// A commit that a decision saw ends a group, so the counts up to it stay what they were.
    pub(crate) fn fold_old_commits(&self) -> Result<bool> {
        let done = self.db.note(FOLDED_TO)?;
        let before = (Time::now() - KEPT_APART).floor(HOUR);
        let next = "SELECT committed_at FROM commits WHERE id > ? ORDER BY id LIMIT 1";
        if self.db.one(next, [done], |row| Ok(Time(row.get(0)?)))?.is_none_or(|oldest| oldest >= before) {
            return Ok(false);
        }
        let groups = "SELECT min(id), max(id), sum(accepted), sum(duplicates), sum(rejected) FROM (
                          SELECT *, sum(begins) OVER (ORDER BY id) AS run FROM (
                              SELECT *, lag(committed_at / ?4) OVER (ORDER BY id) IS NOT committed_at / ?4
                                        OR lag(id) OVER (ORDER BY id) IN (SELECT commit_id FROM pins) AS begins
                              FROM (SELECT * FROM commits WHERE id > ?1 ORDER BY id LIMIT ?3)))
                      GROUP BY run HAVING max(committed_at) < ?2 ORDER BY run";
        self.db.atomically(|| {
            let limits = [done, before.0, AT_ONCE, HOUR.as_micros() as i64];
            for group in self.db.rows(groups, limits, |row| Ok(<(i64, i64, i64, i64, i64)>::try_from(row)?))? {
                let (first, last, ..) = group;
                let sum = "UPDATE commits SET accepted = ?3, duplicates = ?4, rejected = ?5 WHERE id = ?2 AND id >= ?1";
                self.db.execute(sum, group)?;
                self.db.execute("DELETE FROM commits WHERE id >= ? AND id < ?", [first, last])?;
                self.db.set_note(FOLDED_TO, last)?;
            }
            Ok(true)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalog;
    use crate::folder::Folder;

    #[test]
    fn old_commits_become_one_for_each_hour_and_decision() {
        let scratch = tempfile::tempdir().unwrap();
        let catalog = Catalog::open(&Folder::new(scratch.path())).unwrap();
        let minutes = [0, 10, 20, 30, 60, 70].map(|minute| Time::from_seconds(60 * minute));
        for (id, time) in (1..).zip(minutes.into_iter().chain([Time::now(); 2])) {
            catalog.execute("INSERT INTO commits VALUES (?, ?, NULL, NULL, 0, 1, 2, 3)", [id, time.0]).unwrap();
        }
        catalog.execute("INSERT INTO pins VALUES (3, 0)", []).unwrap();
        assert_eq!([(); 2].map(|()| catalog.manifest().fold_old_commits().unwrap()), [true, false]);
        let rows =
            catalog.rows("SELECT id, accepted, rejected FROM commits", [], |row| Ok(<(i64, i64, i64)>::try_from(row)?));
        assert_eq!(rows.unwrap(), [(3, 3, 9), (4, 1, 3), (6, 2, 6), (7, 1, 3), (8, 1, 3)]);
    }
}
