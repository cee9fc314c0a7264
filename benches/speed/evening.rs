//! How long people wait, on a simulated GPU that reads 1,500 tokens a second and writes 40.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;

const READING: Duration = Duration::from_micros(667);
const WRITING: Duration = Duration::from_millis(25);

/// A question that ends in a number needs that many lines from a tool first.
fn on_a_gpu(model: &mut Model) {
    (model.reading, model.writing) = (READING, WRITING);
    model.brain = Box::new(|request| {
        match request
            .last()
            .rsplit_once("lines: ")
            .map(|(_, lines)| lines.parse::<u64>())
        {
            Some(Ok(lines)) => call("t__dump", json!({"lines": lines})),
            _ => say(format!("Answer {}", "word ".repeat(40))),
        }
    });
}

pub async fn replay() {
    let mut world = World::new().await;
    let mut dice = fastrand::Rng::with_seed(1);
    on_a_gpu(&mut world.model());
    world.configure(json!({"model": {"context": 16384}, "mcp": {"servers": {"t": {"env": {"EXTRA_TOOLS": 40}}}}}));
    (1000..1003).for_each(|channel| drop(world.discord().add_channel(channel, GUILD, &json!({}))));
    world.start().await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let mut channel = 1000;
    let mut waits = Vec::new();
    let mut least = Duration::ZERO;
    for _ in 0..30 {
        channel = if dice.bool() {
            channel
        } else {
            dice.u64(1000..1003)
        };
        world.start_typing(channel, ANN);
        tokio::time::sleep(Duration::from_millis(dice.u64(2000..4000))).await;
        let lines = [0, 0, 0, dice.u32(20..100), dice.u32(20..100), 1000][dice.usize(..6)];
        let text = "word ".repeat(dice.usize(8..40))
            + &if lines == 0 {
                String::new()
            } else {
                format!("lines: {lines}")
            };
        let asked = Instant::now();
        let question = world.mention_in(channel, ANN, &text);
        world.reply_with(question, "Answer").await;
        waits.push(asked.elapsed());
        world.answer(question).await;
        let new_bytes = text.len()
            + if lines == 0 {
                0
            } else {
                world
                    .prompts()
                    .iter()
                    .rfind(|prompt| !prompt.wants_summary())
                    .unwrap()
                    .last()
                    .len()
            };
        least += READING * (new_bytes / 4) as u32 + WRITING * (1 + u32::from(lines > 0));
    }
    let total: Duration = waits.iter().sum();
    println!(
        "  first word: mean {:.2?}, {:.2} times the least possible",
        total / waits.len() as u32,
        total.div_duration_f64(least)
    );
}

pub async fn hosts() {
    const QUESTIONS: u64 = 48;
    let mut rates = Vec::new();
    for (count, loses_one) in [(1, false), (4, false), (4, true)] {
        let mut world = World::new().await;
        let hosts = futures::future::join_all((0..count).map(|_| Model::start())).await;
        hosts
            .iter()
            .for_each(|(model, _)| on_a_gpu(&mut model.lock()));
        world.configure(
            json!({"ollama": {"hosts": hosts.iter().map(|(_, url)| url).collect::<Vec<_>>()}}),
        );
        (1000..1012)
            .for_each(|channel| drop(world.discord().add_channel(channel, GUILD, &json!({}))));
        world.start().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let began = Instant::now();
        let asked: Vec<_> = (0..QUESTIONS)
            .map(|number| world.mention_in(1000 + number % 12, 110 + number, "a question"))
            .collect();
        let mut answered = 0;
        for question in asked {
            answered += u64::from(world.answer(question).await.starts_with("Answer"));
            hosts[0].0.lock().down = loses_one && answered > QUESTIONS / 3;
        }
        rates.push(answered as f64 / began.elapsed().as_secs_f64());
        let rate = rates[rates.len() - 1];
        let loss = if loses_one { ", one lost" } else { "" };
        println!(
            "  {count} hosts{loss}: {answered} of {QUESTIONS} answered, {rate:.2} a second, {:.2} times one host",
            rate / rates[0]
        );
    }
}
