//! Small values for unit tests.

use std::time::Duration;

use super::*;

pub fn person(id: i64) -> Person {
    Person {
        id: UserId(id),
        username: format!("user{id}"),
        ..Person::default()
    }
}

/// With no arguments.
pub fn call(tool: &str, read_only: bool, state: CallState) -> Call {
    Call {
        id: CallId(1),
        written: (tool.into(), Arguments::new()),
        tool: tool.into(),
        arguments: Arguments::new(),
        server: Some("t".into()),
        title: tool.into(),
        read_only,
        state,
    }
}

pub fn done(result: &str) -> CallState {
    let result = Material {
        number: 2,
        ..Material::new(result)
    };
    CallState::Done(Outcome {
        result,
        failed: false,
        took: Duration::ZERO,
    })
}

pub fn waiting(grantable: Option<u64>) -> CallState {
    CallState::Waiting {
        since: jiff::Timestamp::UNIX_EPOCH,
        approver: Approver::Admin { grantable },
    }
}

/// Asked by person 1, with one step for each call, and not ended.
pub fn turn(question: &str, calls: impl IntoIterator<Item = Call>) -> Turn {
    let step = |call| Step {
        calls: vec![call],
        ..Step::default()
    };
    Turn {
        asker: person(1),
        question: Question::new(question),
        steps: calls.into_iter().map(step).collect(),
        ..Turn::default()
    }
}

pub fn answered(mut turn: Turn, answer: &str) -> Turn {
    turn.steps.push(Step {
        text: answer.into(),
        ..Step::default()
    });
    turn.end(Ending::Answered);
    turn
}
