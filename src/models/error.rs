//! How a request to a model can fail, sorted by what to do about it.

use crate::text;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("no connection: {0}")]
    Unreachable(String),
    #[error("the model is not installed")]
    Missing,
    #[error("the prompt does not fit the context")]
    TooLong,
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    #[error("the model said nothing within the time limit")]
    Silent,
    /// The same request may well succeed.
    #[error("{0}")]
    Passing(String),
    /// The server asks for patience.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Refused(String),
    /// No host can serve, for this reason, which is fit for the asker.
    #[error("{0}")]
    Outage(String),
    #[error("another model was chosen")]
    Replaced,
}

impl Error {
    /// `status` is 200 for an error that came in mid-stream.
    pub(super) fn from_server(status: u16, message: &str) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let detail = format!("HTTP {status}: {}", text::line(message, 300));
        match status {
            _ if says(&["more system memory", "out of memory", "unable to allocate"]) => {
                Self::OutOfMemory(detail)
            }
            _ if says(&[
                "context length",
                "context size",
                "context window",
                "prompt is too long",
            ]) =>
            {
                Self::TooLong
            }
            400 if says(&["context"]) => Self::TooLong,
            404 if says(&["model"]) => Self::Missing,
            429 | 502..=504 | 529 => Self::Busy(detail),
            400..500 => Self::Refused(detail),
            _ => Self::Passing(detail),
        }
    }

    /// One plain line, with what to do.
    pub fn for_asker(&self) -> String {
        match self {
            Self::Outage(reason) => reason.clone(),
            Self::Unreachable(_) => {
                "The model's server cannot be reached. Check that it is running, then retry.".into()
            }
            Self::Missing => "The model was not found. An admin can install it or choose another.".into(),
            Self::TooLong => {
                "This does not fit the model's context. Ask something shorter, or raise `model.context`.".into()
            }
            Self::OutOfMemory(_) => {
                "The model does not fit in memory. An admin can choose a smaller one or lower `model.context`.".into()
            }
            Self::Silent => "The model stopped responding. Retry; if it happens again, restart its server.".into(),
            Self::Busy(_) => "The model's server is overloaded. Retry in a minute.".into(),
            Self::Passing(_) | Self::Replaced => "The model failed to answer several times. Retry, or rephrase.".into(),
            Self::Refused(_) => "The model's server refused the request. `packllama doctor` says why.".into(),
        }
    }
}
