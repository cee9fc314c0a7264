//! Changes to what was asked: retries, edits, resets and erasure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{NotAsked, Running, Turns};
use crate::domain::{Activity, CallState, Id, Origin, Person, Question, Turn};
use crate::store::{self, Erase};

impl Turns {
    /// Answers an ended turn again. None if it is running, or gone.
    pub async fn retry(
        self: &Arc<Self>,
        id: Id,
        asker: Person,
        origin: Origin,
    ) -> Result<Option<Arc<Running>>, NotAsked> {
        self.let_ending_land(id).await;
        let _intake = self.intake.lock().await;
        let stored = if self.running(id).is_none() {
            self.agent.store.turn(id).await?
        } else {
            None
        };
        let Some(turn) = stored else { return Ok(None) };
        self.has_room_for(turn.asker.id)?;
        self.answer_again(Turn {
            asker,
            origin,
            ..turn
        })
        .await
        .map(Some)
    }

    /// An ending is shown a moment before it is stored.
    async fn let_ending_land(&self, id: Id) {
        if let Some(running) = self
            .running(id)
            .filter(|running| running.live.turn().ending.is_some())
        {
            running.finished().await;
        }
    }

    async fn answer_again(self: &Arc<Self>, mut turn: Turn) -> Result<Arc<Running>, NotAsked> {
        turn.reopen();
        self.agent.store.reopen(&turn).await?;
        Ok(self.launch(turn, None))
    }

    /// Puts another question in a turn's place. The latest in a conversation is answered afresh, unless it may have
    /// changed something or `asker`, as they stand now, is none because they may no longer ask.
    pub async fn edit(
        self: &Arc<Self>,
        id: Id,
        question: Question,
        asker: Option<Person>,
    ) -> Result<Option<Arc<Running>>, NotAsked> {
        self.let_ending_land(id).await;
        let _intake = self.intake.lock().await;
        let store = &self.agent.store;
        if let Some(running) = self
            .running(id)
            .filter(|running| running.live.turn().ending.is_none())
        {
            let blobs = running
                .live
                .update(|turn| self.put_question(turn, question));
            let waiting = running.live.turn().waiting_call().map(|call| call.number);
            if let Some(number) = waiting {
                running
                    .live
                    .decide(number, CallState::Denied("the question was edited".into()));
            }
            running
                .edited
                .store(true, std::sync::atomic::Ordering::Relaxed);
            // One that has not begun keeps its place in line.
            let is_stale =
                |turn: &Turn| !(turn.activity == Activity::Following && turn.steps.is_empty());
            if asker.is_none() {
                running.stop();
            } else if is_stale(&running.live.turn())
                && !running.live.turn().may_have_changed_something()
            {
                running.restart.notify_one();
            }
            store.keep_blobs(id, &blobs).await?;
            running.live.save().await?;
            store.scrub().await?;
            return Ok(None);
        }
        self.let_ending_land(id).await;
        let Some(mut turn) = store.turn(id).await? else {
            return Ok(None);
        };
        let blobs = self.put_question(&mut turn, question);
        store.amend(&turn, &blobs).await?;
        let afresh = !turn.may_have_changed_something()
            && self.has_room_for(turn.asker.id).is_ok()
            && store.is_latest(&turn).await?;
        let running = match asker.filter(|_| afresh) {
            Some(asker) => Some(self.answer_again(Turn { asker, ..turn }).await?),
            None => {
                self.agent.past_changed(turn.conversation());
                None
            }
        };
        Ok(running)
    }

    /// Returns the mark that undoes it, or none if there was nothing to forget.
    pub async fn reset(&self, conversation: Id) -> store::Result<Option<i64>> {
        let is_waiting =
            |turn: &Turn| turn.conversation() == conversation && turn.waits_for_person();
        for running in self.all_running() {
            if is_waiting(&running.live.turn()) {
                running.stop();
                running.finished().await;
            }
        }
        self.agent.store.reset(conversation).await
    }

    pub async fn undo_reset(&self, conversation: Id, mark: i64) -> store::Result<bool> {
        let undone = self.agent.store.undo_reset(conversation, mark).await?;
        self.agent.past_changed(conversation);
        Ok(undone)
    }

    /// Returns how many turns went.
    pub async fn erase(&self, what: Erase) -> store::Result<usize> {
        {
            let _intake = self.intake.lock().await;
            let mut doomed = self.all_running();
            doomed.retain(|running| what.covers(&running.live.turn()));
            doomed.iter().for_each(|running| running.erase());
            futures::future::join_all(doomed.iter().map(|running| running.finished())).await;
        }
        let erased = self.agent.store.erase(what).await?;
        erased
            .iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|conversation| self.agent.past_changed(*conversation));
        Ok(erased.len())
    }
}
