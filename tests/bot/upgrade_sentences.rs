//! Format 1 stored reasons as sentences. Each must become the variant that says the same.

use packllama::domain::{Ending, Failure, Turn};
use packllama::engine::report;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

const FAILURES: [&str; 13] = [
    "The model's server cannot be reached. Check that it is running, then retry.",
    "The model was not found. An admin can install it or choose another.",
    "This does not fit the model's context. Ask something shorter, or raise \
         `model.context`.",
    "The model does not fit in memory. An admin can choose a smaller one or lower \
         `model.context`.",
    "The model stopped responding. Retry; if it happens again, restart its server.",
    "The model's server is overloaded. Retry in a minute.",
    "The model failed to answer several times. Retry, or rephrase.",
    "The model's server refused the request. `packllama doctor` says why.",
    "The model kept calling tools and gave no answer. Retry, or ask in smaller steps.",
    "The bot went down several times while answering this, so it has given up. Try asking \
         another way.",
    "Something broke inside the bot. Retry; the log has the details.",
    "This could not be stored: the disk is full. Tell an admin, then retry.",
    "The model x is not installed and could not be downloaded (\"no\").",
];

const DENIALS: [&str; 12] = [
    "änn.b said no",
    "the user said no",
    "nobody approved it in time",
    "the same call was made already",
    "no more calls are allowed in this turn",
    "only 16 calls are allowed at once, so the last 300 were dropped",
    "the question was edited",
    "the turn ended first",
    "the tool is no longer there",
    "this person may not use it here",
    "it needs an admin, who cannot see a private question, so ask in the channel",
    "it asks first, and there is no terminal to ask in; to let it run, add `allow = \
         [\"pay\"]` under [mcp.servers.t]",
];

const INTERRUPTIONS: [&str; 4] = [
    "it was stopped while it ran",
    "the bot restarted while it ran",
    "no answer within 2m",
    "{\"an\": \"odd error\"}",
];

const TITLES: [&str; 8] = [
    "The file a @b.txt",
    "The resource notes://1",
    "The input",
    "A forwarded message",
    "In reply to your own message",
    "About your own message",
    "In reply to a message from @ann",
    "About a message from @bob",
];

const UNREADABLE: [&str; 8] = [
    "it is larger than the limit of 512.00 MiB",
    "it could not be downloaded from Discord",
    "it is not text (UTF-8 or UTF-16), a PDF, or a PNG, JPEG or WebP image",
    "the PDF holds no text; it may be a scan",
    "the PDF is damaged, locked or too complex",
    "the PDF took more than 20 s to read",
    "Discord hides it from the bot; use Apps > Ask about this",
    "this model cannot see images",
];

/// Stores `records` in format 1, and reads them back after the migrations.
async fn migrated(records: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut db = SqliteConnection::connect("sqlite::memory:").await.unwrap();
    let migrator = packllama::store::migrator();
    migrator.run_to(1, &mut db).await.unwrap();
    for record in records {
        let insert = "INSERT INTO turns (source, conversation, channel, asker, asked_at, record)
                      VALUES (random(), 1, 1, 1, 1, ?)";
        sqlx::query(insert)
            .bind(record)
            .execute(&mut db)
            .await
            .unwrap();
    }
    migrator.run(&mut db).await.unwrap();
    sqlx::query_scalar("SELECT record FROM turns ORDER BY id")
        .fetch_all(&mut db)
        .await
        .unwrap()
}

fn record(change: impl FnOnce(&mut Value)) -> String {
    let mut record = json!(Turn::default());
    change(&mut record);
    record.to_string()
}

fn decode(record: &str) -> Turn {
    serde_json::from_str(record).unwrap()
}

#[tokio::test]
async fn each_failure_becomes_its_own_variant() {
    let records = FAILURES.map(|said| record(|turn| turn["ending"] = json!({"failed": said})));
    for (record, said) in migrated(records).await.iter().zip(FAILURES) {
        let Some(Ending::Failed(failure)) = decode(record).ending else {
            panic!("{record}")
        };
        assert_eq!(failure.to_string(), said);
        assert_eq!(
            matches!(failure, Failure::ModelUnusable(_)),
            said.contains("downloaded")
        );
    }
}

#[tokio::test]
async fn calls_keep_their_order_and_say_the_same() {
    let call = |state: Value| {
        json!({
            "number": 1, "written": ["t__pay", {}], "tool": "t__pay", "arguments": {},
            "server": "t", "title": "pay", "read_only": false, "state": state,
        })
    };
    let steps = json!([
        {"text": "", "calls": DENIALS.map(|said| call(json!({"denied": said})))},
        {"text": "", "calls": INTERRUPTIONS.map(|said| call(json!({"unknown": said})))},
        {"text": "", "calls": [call(json!("approved"))]},
        {"text": "Done.", "calls": []},
    ]);
    let turn = decode(&migrated([record(|turn| turn["steps"] = steps)]).await[0]);
    let notes: Vec<_> = turn.calls().map(|call| report::status(call).note).collect();
    let denials = DENIALS.map(|said| format!("not run: {said}"));
    let interruptions = INTERRUPTIONS.map(|said| format!("outcome unknown: {said}"));
    assert_eq!(
        notes,
        [&denials[..], &interruptions, &[String::new()]].concat()
    );
    assert_eq!(turn.answer(), "Done.");
}

#[tokio::test]
async fn enclosures_keep_their_titles_and_reasons() {
    let pairs = TITLES.into_iter().zip(UNREADABLE);
    let enclosures = pairs
        .clone()
        .map(|(title, why)| json!({"title": title, "content": {"Err": why}}));
    let old = record(|turn| turn["question"]["enclosures"] = enclosures.collect());
    let turn = decode(&migrated([old]).await[0]);
    let expected: Vec<_> = pairs
        .map(|(title, why)| (title.into(), why.into()))
        .collect();
    assert_eq!(report::unread(&turn).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_damaged_record_does_not_stop_the_migration() {
    let damaged = [
        r#"{"denied": broken"#,
        r#"{"steps": ["denied"]}"#,
        r#"{"steps": [{"calls": ["unknown"]}]}"#,
        r#"{"question": {"enclosures": ["a"]}}"#,
        "[]",
    ];
    assert_eq!(migrated(damaged.map(String::from)).await, damaged);
}
