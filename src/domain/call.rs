//! A tool call, and the states that it goes through.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CallId, Material};

pub type Arguments = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    #[serde(rename = "number")]
    pub id: CallId,
    /// The name and arguments as the model wrote them, which is how later prompts repeat them.
    pub written: (String, Arguments),
    /// The name under which the tool that will run is offered.
    pub tool: String,
    /// As the tool will get them, after repairs.
    pub arguments: Arguments,
    /// None for a built-in tool.
    pub server: Option<String>,
    /// The tool's name on its own server, which is what people see.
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
    /// It did not run.
    Denied(Denial),
    /// It may have run.
    Unknown(UnknownCause),
}

/// Whose decision a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// Admins and approvers. `Always allow` is offered if there is a tool's digest to grant.
    Admin {
        grantable: Option<u64>,
    },
    Asker,
}

impl Approver {
    pub fn grantable(self) -> Option<u64> {
        match self {
            Self::Admin { grantable } => grantable,
            Self::Asker => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub result: Material,
    pub failed: bool,
    pub took: Duration,
}

/// Why a call did not run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    /// The person of this name said no.
    By(String),
    /// The operator said no, at the terminal.
    AtTerminal,
    TimedOut,
    Repeated,
    OutOfSteps,
    TooManyAtOnce {
        limit: usize,
        dropped: usize,
    },
    Edited,
    TurnEnded,
    ToolGone,
    NotAllowed,
    /// It needs an admin, and no admin can see a private question.
    PrivateQuestion,
    /// It needs approval, and the terminal front end has nobody to ask.
    NoTerminal,
}

/// Why nobody knows how a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnknownCause {
    Stopped,
    Restarted,
    /// Its MCP server gave no usable answer. The text says what happened.
    Server(String),
}

impl Call {
    pub fn is_open(&self) -> bool {
        !matches!(
            self.state,
            CallState::Done(_) | CallState::Denied(_) | CallState::Unknown(_)
        )
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, CallState::Started { .. })
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            CallState::Done(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome().is_some_and(|outcome| outcome.failed)
    }

    pub fn may_have_changed_something(&self) -> bool {
        let has_started = matches!(
            self.state,
            CallState::Started { .. } | CallState::Done(_) | CallState::Unknown(_)
        );
        has_started && !self.read_only
    }

    /// Moves on to `next`, unless this call cannot get there from where it is. So a call that waits
    /// for approval cannot start, and an outcome is never replaced.
    pub fn advance(&mut self, next: CallState) -> bool {
        use CallState::{Approved, Denied, Done, Proposed, Started, Unknown, Waiting};
        let is_possible = matches!(
            (&self.state, &next),
            (Proposed, Waiting { .. } | Started { .. } | Denied(_))
                | (Waiting { .. }, Approved | Denied(_))
                | (Approved, Started { .. } | Denied(_))
                | (Started { .. }, Started { .. } | Done(_) | Unknown(_))
        );
        if is_possible {
            self.state = next;
        }
        is_possible
    }

    /// Whether making this call after `earlier` would do the same thing again. A second look at
    /// something is fair, and so is a second try after a plain failure. Nothing else is.
    pub fn repeats<'a>(&self, earlier: impl DoubleEndedIterator<Item = &'a Call>) -> bool {
        let mut tries = 0;
        let mut changed_since = false;
        for other in earlier.rev() {
            if other.tool != self.tool || other.arguments != self.arguments {
                changed_since |= other.may_have_changed_something();
            } else if !other.read_only && matches!(other.state, CallState::Unknown(_)) {
                return true;
            } else if !changed_since {
                tries += if other.read_only || other.came_to_nothing() {
                    1
                } else {
                    2
                };
            }
        }
        tries >= 2
    }

    /// It failed, or was denied by chance and not by a person's decision.
    fn came_to_nothing(&self) -> bool {
        match &self.state {
            CallState::Denied(Denial::By(_) | Denial::AtTerminal) => false,
            CallState::Denied(_) => true,
            _ => self.has_failed(),
        }
    }

    /// Compact JSON, or nothing if there are none.
    pub fn arguments_line(&self) -> String {
        if self.arguments.is_empty() {
            return String::new();
        }
        serde_json::to_string(&self.arguments).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
