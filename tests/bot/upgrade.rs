//! What a released version stored is all there after an upgrade.
//!
//! `tests/data/format-1` was written by the binary of release 0.1.0 (commit 2dc0192) against these
//! fakes: its database, its messages that have buttons, and its `/export` for Ann.

use serde_json::{Value, json};

use crate::support::discord::{ELSEWHERE, number};
use crate::support::*;

const DATABASE: &[u8] = include_bytes!("../data/format-1/packllama.db");

/// Not started yet.
async fn world_of_format_1() -> World {
    let mut world = World::new().await;
    world.configure(json!({"model": {"context": 16384}, "limits": {"approval": "forever"}}));
    world.configure_server(json!({"ask": ["echo"]}));
    std::fs::create_dir(world.path("data")).unwrap();
    world.write("data/packllama.db", DATABASE);
    let messages: Vec<Value> =
        serde_json::from_str(include_str!("../data/format-1/messages.json")).unwrap();
    for message in messages {
        world
            .discord()
            .messages
            .insert(number(&message["id"]), message);
    }
    world
}

fn message_with(world: &World, text: &str) -> Value {
    let discord = world.discord();
    let found = discord
        .messages
        .values()
        .find(|message| shown(message).contains(text));
    found.unwrap().clone()
}

#[tokio::test]
async fn every_turn_of_format_1_is_exported_as_it_was() {
    let mut world = world_of_format_1().await;
    world.start().await;
    let export = world.slash(ANN, "export").await;
    let export = world.discord().file_text(&export.message["attachments"][0]);
    assert_eq!(export, include_str!("../data/format-1/export.json"));
}

#[tokio::test]
async fn the_summary_persona_grant_and_schedule_of_format_1_still_hold() {
    let mut world = world_of_format_1().await;
    world.start().await;
    world.script([call("recall", json!({"query": "tapir"})), say("Found.")]);
    world
        .answer(world.mention_in(OTHER, ANN, "the mascot?"))
        .await;
    let prompt = world.prompt().text();
    for kept in [
        "Talk like a pirate.",
        "They spoke of a mascot.",
        "the mascot is a tapir",
    ] {
        assert!(prompt.contains(kept), "{kept} is not in {prompt}");
    }

    let payment = [call("t__pay", json!({"to": "dan"})), say("Paid again.")];
    assert!(world.exchange("pay", payment).await.contains("✓ t · pay"));
    let prompt = world.prompt().text();
    for kept in [
        "In reply to a message from @bob:\n\"\"\"\nthe pier is closed",
        "The file notes.txt:\n\"\"\"\nquince",
        "Not run: owner said no.",
    ] {
        assert!(prompt.contains(kept), "{kept} is not in {prompt}");
    }

    let schedules = world.slash_in(ELSEWHERE, ANN, "schedules", json!({})).await;
    assert!(schedules.text().contains("water the plants"));
}

#[tokio::test]
async fn the_buttons_of_format_1_still_work() {
    let mut world = world_of_format_1().await;
    world.start().await;
    world.script([say("Echoed.")]);
    world
        .press(OWNER, &message_with(&world, "[Approve]"), "Approve")
        .await;
    world.sees(OTHER, "Echoed.\n[Details]").await;
    assert_eq!(world.calls("echo")[0]["arguments"]["text"], "c");

    let details = world
        .press(ANN, &message_with(&world, "Refused."), "Details")
        .await;
    assert!(details.text().contains("not run: owner said no"));

    world.script([say("At last.")]);
    world
        .press(ANN, &message_with(&world, "refused the request"), "Retry")
        .await;
    world.sees(GENERAL, "At last.\n[Details]").await;

    let undone = world
        .press(ANN, &message_with(&world, "[Undo]"), "Undo")
        .await;
    assert!(undone.text().contains("undid a reset"));
    let cancelled = world
        .press(ANN, &message_with(&world, "[Cancel 1]"), "Cancel")
        .await;
    assert!(cancelled.text().starts_with("You have no schedules"));
}

#[tokio::test]
async fn doctor_does_not_migrate_a_database_that_an_older_daemon_may_be_running_on() {
    let world = world_of_format_1().await;
    let report = world.run(&["doctor"], "").await.out;
    assert!(report.contains("✓ data"), "{report}");
    assert!(std::fs::read(world.path("data/packllama.db")).unwrap() == DATABASE);
}
