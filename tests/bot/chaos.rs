//! Many questions in many channels, under seeded kills, gateway drops and server errors.
//!
//! `CHAOS_QUESTIONS`, `CHAOS_KILLS` and `CHAOS_SEED` make it longer or different.

use std::time::Duration;

use serde_json::json;

use crate::support::discord::{Fault, number};
use crate::support::*;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Every other question takes a payment, which the model asks for again whenever it has not seen
/// one succeed.
fn unreliable_model(mut dice: fastrand::Rng) -> impl FnMut(&Request) -> Step {
    move |request| {
        let asked = request
            .messages()
            .iter()
            .rposition(|message| message["content"].as_str().unwrap().contains("\n(q"));
        let text = asked.map_or("(q1)", |at| {
            request.messages()[at]["content"].as_str().unwrap()
        });
        let question: u64 = text
            .rsplit_once("(q")
            .unwrap()
            .1
            .trim_end_matches(')')
            .parse()
            .unwrap();
        let must_pay = question.is_multiple_of(2)
            && (request.last().contains("\n(q") || request.last().contains("unknown"));
        match dice.u8(..25) {
            _ if request.wants_summary() => say("They chatted."),
            0 => Step::Fail(500, "runner crashed"),
            1 => Step::Cut("Half an "),
            _ if must_pay => call("t__pay", json!({"to": question.to_string()})),
            _ => say(format!(
                "{}Answer {question}.",
                "word ".repeat(dice.usize(..12))
            )),
        }
    }
}

#[tokio::test]
async fn every_question_gets_exactly_one_answer_and_nothing_is_paid_twice() {
    let questions = setting("CHAOS_QUESTIONS", 60);
    let kills = setting("CHAOS_KILLS", 6);
    let mut dice = fastrand::Rng::with_seed(setting("CHAOS_SEED", 1));
    let mut world = World::new().await;
    world.configure(json!({"mcp": {"servers": {"t": {"allow": ["pay"]}}}, "limits": {"waiting_per_person": 1000}}));
    (1000..1020).for_each(|channel| drop(world.discord().add_channel(channel, GUILD, &json!({}))));
    world.model().brain = Box::new(unreliable_model(dice.fork()));
    world.model().writing = Duration::from_millis(2);
    world.start().await;

    let mut asked = Vec::new();
    for question in 0..questions {
        asked.push(world.mention_in(
            dice.u64(1000..1020),
            dice.u64(110..120),
            &format!("(q{question})"),
        ));
        tokio::time::sleep(Duration::from_millis(dice.u64(..150))).await;
        match dice.u8(..20) {
            _ if (question + 1) * kills / questions > question * kills / questions => {
                asked.push(world.mention_in(
                    dice.u64(1000..1020),
                    ANN,
                    &format!("(q{})", questions + question),
                ));
                tokio::time::sleep(Duration::from_millis(dice.u64(..40))).await;
                world.kill();
                world.spawn();
            }
            0 => world.discord().drop_gateway(dice.bool()),
            1..=3 => {
                let matching = ["POST*/messages", "PATCH", "GET"][dice.usize(..3)];
                world.discord().faults.push(Fault {
                    matching,
                    status: 502,
                    code: 0,
                    times: 1,
                    carried_out: dice.bool(),
                });
            }
            _ => {}
        }
    }

    let mut plain_lines = 0;
    for question in &asked {
        let answer = world.answer(*question).await;
        let text = world.discord().messages[question]["content"].to_string();
        if answer.contains('⚠') {
            plain_lines += 1;
            println!("{text}: {answer}");
        }
        let own = format!(
            "Answer {}.",
            text.split_once("(q")
                .unwrap()
                .1
                .trim_end_matches([')', '"'])
        );
        assert!(
            answer.contains(&own) != answer.contains('⚠'),
            "{text}: {answer}"
        );
        assert!(!answer.contains("Half an"), "{text}: {answer}");
    }
    world.stop().await;
    let mut answered: Vec<_> = (1000..1020)
        .flat_map(|channel| world.discord().posts(channel).cloned().collect::<Vec<_>>())
        .map(|post| number(&post["message_reference"]["message_id"]))
        .collect();
    answered.sort_unstable();
    assert_eq!(answered, asked, "one reply each");
    let payments = world.calls("pay");
    let payees: std::collections::HashSet<_> = payments
        .iter()
        .map(|payment| payment["arguments"].to_string())
        .collect();
    assert!(payees.len() == payments.len());
    assert!(payments.len() as u64 > questions / 4);
    assert!(plain_lines * 10 < asked.len());
    println!(
        "{} questions, {kills} kills: {plain_lines} plain lines, {} payments, none lost, doubled or repeated",
        asked.len(),
        payments.len()
    );
}
