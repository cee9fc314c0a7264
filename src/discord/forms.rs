//! A tool's question, as modals of five fields each.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::{Value, json};
use serenity::all::{ActionRow, ActionRowComponent};

use super::interaction::{Declined, Response, Visit};
use super::screen::{Page, Press, Style, code};
use super::{Bot, wording};
use crate::domain::access::Action;
use crate::domain::{Arguments, Field, Form, FormReply, Id};
use crate::text;

const FIELDS_AT_ONCE: usize = 5;

/// What has been typed so far, by turn and form.
#[derive(Default)]
pub(super) struct Drafts(Mutex<HashMap<(Id, u32), Vec<String>>>);

impl Bot {
    fn open_form(&self, turn: Id, number: u32, visit: &Visit) -> Result<Form, Declined> {
        let running = self.turns.running(turn).ok_or(wording::FORM_CLOSED)?;
        self.require(
            visit,
            Action::AnswerTool {
                asker: running.asker,
            },
        )?;
        Ok(running.live.form(number).ok_or(wording::FORM_CLOSED)?)
    }

    fn with_draft<T>(&self, turn: Id, form: &Form, read: impl FnOnce(&mut Vec<String>) -> T) -> T {
        let mut drafts = self.drafts.0.lock();
        drafts.retain(|(turn, number), _| {
            self.turns
                .running(*turn)
                .is_some_and(|running| running.live.form(*number).is_some())
        });
        read(
            drafts
                .entry((turn, form.number))
                .or_insert_with(|| form.fields.iter().map(Field::suggestion).collect()),
        )
    }

    pub(super) fn reply_to_form(
        &self,
        turn: Id,
        number: u32,
        reply: FormReply,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        self.open_form(turn, number, visit)?;
        self.drafts.0.lock().remove(&(turn, number));
        let answered = self
            .turns
            .running(turn)
            .is_some_and(|running| running.live.answer_form(number, reply));
        if answered {
            Ok(Response::Silent)
        } else {
            Err(wording::FORM_CLOSED.into())
        }
    }

    pub(super) fn fill(
        &self,
        turn: Id,
        number: u32,
        first: usize,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let form = self.open_form(turn, number, visit)?;
        let typed = self.with_draft(turn, &form, |draft| draft.clone());
        let row = |(at, (field, typed)): (usize, (&Field, &String))| {
            let mut input = json!({"type": 4, "style": 1, "custom_id": at.to_string(), "required": field.required});
            for (key, value, longest) in [
                ("label", &field.label, 45),
                ("placeholder", &field.hint(), 100),
                ("value", typed, 4000),
            ] {
                if !value.is_empty() {
                    input[key] = text::clip(value, longest).into();
                }
            }
            json!({"type": 1, "components": [input]})
        };
        let rows: Value = form
            .fields
            .iter()
            .zip(&typed)
            .enumerate()
            .skip(first)
            .take(FIELDS_AT_ONCE)
            .map(row)
            .collect();
        let title = text::line(&format!("{} asks", form.server), 45);
        Ok(Response::Modal(
            json!({"custom_id": Press::Fill(turn, number, first).custom_id(), "title": title, "components": rows}),
        ))
    }

    pub(super) fn submit(
        &self,
        press: Press,
        rows: &[ActionRow],
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let Press::Fill(turn, number, first) = press else {
            return Err(wording::OUTDATED.into());
        };
        let form = self.open_form(turn, number, visit)?;
        let typed = self.with_draft(turn, &form, |draft| {
            for component in rows.iter().flat_map(|row| &row.components) {
                if let ActionRowComponent::InputText(input) = component
                    && let Some(slot) = input
                        .custom_id
                        .parse()
                        .ok()
                        .and_then(|at: usize| draft.get_mut(at))
                {
                    *slot = input.value.clone().unwrap_or_default();
                }
            }
            draft.clone()
        });
        // A modal cannot answer a modal, so a button leads to the next one.
        let go_to = |first, label, said| {
            Ok(Response::Private(Page::text(said).with([
                Press::Fill(turn, number, first).button(label, Style::Primary),
            ])))
        };
        let (next, mut values) = (first + FIELDS_AT_ONCE, Arguments::new());
        for (at, (field, typed)) in form.fields.iter().zip(&typed).enumerate().take(next) {
            match field.read(typed) {
                Ok(value) => values.extend(value.map(|value| (field.key.clone(), value))),
                Err(problem) => {
                    return go_to(at - at % FIELDS_AT_ONCE, "Correct it", code(&problem, 1500));
                }
            }
        }
        if next < form.fields.len() {
            return go_to(next, "Continue", wording::FORM_GOES_ON.into());
        }
        self.reply_to_form(turn, number, FormReply::Accept(values), visit)
    }
}
