//! A conversation's past: its persona, its summary, its turns, and searching them.

use sqlx::{query, query_as, query_scalar};

use super::turns::decode_or_skip;
use super::{Result, Store};
use crate::domain::{Id, Turn};

#[derive(Clone, Debug, Default)]
pub struct History {
    pub conversation: Id,
    /// The store's revision when this was read.
    pub revision: u64,
    pub persona: Option<String>,
    pub summary: Option<String>,
    /// Turns were summarised, but the summary went with one of them.
    pub summary_lost: bool,
    /// Turns up to this position have stubs for their big results.
    pub stubbed_to: i64,
    /// The turns after the summary, oldest first, each with its position.
    pub turns: Vec<(i64, Turn)>,
    reset_at: i64,
    summarized_to: i64,
}

pub struct Recalled {
    pub turn: Turn,
    /// The question and the answer around the words that matched.
    pub excerpt: String,
}

impl Store {
    /// With the newest `most` turns at most.
    pub async fn history(&self, conversation: Id, most: usize) -> Result<History> {
        let revision = self.revision();
        let select = query_as(
            "SELECT persona, summary, reset_at, stubbed_to, summarized_to FROM conversations WHERE id = ?",
        );
        let row = select
            .bind(conversation.0)
            .fetch_optional(&mut *self.db().await?)
            .await?;
        let (persona, summary, reset_at, stubbed_to, summarized_to): (
            _,
            Option<String>,
            i64,
            _,
            i64,
        ) = row.unwrap_or_default();
        // A summary from before a reset stays stored, for Undo.
        let summarized = summarized_to > reset_at;
        Ok(History {
            conversation,
            revision,
            persona,
            summary_lost: summarized && summary.is_none(),
            summary: summary.filter(|_| summarized),
            stubbed_to,
            turns: self
                .turns_between(conversation, summarized_to.max(reset_at), i64::MAX, most)
                .await?,
            reset_at,
            summarized_to,
        })
    }

    /// The newest `most` of the turns that the summary stands for.
    pub async fn summarized_turns(
        &self,
        history: &History,
        most: usize,
    ) -> Result<Vec<(i64, Turn)>> {
        self.turns_between(
            history.conversation,
            history.reset_at,
            history.summarized_to,
            most,
        )
        .await
    }

    async fn turns_between(
        &self,
        conversation: Id,
        after: i64,
        until: i64,
        most: usize,
    ) -> Result<Vec<(i64, Turn)>> {
        let select = query_as(
            "SELECT position, id, CAST(record AS BLOB) FROM turns
             WHERE conversation = ? AND position > ? AND position <= ? ORDER BY position DESC LIMIT ?",
        );
        let select = select
            .bind(conversation.0)
            .bind(after)
            .bind(until)
            .bind(most as i64);
        let rows: Vec<(i64, i64, Vec<u8>)> = select.fetch_all(&mut *self.db().await?).await?;
        Ok(rows
            .iter()
            .rev()
            .filter_map(|(position, id, record)| Some((*position, decode_or_skip(*id, record)?)))
            .collect())
    }

    pub async fn last_used_conversation(&self) -> Result<Option<Id>> {
        let select = query_scalar("SELECT conversation FROM turns ORDER BY id DESC LIMIT 1");
        Ok(select.fetch_optional(&mut *self.db().await?).await?.map(Id))
    }

    pub async fn stub_to(&self, conversation: Id, position: i64) -> Result<()> {
        let upsert = query(
            "INSERT INTO conversations (id, stubbed_to) VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET stubbed_to = max(stubbed_to, ?2)",
        );
        upsert
            .bind(conversation.0)
            .bind(position)
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }

    /// Puts `summary`, written from the turns up to `saw`, in place of those up to `covers`.
    /// False if the past has changed since `history` was read, for the summary might then hold what was erased.
    pub async fn summarize(
        &self,
        history: &History,
        summary: &str,
        covers: i64,
        saw: i64,
    ) -> Result<bool> {
        let mut db = self.db().await?;
        if self.revision() != history.revision {
            return Ok(false);
        }
        let upsert = query(
            "INSERT INTO conversations (id, summary, summarized_to, summary_saw, stubbed_to) VALUES (?1, ?2, ?3, ?4, ?4)
             ON CONFLICT DO UPDATE SET summary = ?2, summarized_to = max(summarized_to, ?3),
                 summary_saw = max(summary_saw, ?4), stubbed_to = max(stubbed_to, ?4)",
        );
        upsert
            .bind(history.conversation.0)
            .bind(summary)
            .bind(covers)
            .bind(saw)
            .execute(&mut *db)
            .await?;
        self.revise();
        Ok(true)
    }

    pub async fn set_persona(&self, conversation: Id, persona: Option<&str>) -> Result<()> {
        let upsert = query(
            "INSERT INTO conversations (id, persona) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET persona = ?2",
        );
        upsert
            .bind(conversation.0)
            .bind(persona)
            .execute(&mut *self.db().await?)
            .await?;
        self.revise();
        Ok(())
    }

    /// Hides the past from the model. Returns the mark that undoes it, or none if there was nothing to hide.
    pub async fn reset(&self, conversation: Id) -> Result<Option<i64>> {
        let upsert = query_scalar(
            "INSERT INTO conversations (id, reset_at)
             SELECT ?1, max(coalesce((SELECT max(position) FROM turns WHERE conversation = ?1), 0),
                            coalesce((SELECT summarized_to FROM conversations WHERE id = ?1), 0)) AS mark WHERE mark > 0
             ON CONFLICT DO UPDATE SET reset_before = reset_at, reset_at = excluded.reset_at WHERE excluded.reset_at > reset_at
             RETURNING reset_at",
        );
        let mark = upsert
            .bind(conversation.0)
            .fetch_all(&mut *self.db().await?)
            .await?
            .pop();
        self.revise();
        Ok(mark)
    }

    /// False if that reset is no longer the latest.
    pub async fn undo_reset(&self, conversation: Id, mark: i64) -> Result<bool> {
        // A summary written since knows nothing of what comes back, so it is to be written again.
        let update = query(
            "UPDATE conversations SET reset_at = reset_before, summary = iif(summarized_to > reset_at, NULL, summary)
             WHERE id = ? AND reset_at = ? AND reset_before < reset_at",
        );
        let undone = update
            .bind(conversation.0)
            .bind(mark)
            .execute(&mut *self.db().await?)
            .await?
            .rows_affected()
            > 0;
        self.revise();
        Ok(undone)
    }

    /// Whether `turn` is part of `conversation` since its last reset.
    pub async fn is_in_reach(&self, conversation: Id, turn: Id) -> Result<bool> {
        let select = query_scalar(
            "SELECT EXISTS (SELECT 1 FROM turns WHERE id = ?2 AND conversation = ?1 AND (position IS NULL
                 OR position > coalesce((SELECT reset_at FROM conversations WHERE id = ?1), 0)))",
        );
        Ok(select
            .bind(conversation.0)
            .bind(turn.0)
            .fetch_one(&mut *self.db().await?)
            .await?)
    }

    /// The turns since the last reset that best match the words of `wanted`.
    pub async fn recall(&self, conversation: Id, wanted: &str, most: u32) -> Result<Vec<Recalled>> {
        let words: Vec<_> = wanted
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .take(24)
            .collect();
        if words.is_empty() {
            return Ok(Vec::new());
        }
        // Quoted, each word is a word, whatever it means to FTS5.
        let any_word = words
            .iter()
            .map(|word| format!("\"{word}\""))
            .collect::<Vec<_>>()
            .join(" OR ");
        let matching = query_as(
            "SELECT id, CAST(record AS BLOB), snippet(search, 0, '', '', '…', 64)
             FROM search JOIN turns ON id = search.rowid
             WHERE search MATCH ?2 AND conversation = ?1
               AND position > coalesce((SELECT reset_at FROM conversations WHERE id = ?1), 0)
             ORDER BY rank LIMIT ?3",
        );
        let mut db = self.db().await?;
        let mut rows: Vec<(i64, Vec<u8>, String)> = matching
            .bind(conversation.0)
            .bind(any_word)
            .bind(most)
            .fetch_all(&mut *db)
            .await?;
        if rows.is_empty() && !wanted.is_ascii() {
            // Chinese, Japanese and Thai put no spaces between words, so the index cannot see into their sentences.
            let containing = query_as(
                "SELECT id, CAST(record AS BLOB), substr(words, max(1, instr(words, ?2) - 100), 300) FROM turns
                 WHERE conversation = ?1 AND instr(words, ?2)
                   AND position > coalesce((SELECT reset_at FROM conversations WHERE id = ?1), 0)
                 ORDER BY position DESC LIMIT ?3",
            );
            rows = containing
                .bind(conversation.0)
                .bind(words[0])
                .bind(most)
                .fetch_all(&mut *db)
                .await?;
        }
        Ok(rows
            .into_iter()
            .filter_map(|(id, record, excerpt)| {
                Some(Recalled {
                    turn: decode_or_skip(id, &record)?,
                    excerpt,
                })
            })
            .collect())
    }
}
