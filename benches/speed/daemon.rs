//! What the binary itself costs, with a model that takes no time.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sqlx::ConnectOptions;

use crate::support::*;

/// Copies of the first turn, all but the last three behind a summary, as in a channel that has been
/// used for years.
const FILL: &str = "
    WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
    INSERT INTO turns (source, conversation, channel, guild, asker, asked_at, position, pending, record)
    SELECT i, conversation, channel, guild, asker + i % 50, asked_at, i, 0, record FROM n, turns WHERE id = 1;
    UPDATE turns SET words = 'ann: how is the build doing on ledger ' || (id % 1000) || '? assistant: It is doing well.';
    INSERT INTO conversations (id, summary, summarized_to, summary_saw) VALUES (201, 'They talked.', 99997, 100000)";

async fn timed<T>(what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let done = work.await;
    println!("  {what}: {:.0?}", began.elapsed());
    done
}

async fn answer_time(world: &World, channel: u64) -> Duration {
    let mut times = Vec::new();
    for _ in 0..9 {
        let asked = Instant::now();
        world.answer(world.mention_in(channel, ANN, "hello")).await;
        times.push(world.discord().shown.last().unwrap().0 - asked);
    }
    crate::median(times)
}

pub async fn commands() {
    let mut world =
        World::with(json!({"mcp": {"servers": {"t": {"env": {"EXTRA_TOOLS": 300}}}}})).await;
    world
        .exchange(
            "go",
            [
                call("t__dump", json!({"lines": 20})),
                say("It is doing well. ".repeat(20)),
            ],
        )
        .await;
    world.stop().await;
    let mut database = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(world.path("data/packllama.db"))
        .connect()
        .await
        .unwrap();
    sqlx::raw_sql(FILL).execute(&mut database).await.unwrap();
    sqlx::Connection::close(database).await.unwrap();
    timed("start", world.start()).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    println!(
        "  an answer in an empty channel: {:.1?}",
        answer_time(&world, OTHER).await
    );
    println!(
        "  an answer after 100,000 turns: {:.1?}",
        answer_time(&world, GENERAL).await
    );
    for query in ["777", "how is the build doing"] {
        timed(
            &format!("recall of \"{query}\""),
            world.exchange("so?", [call("recall", json!({"query": query})), say("So.")]),
        )
        .await;
    }

    world.script([
        call("t__pay", json!({"to": "x"})),
        Step::Hold("Paid ", "now."),
    ]);
    let question = world.mention("pay");
    for label in ["Always allow", "Stop", "Details", "Retry", "Stop"] {
        let message = world.reply_with(question, &format!("[{label}]")).await;
        timed(label, world.press(OWNER, &message, label)).await;
    }
    world.script([say("Noted.")]);
    let commands: [(&str, Value, &[&str]); 14] = [
        ("ask", json!({"question": "hi"}), &[]),
        (
            "prompt",
            json!({"name": "t/trip", "arguments": "Oslo"}),
            &[],
        ),
        ("resource", json!({"uri": "note://a"}), &[]),
        ("tools", json!({}), &["Next", "Revoke"]),
        ("status", json!({}), &[]),
        ("help", json!({}), &[]),
        ("stop", json!({}), &[]),
        ("schedules", json!({}), &[]),
        ("model", json!({"name": "fake"}), &[]),
        ("persona", json!({"text": "Be brief."}), &["Clear"]),
        ("access", json!({}), &["Close", "Open"]),
        ("reset", json!({}), &["Undo"]),
        ("export", json!({}), &["Next"]),
        ("forget", json!({}), &["Forget"]),
    ];
    for (name, options, labels) in commands {
        let person = if ["export", "forget"].contains(&name) {
            ANN
        } else {
            OWNER
        };
        let mut visit = timed(
            &format!("/{name}"),
            world.slash_in(GENERAL, person, name, options),
        )
        .await;
        for label in labels {
            visit = timed(
                &format!("/{name}, {label}"),
                world.press(person, &visit.message, label),
            )
            .await;
        }
    }
    timed(
        "the end of that erasure",
        world.until("the erasure", || {
            world
                .discord()
                .shown
                .iter()
                .any(|(_, text)| text.starts_with("Erased"))
        }),
    )
    .await;
}

pub async fn terminal() {
    let world = World::new().await;
    timed("ask", world.run(&["ask", "hello"], "")).await;
    for mebibytes in [2, 20] {
        let input = "a line of a log, 32 bytes long.\n".repeat(mebibytes << 15);
        timed(
            &format!("ask, with {mebibytes} MiB piped in"),
            world.run(&["ask", "hello"], input),
        )
        .await;
    }
    timed(
        "chat, 100 questions",
        world.run(&["chat"], "hello\n".repeat(100)),
    )
    .await;
    timed("tools", world.run(&["tools"], "")).await;
}

pub async fn soak() {
    let world = World::with(
        json!({"http": {"listen": "127.0.0.1:0"}, "discord": {"requests_per_second": 100_000}}),
    )
    .await;
    let metrics = format!(
        "http://{}/metrics",
        world
            .log()
            .lines()
            .next()
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
    );
    world.model().brain = Box::new(|request| {
        if request.last().ends_with("tool") {
            call("t__echo", json!({"text": "a"}))
        } else {
            say("word ".repeat(40))
        }
    });
    (1000..1020).for_each(|channel| drop(world.discord().add_channel(channel, GUILD, &json!({}))));
    let began = Instant::now();
    for round in 1..=1000 {
        let asked: Vec<_> = (0..20)
            .map(|seat| {
                world.mention_in(
                    1000 + seat,
                    110 + seat,
                    ["talk", "tool"][(round + seat as usize) % 2],
                )
            })
            .collect();
        for question in asked {
            world.answer(question).await;
        }
        world.model().requests.clear();
        if [100, 500, 1000].contains(&round) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let process = format!("/proc/{}", world.pid());
            let page = reqwest::get(&metrics).await.unwrap().text().await.unwrap();
            let after = |text: &str, mark: &str| {
                text.rsplit(mark)
                    .next()
                    .unwrap()
                    .split_whitespace()
                    .next()
                    .unwrap()
                    .parse::<f64>()
                    .unwrap()
            };
            let memory = after(
                &std::fs::read_to_string(format!("{process}/status")).unwrap(),
                "VmRSS:",
            ) / 1024.0;
            let files = std::fs::read_dir(format!("{process}/fd")).unwrap().count();
            let tasks = after(&page, "packllama_tasks");
            println!(
                "  after {} turns: {memory:.1} MiB, {tasks} tasks, {files} open files",
                round * 20
            );
        }
    }
    let size = std::fs::metadata(world.path("data/packllama.db"))
        .unwrap()
        .len();
    println!(
        "  {:.0} answers a second, {} bytes stored for each",
        20_000.0 / began.elapsed().as_secs_f64(),
        size / 20_000
    );
}
