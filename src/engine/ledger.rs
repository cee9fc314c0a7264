//! A front end's notes on what it has taken in and what it has shown. They outlast a restart, which
//! is what keeps a question from being answered twice or not at all.

use super::Result;
use crate::domain::{ChannelId, GuildId, MessageId, SourceId, TurnId};
use crate::store::{Fact, Store};

pub struct Ledger<'a>(&'a Store);

impl<'a> Ledger<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self(store)
    }

    /// In Unix milliseconds. Nothing asked before this is owed an answer.
    pub async fn created_at(&self) -> Result<Option<i64>> {
        Ok(self.0.fact(Fact::Created).await?)
    }

    /// Whether it has a turn, had one that was erased, or was dismissed.
    pub async fn has_seen(&self, source: SourceId) -> Result<bool> {
        Ok(self.0.has_seen(source).await?)
    }

    pub async fn has_turn(&self, source: SourceId) -> Result<bool> {
        Ok(self.0.turn_asked_by(source).await?.is_some())
    }

    /// Notes that it will not be answered.
    pub async fn dismiss(&self, source: SourceId) -> Result<()> {
        Ok(self.0.dismiss(source).await?)
    }

    pub async fn undismiss(&self, source: SourceId) -> Result<()> {
        Ok(self.0.undismiss(source).await?)
    }

    /// The message up to which everything in a guild, or for none in DMs, has been dealt with.
    pub async fn seen_until(&self, guild: Option<GuildId>) -> Result<Option<MessageId>> {
        Ok(self.0.fact(Fact::SeenUntil(guild)).await?)
    }

    pub async fn set_seen_until(&self, guild: Option<GuildId>, message: MessageId) -> Result<()> {
        Ok(self.0.set_fact(Fact::SeenUntil(guild), &message).await?)
    }

    /// DM channels that have been used. Discord does not list them.
    pub async fn direct_channels(&self) -> Result<Vec<ChannelId>> {
        Ok(self.0.direct_channels().await?)
    }

    /// The messages that show a turn, in order.
    pub async fn replies(&self, turn: TurnId) -> Result<Vec<MessageId>> {
        Ok(self.0.replies(turn).await?)
    }

    pub async fn add_reply(&self, turn: TurnId, part: usize, message: MessageId) -> Result<()> {
        Ok(self.0.add_reply(turn, part, message).await?)
    }

    pub async fn remove_reply(&self, message: MessageId) -> Result<()> {
        Ok(self.0.remove_reply(message).await?)
    }

    /// Until this is noted, an ended turn is announced again after each start.
    pub async fn mark_shown(&self, turn: TurnId) -> Result<()> {
        Ok(self.0.mark_shown(turn).await?)
    }
}
