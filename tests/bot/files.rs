//! A turn exists before its files are read, so slow files hold up nobody else and can be stopped.

use serde_json::json;

use crate::support::*;

/// Ann asks about a file whose download does not finish until `holds_slow_files` is unset.
fn ask_about_slow_file(world: &World) -> u64 {
    world.discord().holds_slow_files = true;
    let file = world.discord().add_file("notes.txt", "slow roast quince");
    world.post(
        GENERAL,
        ANN,
        "@bot read this",
        json!({"attachments": [file]}),
    )
}

#[tokio::test]
async fn while_a_file_is_read_others_go_ahead_and_only_its_askers_follow_up_waits() {
    let world = World::started().await;
    let question = ask_about_slow_file(&world);
    let follow_up = world.mention("and then?");
    assert_eq!(
        shown(&world.reply_with(question, "[Stop]").await),
        "-# Reading `notes.txt`…\n[Stop]"
    );
    world.answer(world.mention_in(GENERAL, BOB, "hello")).await;
    assert_eq!(world.prompts().len(), 1);

    world.discord().holds_slow_files = false;
    world.answer(follow_up).await;
    assert!(world.prompt().last().contains("and then?"));
    assert!(world.prompt().text().contains("roast quince"));
}

#[tokio::test]
async fn one_persons_slow_files_do_not_hold_up_anothers() {
    let world = World::started().await;
    world.discord().holds_slow_files = true;
    for channel in [GENERAL, OTHER] {
        let files: Vec<_> = (0..10)
            .map(|_| world.discord().add_file("big.txt", "slow"))
            .collect();
        world.post(
            channel,
            ANN,
            "@bot read these",
            json!({"attachments": files}),
        );
    }
    world.sees(OTHER, "Reading 10 files").await;
    let file = world.discord().add_file("small.txt", "damson");
    world
        .answer(world.post(GENERAL, BOB, "@bot read", json!({"attachments": [file]})))
        .await;
    assert!(world.prompt().last().contains("damson"));
}

#[tokio::test]
async fn a_turn_that_reads_files_counts_against_the_limit_and_can_be_stopped_and_retried() {
    let world = World::with(json!({"limits": {"waiting_per_person": 1}})).await;
    let question = ask_about_slow_file(&world);
    world
        .reply_with(world.mention_in(OTHER, ANN, "another"), "waiting already")
        .await;
    world.press_on(question, ANN, "Stop").await;
    assert_eq!(
        world.answer(question).await,
        "-# Stopped.\n[Details] [Retry]"
    );
    assert!(world.prompts().is_empty());

    world.discord().holds_slow_files = false;
    world.press_on(question, ANN, "Retry").await;
    world.reply_with(question, "Noted.").await;
    assert!(world.prompt().last().contains("roast quince"));
}

#[tokio::test]
async fn reading_goes_on_after_a_kill_and_starts_over_after_an_edit() {
    let mut world = World::started().await;
    let question = ask_about_slow_file(&world);
    world.reply_with(question, "Reading").await;
    world.kill();
    world.start().await;
    world.edit(question, "@bot sum this up");
    world
        .until("the edit", || world.stored().contains("sum this up"))
        .await;
    world.discord().holds_slow_files = false;
    world.answer(question).await;
    assert_eq!(world.prompts().len(), 1);
    assert!(world.prompt().last().contains("sum this up"));
    assert!(world.prompt().last().contains("roast quince"));
}

#[tokio::test]
async fn an_image_that_one_model_could_not_see_is_there_for_the_next() {
    let world = World::started().await;
    let image = world
        .discord()
        .add_file("cat.png", &b"\x89PNG\r\n\x1a\n"[..]);
    let question = world.post(
        GENERAL,
        ANN,
        "@bot what is this?",
        json!({"attachments": [image]}),
    );
    assert!(
        world
            .answer(question)
            .await
            .contains("this model cannot see images")
    );

    world.model().capabilities.push("vision");
    world.model().installed.push("seeing:8b".into());
    world
        .slash_in(GENERAL, OWNER, "model", json!({"name": "seeing:8b"}))
        .await;
    world.script([say("A cat.")]);
    world.press_on(question, ANN, "Retry").await;
    let reply = world.reply_with(question, "A cat.\n[Details]").await;
    assert_eq!(shown(&reply), "A cat.\n[Details] [Retry]");
    assert_eq!(
        world.prompt().messages().last().unwrap()["images"],
        json!(["iVBORw0KGgo="])
    );
}

#[tokio::test]
async fn an_edit_keeps_the_files_that_were_read_and_erases_one_that_was_taken_off() {
    let world = World::started().await;
    let kept = world.discord().add_file("kept.txt", "quince");
    let removed = world
        .discord()
        .add_file("removed.txt", "medlar ".repeat(20_000));
    let question = world.post(
        GENERAL,
        ANN,
        "@bot raed",
        json!({"attachments": [kept, removed]}),
    );
    world.answer(question).await;
    world.answer(world.mention("thanks")).await;

    world.discord().files.clear();
    world.discord().messages.get_mut(&question).unwrap()["attachments"] = json!([kept]);
    world.edit(question, "@bot read");
    world.answer(world.mention("again")).await;
    assert!(
        world
            .prompt()
            .text()
            .contains("read\n\nThe file kept.txt:\n\"\"\"\nquince")
    );
    assert!(!world.stored().contains("medlar"));
}
