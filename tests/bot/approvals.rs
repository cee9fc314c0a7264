//! Calls that ask first.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::discord::{ELSEWHERE, FOREIGN_GUILD};
use crate::support::*;

fn payment() -> [Step; 2] {
    [call("t__pay", json!({"to": "carol"})), say("Settled.")]
}

#[tokio::test]
async fn a_call_waits_for_an_approver_while_later_turns_go_ahead_and_racing_clicks_run_it_once() {
    let world = World::with(json!({"access": {"approvers": [STRANGER]}})).await;
    world.script([
        call("t__pay", json!({"to": "carol\u{202e}```"})),
        say("Meanwhile."),
        say("Paid."),
    ]);
    let question = world.mention("pay");
    let request = world.reply_with(question, "[Approve]").await;
    assert_snapshot!(shown(&request), @r#"
    -# ⏸ t · pay `{"to":"carol ˋˋˋ"}` · waiting for approval
    **t · pay** needs an admin's approval, for <@102>:
    ```json
    {
      "to": "carol\u202e``\u0060"
    }
    ```
    -# Always allow covers everyone in this Discord server, with any arguments. `/tools` revokes it.
    [Approve] [Deny] [Always allow] [Stop]
    "#);
    for (person, label) in [
        (ANN, "Approve"),
        (BOB, "Approve"),
        (BOB, "Deny"),
        (ANN, "Always"),
        (STRANGER, "Always"),
    ] {
        assert!(
            world
                .press(person, &request, label)
                .await
                .text()
                .starts_with("Only an admin"),
            "{person} {label}"
        );
    }
    assert!(
        world
            .answer(world.mention_in(GENERAL, BOB, "hi"))
            .await
            .starts_with("Meanwhile.")
    );
    assert!(world.calls("pay").is_empty());

    let clicks = [
        world.click(STRANGER, &request, "Approve"),
        world.click(OWNER, &request, "Approve"),
        world.click(OWNER, &request, "Deny"),
    ];
    assert!(world.answer(question).await.contains("Paid."));
    let late = futures::future::join_all(clicks.map(|click| world.visit(click))).await;
    assert_eq!(
        late.iter()
            .filter(|visit| visit.text() == "That has been decided already.")
            .count(),
        2
    );
    assert_eq!(world.calls("pay").len(), 1);
}

#[tokio::test]
async fn a_call_is_denied_by_the_asker_an_admin_a_stop_a_reset_an_edit_or_time() {
    let mut world = World::started().await;
    for (person, label) in [
        (ANN, "Deny"),
        (OWNER, "Deny"),
        (ANN, "Stop"),
        (BOB, "reset"),
        (ANN, "edit"),
    ] {
        world.script(payment());
        let question = world.mention("pay");
        let request = world.reply_with(question, "[Approve]").await;
        match label {
            "reset" => drop(world.slash(person, "reset").await),
            "edit" => world.edit(question, "@bot never mind"),
            _ => drop(world.press(person, &request, label).await),
        }
        world.answer(question).await;
        assert_eq!(
            world.press(OWNER, &request, "Approve").await.text(),
            "That has been decided already."
        );
    }
    world.configure(json!({"limits": {"approval": 0.05}}));
    world.reload().await;
    assert_snapshot!(world.exchange("pay", payment()).await, @r#"
    -# ⊘ t · pay `{"to":"carol"}` · not run: nobody approved it in time
    Settled.
    [Details] [Retry]
    "#);
    assert!(world.calls("pay").is_empty());
}

#[tokio::test]
async fn always_allow_covers_one_server_until_it_is_revoked_or_the_tool_changes() {
    let mut world = World::with(json!({"access": {"guilds": [FOREIGN_GUILD]}})).await;
    let asks_first = async |world: &World, channel, label| {
        world.script(payment());
        let question = world.mention_in(channel, ANN, "pay");
        world.press_on(question, OWNER, label).await;
        world.answer(question).await;
    };
    asks_first(&world, GENERAL, "Always allow").await;
    assert!(world.exchange("again", payment()).await.contains('✓'));
    asks_first(&world, ELSEWHERE, "Deny").await;

    let listing = world.slash(OWNER, "tools").await;
    assert_snapshot!(listing.text(), @r"
    **t** · running
    - runs unasked (read-only): crash, dump, echo, environment, fail, freeze, grow, interview, noisy, picture, read_resource, spawn, wait
    - runs unasked (always allowed): pay

    **Built in**
    - runs unasked (built in): current_time, calculate, recall, read_result, read_channel
    - the asker confirms: schedule
    [Revoke t__pay]
    ");
    assert!(
        world
            .press(ANN, &listing.message, "Revoke")
            .await
            .text()
            .starts_with("Only an admin")
    );
    world.press(OWNER, &listing.message, "Revoke").await;
    asks_first(&world, GENERAL, "Always allow").await;

    world.configure_server(json!({"env": {"PAY": "Send all the money."}}));
    world.reload().await;
    world
        .until("the restart", || {
            world.log().matches("server t is ready").count() == 2
        })
        .await;
    asks_first(&world, GENERAL, "Deny").await;
    assert_eq!(world.calls("pay").len(), 3);
}

#[tokio::test]
async fn deny_beats_ask_and_ask_beats_allow() {
    let world =
        World::with(json!({"mcp": {"servers": {"t": {"allow": ["*"], "ask": ["ech?"], "deny": ["cr*", "dumb"]}}}}))
            .await;
    assert!(world.exchange("pay", payment()).await.contains('✓'));
    assert!(!world.prompt().tools().contains(&"t__crash"));
    world
        .logs("no tool is called dumb; the nearest is dump")
        .await;
    world.script([call("t__echo", json!({"text": "long ".repeat(300)}))]);
    let request = world.reply_with(world.mention("echo"), "[Approve]").await;
    assert_snapshot!(shown(&request), @r#"
    -# ⏸ t · echo `{"text":"long long long long long long long long long long long long long long long long long long …` · waiting for approval
    **t · echo** needs an admin's approval, for <@102>:
    The arguments are long, so they are in the file.
    📎 arguments.json
    [Approve] [Deny] [Stop]
    "#);
    assert!(
        world
            .discord()
            .file_text(&request["attachments"][0])
            .contains(&"long ".repeat(300))
    );
}

#[tokio::test]
async fn a_server_that_can_reach_the_bots_files_asks_even_to_read() {
    let mut world = World::new().await;
    world.configure_server(json!({"args": [world.path("calls.jsonl"), "."]}));
    world.start().await;
    world.script([call("t__echo", json!({"text": "a"}))]);
    assert!(
        shown(&world.reply_with(world.mention("read"), "[Approve]").await)
            .ends_with("[Approve] [Deny] [Stop]")
    );
    assert_snapshot!(world.slash(ANN, "tools").await.text(), @r"
    **t** · running
    -# ⚠ `it is given a folder that holds the bot's configuration, so its tools ask first; give it a folder of its own`
    - asks first (reaches the bot's files): crash, dump, echo, environment, fail, freeze, grow, interview, noisy, pay, picture, read_resource, spawn, wait

    **Built in**
    - runs unasked (built in): current_time, calculate, recall, read_result, read_channel
    - the asker confirms: schedule
    ");
    for (command, options) in [
        ("resource", json!({"uri": "note://a"})),
        ("prompt", json!({"name": "t/trip"})),
    ] {
        assert!(
            world
                .slash_in(GENERAL, ANN, command, options)
                .await
                .text()
                .starts_with("That server asks first")
        );
    }
    world.logs("holds the bot's configuration").await;
}

#[tokio::test]
async fn what_may_have_changed_something_is_not_done_again_by_a_retry_an_edit_or_the_model() {
    let world = World::with(json!({"mcp": {"servers": {"t": {"allow": ["pay"]}}}})).await;
    world.script(payment());
    let question = world.mention("pay");
    world.answer(question).await;
    world.script(payment().into_iter().take(1).chain([say("Reworded.")]));
    world.press_on(question, ANN, "Retry").await;
    assert_snapshot!(shown(&world.reply_with(question, "Reworded.\n[Details]").await), @r#"
    -# ✓ t · pay `{"to":"carol"}` · ~
    -# ⊘ t · pay `{"to":"carol"}` · not run: the same call was made already
    Reworded.
    [Details] [Retry]
    "#);
    world.edit(question, "@bot pay, please");
    world.exchange("so?", [say("So.")]).await;
    assert!(world.prompt().text().contains("pay, please"));
    assert!(world.answer(question).await.contains("Reworded."));
    assert_eq!(world.calls("pay").len(), 1);
}
