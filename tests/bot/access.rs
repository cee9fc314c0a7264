//! Who may ask, and each row of who may do what.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::discord::{ELSEWHERE, MODERATORS, user};
use crate::support::*;

const FOR_ASKERS: [&str; 10] = [
    "tools",
    "status",
    "help",
    "reset",
    "export",
    "schedules",
    "stop",
    "ask",
    "prompt",
    "resource",
];

#[tokio::test]
async fn strangers_are_told_why_once_and_reach_nothing_until_an_admin_opens_their_server() {
    let world = World::started().await;
    let direct = world.discord().add_dm(STRANGER);
    for channel in [ELSEWHERE, ELSEWHERE, direct] {
        world.mention_in(channel, STRANGER, "hello");
    }
    for command in FOR_ASKERS.into_iter().chain(["access", "model", "persona"]) {
        assert!(
            world
                .slash_in(ELSEWHERE, STRANGER, command, json!({}))
                .await
                .text()
                .starts_with("I am not open"),
            "{command}"
        );
    }
    assert!(
        world
            .suggestions(STRANGER, "model", json!({"name": ""}))
            .await
            .is_empty()
    );
    world.sees(direct, "only from my admins").await;
    assert_snapshot!(world.screen(ELSEWHERE), @"I am not open in this server. One of my admins can open it with `/access`.");
    assert!(world.prompts().is_empty());

    let closed = world.slash_in(ELSEWHERE, OWNER, "access", json!({})).await;
    let open = world.press(OWNER, &closed.message, "Open").await;
    let question = world.mention_in(ELSEWHERE, STRANGER, "now?");
    world.answer(question).await;
    assert!(
        world
            .press(STRANGER, &open.message, "Close")
            .await
            .text()
            .starts_with("Only an admin")
    );
    world.press(OWNER, &open.message, "Close").await;
    assert!(
        world
            .press_on(question, STRANGER, "Retry")
            .await
            .text()
            .starts_with("I am not open")
    );
}

#[tokio::test]
async fn channels_roles_and_users_narrow_a_server_and_threads_follow_their_parent() {
    let world =
        World::with(json!({"access": {"channels": [GENERAL.to_string()], "roles": [MODERATORS], "users": [STRANGER]}}))
            .await;
    world.discord().roles.insert(ANN, vec![MODERATORS]);
    world.discord().add_thread(900, GENERAL, ANN);
    for (channel, person) in [
        (GENERAL, ANN),
        (900, ANN),
        (GENERAL, STRANGER),
        (OTHER, OWNER),
    ] {
        world.answer(world.mention_in(channel, person, "hi")).await;
    }
    world
        .reply_with(
            world.mention_in(OTHER, ANN, "hi"),
            "not answer in this channel",
        )
        .await;
    world
        .reply_with(
            world.mention_in(GENERAL, BOB, "hi"),
            "certain people and roles",
        )
        .await;
    assert_eq!(world.prompts().len(), 4);
}

#[tokio::test]
async fn a_teams_members_are_admins_unless_they_only_read_or_were_only_invited() {
    let mut world = World::new().await;
    let member =
        |id, role, state| json!({"user": user(id), "role": role, "membership_state": state});
    let members = [
        member(ANN, "developer", 2),
        member(BOB, "read_only", 2),
        member(STRANGER, "admin", 1),
    ];
    world.discord().team = json!({"owner_user_id": OWNER.to_string(), "members": members});
    world.start().await;
    for (person, is_admin) in [(OWNER, true), (ANN, true), (BOB, false), (STRANGER, false)] {
        for command in ["access", "model", "persona"] {
            assert_eq!(
                !world
                    .slash(person, command)
                    .await
                    .text()
                    .starts_with("Only an admin"),
                is_admin,
                "{person} {command}"
            );
        }
    }
}

#[tokio::test]
async fn members_have_the_askers_commands() {
    let world = World::started().await;
    for command in FOR_ASKERS.into_iter().chain(["forget"]) {
        let said = world.slash(BOB, command).await.text();
        assert!(!said.starts_with("Only"), "{command}: {said}");
        assert!(!said.starts_with("I am not"), "{command}: {said}");
    }
}

#[tokio::test]
async fn stop_retry_and_details_are_for_the_asker_and_admins() {
    let world = World::started().await;
    for manager in [ANN, OWNER] {
        world.script([Step::Hold("Going ", "on."), say("Afresh.")]);
        let question = world.mention("go");
        assert!(
            world
                .press_on(question, BOB, "Stop")
                .await
                .text()
                .starts_with("Only the person")
        );
        assert!(
            world
                .slash(BOB, "stop")
                .await
                .text()
                .starts_with("Nothing of yours")
        );
        assert_eq!(
            world.slash(manager, "stop").await.text(),
            "Stopped 1 answer."
        );
        for label in ["Details", "Retry"] {
            assert!(
                world
                    .press_on(question, BOB, label)
                    .await
                    .text()
                    .starts_with("Only the person")
            );
        }
        assert!(
            world
                .press_on(question, manager, "Details")
                .await
                .text()
                .contains("Time:")
        );
        world.press_on(question, manager, "Retry").await;
        world.reply_with(question, "Afresh.\n[Details]").await;
    }
}

#[tokio::test]
async fn a_server_can_be_kept_to_some_channels_and_people() {
    let world =
        World::with(json!({"mcp": {"servers": {"t": {"channels": [GENERAL], "users": [ANN]}}}}))
            .await;
    for (channel, person, runs) in [
        (GENERAL, ANN, true),
        (GENERAL, BOB, false),
        (OTHER, ANN, false),
    ] {
        world.script([call("t__echo", json!({"text": "a"})), say("Tried.")]);
        assert_eq!(
            world
                .answer(world.mention_in(channel, person, "go"))
                .await
                .contains('✓'),
            runs
        );
        assert_eq!(
            world
                .slash_in(channel, person, "tools", json!({}))
                .await
                .text()
                .contains("echo"),
            runs
        );
    }
    assert!(
        world
            .suggestions(BOB, "prompt", json!({"name": ""}))
            .await
            .is_empty()
    );
    assert!(
        world
            .slash_in(GENERAL, BOB, "resource", json!({"uri": "note://a"}))
            .await
            .text()
            .starts_with("There is no such")
    );
    assert_eq!(world.calls("echo").len(), 1);
}

#[tokio::test]
async fn past_the_limits_on_waiting_questions_comes_a_refusal_and_no_flood_of_them() {
    let world = World::with(json!({"limits": {"waiting_per_person": 1, "waiting": 2}})).await;
    world.script([Step::Hold("Busy ", "no more.")]);
    world.reply_with(world.mention("first"), "Busy").await;
    let refused: Vec<_> = (0..20).map(|_| world.mention("more")).collect();
    assert_snapshot!(shown(&world.reply_with(refused[2], "waiting").await), @r"
    You have 1 question waiting already. Ask again when one has been answered.
    -# For the next minute I will not repeat this.
    ");
    world.mention_in(GENERAL, BOB, "second");
    assert_snapshot!(shown(&world.reply_with(world.mention_in(GENERAL, OWNER, "third"), "queue").await), @"The queue is at its limit of 2. Ask again in a few minutes.");
    assert_eq!(world.discord().posts(GENERAL).count(), 5);
}

#[tokio::test]
async fn two_servers_closed_at_the_same_moment_both_stay_closed() {
    let mut world = World::with(json!({"access": {"guilds": [discord::FOREIGN_GUILD]}})).await;
    let here = world.slash_in(GENERAL, OWNER, "access", json!({})).await;
    let there = world.slash_in(ELSEWHERE, OWNER, "access", json!({})).await;
    let clicks = [&here, &there].map(|open| world.click(OWNER, &open.message, "Close"));
    for click in clicks {
        world.visit(click).await;
    }
    for _ in ["now", "after a restart"] {
        for channel in [GENERAL, ELSEWHERE] {
            let access = world
                .slash_in(channel, OWNER, "access", json!({}))
                .await
                .text();
            assert!(access.contains("**closed**"), "{channel}: {access}");
        }
        world.stop().await;
        world.start().await;
    }
}
