use super::*;
use crate::domain::examples::{answered, call, person, turn, waiting};
use crate::domain::{ChannelId, Phase, Place, Turn, UserOrRoleId};

const ASKER: i64 = 1;
const BYSTANDER: i64 = 2;
const APPROVER: i64 = 3;

fn by(id: i64) -> Actor {
    Actor {
        person: person(id),
        place: Place::default(),
    }
}

fn check(command: Command, turn: &Turn) -> Result<()> {
    let access = Access {
        approvers: vec![UserOrRoleId(APPROVER)],
        ..Access::default()
    };
    let phase = if turn.ending.is_some() {
        Phase::Ended
    } else {
        Phase::AwaitingApproval
    };
    command.check(
        &LiveTurn {
            turn: turn.clone().into(),
            phase,
        },
        &access,
    )
}

fn decide(by: Actor, id: u32, decision: Decision) -> Result<()> {
    let turn = turn("pay", [call("pay", false, waiting(Some(7)))]);
    check(
        Command::Decide {
            by,
            call: CallId(id),
            decision,
        },
        &turn,
    )
}

#[test]
fn an_approver_approves_the_asker_may_deny_and_only_an_admin_grants() {
    assert!(decide(by(APPROVER), 1, Decision::Approve).is_ok());
    assert!(decide(by(ASKER), 1, Decision::Deny).is_ok());
    for (person, decision) in [
        (ASKER, Decision::Approve),
        (BYSTANDER, Decision::Deny),
        (APPROVER, Decision::AlwaysAllow),
    ] {
        let refusal = decide(by(person), 1, decision);
        assert!(matches!(refusal, Err(Error::NotAllowed(_))), "{decision:?}");
    }
}

#[test]
fn a_decision_counts_only_for_the_waiting_call_and_from_its_own_channel() {
    let elsewhere = Actor {
        place: Place {
            channel: ChannelId(5),
            ..Place::default()
        },
        ..by(APPROVER)
    };
    for (actor, call) in [(by(APPROVER), 2), (elsewhere, 1)] {
        assert!(matches!(
            decide(actor, call, Decision::Approve),
            Err(Error::AlreadyDecided)
        ));
    }
}

#[test]
fn stop_is_for_an_open_turn_and_retry_for_an_ended_one_each_by_its_asker() {
    let open = turn("hello", []);
    let ended = answered(open.clone(), "Hello.");
    let stop = |id| Command::Stop { by: by(id) };
    let retry = |id| Command::Retry {
        by: by(id),
        asker: person(ASKER),
        origin: Origin::Message,
    };
    assert!(check(stop(ASKER), &open).is_ok());
    assert!(check(retry(ASKER), &ended).is_ok());
    assert!(matches!(
        check(stop(ASKER), &ended),
        Err(Error::AlreadyEnded)
    ));
    assert!(matches!(
        check(retry(ASKER), &open),
        Err(Error::StillRunning)
    ));
    assert!(matches!(
        check(stop(APPROVER), &open),
        Err(Error::NotAllowed(_))
    ));
    assert!(matches!(
        check(retry(BYSTANDER), &ended),
        Err(Error::NotAllowed(_))
    ));
}
