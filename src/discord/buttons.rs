//! What each button does. Those on a turn are dealt with here, the others beside their commands.

use super::commands::{admin, history, listings};
use super::forms::Forms;
use super::interaction::{Interaction, Outcome, Response};
use super::screen::{self, ButtonAction};
use super::wording;
use crate::domain::{FormReply, Origin, TurnId};
use crate::engine::{Command, Decision};

/// In bytes: what Details holds of all results together.
const MOST_DETAILS: usize = 4 << 20;

pub async fn press(interaction: &Interaction<'_>, forms: &Forms, action: ButtonAction) -> Outcome {
    let by = interaction.actor.clone();
    let (turn, command) = match action {
        ButtonAction::Stop(turn) => (turn, Command::Stop { by }),
        ButtonAction::Retry(turn) => (turn, retry(interaction, turn).await?),
        ButtonAction::Approve(turn, call) => (
            turn,
            Command::Decide {
                by,
                call,
                decision: Decision::Approve,
            },
        ),
        ButtonAction::AlwaysAllow(turn, call) => (
            turn,
            Command::Decide {
                by,
                call,
                decision: Decision::AlwaysAllow,
            },
        ),
        ButtonAction::Deny(turn, call) => (
            turn,
            Command::Decide {
                by,
                call,
                decision: Decision::Deny,
            },
        ),
        ButtonAction::Accept(turn, form) => (
            turn,
            Command::AnswerForm {
                by,
                form,
                reply: FormReply::Accept(Default::default()),
            },
        ),
        ButtonAction::Decline(turn, form) => (
            turn,
            Command::AnswerForm {
                by,
                form,
                reply: FormReply::Decline,
            },
        ),

        ButtonAction::Fill(turn, form, first) => return forms.open(interaction, turn, form, first),
        ButtonAction::Details(turn) => return details(interaction, turn).await,
        ButtonAction::UndoReset(mark) => return history::undo_reset(interaction, mark).await,
        ButtonAction::Forget => return history::forget(interaction).await,
        ButtonAction::Export(after) => return history::export(interaction, after).await,
        ButtonAction::CancelSchedule(schedule) => {
            return history::cancel_schedule(interaction, schedule).await;
        }
        ButtonAction::ToolsPage(page) => {
            return listings::tools(interaction, page)
                .await
                .map(Response::Replace);
        }
        ButtonAction::Revoke(tool) => return listings::revoke(interaction, &tool).await,
        ButtonAction::SetOpen(open) => return admin::set_open(interaction, open).await,
        ButtonAction::ClearPersona => return admin::persona(interaction, Some("")).await,
    };
    interaction.engine.command(turn, command).await?;
    Ok(Response::Silent)
}

async fn retry(interaction: &Interaction<'_>, turn: TurnId) -> Outcome<Command> {
    let by = interaction.actor.clone();
    let turn = interaction.engine.histories().turn_for(&by, turn).await?;
    let asker = if turn.asker.id == by.person.id {
        by.person.clone()
    } else {
        let asker = interaction.client.if_still_allowed(&turn.actor()).await?;
        asker.ok_or(wording::ASKER_GONE)?
    };
    let mut origin = turn.origin.clone();
    // The token of a private answer lasts a quarter of an hour, so a retry gets a message of its
    // own.
    if let Origin::Private { token } = &mut origin {
        interaction.defer().await?;
        *token = interaction.token.into();
    }
    Ok(Command::Retry { by, asker, origin })
}

async fn details(interaction: &Interaction<'_>, turn: TurnId) -> Outcome {
    let histories = interaction.engine.histories();
    let (turn, calls) = histories
        .details(&interaction.actor, turn, MOST_DETAILS)
        .await?;
    Ok(Response::Private(screen::details(&turn.timing, &calls)))
}
