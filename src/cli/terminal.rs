//! The terminal front end: draws a turn as it happens, and asks for approvals and answers to forms.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use console::style;
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};

use super::input;
use crate::agent::Agent;
use crate::config::{Config, Period, Settings};
use crate::domain::{
    Activity, Arguments, Call, CallState, Ending, Form, FormReply, Id, Origin, Person, Place,
    Question, Turn,
};
use crate::store::Store;
use crate::text;
use crate::tools::Users;
use crate::turns::{Running, Turns};

pub const CONVERSATION: Id = Id(1);

/// Without what would move the cursor or command the terminal.
pub fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// One line on standard output.
pub fn say(line: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert(line.as_ref()))
}

pub fn operator() -> Person {
    Person {
        id: Id(1),
        username: std::env::var("USER").unwrap_or("user".into()),
        admin: true,
        ..Person::default()
    }
}

pub async fn start(
    mut config: Config,
    store: Store,
    users: Users,
    start_up: Duration,
) -> Result<Arc<Turns>> {
    // Somebody who can see that Ollama is down would rather be told than kept waiting.
    config.limits.model_outage = Period(config.limits.model_outage.0.min(Duration::from_secs(1)));
    Ok(Turns::new(
        Agent::start(Settings::new(config), store, users, Vec::new(), start_up).await?,
    ))
}

pub async fn stop(turns: &Turns) -> Result<()> {
    turns.drain(Duration::ZERO).await;
    Ok(turns.close().await?)
}

pub fn new_turn(turns: &Turns, question: Question) -> Turn {
    let (now, place) = (
        turns.agent.settings.get().now(),
        Place {
            channel: CONVERSATION,
            ..Place::default()
        },
    );
    Turn::new(
        Id(now.timestamp().as_microsecond()),
        Origin::Terminal,
        place,
        operator(),
        &now,
        question,
    )
}

/// Answers one question. Calls and waits go to standard error, and with `streams` the answer goes to standard output.
pub async fn answer(turns: &Arc<Turns>, question: Question, streams: bool) -> Result<Turn> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let running = turns.ask(new_turn(turns, question)).await?;
    let (live, mut screen) = (
        &running.live,
        Screen {
            streams,
            ..Screen::default()
        },
    );
    let mut changes = live.watch();
    while live.turn().ending.is_none() {
        let (waiting, activity) = {
            let turn = changes.borrow_and_update();
            screen.draw(&turn)?;
            (turn.waiting_call().cloned(), turn.activity.clone())
        };
        match (waiting, activity) {
            (Some(call), _) => approve(&running, &call, &mut screen).await?,
            (_, Activity::Asking(form)) => {
                live.answer_form(form.number, fill_in(&form, &mut screen).await?);
            }
            _ => {}
        }
        tokio::select! {
            _ = changes.changed() => {}
            _ = interrupts.recv() => running.stop(),
        }
    }
    let turn = live.turn().clone();
    screen.finish(&turn)?;
    running.finished().await;
    turns.agent.store.settle(turn.id).await?;
    Ok(turn)
}

#[derive(Default)]
struct Screen {
    streams: bool,
    /// Of the answer.
    printed: String,
    in_mid_line: bool,
    traced: HashSet<u32>,
    spinner: Option<ProgressBar>,
}

impl Screen {
    fn draw(&mut self, turn: &Turn) -> io::Result<()> {
        if self.streams {
            self.print(inert(&turn.answer()))?;
        }
        for call in turn.calls().filter(|call| !call.is_open()) {
            if self.traced.insert(call.number) {
                self.note(&trace_line(call))?;
            }
        }
        let running = turn
            .calls()
            .find(|call| matches!(call.state, CallState::Started { .. }));
        let wait = match &turn.activity {
            _ if turn.ending.is_some() || self.in_mid_line => return Ok(()),
            Activity::Delayed(why) => why.clone(),
            Activity::Writing(_) if self.streams => return Ok(()),
            _ => running.map_or("waiting for the model".into(), trace_line),
        };
        let spinner = self.spinner.get_or_insert_with(ProgressBar::new_spinner);
        spinner.enable_steady_tick(Duration::from_millis(120));
        spinner.set_message(wait);
        Ok(())
    }

    fn print(&mut self, answer: String) -> io::Result<()> {
        if !answer.starts_with(&self.printed) {
            self.note("(that reply failed; asking again)")?;
            self.printed.truncate(if self.printed.starts_with(&answer) {
                answer.len()
            } else {
                0
            });
        }
        let news = &answer[self.printed.len()..];
        if !news.is_empty() {
            self.spinner.take().inspect(ProgressBar::finish_and_clear);
            io::stdout().write_all(
                if self.in_mid_line {
                    news
                } else {
                    news.trim_start_matches('\n')
                }
                .as_bytes(),
            )?;
            io::stdout().flush()?;
            (self.printed, self.in_mid_line) = (answer, true);
        }
        Ok(())
    }

    fn clear(&mut self) -> io::Result<()> {
        self.spinner.take().inspect(ProgressBar::finish_and_clear);
        if std::mem::take(&mut self.in_mid_line) {
            writeln!(io::stdout())
        } else {
            Ok(())
        }
    }

    fn note(&mut self, said: &str) -> io::Result<()> {
        self.clear()?;
        writeln!(io::stderr(), "{}", style(inert(said)).for_stderr().dim())
    }

    fn finish(&mut self, turn: &Turn) -> io::Result<()> {
        self.draw(turn)?;
        self.clear()?;
        for enclosure in &turn.question.enclosures {
            enclosure
                .content
                .as_ref()
                .err()
                .map(|why| self.note(&format!("⚠ {} was not read: {why}", enclosure.title)))
                .transpose()?;
        }
        for file in turn.result_files() {
            let ending = format!("-{}", file.safe_name());
            let (mut saved, path) = tempfile::Builder::new()
                .prefix("packllama-")
                .suffix(&ending)
                .tempfile()?
                .keep()?;
            saved.write_all(&file.data)?;
            self.note(&format!("saved {}", path.display()))?;
        }
        match &turn.ending {
            Some(Ending::Stopped) => self.note("(stopped)"),
            Some(Ending::CutShort) => self.note("(the answer reached its length limit)"),
            Some(Ending::Failed(why)) => writeln!(io::stderr(), "{}", inert(why)),
            _ => Ok(()),
        }
    }
}

fn trace_line(call: &Call) -> String {
    let (mark, said) = call.status();
    let called = text::line(&format!("{} {}", call.title, call.arguments_line()), 120);
    let parts = [
        call.server.clone().unwrap_or_default(),
        called,
        text::line(&said, 200),
    ];
    format!(
        "{mark} {}",
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" · ")
    )
}

async fn approve(running: &Running, call: &Call, screen: &mut Screen) -> Result<()> {
    let server = call.server.as_deref().unwrap_or_default();
    let state = if input::has_person() {
        screen.clear()?;
        writeln!(
            io::stderr(),
            "{}\n{}",
            inert(&format!("{server} · {} asks first:", call.title)),
            text::plain_json(&call.arguments)
        )?;
        match input::confirm("Run it?", false).await? {
            Some(true) => CallState::Approved,
            Some(false) => CallState::refused_by("the user"),
            None => {
                running.stop();
                return Ok(());
            }
        }
    } else {
        let advice = format!(
            "add `allow = [\"{}\"]` under [mcp.servers.{server}]",
            call.title
        );
        CallState::Denied(format!(
            "it asks first, and there is no terminal to ask in; to let it run, {advice}"
        ))
    };
    running.live.decide(call.number, state);
    Ok(())
}

async fn fill_in(form: &Form, screen: &mut Screen) -> Result<FormReply> {
    let page = form
        .url
        .as_ref()
        .map(|url| format!("\nIt wants you to open {url}"))
        .unwrap_or_default();
    screen.note(&format!("{} asks: {}{page}", form.server, form.message))?;
    if !input::has_person() {
        return Ok(FormReply::Cancel);
    }
    let mut values = Arguments::new();
    for field in &form.fields {
        let hints = [
            field.hint(),
            field
                .default
                .as_ref()
                .map(|_| format!("Enter for {}", field.suggestion()))
                .unwrap_or_default(),
        ];
        let hints: String = hints
            .iter()
            .filter(|hint| !hint.is_empty())
            .map(|hint| format!(" ({})", text::line(hint, 200)))
            .collect();
        loop {
            let Some(typed) = input::line(&format!("{}{hints}: ", field.label)).await? else {
                return Ok(FormReply::Cancel);
            };
            match field.read(&typed) {
                Ok(value) => break values.extend(value.map(|value| (field.key.clone(), value))),
                Err(problem) => screen.note(&problem)?,
            }
        }
    }
    let agreed = input::confirm(
        if values.is_empty() {
            "Agree?"
        } else {
            "Send these answers?"
        },
        !values.is_empty(),
    )
    .await?;
    Ok(agreed.map_or(FormReply::Cancel, |agreed| {
        if agreed {
            FormReply::Accept(values)
        } else {
            FormReply::Decline
        }
    }))
}
