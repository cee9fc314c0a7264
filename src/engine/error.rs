//! Why the engine did not do what a front end asked.

use crate::config::ConfigError;
use crate::domain::access::Action;
use crate::{store, text};

/// Why a question got no turn. Each displays as a line for the asker.
#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error("This has been asked already.")]
    AlreadyAsked,
    #[error("You have {} waiting already. Ask again when one has been answered.", text::count(*.0, "question"))]
    PersonAtLimit(usize),
    #[error("The queue is at its limit of {0}. Ask again in a few minutes.")]
    QueueAtLimit(usize),
    #[error("This could not be stored: {0}. Tell an admin, then ask again.")]
    Store(#[from] store::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this person may not do that")]
    NotAllowed(Action),
    #[error("the turn is not stored")]
    NotStored,
    #[error("the turn has ended")]
    AlreadyEnded,
    #[error("the turn is being answered")]
    StillRunning,
    #[error("the call has been decided")]
    AlreadyDecided,
    #[error("the form is no longer open")]
    FormClosed,
    /// For a prompt or resource of a server that asks first.
    #[error("only an admin or an approver may use that server this way")]
    NeedsApprover,
    #[error("the server failed: {0}")]
    ServerFailed(String),
    #[error(transparent)]
    Ask(#[from] AskError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] store::Error),
}
