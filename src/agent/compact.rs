//! Folds old turns into a rolling summary, in big steps, from a request that extends the cached prompt.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::fit::{Past, RECENT, most_turns};
use super::{Agent, Failure, Frame, render, repair};
use crate::config::secrets;
use crate::domain::{Id, Turn};
use crate::models::{Error, Priority, Ticket, Wanted};

/// In percent of the context: when a summary is written in a quiet moment.
const DUE: usize = 70;
/// A summary that frees less is not worth the rereading that follows it.
const WORTH: usize = 10;
/// How often a summary makes way for a person, before it is finished regardless.
const YIELDS: usize = 2;
/// Room for the words that ask for it.
const REQUEST_TOKENS: usize = 120;

#[derive(Default)]
pub(super) struct Compactor {
    queue: Mutex<VecDeque<Id>>,
    added: Notify,
}

pub(super) enum Attempt {
    Done,
    Interrupted,
}

impl Agent {
    pub fn turn_ended(&self, turn: &Turn) {
        let tokens = turn.timing.prompt_tokens + turn.timing.written_tokens;
        let context = self
            .models
            .pool()
            .known_profile()
            .map_or(usize::MAX, |profile| profile.context);
        // Not every server reports its counts.
        if tokens >= context / 2 || tokens == 0 {
            self.look_at(turn.conversation());
        }
        self.warmer.wake();
    }

    /// After an erasure, an edit, or another persona.
    pub fn past_changed(&self, conversation: Id) {
        self.look_at(conversation);
        self.warmer.wish(conversation);
    }

    fn look_at(&self, conversation: Id) {
        let mut queue = self.compactor.queue.lock();
        if !queue.contains(&conversation) {
            queue.push_back(conversation);
            self.compactor.added.notify_one();
        }
    }

    pub(super) async fn keep_compact(&self) {
        loop {
            let next = self.compactor.queue.lock().pop_front();
            let Some(conversation) = next else {
                self.compactor.added.notified().await;
                continue;
            };
            for attempt in 0..=YIELDS {
                self.idle().await;
                if let Attempt::Done = self
                    .try_summary(conversation, Priority::Summary, attempt < YIELDS)
                    .await
                {
                    break;
                }
            }
        }
    }

    /// Whether turns are about to give way unsummarised, so that a question has to wait for the summary.
    pub(super) fn is_overdue(&self, frame: &Frame, past: &Past) -> bool {
        self.fills(frame, past, frame.budget() * 97 / 100)
    }

    fn fills(&self, frame: &Frame, past: &Past, tokens: usize) -> bool {
        let estimator = self.models.pool().estimator();
        past.tokens(frame, &estimator) >= tokens
            && past.old_tokens(&estimator) * 100 >= frame.context() * WORTH
    }

    /// A failure costs no answer: old turns give way, and the next turn's end brings another try.
    pub(super) async fn try_summary(
        &self,
        conversation: Id,
        priority: Priority,
        yields: bool,
    ) -> Attempt {
        self.summarize(conversation, priority, yields)
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(
                    conversation = conversation.0,
                    "no summary was written: {error}"
                );
                Attempt::Done
            })
    }

    /// If a summary is due: the past to write it from, the last position that it will stand for, and the last shown.
    async fn to_summarize(
        &self,
        frame: &Frame,
        conversation: Id,
        budget: usize,
    ) -> Result<Option<(Past, i64, i64)>, Failure> {
        let mut past = self.past(frame, conversation).await?;
        let mut covers = past
            .history
            .turns
            .iter()
            .rev()
            .nth(RECENT)
            .map(|(position, _)| *position);
        if past.history.summary_lost {
            // Written afresh from as many of the latest turns as fit. `recall` still finds the others.
            let mut history = past.history;
            let earlier = self
                .store
                .summarized_turns(&history, most_turns(frame))
                .await?;
            covers = covers.or(earlier.last().map(|(position, _)| *position));
            history.turns.splice(..0, earlier);
            past = Past::new(frame, history);
        } else if self.fills(frame, &past, frame.context() * DUE / 100) {
            past.keep_oldest(
                frame,
                &self.models.pool().estimator(),
                budget - REQUEST_TOKENS,
            );
        } else {
            return Ok(None);
        }
        let saw = past.history.turns.last().map(|(position, _)| *position);
        Ok(covers
            .zip(saw)
            .map(|(covers, saw)| (past, covers.min(saw), saw)))
    }

    async fn summarize(
        &self,
        conversation: Id,
        priority: Priority,
        yields: bool,
    ) -> Result<Attempt, Failure> {
        let (pool, limits) = (self.models.pool(), self.settings.get().limits.clone());
        let Some(profile) = pool.known_profile() else {
            return Ok(Attempt::Done);
        };
        let frame = self.frame(profile);
        let longest = (frame.context() / 12).min(1000);
        let budget = frame.context() - longest;
        let Some((past, covers, saw)) = self.to_summarize(&frame, conversation, budget).await?
        else {
            return Ok(Attempt::Done);
        };
        let request = render::notice(&format!(
            "Summarise this conversation so far, your earlier notes included, in at most {} words. Keep names, facts, \
             numbers, decisions and open questions, and who said them. Call no tools, and write only the summary.",
            longest / 2
        ));
        let choice = past.followed_by(&frame, &pool.estimator(), budget, vec![request]);
        let ticket = Ticket {
            priority,
            prompts: choice.fingerprints(),
            host: None,
        };
        let lease = pool.lease(ticket, limits.model_outage.0, |_| {}).await?;
        if self.store.revision() != past.history.revision {
            return Ok(Attempt::Interrupted);
        }
        let prompt = self.choose(choice, &lease).await?;
        let writing = async {
            // Reading cannot be interrupted, so what is not cached is read a little at a time.
            while yields
                && frame.profile.worth_warming
                && self
                    .read_ahead(&lease, &prompt, lease.reading_speed() as usize)
                    .await?
            {}
            lease
                .chat(
                    &prompt,
                    Wanted::AtMost(longest),
                    limits.silent_model.0,
                    &mut |_| {},
                )
                .await
        };
        let reply = tokio::select! {
            reply = writing => reply?,
            () = lease.wanted(), if yields => return Ok(Attempt::Interrupted),
        };
        let read = repair::read(&reply, &|name| super::calls::is_tool(&frame, name));
        if read.text.is_empty() || !read.calls.is_empty() {
            return Err(Error::Passing("the model wrote none".into()).into());
        }
        if !self
            .store
            .summarize(&past.history, &secrets::redact(&read.text), covers, saw)
            .await?
        {
            return Ok(Attempt::Interrupted);
        }
        tracing::info!(conversation = conversation.0, "summarised the older turns");
        self.past_changed(conversation);
        Ok(Attempt::Done)
    }
}
