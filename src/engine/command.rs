//! What a turn can be told to do, and who may tell it.

use tokio::sync::oneshot;

use super::{Error, Result};
use crate::domain::access::{Access, Action};
use crate::domain::{
    Actor, CallId, CallState, FormId, FormReply, LiveTurn, Origin, Person, Question,
};

#[derive(Debug)]
pub enum Command {
    Stop {
        by: Actor,
    },
    /// Stops a turn whose answer can no longer be shown to anyone.
    Abandon,
    /// Stops it without storing anything more. Use [`super::Histories::erase`], which also deletes
    /// it.
    Erase,
    /// Answers an ended turn again. `asker` has their roles as they are now, and `origin` says
    /// where the new answer goes.
    Retry {
        by: Actor,
        asker: Person,
        origin: Origin,
    },
    /// Puts another question in its place. `asker` is none if they may no longer ask.
    Edit {
        question: Question,
        asker: Option<Person>,
    },
    Decide {
        by: Actor,
        call: CallId,
        decision: Decision,
    },
    AnswerForm {
        by: Actor,
        form: FormId,
        reply: FormReply,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Approve,
    /// Approve, and let this tool run unasked from now on in this guild or DM.
    AlwaysAllow,
    Deny,
    /// The front end has nobody to ask.
    NoTerminal,
}

/// A command on its way to a turn's task.
pub(super) struct Envelope {
    pub command: Command,
    pub reply: oneshot::Sender<Result<()>>,
}

impl Command {
    /// Whether it can mean anything to a turn that has ended, and so has no task.
    pub(super) fn applies_to_ended(&self) -> bool {
        matches!(self, Self::Retry { .. } | Self::Edit { .. })
    }

    /// The refusal for a turn that is not there for this command, or is past it.
    pub(super) fn too_late(&self) -> Error {
        match self {
            Self::Stop { .. } | Self::Abandon | Self::Erase => Error::AlreadyEnded,
            Self::Retry { .. } | Self::Edit { .. } => Error::NotStored,
            Self::Decide { .. } => Error::AlreadyDecided,
            Self::AnswerForm { .. } => Error::FormClosed,
        }
    }

    /// Whether the turn is in a state to take it, and its sender has the right to it.
    pub(super) fn check(&self, live: &LiveTurn, access: &Access) -> Result<()> {
        let turn = &live.turn;
        let asker = turn.asker.id;
        let has_ended = turn.ending.is_some();
        let (by, action) = match self {
            Self::Erase | Self::Edit { .. } => return Ok(()),
            Self::Retry { .. } if !has_ended => return Err(Error::StillRunning),
            Self::Retry { by, .. } => (by, Action::Manage { asker }),
            _ if has_ended => return Err(self.too_late()),
            Self::Abandon => return Ok(()),
            Self::Stop { by } => (by, Action::Manage { asker }),
            Self::AnswerForm { by, form, .. } => match live.form() {
                Some(open) if open.id == *form => (by, Action::AnswerForm { asker }),
                _ => return Err(self.too_late()),
            },
            Self::Decide { by, call, decision } => {
                let waiting = turn.waiting_call().filter(|waiting| waiting.id == *call);
                let Some(&CallState::Waiting { approver, .. }) = waiting.map(|call| &call.state)
                else {
                    return Err(self.too_late());
                };
                let action = match decision {
                    Decision::AlwaysAllow if approver.grantable().is_some() => Action::Administer,
                    Decision::Approve | Decision::AlwaysAllow => {
                        Action::Approve { asker, approver }
                    }
                    Decision::Deny | Decision::NoTerminal => Action::Deny { asker },
                };
                (by, action)
            }
        };
        // A turn can be reached only from its own channel, so a role elsewhere counts for nothing.
        if by.place.channel != turn.place.channel {
            return Err(self.too_late());
        }
        require(access, &by.person, action)
    }
}

pub(super) fn require(access: &Access, person: &Person, action: Action) -> Result<()> {
    if access.may(person, action) {
        Ok(())
    } else {
        Err(Error::NotAllowed(action))
    }
}

#[cfg(test)]
mod tests;
