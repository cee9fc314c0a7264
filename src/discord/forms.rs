//! A tool's question, as modals of five fields each.

use std::collections::HashMap;

use parking_lot::Mutex;
use serenity::all::{
    ActionRow, ActionRowComponent, ButtonStyle, CreateActionRow, CreateInputText, CreateModal,
    InputTextStyle,
};

use super::interaction::{Interaction, Outcome, Response};
use super::screen::{ButtonAction, Page, code};
use super::wording;
use crate::domain::{Arguments, Field, Form, FormId, FormReply, TurnId};
use crate::engine::Command;
use crate::text;

const FIELDS_AT_ONCE: usize = 5;

/// What has been typed so far into each field of each open form.
#[derive(Default)]
pub struct Forms(Mutex<HashMap<(TurnId, FormId), Vec<String>>>);

impl Forms {
    /// The modal that starts with the field at index `first`.
    pub fn open(
        &self,
        interaction: &Interaction<'_>,
        turn: TurnId,
        id: FormId,
        first: usize,
    ) -> Outcome {
        let form = interaction.engine.form_for(&interaction.actor, turn, id)?;
        let typed = self.update_draft(interaction, turn, &form, |_| {});
        let fields = form
            .fields
            .iter()
            .zip(&typed)
            .enumerate()
            .skip(first)
            .take(FIELDS_AT_ONCE);
        let rows = fields
            .map(|(index, (field, typed))| input(index, field, typed))
            .collect();
        let title = text::line(&format!("{} asks", form.server), 45);
        let modal = CreateModal::new(ButtonAction::Fill(turn, id, first).custom_id(), title);
        Ok(Response::Modal(modal.components(rows)))
    }

    pub async fn submit(
        &self,
        interaction: &Interaction<'_>,
        turn: TurnId,
        id: FormId,
        first: usize,
        rows: &[ActionRow],
    ) -> Outcome {
        let form = interaction.engine.form_for(&interaction.actor, turn, id)?;
        let typed = self.update_draft(interaction, turn, &form, |draft| {
            for component in rows.iter().flat_map(|row| &row.components) {
                if let ActionRowComponent::InputText(input) = component
                    && let Ok(index) = input.custom_id.parse::<usize>()
                    && let Some(typed) = draft.get_mut(index)
                {
                    *typed = input.value.clone().unwrap_or_default();
                }
            }
        });
        // A modal cannot answer a modal, so a button leads to the next one.
        let go_to = |first, label, said| {
            let button = ButtonAction::Fill(turn, id, first).button(label, ButtonStyle::Primary);
            Ok(Response::Private(Page::text(said).with([button])))
        };
        let next = first + FIELDS_AT_ONCE;
        let mut values = Arguments::new();
        for (index, (field, typed)) in form.fields.iter().zip(&typed).enumerate().take(next) {
            match field.read(typed) {
                Ok(value) => values.extend(value.map(|value| (field.key.clone(), value))),
                Err(problem) => {
                    return go_to(
                        index - index % FIELDS_AT_ONCE,
                        "Correct it",
                        code(&problem.to_string(), 1500),
                    );
                }
            }
        }
        if next < form.fields.len() {
            return go_to(next, "Continue", wording::FORM_GOES_ON.into());
        }
        self.0.lock().remove(&(turn, id));
        let answer = Command::AnswerForm {
            by: interaction.actor.clone(),
            form: id,
            reply: FormReply::Accept(values),
        };
        interaction.engine.command(turn, answer).await?;
        Ok(Response::Silent)
    }

    /// Returns the draft as it then is. Drafts of forms that have closed go at the same time.
    fn update_draft(
        &self,
        interaction: &Interaction<'_>,
        turn: TurnId,
        form: &Form,
        change: impl FnOnce(&mut [String]),
    ) -> Vec<String> {
        let is_open = |turn, id| {
            interaction
                .engine
                .watch(turn)
                .is_some_and(|watch| watch.latest().form().is_some_and(|form| form.id == id))
        };
        let mut drafts = self.0.lock();
        drafts.retain(|(turn, id), _| is_open(*turn, *id));
        let defaults = || form.fields.iter().map(Field::suggestion).collect();
        let draft = drafts.entry((turn, form.id)).or_insert_with(defaults);
        change(draft);
        draft.clone()
    }
}

/// The lengths are Discord's limits.
fn input(index: usize, field: &Field, typed: &str) -> CreateActionRow {
    let label = text::clip(&field.label, 45);
    let mut input = CreateInputText::new(InputTextStyle::Short, label, index.to_string())
        .required(field.required);
    let hint = field.hint();
    if !hint.is_empty() {
        input = input.placeholder(text::clip(&hint, 100));
    }
    if !typed.is_empty() {
        input = input.value(text::clip(typed, 4000));
    }
    CreateActionRow::InputText(input)
}
