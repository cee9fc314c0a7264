//! A tool call and its outcome, which are one value.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Material;

pub type Arguments = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub number: u32,
    /// The name and arguments as the model wrote them, which is how later prompts repeat them.
    pub written: (String, Arguments),
    /// The name under which the tool that will run is offered, and its mended arguments.
    pub tool: String,
    pub arguments: Arguments,
    /// For people: the server's name (none for a built-in tool) and the tool's own.
    pub server: Option<String>,
    pub title: String,
    pub read_only: bool,
    pub state: CallState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Proposed,
    Waiting {
        since: Timestamp,
        approver: Approver,
    },
    Approved,
    Started {
        #[serde(skip)]
        progress: Option<String>,
    },
    Done(Outcome),
    /// It did not run, for this reason.
    Denied(String),
    /// It may have run; the reason says why nobody knows.
    Unknown(String),
}

/// Whose word a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// Admins and approvers. `Always allow` is offered for this definition of the tool, if any.
    Admin {
        grantable: Option<u64>,
    },
    Asker,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub result: Material,
    pub failed: bool,
    pub took: Duration,
}

impl CallState {
    const REFUSED: &str = " said no";

    pub fn refused_by(person: &str) -> Self {
        Self::Denied(format!("{person}{}", Self::REFUSED))
    }

    /// Whether it was denied by chance, such as a stop or a time-out, and not by a person's decision.
    pub fn has_lapsed(&self) -> bool {
        matches!(self, Self::Denied(reason) if !reason.ends_with(Self::REFUSED))
    }
}

impl Call {
    pub fn is_open(&self) -> bool {
        !matches!(
            self.state,
            CallState::Done(_) | CallState::Denied(_) | CallState::Unknown(_)
        )
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        if let CallState::Done(outcome) = &self.state {
            Some(outcome)
        } else {
            None
        }
    }

    pub fn may_have_changed_something(&self) -> bool {
        !self.read_only
            && matches!(
                self.state,
                CallState::Started { .. } | CallState::Done(_) | CallState::Unknown(_)
            )
    }

    /// A mark for the call's state, and a few words on it.
    pub fn status(&self) -> (char, String) {
        match &self.state {
            CallState::Proposed | CallState::Approved => ('…', String::new()),
            CallState::Waiting {
                approver: Approver::Asker,
                ..
            } => ('⏸', "waiting for the asker".into()),
            CallState::Waiting { .. } => ('⏸', "waiting for approval".into()),
            CallState::Started { progress } => ('…', progress.clone().unwrap_or_default()),
            CallState::Done(outcome) if outcome.failed => {
                ('✗', crate::text::line(outcome.result.shown(), 80))
            }
            CallState::Done(outcome) => ('✓', crate::text::duration(outcome.took)),
            CallState::Denied(reason) => ('⊘', format!("not run: {reason}")),
            CallState::Unknown(reason) => ('?', format!("outcome unknown: {reason}")),
        }
    }

    /// Compact JSON, or nothing if there are none.
    pub fn arguments_line(&self) -> String {
        serde_json::to_string(&self.arguments)
            .ok()
            .filter(|_| !self.arguments.is_empty())
            .unwrap_or_default()
    }
}
