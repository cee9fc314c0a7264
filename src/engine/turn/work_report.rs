//! What a turn's slow work tells its task, which alone may change the record.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::interrupt::Interrupt;
use super::state::TurnState;
use crate::domain::{
    Activity, CallId, CallState, Content, Form, FormReply, Material, Outcome, UnknownCause,
    Unreadable,
};
use crate::tools::{self, CallResult};

pub enum WorkReport {
    Activity(Activity),
    /// `index` is that of the enclosure.
    FileRead {
        index: usize,
        read: Result<Material, Unreadable>,
    },
    CallProgress {
        call: CallId,
        text: String,
    },
    CallEnded {
        call: CallId,
        result: CallResult,
        took: Duration,
    },
    FormOpened {
        form: Form,
        reply: oneshot::Sender<FormReply>,
    },
    /// The tool no longer waits for a reply.
    FormClosed,
}

#[derive(Clone)]
pub struct Reporter(mpsc::UnboundedSender<WorkReport>);

impl Reporter {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<WorkReport>) {
        let (sender, reports) = mpsc::unbounded_channel();
        (Self(sender), reports)
    }

    pub fn send(&self, report: WorkReport) {
        self.0.send(report).ok();
    }

    pub fn activity(&self, activity: Activity) {
        self.send(WorkReport::Activity(activity));
    }
}

pub async fn apply(state: &mut TurnState, report: WorkReport) -> Result<(), Interrupt> {
    match report {
        WorkReport::Activity(activity) => state.set_activity(activity),
        WorkReport::FileRead { index, read } => add_file(state, index, read).await?,
        WorkReport::CallProgress { call, text } => {
            state.advance_call(
                call,
                CallState::Started {
                    progress: Some(text),
                },
            );
        }
        WorkReport::CallEnded { call, result, took } => end_call(state, call, result, took).await?,
        WorkReport::FormOpened { form, reply } => state.open_form(form, reply),
        WorkReport::FormClosed => drop(state.close_form()),
    }
    Ok(())
}

async fn add_file(
    state: &mut TurnState,
    index: usize,
    read: Result<Material, Unreadable>,
) -> Result<(), Interrupt> {
    let services = state.shared.services.clone();
    let content = match read {
        Ok(mut material) => {
            tools::redact(&mut material);
            let blobs = state.update(|turn| turn.adopt(&mut material, services.longest_material()));
            services.store.keep_blobs(state.turn().id, &blobs).await?;
            Content::Read(material)
        }
        Err(why) => Content::Unreadable(why),
    };
    state.update(|turn| turn.question.enclosures[index].content = content);
    if state.turn().ending.is_some() {
        state.store_edit().await?;
    } else {
        state.save().await?;
    }
    Ok(())
}

async fn end_call(
    state: &mut TurnState,
    call: CallId,
    result: CallResult,
    took: Duration,
) -> Result<(), Interrupt> {
    let services = state.shared.services.clone();
    let (mut result, failed) = match result {
        CallResult::Done(result) => (result, false),
        CallResult::Failed(result) => (result, true),
        CallResult::Unknown(why) => {
            state.advance_call(call, CallState::Unknown(UnknownCause::Server(why)));
            return Ok(state.save().await?);
        }
    };
    // The outcome is noted first: the call has had its effect, whether or not that can be stored.
    let blobs = state.update(|turn| {
        let blobs = turn.adopt(&mut result, services.longest_material());
        turn.advance_call(
            call,
            CallState::Done(Outcome {
                result,
                failed,
                took,
            }),
        );
        blobs
    });
    services.store.keep_blobs(state.turn().id, &blobs).await?;
    Ok(state.save().await?)
}
