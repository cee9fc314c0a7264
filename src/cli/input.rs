//! Reads what a person types, on a thread of its own so that the runtime goes on meanwhile.

use std::io::{self, IsTerminal};

use anyhow::Result;
use rustix::termios;
use rustyline::error::ReadlineError;

pub fn has_person() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// None at the end of the input, and after Ctrl-C. The prompt goes to the terminal, even if the
/// output is piped.
pub async fn line(prompt: &str) -> Result<Option<String>> {
    let prompt = super::terminal::inert(prompt);
    let _kept = KeptTerminal::new();
    let read = tokio::task::spawn_blocking(move || {
        let behavior = if has_person() {
            rustyline::Behavior::PreferTerm
        } else {
            rustyline::Behavior::Stdio
        };
        rustyline::DefaultEditor::with_config(
            rustyline::Config::builder().behavior(behavior).build(),
        )?
        .readline(&prompt)
    });
    match read.await? {
        Ok(line) => Ok(Some(line.trim().into())),
        Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// None after Ctrl-C. What was typed before the question was there is no answer to it.
pub async fn confirm(question: &str, usual: bool) -> Result<Option<bool>> {
    termios::tcflush(io::stdin(), termios::QueueSelector::IFlush)?;
    let typed = line(&format!(
        "{question} [{}] ",
        if usual { "Y/n" } else { "y/N" }
    ))
    .await?;
    Ok(typed.map(|typed| {
        if typed.is_empty() {
            usual
        } else {
            matches!(typed.to_lowercase().as_str(), "y" | "yes")
        }
    }))
}

/// Puts the terminal back as it was, for a process that ends while a thread is still reading from
/// it.
pub struct KeptTerminal(Option<termios::Termios>);

impl KeptTerminal {
    pub fn new() -> Self {
        Self(termios::tcgetattr(io::stdin()).ok())
    }
}

impl Drop for KeptTerminal {
    fn drop(&mut self) {
        if let Some(before) = &self.0 {
            termios::tcsetattr(io::stdin(), termios::OptionalActions::Now, before).ok();
        }
    }
}

/// Without showing it.
pub async fn secret(prompt: &'static str) -> Result<String> {
    let _kept = KeptTerminal::new();
    let terminal = console::Term::stderr();
    Ok(tokio::task::spawn_blocking(move || {
        terminal
            .write_str(prompt)
            .and_then(|()| terminal.read_secure_line())
    })
    .await??)
}
