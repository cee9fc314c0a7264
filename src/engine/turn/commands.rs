//! What each command does to a turn.

use super::interrupt::Interrupt;
use super::state::{Start, TurnState};
use crate::config::secrets;
use crate::domain::{
    Activity, Actor, Blob, Call, CallState, Denial, Ending, Grant, Origin, Person, Phase, Question,
    Turn,
};
use crate::engine::command::Envelope;
use crate::engine::{Command, Decision, Error, Result};
use crate::tools;

/// Replies to the sender, and says whether the task may go on with what it was doing.
pub async fn obey(state: &mut TurnState, envelope: Envelope) -> Result<(), Interrupt> {
    let Envelope { command, reply } = envelope;
    let config = state.shared.services.settings.get();
    if let Err(refusal) = command.check(state.live(), &config.access) {
        reply.send(Err(refusal)).ok();
        return Ok(());
    }
    let (result, interrupt) = match command {
        Command::Stop { .. } | Command::Abandon => (Ok(()), Some(Interrupt::End(Ending::Stopped))),
        Command::Erase => {
            state.erase();
            (Ok(()), Some(Interrupt::Erased))
        }
        Command::AnswerForm { reply, .. } => {
            let sent = state.close_form().and_then(|tool| tool.send(reply).ok());
            (sent.ok_or(Error::FormClosed), None)
        }
        Command::Decide { by, decision, .. } => {
            (decide(state, &by, decision).await, Some(Interrupt::Changed))
        }
        Command::Retry { asker, origin, .. } => {
            (reopen(state, asker, origin).await, Some(Interrupt::Changed))
        }
        Command::Edit { question, asker } if state.turn().ending.is_some() => (
            edit_ended(state, question, asker).await,
            Some(Interrupt::Changed),
        ),
        Command::Edit {
            question,
            asker: None,
        } => {
            // With no wait, in which its calls would go on. The ending stores the edit.
            replace_question(state, question);
            (Ok(()), Some(Interrupt::End(Ending::Stopped)))
        }
        Command::Edit { question, .. } => {
            let interrupt = edit_open(state, question);
            (state.store_edit().await.map_err(Error::from), interrupt)
        }
    };
    reply.send(result).ok();
    interrupt.map_or(Ok(()), Err)
}

/// Takes the secrets out of `question`, since people paste those too, and puts it in the turn.
/// Returns what must be stored beside the turn.
pub fn set_question(turn: &mut Turn, mut question: Question, longest: usize) -> Vec<Blob> {
    secrets::redact_in_place(&mut question.text);
    let mut blobs = Vec::new();
    for enclosure in &mut question.enclosures {
        if let Some(material) = enclosure.content.material_mut() {
            tools::redact(material);
            blobs.extend(turn.adopt(material, longest));
        }
    }
    question.keep_files_of(&turn.question);
    turn.question = question;
    blobs
}

async fn decide(state: &mut TurnState, by: &Actor, decision: Decision) -> Result<()> {
    let turn = state.turn();
    let call = turn.waiting_call().ok_or(Error::AlreadyDecided)?;
    let next = match decision {
        Decision::Approve | Decision::AlwaysAllow => CallState::Approved,
        Decision::Deny if turn.origin == Origin::Terminal => CallState::Denied(Denial::AtTerminal),
        Decision::Deny => CallState::Denied(Denial::By(by.person.username.clone())),
        Decision::NoTerminal => CallState::Denied(Denial::NoTerminal),
    };
    let granted = match call.state {
        CallState::Waiting { approver, .. } if decision == Decision::AlwaysAllow => {
            approver.grantable()
        }
        _ => None,
    };
    tracing::info!(
        turn = turn.id.0,
        by = by.person.id.0,
        approved = next == CallState::Approved,
        always = granted.is_some(),
        "decided on {}",
        call.tool
    );
    state.set_phase(Phase::Running(Activity::Working));
    state.advance_call(call.id, next);
    state.save().await?;
    if let Some(digest) = granted {
        let grant = Grant {
            tool: call.tool.clone(),
            digest,
        };
        state
            .shared
            .services
            .store
            .grant(turn.place.scope(), &grant)
            .await?;
    }
    Ok(())
}

/// Begins another attempt at an ended turn.
async fn reopen(state: &mut TurnState, asker: Person, origin: Origin) -> Result<()> {
    let reservation = state.shared.reserve(asker.id)?;
    let mut reopened = Turn {
        asker,
        origin,
        ..Turn::clone(&state.turn())
    };
    reopened.reopen();
    if !state.shared.services.store.reopen(&reopened).await? {
        return Err(Error::NotStored);
    }
    state.update(|turn| *turn = reopened);
    state.begin_attempt(reservation, Start::Fresh);
    Ok(())
}

/// The turn starts over, unless it may have changed something. Then its running calls, and a reply
/// that is being written, are left to end.
fn edit_open(state: &mut TurnState, question: Question) -> Option<Interrupt> {
    replace_question(state, question);
    let turn = state.turn();
    if !turn.may_have_changed_something() {
        state.close_form();
        state.update(|turn| turn.steps.clear());
    } else if turn.calls().any(Call::is_running) || state.live().draft().is_some() {
        return None;
    } else if let Some(waiting) = turn.waiting_call() {
        state.advance_call(waiting.id, CallState::Denied(Denial::Edited));
    }
    state.set_phase(Phase::Running(Activity::Working));
    Some(Interrupt::Changed)
}

/// The latest turn in its conversation is answered afresh, unless it may have changed something.
/// Any other changes only in the history.
async fn edit_ended(
    state: &mut TurnState,
    question: Question,
    asker: Option<Person>,
) -> Result<()> {
    let services = state.shared.services.clone();
    replace_question(state, question);
    state.store_edit().await?;
    state.reads_files_for_history = true;
    let turn = state.turn();
    if let Some(asker) = asker
        && !turn.may_have_changed_something()
        && state.shared.reserve(asker.id).is_ok()
        && services.store.is_latest(&turn).await?
    {
        return reopen(state, asker, turn.origin.clone()).await;
    }
    services.summarizer.history_changed(turn.conversation());
    Ok(())
}

fn replace_question(state: &mut TurnState, question: Question) {
    let longest = state.shared.services.longest_material();
    let blobs = state.update(|turn| set_question(turn, question, longest));
    state.unstored_edit.get_or_insert_default().extend(blobs);
}
