//! `packllama chat`

use std::sync::Arc;

use anyhow::Result;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::signal::unix::SignalKind;

use super::terminal::{self, CONVERSATION, say};
use super::{input, tools};
use crate::config::Config;
use crate::domain::Question;
use crate::store::Store;
use crate::tools::Users;
use crate::turns::Turns;

const HELP: &str = "Ask anything. /tools lists the tools, /reset starts afresh, Ctrl-C stops an answer, and quit leaves.";

pub async fn chat(config: Config) -> Result<()> {
    let ended = super::any_signal(&[SignalKind::terminate(), SignalKind::hangup()])?;
    let database = config.data_dir.join("terminal.db");
    let store = Store::open(&database)
        .await
        .map_err(|error| super::unusable(&database, error))?;
    let turns = terminal::start(config, store, Users::Operator, super::run::START_UP).await?;
    turns.start_upkeep();
    let outcome = tokio::select! {
        outcome = converse(&turns) => outcome,
        () = ended => Ok(()),
    };
    terminal::stop(&turns).await?;
    outcome
}

async fn converse(turns: &Arc<Turns>) -> Result<()> {
    let (mut editor, history) = (
        DefaultEditor::new()?,
        turns.agent.settings.get().data_dir.join("terminal-lines"),
    );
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
            "/tools" => say(tools::listing(
                &turns.agent.toolbox,
                &turns.agent.settings.get(),
                turns.agent.models.pool().known_profile(),
            )
            .await)?,
            "/reset" => say(turns
                .reset(CONVERSATION)
                .await
                .map(|_| "Starting afresh.")?)?,
            command
                if command
                    .strip_prefix('/')
                    .is_some_and(|word| word.chars().all(char::is_alphabetic)) =>
            {
                say(HELP)?
            }
            text => drop(
                terminal::answer(
                    turns,
                    Question {
                        text: text.into(),
                        ..Question::default()
                    },
                    true,
                )
                .await?,
            ),
        }
    }
}
