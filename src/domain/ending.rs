//! How a turn ends.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Answered,
    /// Answered, until the model ran out of room.
    CutShort,
    Stopped,
    Failed(Failure),
}

/// Why a turn has no answer. Each displays as one line that tells the asker what to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    #[error("The model's server cannot be reached. Check that it is running, then retry.")]
    ModelUnreachable,
    #[error("The model was not found. An admin can install it or choose another.")]
    ModelMissing,
    /// With the cause, and what to do about it.
    #[error("{0}")]
    ModelUnusable(String),
    #[error(
        "This does not fit the model's context. Ask something shorter, or raise `model.context`."
    )]
    TooLong,
    #[error(
        "The model does not fit in memory. An admin can choose a smaller one or lower \
         `model.context`."
    )]
    OutOfMemory,
    #[error("The model stopped responding. Retry; if it happens again, restart its server.")]
    ModelSilent,
    #[error("The model's server is overloaded. Retry in a minute.")]
    ModelBusy,
    #[error("The model failed to answer several times. Retry, or rephrase.")]
    ModelFailed,
    #[error("The model's server refused the request. `packllama doctor` says why.")]
    ModelRefused,
    #[error("The model kept calling tools and gave no answer. Retry, or ask in smaller steps.")]
    OnlyCalls,
    #[error(
        "The bot went down several times while answering this, so it has given up. Try asking \
         another way."
    )]
    Crashes,
    #[error("This could not be stored: {0}. Tell an admin, then retry.")]
    Store(String),
    #[error("Something broke inside the bot. Retry; the log has the details.")]
    Bug,
}
