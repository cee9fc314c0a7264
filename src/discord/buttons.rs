//! What each button does. Those on a turn are dealt with here, the others beside their commands.

use std::sync::Arc;

use super::interaction::{Declined, Response, Visit};
use super::screen::{LONGEST, Page, Press, fenced, trace_line};
use super::{Bot, wording};
use crate::domain::access::Action;
use crate::domain::{Approver, CallState, FormReply, Id, Origin, Turn};
use crate::store::Grant;
use crate::text;

/// In bytes: what Details holds of all results together.
const MOST_DETAILS: usize = 4 << 20;

impl Bot {
    pub(super) async fn press(
        self: &Arc<Self>,
        press: Press,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        match press {
            Press::Stop(turn) => {
                let running = self.turns.running(turn).ok_or(wording::ALREADY_ENDED)?;
                self.require(
                    visit,
                    Action::Manage {
                        asker: running.asker,
                    },
                )?;
                running.stop();
                Ok(Response::Silent)
            }
            Press::Retry(turn) => self.retry(turn, visit).await,
            Press::Details(turn) => self.details(&self.managed(turn, visit).await?).await,
            Press::Approve(turn, call)
            | Press::Deny(turn, call)
            | Press::AlwaysAllow(turn, call) => self.decide(&press, turn, call, visit).await,
            Press::Fill(turn, form, first) => self.fill(turn, form, first, visit),
            Press::Accept(turn, form) => {
                self.reply_to_form(turn, form, FormReply::Accept(Default::default()), visit)
            }
            Press::Decline(turn, form) => self.reply_to_form(turn, form, FormReply::Decline, visit),
            Press::UndoReset(mark) => self.undo_reset(mark, visit).await,
            Press::Forget => self.forget(visit).await,
            Press::Export(after) => self.export(after, visit).await,
            Press::ToolsPage(page) => self.tools(page, visit).await.map(Response::Replace),
            Press::Revoke(tool) => self.revoke(&tool, visit).await,
            Press::CancelSchedule(schedule) => self.cancel_schedule(schedule, visit).await,
            Press::SetOpen(open) => self.set_open(open, visit).await,
            Press::ClearPersona => self.persona(Some(""), visit).await,
        }
    }

    async fn managed(&self, turn: Id, visit: &Visit) -> Result<Turn, Declined> {
        let turn = self
            .turns
            .turn(turn)
            .await?
            .filter(|turn| turn.place.channel == visit.place.channel)
            .ok_or(wording::NOT_STORED)?;
        self.require(
            visit,
            Action::Manage {
                asker: turn.asker.id,
            },
        )?;
        Ok(turn)
    }

    async fn retry(self: &Arc<Self>, turn: Id, visit: &Visit) -> Result<Response, Declined> {
        let turn = self.managed(turn, visit).await?;
        let asker = match turn.asker.id == visit.person.id {
            true => visit.person.clone(),
            false => self
                .link
                .as_they_stand(&turn.asker, &turn.place)
                .await?
                .ok_or(wording::ASKER_GONE)?,
        };
        // The token of a private answer lasts a quarter of an hour, so a retry gets a message of its own.
        let origin = match turn.origin {
            Origin::Private { .. } => self.defer(visit).await.map(|()| Origin::Private {
                token: visit.token.clone(),
            })?,
            public => public,
        };
        self.deliver(
            self.turns
                .retry(turn.id, asker, origin)
                .await?
                .ok_or(wording::STILL_RUNNING)?,
        );
        Ok(Response::Silent)
    }

    async fn decide(
        &self,
        press: &Press,
        turn: Id,
        number: u32,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let running = self
            .turns
            .running(turn)
            .filter(|running| running.live.turn().place.channel == visit.place.channel);
        let (running, asker) = running
            .map(|running| (running.clone(), running.asker))
            .ok_or(wording::ALREADY_DECIDED)?;
        let waiting = running
            .live
            .turn()
            .waiting_call()
            .filter(|call| call.number == number)
            .map(|call| (call.tool.clone(), call.state.clone()));
        let Some((tool, CallState::Waiting { approver, .. })) = waiting else {
            return Err(wording::ALREADY_DECIDED.into());
        };
        let (action, state, definition) = match (press, approver) {
            (Press::Deny(..), _) => (
                Action::Deny { asker },
                CallState::refused_by(&visit.person.username),
                None,
            ),
            (Press::AlwaysAllow(..), Approver::Admin { grantable }) => {
                (Action::Administer, CallState::Approved, grantable)
            }
            _ => (
                Action::Approve { asker, approver },
                CallState::Approved,
                None,
            ),
        };
        self.require(visit, action)?;
        let approved = state == CallState::Approved;
        if !running.live.decide(number, state) {
            return Err(wording::ALREADY_DECIDED.into());
        }
        tracing::info!(
            turn = turn.0,
            by = visit.person.id.0,
            approved,
            always = definition.is_some(),
            "decided on {tool}"
        );
        if let Some(definition) = definition {
            self.store()
                .grant(visit.place.scope(), &Grant { tool, definition })
                .await?;
        }
        Ok(Response::Silent)
    }

    async fn details(&self, turn: &Turn) -> Result<Response, Declined> {
        let timing = &turn.timing;
        let first_word = timing
            .first_word
            .map(|wait| format!("First word after {}. ", text::duration(wait)))
            .unwrap_or_default();
        let summary = format!(
            "{first_word}Time: {timing}.\nTokens: {} in the prompt, {} read, {} cached, {} written.",
            timing.prompt_tokens, timing.read_tokens, timing.cached_tokens, timing.written_tokens
        );
        let (mut inline, mut file) = (summary.clone(), String::new());
        let share = MOST_DETAILS / turn.calls().count().max(1);
        for call in turn.calls() {
            let result = match call.outcome() {
                Some(outcome) => self.store().whole_text(turn.id, &outcome.result).await?,
                None => call.status().1,
            };
            let shown = text::start(&result, share);
            let cut = if shown.len() < result.len() {
                format!("\n(the start of {})", text::bytes(result.len() as u64))
            } else {
                String::new()
            };
            let both = format!("{}\n→ {shown}{cut}", text::plain_json(&call.arguments));
            if inline.len() < LONGEST * 4 {
                inline += &format!(
                    "\n{}\n{}",
                    trace_line(call, 0),
                    fenced("", text::start(&both, LONGEST * 4))
                );
            }
            file += &format!("{} {}\n{both}\n\n", call.status().0, call.tool);
        }
        Ok(Response::Private(if inline.chars().count() <= LONGEST {
            Page::text(inline)
        } else {
            Page::text(summary).attach("details.txt", file)
        }))
    }
}
