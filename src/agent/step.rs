//! One step: build the prompt, wait for the model, read its reply, and try again when that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fit::{Choice, Fit, Past};
use super::render::{self, Nudge};
use super::repair::{self, Read};
use super::{Agent, Carried, Failure, Frame, Live, calls};
use crate::config::secrets;
use crate::domain::{Activity, Ending, Step, Turn};
use crate::models::{Error, Lease, Pool, Priority, Prompt, Reply, Ticket, Usage, Wait, Wanted};
use crate::text;
use crate::tools::builtin;

/// Steps that a model gets once it has been told to answer.
const LAST_CHANCES: usize = 2;
const NO_ANSWER: &str =
    "The model kept calling tools and gave no answer. Retry, or ask in smaller steps.";

/// How one try at a step went wrong.
enum Miss {
    /// The model was asked, and may do better next time.
    Reply(Error),
    Other(Failure),
}

impl<T: Into<Failure>> From<T> for Miss {
    fn from(failure: T) -> Self {
        Self::Other(failure.into())
    }
}

impl Agent {
    /// Adds a step to the turn. Returns its ending, if the step made no calls.
    pub(super) async fn step(
        &self,
        live: &Live,
        carried: &mut Carried,
    ) -> Result<Option<Ending>, Failure> {
        let config = self.settings.get();
        let refused = calls::steps_since_told_to_answer(&live.turn(), config.model.max_steps);
        if refused >= Some(LAST_CHANCES) {
            return Ok(Some(Ending::Failed(NO_ANSWER.into())));
        }
        let (mut tries, mut garbled, mut failing_since) = (0, 0, None);
        let (frame, read, reply) = loop {
            let nudge = refused
                .map(|_| Nudge::AnswerNow)
                .or((garbled > 1).then_some(Nudge::TryAgain));
            let error = match self.try_step(live, carried, nudge).await {
                Ok(success) => break success,
                Err(Miss::Other(Failure::Model(Error::Replaced))) => continue,
                Err(Miss::Other(failure)) => return Err(failure),
                Err(Miss::Reply(error)) => error,
            };
            live.set_activity(Activity::Working);
            tries += 1;
            garbled += u32::from(matches!(error, Error::Passing(_)));
            let in_patience = failing_since.get_or_insert_with(Instant::now).elapsed()
                < config.limits.model_outage.0;
            let again = match error {
                Error::Unreachable(_) | Error::Busy(_) => in_patience || tries < 2,
                Error::TooLong => tries < 6,
                Error::Passing(_) => garbled < 4,
                Error::Missing | Error::Silent | Error::OutOfMemory(_) => tries < 2,
                Error::Refused(_) | Error::Outage(_) | Error::Replaced => false,
            };
            if !again {
                return Err(error.into());
            }
            tracing::info!(turn = live.id.0, "asking the model again: {error}");
            if tries > 1 && error != Error::TooLong {
                live.set_activity(Activity::Delayed("the model failed; trying again".into()));
                tokio::time::sleep(Duration::from_millis(100 << tries.min(6))).await;
            }
        };

        let calls = self
            .propose(live, &frame, read.calls, refused.is_some())
            .await;
        let ending = calls.is_empty().then_some(if reply.cut_short {
            Ending::CutShort
        } else {
            Ending::Answered
        });
        live.update(|turn| {
            turn.activity = Activity::Working;
            turn.steps.push(Step {
                text: read.text,
                calls,
                thinking: reply.thinking,
            });
        });
        if ending.is_none() {
            live.save().await?;
        }
        Ok(ending)
    }

    async fn try_step(
        &self,
        live: &Live,
        carried: &mut Carried,
        nudge: Option<Nudge>,
    ) -> Result<(Arc<Frame>, Read, Reply), Miss> {
        let (frame, lease, prompt) = self.take_turn(live, carried, nudge).await?;
        live.set_activity(Activity::Working);
        let is_tool = |name: &str| frame.profile.tools && calls::is_tool(&frame, name);
        let mut shown_at = Instant::now();
        let mut on_text = |raw: &str| {
            // Each look goes over the whole reply, so a long one that comes fast is not looked at for every token.
            if raw.len() < 1024 || shown_at.elapsed() > Duration::from_millis(20) {
                show(
                    live,
                    secrets::redact_unfinished(repair::visible(raw, &is_tool)),
                );
                shown_at = Instant::now();
            }
        };
        let silence = self.settings.get().limits.silent_model.0;
        let wanted = if nudge == Some(Nudge::AnswerNow) {
            Wanted::WordsOnly
        } else {
            Wanted::Anything
        };
        let reply = lease
            .chat(&prompt, wanted, silence, &mut on_text)
            .await
            .map_err(Miss::Reply)?;
        live.update(|turn| account(turn, &reply.usage));

        let mut read = repair::read(&reply, &is_tool);
        secrets::redact_in_place(&mut read.text);
        if read
            .text
            .chars()
            .all(|c| c.is_whitespace() || text::is_hidden(c))
            && read.calls.is_empty()
        {
            return Err(Miss::Reply(Error::Passing("the reply was empty".into())));
        }
        show(live, read.text.clone());
        carried.steps_on_lease += 1;
        carried.lease = Some(lease).filter(|_| !read.calls.is_empty());
        Ok((frame, read, reply))
    }

    /// Waits for the model, and has the prompt ready when it is free.
    async fn take_turn(
        &self,
        live: &Live,
        carried: &mut Carried,
        nudge: Option<Nudge>,
    ) -> Result<(Arc<Frame>, Lease, Prompt), Failure> {
        let (pool, patience, began) = (
            self.models.pool(),
            self.settings.get().limits.model_outage.0,
            Instant::now(),
        );
        let (conversation, priority) = {
            let turn = live.turn();
            (turn.conversation(), Priority::Person(turn.asker.id))
        };
        let notice = |wait| {
            live.set_activity(match wait {
                Wait::Place(place) => Activity::Queued(place),
                Wait::Outage(reason) => Activity::Delayed(reason),
            });
        };
        let profile = pool.profile(patience, notice).await?;
        self.toolbox.settled(self.start_up).await;
        let mut held = carried.lease.take().filter(|lease| lease.is_from(&pool));
        loop {
            let frame = self.frame(profile.clone());
            self.complete_question(live, &frame);
            let past = self.past(&frame, conversation).await?;
            if past.history.summary_lost {
                self.past_changed(conversation);
            }
            if held.is_none()
                && !std::mem::replace(&mut carried.tried_summary, true)
                && self.is_overdue(&frame, &past)
            {
                live.set_activity(Activity::Delayed(
                    "summarising the conversation so far".into(),
                ));
                self.try_summary(conversation, priority, false).await;
                continue;
            }
            let choice = self
                .fit_turn(live, &frame, &pool, &past, nudge, &mut carried.shown_from)
                .await?;
            let lease = match held.take() {
                Some(lease) => lease,
                None => {
                    carried.steps_on_lease = 0;
                    pool.lease(
                        Ticket {
                            priority,
                            prompts: choice.fingerprints(),
                            host: None,
                        },
                        patience,
                        notice,
                    )
                    .await?
                }
            };
            // Something may have been erased, or a server may have come up, during the wait.
            if self.store.revision() != past.history.revision
                || !Arc::ptr_eq(&frame, &self.frame(profile.clone()))
            {
                held = Some(lease);
                continue;
            }
            live.update(|turn| turn.timing.queue += began.elapsed());
            let prompt = self.choose(choice, &lease).await?;
            return Ok((frame, lease, prompt));
        }
    }

    /// Adds to the question what depends on the model and the catalog.
    fn complete_question(&self, live: &Live, frame: &Frame) {
        let suggestions = {
            let turn = live.turn();
            if !turn.steps.is_empty() {
                return;
            }
            frame
                .searched
                .then(|| {
                    builtin::suggest(
                        &self.toolbox,
                        &turn.question.text,
                        &turn,
                        builtin::Effort::Glance,
                    )
                })
                .flatten()
        };
        live.update(|turn| {
            turn.question.suggestions = suggestions;
            for enclosure in turn
                .question
                .enclosures
                .iter_mut()
                .filter(|_| !frame.profile.vision)
            {
                if enclosure
                    .content
                    .as_ref()
                    .is_ok_and(|material| material.text.is_empty() && !material.files.is_empty())
                {
                    enclosure.content = Err("this model cannot see images".into());
                }
            }
        });
    }

    async fn fit_turn(
        &self,
        live: &Live,
        frame: &Frame,
        pool: &Pool,
        past: &Past,
        nudge: Option<Nudge>,
        shown_from: &mut i64,
    ) -> Result<Choice, Failure> {
        loop {
            let (whole, number, bytes) = {
                let turn = live.turn();
                let tail = render::current(frame, &turn, nudge);
                match past.fit(
                    frame,
                    &pool.estimator(),
                    frame.budget(),
                    tail,
                    Some(&turn),
                    shown_from,
                ) {
                    Fit::Ready(choice) => return Ok(choice),
                    Fit::Cut(number, bytes) => {
                        let material = turn.materials().find(|material| material.number == number);
                        (
                            material.and_then(|material| material.clone().shorten(bytes)),
                            number,
                            bytes,
                        )
                    }
                }
            };
            self.store.keep_blobs(live.id, whole.as_slice()).await?;
            live.update(|turn| {
                turn.materials_mut()
                    .find(|material| material.number == number)?
                    .shorten(bytes)
            });
        }
    }
}

fn show(live: &Live, draft: String) {
    if draft.is_empty() {
        return live.set_activity(Activity::Working);
    }
    live.update(|turn| {
        turn.timing
            .first_word
            .get_or_insert_with(|| live.began.elapsed());
        turn.activity = Activity::Writing(draft);
    });
}

fn account(turn: &mut Turn, usage: &Usage) {
    let (timing, cached) = (&mut turn.timing, usage.cached_tokens.unwrap_or_default());
    timing.load += usage.load;
    timing.prompt += usage.prompt;
    timing.writing += usage.writing;
    timing.prompt_tokens = usage.prompt_tokens;
    timing.cached_tokens += cached;
    timing.read_tokens += usage.prompt_tokens.saturating_sub(cached);
    timing.written_tokens += usage.written_tokens;
}
