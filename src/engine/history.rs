//! What people can do with what is stored: look at it, reset it, export it and erase it.

use std::sync::Arc;

use super::command::require;
use super::services::Services;
use super::turns::Turns;
use super::{Command, Error, Result, report};
use crate::config::secrets;
use crate::domain::access::Action;
use crate::domain::{
    Actor, Call, ConversationId, Erase, MessageId, Position, SourceId, Turn, TurnId, UserId,
};
use crate::text;

/// What one page of an export holds at most.
const EXPORT_TURNS: usize = 2000;
const EXPORT_BYTES: usize = 6 << 20;

pub struct Histories<'a> {
    services: &'a Services,
    turns: &'a Turns,
}

pub struct CallDetails {
    pub call: Call,
    /// The start of its whole result, or why it has none.
    pub result: String,
    /// Of the whole result, in bytes.
    pub length: usize,
}

pub struct ExportPage {
    /// One JSON object for each turn, oldest first.
    pub entries: Vec<String>,
    /// If there is more, it comes after this turn.
    pub continues_after: Option<TurnId>,
}

pub enum Persona {
    Own(String),
    /// A thread has that of its channel.
    Inherited(String),
}

impl<'a> Histories<'a> {
    pub(super) fn new(services: &'a Services, turns: &'a Turns) -> Self {
        Self { services, turns }
    }

    /// A turn in the actor's channel, if they asked it or are an admin.
    pub async fn turn_for(&self, by: &Actor, id: TurnId) -> Result<Arc<Turn>> {
        let turn = self.turns.get(id).await?;
        let turn = turn
            .filter(|turn| turn.place.channel == by.place.channel)
            .ok_or(Error::NotStored)?;
        self.require(
            by,
            Action::Manage {
                asker: turn.asker.id,
            },
        )?;
        Ok(turn)
    }

    /// The turn and its calls, with at most `most_bytes` of all their results together.
    pub async fn details(
        &self,
        by: &Actor,
        id: TurnId,
        most_bytes: usize,
    ) -> Result<(Arc<Turn>, Vec<CallDetails>)> {
        let turn = self.turn_for(by, id).await?;
        let share = most_bytes / turn.calls().count().max(1);
        let mut details = Vec::new();
        for call in turn.calls() {
            let whole = match call.outcome() {
                Some(outcome) => self.services.store.whole_text(id, &outcome.result).await?,
                None => report::status(call).note,
            };
            details.push(CallDetails {
                call: call.clone(),
                result: text::start(&whole, share).into(),
                length: whole.len(),
            });
        }
        Ok((turn, details))
    }

    pub async fn turn_asked_by(&self, source: SourceId) -> Result<Option<Arc<Turn>>> {
        match self.services.store.turn_asked_by(source).await? {
            Some(id) => self.turns.get(id).await,
            None => Ok(None),
        }
    }

    /// Whether this message shows the latest answer in its conversation.
    pub async fn shows_latest_turn(&self, message: MessageId) -> Result<bool> {
        let store = &self.services.store;
        if let Some(id) = store.turn_shown_by(message).await?
            && let Some(turn) = self.turns.get(id).await?
        {
            return Ok(store.is_latest(&turn).await?);
        }
        Ok(false)
    }

    /// Hides the past from the model. Returns the mark that undoes it, or none if there was nothing
    /// to hide.
    pub async fn reset(&self, conversation: ConversationId) -> Result<Option<Position>> {
        // A turn that waits for a person would otherwise join the new history much later.
        for live in self.turns.open() {
            if live.turn.conversation() == conversation
                && live.awaits_person()
                && let Some(watch) = self.turns.watch(live.turn.id)
            {
                self.turns.command(watch.id, Command::Abandon).await.ok();
                watch.closed().await;
            }
        }
        Ok(self.services.store.reset(conversation).await?)
    }

    /// False if that reset is no longer the latest.
    pub async fn undo_reset(&self, conversation: ConversationId, mark: Position) -> Result<bool> {
        let undone = self.services.store.undo_reset(conversation, mark).await?;
        self.services.summarizer.history_changed(conversation);
        Ok(undone)
    }

    /// Returns how many turns went.
    pub async fn erase(&self, what: Erase) -> Result<usize> {
        self.turns.erase(what).await
    }

    /// Erases the turn that this message asked or shows, if there is one.
    pub async fn erase_message(&self, message: MessageId) -> Result<()> {
        let store = &self.services.store;
        let asked = store.turn_asked_by(message.into()).await?;
        if let Some(turn) = asked.or(store.turn_shown_by(message).await?) {
            self.erase(Erase::Turn(turn)).await?;
        }
        Ok(())
    }

    /// One person's turns after `after`. None if there are none.
    pub async fn export(&self, person: UserId, after: TurnId) -> Result<Option<ExportPage>> {
        let turns = self
            .services
            .store
            .turns_of(person, after, EXPORT_TURNS as u32 + 1)
            .await?;
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut last_taken = None;
        for (taken, (id, turn)) in turns.iter().enumerate() {
            let entry = turn.as_ref().map(|turn| report::json(turn).to_string());
            bytes += entry.as_ref().map_or(0, String::len);
            if taken == EXPORT_TURNS || (bytes > EXPORT_BYTES && taken > 0) {
                return Ok(Some(ExportPage {
                    entries,
                    continues_after: last_taken,
                }));
            }
            entries.extend(entry);
            last_taken = Some(*id);
        }
        Ok(last_taken.map(|_| ExportPage {
            entries,
            continues_after: None,
        }))
    }

    /// Of the actor's channel.
    pub async fn persona(&self, by: &Actor) -> Result<Option<Persona>> {
        self.require(by, Action::Administer)?;
        let store = &self.services.store;
        if let Some(own) = store.persona(by.place.channel.into()).await? {
            return Ok(Some(Persona::Own(own)));
        }
        match by.place.parent {
            Some(parent) => Ok(store.persona(parent.into()).await?.map(Persona::Inherited)),
            None => Ok(None),
        }
    }

    /// Empty text clears it.
    pub async fn set_persona(&self, by: &Actor, text: &str) -> Result<()> {
        self.require(by, Action::Administer)?;
        let conversation = by.place.channel.into();
        let text = secrets::redact(text);
        let persona = (!text.is_empty()).then_some(&*text);
        self.services
            .store
            .set_persona(conversation, persona)
            .await?;
        self.services.summarizer.history_changed(conversation);
        Ok(())
    }

    fn require(&self, by: &Actor, action: Action) -> Result<()> {
        require(&self.services.settings.get().access, &by.person, action)
    }
}
