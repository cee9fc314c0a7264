//! `packllama chat`

use anyhow::Result;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::signal::unix::SignalKind;

use super::terminal::{self, CHANNEL, say};
use super::{input, tools};
use crate::config::Config;
use crate::domain::Question;
use crate::engine::{Engine, Mode};

const HELP: &str = "Ask anything. /tools lists the tools, /reset starts afresh, Ctrl-C stops an \
    answer, and quit leaves.";

pub async fn chat(config: Config) -> Result<()> {
    let ended = super::any_signal(&[SignalKind::terminate(), SignalKind::hangup()])?;
    let engine = terminal::start(config, Mode::Chat).await?;
    engine.start_upkeep();
    let outcome = tokio::select! {
        outcome = converse(&engine) => outcome,
        () = ended => Ok(()),
    };
    engine.close().await?;
    outcome
}

async fn converse(engine: &Engine) -> Result<()> {
    let mut editor = DefaultEditor::new()?;
    let history = engine.settings().get().data_dir.join("terminal-lines");
    // There is none the first time.
    editor.load_history(&history).ok();
    if input::has_person() {
        say(HELP)?;
    }
    loop {
        let _kept = input::KeptTerminal::new();
        let read;
        let prompt = if input::has_person() { "\n> " } else { "" };
        (read, editor) =
            tokio::task::spawn_blocking(move || (editor.readline(prompt), editor)).await?;
        let line = match read {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => "/help".into(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if input::has_person() && editor.add_history_entry(crate::config::secrets::redact(&line))? {
            editor.append_history(&history)?;
        }
        match line.trim().trim_start_matches('\u{feff}') {
            "" => {}
            "quit" | "exit" | "/quit" | "/exit" => return Ok(()),
            "/tools" => {
                let listing = engine.tools().list_all(tools::spinner()).await;
                say(tools::format(&listing, &engine.tools().catalog_size()))?;
            }
            "/reset" => {
                engine.histories().reset(CHANNEL.into()).await?;
                say("Starting afresh.")?;
            }
            command
                if command
                    .strip_prefix('/')
                    .is_some_and(|word| word.chars().all(char::is_alphabetic)) =>
            {
                say(HELP)?
            }
            text => drop(terminal::answer(engine, Question::new(text), true).await?),
        }
    }
}
