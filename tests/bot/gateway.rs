//! The connection to Discord's gateway is closed, stalls or goes deaf, and comes back.

use serde_json::json;

use crate::support::discord::BOT_ROLE;
use crate::support::*;

#[tokio::test]
async fn each_close_that_ends_a_session_leads_to_a_new_one_while_answers_go_on() {
    for code in [4003, 4011] {
        let world = World::started().await;
        world.script([Step::Hold("Begun ", "and ended."), say("Heard.")]);
        let question = world.mention("go");
        world.reply_with(question, "Begun").await;
        world.discord().close_gateway(code, false);
        let missed = world.mention("there?");
        world.model().held = false;
        assert!(world.answer(question).await.starts_with("Begun and ended."));
        assert!(world.answer(missed).await.starts_with("Heard."));
        assert_eq!(world.discord().logins, 2);
    }
}

#[tokio::test]
async fn a_handshake_that_stalls_is_unhealthy_and_is_tried_again() {
    let world = World::with(json!({"http": {"listen": "127.0.0.1:0"}})).await;
    world.answer(world.mention("hello")).await;
    assert_eq!(world.http_get("healthz").await.status(), 200);
    world.discord().stalled_handshakes = 1;
    world.discord().drop_gateway(true);
    world
        .until("the stall", || world.discord().stalled_handshakes == 0)
        .await;
    assert_eq!(world.http_get("healthz").await.status(), 503);
    world.answer(world.mention("there?")).await;
    assert_eq!(world.discord().logins, 1);
}

#[tokio::test]
async fn a_heartbeat_without_an_answer_leads_to_a_resume() {
    let mut world = World::new().await;
    world.discord().heartbeat_ms = 500;
    world.start().await;
    world.discord().ignored_heartbeats = 1;
    world
        .until("a resume", || world.discord().resumes > 0)
        .await;
    world.answer(world.mention("there?")).await;
    assert_eq!(world.discord().logins, 1);
}

#[tokio::test]
async fn no_login_is_made_while_the_last_of_the_day_are_being_saved() {
    let world = World::started().await;
    world.discord().logins_left = 101;
    world.discord().drop_gateway(false);
    world
        .logs("only 101 of today's Discord logins are left")
        .await;
    assert_eq!(world.discord().logins, 1);
}

#[tokio::test]
async fn turning_message_content_on_needs_no_restart() {
    let mut world = World::new().await;
    world.discord().reads_content = false;
    world.start().await;
    world.answer(world.mention("hello")).await;
    assert!(!world.prompt().tools().contains(&"read_channel"));

    world.discord().reads_content = true;
    let hidden = world.post(
        GENERAL,
        ANN,
        "",
        json!({"mention_roles": [BOT_ROLE.to_string()]}),
    );
    world.reply_with(hidden, "did not let me read").await;
    world
        .until("the intent", || world.discord().sessions[&0].reads_content)
        .await;
    world.answer(world.mention("and now?")).await;
    assert!(world.prompt().tools().contains(&"read_channel"));
}

#[tokio::test]
async fn a_session_that_cannot_be_resumed_is_given_up_for_a_new_one() {
    let world = World::started().await;
    world.discord().refuses_resumes = true;
    world.discord().drop_gateway(true);
    world.answer(world.mention("there?")).await;
    assert_eq!(world.discord().logins, 2);
}
