//! The process dies or the gateway drops, and nothing is lost or done twice.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::discord::ELSEWHERE;
use crate::support::*;

#[tokio::test]
async fn after_a_kill_or_a_stop_in_mid_answer_it_goes_on_from_its_last_step_in_the_same_message() {
    for is_killed in [true, false] {
        let mut world = World::started().await;
        world.script([
            call("t__echo", json!({"text": "a"})),
            Step::Hold("Begun ", "never."),
            say("Afresh."),
        ]);
        let question = world.mention("go");
        world.reply_with(question, "Begun").await;
        if is_killed {
            world.kill()
        } else {
            world.stop().await
        }
        world.discord().nonces.clear();
        world.start().await;
        world.answer(question).await;
        assert_eq!(
            world.screen(GENERAL),
            "-# ✓ t · echo `{\"text\":\"a\"}` · ~\nAfresh.\n[Details] [Retry]"
        );
        assert_eq!(world.calls("echo").len(), 1);
    }
}

#[tokio::test]
async fn an_approval_outlives_a_kill_and_a_call_that_was_running_is_unknown_and_not_repeated() {
    let mut world = World::started().await;
    let payment = call("t__pay", json!({"to": "carol", "file": "never"}));
    world.script([payment.clone(), payment, say("Check your bank.")]);
    let question = world.mention("pay");
    let request = world.reply_with(question, "[Approve]").await;
    world.kill();
    world.start().await;
    world.press(OWNER, &request, "Approve").await;
    world
        .until("the payment", || !world.calls("pay").is_empty())
        .await;
    world.kill();
    world.start().await;
    assert_snapshot!(world.answer(question).await, @r#"
    -# ? t · pay `{"to":"carol","file":"never"}` · outcome unknown: the bot restarted while it ran
    -# ⊘ t · pay `{"to":"carol","file":"never"}` · not run: the same call was made already
    Check your bank.
    [Details] [Retry]
    "#);
    assert_eq!(world.calls("pay").len(), 1);
}

#[tokio::test]
async fn a_turn_that_is_in_hand_at_every_crash_is_given_up() {
    let mut world = World::started().await;
    world.script([Step::Hold("", "")]);
    let question = world.mention("poison");
    for tries in 1..=5 {
        world
            .until("another try", || world.prompts().len() == tries)
            .await;
        world.kill();
        world.start().await;
    }
    assert_snapshot!(world.answer(question).await, @r"
    ⚠ The bot went down several times while answering this, so it has given up. Try asking another way.
    [Details] [Retry]
    ");
}

#[tokio::test]
async fn what_was_asked_while_it_was_down_is_caught_up_on_under_the_same_rules() {
    let mut world = World::new().await;
    let before_its_time = world.mention("from before the database");
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    world.start().await;
    let direct = world.discord().add_dm(OWNER);
    world
        .answer(world.post(direct, OWNER, "hello", json!({})))
        .await;
    world.stop().await;
    for _ in 0..250 {
        world.post(OTHER, BOB, "chatter", json!({}));
    }
    let missed = [
        world.mention_in(OTHER, ANN, "one"),
        world.post(direct, OWNER, "two", json!({})),
    ];
    let strange = world.mention_in(ELSEWHERE, STRANGER, "three");
    world.discord().fail("GET*/messages", 502, 0, 2);
    world.start().await;
    for question in missed {
        world.answer(question).await;
    }
    world.reply_with(strange, "not open").await;
    assert!(world.prompts().len() == 3);
    assert!(world.discord().reply_to(before_its_time).is_none());
}

#[tokio::test]
async fn a_mention_during_a_gateway_drop_is_answered_once() {
    let world = World::started().await;
    for resumable in [true, false] {
        world.discord().drop_gateway(resumable);
        let question = world.mention("there?");
        world.answer(question).await;
        let again = world.discord().messages[&question].clone();
        world.discord().publish("MESSAGE_CREATE", &again);
    }
    world.answer(world.mention("last")).await;
    assert_eq!(world.prompts().len(), 3);
}

#[tokio::test]
async fn a_backlog_longer_than_one_persons_limit_is_answered_whole() {
    let mut world = World::started().await;
    world.stop().await;
    world.model().writing = std::time::Duration::from_millis(100);
    let missed: Vec<_> = (0..9).map(|_| world.mention("anyone?")).collect();
    world.start().await;
    for question in missed {
        assert!(world.answer(question).await.starts_with("Noted."));
    }
}

#[tokio::test]
async fn an_answer_that_a_reset_token_kept_back_is_shown_after_the_next_start() {
    let mut world = World::started().await;
    world.discord().fail("POST*/messages", 401, 0, 1);
    let question = world.mention("hello");
    world.logs("answered").await;
    world.stop().await;
    world.start().await;
    assert!(world.answer(question).await.starts_with("Noted."));
    assert!(world.prompts().len() == 1);
}

#[tokio::test]
async fn a_turn_that_only_waited_behind_the_one_in_hand_at_every_crash_is_answered() {
    // With no server to wait for, recovered turns reach the model in the order of their asking.
    let mut world = World::with(json!({"mcp": {"servers": {"t": {"disabled": true}}}})).await;
    world.model().brain = Box::new(|request| {
        if request.last().contains("poison") {
            Step::Hold("", "")
        } else {
            say("Unharmed.")
        }
    });
    let poisoned = |world: &World| {
        world
            .prompts()
            .iter()
            .filter(|prompt| prompt.last().contains("poison"))
            .count()
    };
    let poison = world.mention("poison");
    world.until("the first try", || poisoned(&world) == 1).await;
    let bystander = world.mention_in(OTHER, BOB, "an ordinary question");
    world.reply_with(bystander, "Waiting for the model").await;
    for tries in 1..=5 {
        world
            .until("another try", || poisoned(&world) == tries)
            .await;
        world.kill();
        world.start().await;
    }
    assert!(world.answer(poison).await.contains("given up"));
    assert_eq!(
        world.answer(bystander).await,
        "Unharmed.\n[Details] [Retry]"
    );
}

#[tokio::test]
async fn a_missed_question_whose_author_cannot_be_looked_up_holds_up_no_other() {
    let mut world = World::started().await;
    world.stop().await;
    world.mention("from Ann");
    let later = world.mention_in(GENERAL, BOB, "from Bob");
    world
        .discord()
        .fail("GET*/members/102", 403, 50001, usize::MAX);
    world.start().await;
    world.answer(later).await;
    assert!(world.log().contains("author cannot be looked up"));
}
