use super::*;
use crate::domain::examples::{call, done, waiting};

const STARTED: CallState = CallState::Started { progress: None };

#[test]
fn a_waiting_call_cannot_start_and_an_outcome_is_final() {
    let mut payment = call("pay", false, waiting(None));
    assert!(!payment.advance(STARTED));
    assert!(payment.advance(CallState::Approved));
    assert!(!payment.advance(CallState::Approved), "a second click");
    assert!(payment.advance(STARTED));
    assert!(
        !payment.advance(CallState::Denied(Denial::Edited)),
        "it has run"
    );
    assert!(payment.advance(done("paid")));
    assert!(!payment.advance(STARTED));
    assert_eq!(payment.state, done("paid"));
}

#[test]
fn what_counts_as_a_repeat() {
    let pay = |state| call("pay", false, state);
    let look = || call("look", true, done("seen"));
    let denied = |denial| pay(CallState::Denied(denial));
    let other_change = || call("write", false, done("written"));
    let unknown = || pay(CallState::Unknown(UnknownCause::Restarted));
    let cases = [
        ("a second look", look(), vec![look()], false),
        ("a third look", look(), vec![look(), look()], true),
        (
            "a look after a change",
            look(),
            vec![look(), look(), other_change()],
            false,
        ),
        (
            "a second payment",
            pay(CallState::Proposed),
            vec![pay(done("paid"))],
            true,
        ),
        (
            "after a time-out",
            pay(CallState::Proposed),
            vec![denied(Denial::TimedOut)],
            false,
        ),
        (
            "after a no",
            pay(CallState::Proposed),
            vec![denied(Denial::By("ann".into()))],
            true,
        ),
        (
            "after an unknown outcome",
            pay(CallState::Proposed),
            vec![unknown(), other_change()],
            true,
        ),
    ];
    for (case, call, earlier, expected) in cases {
        assert_eq!(call.repeats(earlier.iter()), expected, "{case}");
    }
}
