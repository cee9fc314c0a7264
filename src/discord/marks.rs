//! For each guild, and for DMs: the message up to which everything has been dealt with. After a
//! gap, catch-up reads from there.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::domain::{GuildId, MessageId};
use crate::engine::Engine;

const SAVE_EVERY: Duration = Duration::from_secs(30);
/// Five seconds of ids. Messages from different channels need not arrive in the order of their ids.
const MARGIN: i64 = 5000 << 22;

/// A key of none stands for DMs.
#[derive(Default)]
pub struct Marks(Mutex<HashMap<Option<GuildId>, Mark>>);

#[derive(Default)]
struct Mark {
    gap: Gap,
    /// Until the latest gap has been read, the mark must not move past it.
    caught_up: bool,
    latest: MessageId,
    unfinished: BTreeSet<MessageId>,
    saved: MessageId,
}

/// Identifies one time that events were missed.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Gap(u64);

impl Marks {
    fn with<T>(&self, guild: Option<GuildId>, change: impl FnOnce(&mut Mark) -> T) -> T {
        change(self.0.lock().entry(guild).or_default())
    }

    pub fn begin_gap(&self, guild: Option<GuildId>) -> Gap {
        self.with(guild, |mark| {
            *mark = Mark {
                gap: Gap(mark.gap.0 + 1),
                ..Mark::default()
            };
            mark.gap
        })
    }

    pub fn is_latest_gap(&self, guild: Option<GuildId>, gap: Gap) -> bool {
        self.with(guild, |mark| mark.gap == gap)
    }

    pub fn close_gap(&self, guild: Option<GuildId>, gap: Gap) {
        self.with(guild, |mark| mark.caught_up |= mark.gap == gap);
    }

    /// The message holds the mark back until it is finished. One that never is, is caught up on
    /// after the next start.
    pub fn begin_message(&self, guild: Option<GuildId>, message: MessageId) {
        self.with(guild, |mark| mark.unfinished.insert(message));
    }

    pub fn finish_message(&self, guild: Option<GuildId>, message: MessageId) {
        self.with(guild, |mark| {
            mark.latest = mark.latest.max(message);
            mark.unfinished.remove(&message);
        });
    }

    /// The marks that have moved since this was last called.
    fn advance(&self) -> Vec<(Option<GuildId>, MessageId)> {
        let mut moved = Vec::new();
        for (guild, mark) in self.0.lock().iter_mut() {
            let reached = MessageId(mark.unfinished.first().unwrap_or(&mark.latest).0 - MARGIN);
            if mark.caught_up && reached > mark.saved {
                mark.saved = reached;
                moved.push((*guild, reached));
            }
        }
        moved
    }

    pub async fn save(&self, engine: &Engine) {
        for (guild, reached) in self.advance() {
            if let Err(error) = engine.ledger().set_seen_until(guild, reached).await {
                tracing::warn!("{error}");
            }
        }
    }

    pub async fn keep_saving(self: Arc<Self>, engine: Arc<Engine>) {
        loop {
            tokio::time::sleep(SAVE_EVERY).await;
            self.save(&engine).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_moves_only_past_what_is_finished_and_never_past_an_open_gap() {
        let marks = Marks::default();
        let message = |number| MessageId(MARGIN + number);
        let old_gap = marks.begin_gap(None);
        let gap = marks.begin_gap(None);
        marks.begin_message(None, message(5));
        marks.finish_message(None, message(9));
        marks.close_gap(None, old_gap);
        assert_eq!(marks.advance(), []);
        marks.close_gap(None, gap);
        assert_eq!(marks.advance(), [(None, MessageId(5))]);
        marks.finish_message(None, message(5));
        assert_eq!(marks.advance(), [(None, MessageId(9))]);
    }
}
