//! What a turn is doing at this moment. None of it is stored.

use std::fmt;
use std::sync::Arc;

use super::{Form, Turn};

/// A turn as its task last published it.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveTurn {
    pub turn: Arc<Turn>,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    ReadingFiles,
    /// Behind an earlier question in its conversation.
    AwaitingOrder,
    Running(Activity),
    /// One of its calls needs a person's decision.
    AwaitingApproval,
    /// A running tool has a question for the asker.
    AwaitingForm(Form),
    Ended,
    /// Stopped, and on its way out of the store.
    Erased,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Working,
    /// Waiting for the model; 1 is next.
    Queued(usize),
    Delayed(Delay),
    /// The reply so far.
    Writing(String),
}

/// Why the model cannot be asked yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delay {
    Downloading { model: String, percent: u64 },
    Connecting,
    HostDown,
    Retrying,
    Summarising,
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Downloading { model, percent } => write!(f, "downloading {model}: {percent}%"),
            Self::Connecting => f.write_str("connecting to the model's server"),
            Self::HostDown => f.write_str("waiting for the model's server to come back"),
            Self::Retrying => f.write_str("the model failed; trying again"),
            Self::Summarising => f.write_str("summarising the conversation so far"),
        }
    }
}

impl LiveTurn {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended | Phase::Erased)
    }

    pub fn awaits_person(&self) -> bool {
        matches!(self.phase, Phase::AwaitingApproval | Phase::AwaitingForm(_))
    }

    pub fn form(&self) -> Option<&Form> {
        match &self.phase {
            Phase::AwaitingForm(form) => Some(form),
            _ => None,
        }
    }

    /// The reply that the model is writing.
    pub fn draft(&self) -> Option<&str> {
        match &self.phase {
            Phase::Running(Activity::Writing(draft)) => Some(draft),
            _ => None,
        }
    }

    /// All that the model has said to the asker, the draft included.
    pub fn answer(&self) -> String {
        self.turn.answer_with(self.draft().unwrap_or_default())
    }
}
