use proptest::prelude::*;

use super::*;
use crate::domain::examples::{answered, call, done, turn, waiting};
use crate::domain::{Content, Delay, Download, Enclosure};

fn live(turn: Turn, phase: Phase) -> LiveTurn {
    LiveTurn {
        turn: turn.into(),
        phase,
    }
}

fn shown(live: &LiveTurn, fallback: Fallback) -> String {
    let page = |page: Page| {
        let files = page.files.iter().map(|file| format!(" 📎{}", file.name));
        let buttons = page
            .buttons
            .iter()
            .map(|button| format!(" [{}]", button.label));
        page.content.clone() + &files.chain(buttons).collect::<String>()
    };
    view(live, fallback)
        .into_iter()
        .map(page)
        .collect::<Vec<_>>()
        .join("\n---\n")
}

#[test]
fn each_phase_says_what_is_going_on() {
    let mut asked = turn("read this", []);
    let download = Download {
        url: String::new(),
        size: 1,
    };
    asked.question.enclosures.push(Enclosure::new(
        EnclosureKind::File("a`b.txt".into()),
        Content::Unread(download),
    ));
    let phases = [
        Phase::ReadingFiles,
        Phase::AwaitingOrder,
        Phase::Running(Activity::Working),
        Phase::Running(Activity::Queued(1)),
        Phase::Running(Activity::Queued(3)),
        Phase::Running(Activity::Delayed(Delay::Summarising)),
        Phase::Running(Activity::Writing("So far".into())),
    ];
    let screens = phases.map(|phase| shown(&live(asked.clone(), phase), Fallback::None));
    insta::assert_snapshot!(screens.join("\n"), @r"
    -# Reading `aˋb.txt`… [Stop]
    -# Waiting for an earlier question here. [Stop]
    -# Thinking… [Stop]
    -# Waiting for the model: you are next. [Stop]
    -# Waiting for the model: number 3 in line. [Stop]
    -# One moment: summarising the conversation so far. [Stop]
    So far [Stop]
    ");
}

#[test]
fn nobody_can_approve_what_they_cannot_see() {
    let mut payment = call("pay", false, waiting(Some(1)));
    payment
        .arguments
        .insert("memo".into(), "long ".repeat(400).into());
    let live = live(turn("pay", [payment]), Phase::AwaitingApproval);
    assert!(
        shown(&live, Fallback::None)
            .ends_with("📎arguments.json [Approve] [Deny] [Always allow] [Stop]")
    );
    for fallback in [
        Fallback::NoFiles,
        Fallback::TextAsFile,
        Fallback::Refused,
        Fallback::Blocked,
    ] {
        let screen = shown(&live, fallback);
        assert!(screen.ends_with(". [Deny] [Stop]"), "{screen}");
    }
}

#[test]
fn a_long_trace_folds_but_not_a_call_with_an_unknown_outcome() {
    let unknown = CallState::Unknown(crate::domain::UnknownCause::Restarted);
    let looks = std::iter::repeat_n(call("look", true, done("seen")), 8);
    let calls = [call("pay", false, unknown)].into_iter().chain(looks);
    let live = live(answered(turn("go", calls), "Done."), Phase::Ended);
    insta::assert_snapshot!(shown(&live, Fallback::None), @r"
    -# ⋯ 4 earlier calls
    -# ? t · pay · outcome unknown: the bot restarted while it ran
    -# ✓ t · look · 0 ms
    -# ✓ t · look · 0 ms
    -# ✓ t · look · 0 ms
    -# ✓ t · look · 0 ms
    Done. [Details] [Retry]
    ");
}

#[test]
fn only_first_words_waits_for_people_and_endings_are_urgent() {
    let milestone = |activity| Milestone::of(&live(turn("go", []), Phase::Running(activity)));
    let begun = milestone(Activity::Writing("So".into()));
    assert_eq!(milestone(Activity::Queued(2)), Milestone::default());
    assert_ne!(begun, Milestone::default());
    assert_eq!(milestone(Activity::Writing("So far".into())), begun);
    assert_ne!(
        Milestone::of(&live(answered(turn("go", []), "So"), Phase::Ended)),
        begun
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]
    #[test]
    fn any_answer_fits_discords_limits_and_only_the_last_page_has_buttons(
        piece in "(word |é😀|\n|```\n|\\| a \\||# ){1,12}",
        times in 1..1500usize,
    ) {
        let live = live(answered(turn("go", []), &piece.repeat(times)), Phase::Ended);
        let pages = view(&live, Fallback::None);
        prop_assert!(pages.len() <= MOST_MESSAGES);
        for (index, page) in pages.iter().enumerate() {
            prop_assert!((1..=LONGEST).contains(&page.content.chars().count()));
            prop_assert_eq!(page.buttons.is_empty(), index + 1 < pages.len());
        }
    }
}
