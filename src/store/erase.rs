//! Erasing turns from the history, the summaries, the search index and the database's bytes.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query, query_as, query_scalar, raw_sql};

use super::open::BUSY_TIMEOUT;
use super::{Result, Store};
use crate::domain::{ConversationId, Erase, TurnId};

/// Deleted at a time, so that a big erasure holds nobody up.
const BATCH: u32 = 100;

/// A condition on turns, one on schedules, and their parameter.
fn conditions(what: Erase) -> (&'static str, Option<&'static str>, i64) {
    match what {
        Erase::Turn(id) => ("id = ?1", None, id.0),
        Erase::Person(id) => ("asker = ?1", Some("asker = ?1"), id.0),
        Erase::Channel(id) => {
            let turns = "conversation = ?1 OR parent = ?1 OR (conversation < 0 AND channel = ?1)";
            (turns, Some("channel = ?1 OR parent = ?1"), id.0)
        }
        Erase::Guild(id) => ("guild = ?1", Some("guild = ?1"), id.0),
        Erase::Before(time) => ("asked_at < ?1 AND NOT pending", None, time.as_second()),
    }
}

impl Store {
    /// Returns the turns that went. Triggers see to the index and the summaries.
    pub async fn erase(&self, what: Erase) -> Result<Vec<(TurnId, ConversationId)>> {
        let (turns, schedules, parameter) = conditions(what);
        let mut erased = Vec::new();
        loop {
            let delete = format!(
                "DELETE FROM turns WHERE id IN (SELECT id FROM turns WHERE {turns} LIMIT ?2)
                 RETURNING id, conversation"
            );
            let mut db = self.db().await?;
            let batch: Vec<(i64, i64)> = query_as(AssertSqlSafe(delete))
                .bind(parameter)
                .bind(BATCH)
                .fetch_all(&mut *db)
                .await?;
            if batch.is_empty() {
                break;
            }
            for (turn, conversation) in batch {
                self.invalidate(ConversationId(conversation));
                erased.push((TurnId(turn), ConversationId(conversation)));
            }
        }
        if let Some(condition) = schedules {
            let delete = AssertSqlSafe(format!("DELETE FROM schedules WHERE {condition}"));
            query(delete)
                .bind(parameter)
                .execute(&mut *self.db().await?)
                .await?;
        }
        if let Erase::Channel(id) = what {
            query("DELETE FROM conversations WHERE id = ?")
                .bind(id.0)
                .execute(&mut *self.db().await?)
                .await?;
        }
        if !erased.is_empty() || matches!(what, Erase::Person(_)) {
            self.scrub().await?;
        }
        Ok(erased)
    }

    /// Empties the write-ahead log, which still holds the old pages.
    pub async fn scrub(&self) -> Result<()> {
        let mut db = self.db().await?;
        // A backup can read for minutes, and every question would wait behind this connection.
        raw_sql("PRAGMA busy_timeout = 50")
            .execute(&mut *db)
            .await?;
        let is_being_read = query_scalar("PRAGMA wal_checkpoint(TRUNCATE)")
            .fetch_one(&mut *db)
            .await;
        let restore = format!("PRAGMA busy_timeout = {}", BUSY_TIMEOUT.as_millis());
        raw_sql(AssertSqlSafe(restore)).execute(&mut *db).await?;
        self.0.unscrubbed.store(is_being_read?, Ordering::Relaxed);
        Ok(())
    }

    /// Tries again, if a reader such as a backup was in the way.
    pub async fn finish_scrubbing(&self) -> Result<()> {
        if self.0.unscrubbed.load(Ordering::Relaxed) {
            self.scrub().await
        } else {
            Ok(())
        }
    }

    /// Drops the ids of messages that catch-up can no longer reach.
    pub async fn prune_dismissed(&self, before: Timestamp) -> Result<()> {
        query("DELETE FROM dismissed WHERE at < ?")
            .bind(before.as_second())
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }
}
