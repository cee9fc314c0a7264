//! Prompt building, tool search and rendering, at their usual size and at ten times that.

use std::hint::black_box;
use std::time::{Duration, Instant};

use packllama::agent::{Frame, Past};
use packllama::config::{Settings, Sources};
use packllama::discord::screen::{Restraint, view};
use packllama::domain::{Ending, Question, Step, Turn};
use packllama::models::{Estimator, Profile};
use packllama::store::History;
use packllama::tools::builtin::{Effort, suggest};
use packllama::tools::{Toolbox, Users};
use serde_json::json;

use crate::support::World;

fn report<T>(what: String, work: impl Fn() -> T) {
    let once = |_| {
        let began = Instant::now();
        black_box(work());
        began.elapsed()
    };
    println!(
        "  {what}: {:.2?}",
        crate::median((0..21).map(once).collect())
    );
}

fn turn(answer: String) -> Turn {
    let question = Question {
        text: "what happened to the build last week? ".repeat(4),
        ..Question::default()
    };
    Turn {
        question,
        steps: vec![Step {
            text: answer,
            ..Step::default()
        }],
        ending: Some(Ending::Answered),
        ..Turn::default()
    }
}

pub async fn time() {
    for scale in [1, 10] {
        let mut world = World::new().await;
        world.configure_server(json!({"env": {"EXTRA_TOOLS": 100 * scale}}));
        world.command(&[]);
        let settings = Settings::new(
            Sources {
                file: Some(world.path("config.toml")),
                model: None,
            }
            .load()
            .unwrap(),
        );
        let toolbox = Toolbox::start(settings.clone(), Users::Operator, Vec::new());
        toolbox.settled(Duration::from_secs(60)).await;

        let profile = Profile {
            context: 8192 * scale,
            tools: true,
            ..Profile::default()
        };
        let (frame, mut history) = (
            Frame::new(profile.into(), toolbox.catalog(), settings.get()),
            History::default(),
        );
        history.turns = (1..=30 * scale as i64)
            .map(|position| {
                (
                    position,
                    turn("It failed, because of a change. ".repeat(14)),
                )
            })
            .collect();
        report(format!("a prompt of {} turns", 30 * scale), || {
            Past::new(&frame, history.clone())
                .followed_by(&frame, &Estimator::default(), frame.budget(), Vec::new())
                .fingerprints()
        });
        report(format!("a search among {} tools", 100 * scale), || {
            suggest(
                &toolbox,
                "look up ledger 12",
                &Turn::default(),
                Effort::Glance,
            )
        });
        let answer = turn(
            "Some **words**, see https://example.com\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```rs\nlet a = 1;\n```\n"
                .repeat(20 * scale),
        );
        report(
            format!("rendering {} characters", answer.answer().len()),
            || view(&answer, Restraint::None),
        );
        toolbox.close().await;
    }
}
