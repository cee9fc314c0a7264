//! `packllama ask`

use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use tokio::signal::unix::SignalKind;

use super::terminal::{self, say};
use crate::config::Config;
use crate::documents;
use crate::domain::{Content, Enclosure, EnclosureKind, Ending, Question};
use crate::engine::{Mode, report};
use crate::prompt::reasons;
use crate::text;

/// In bytes: piped text that is no longer, and comes with no other, is the question itself.
const LONGEST_QUESTION: usize = 4000;
const INTERRUPTED: u8 = 130;

pub async fn ask(config: Config, text: &str, as_json: bool) -> Result<ExitCode> {
    let question = question(text, (config.limits.attachment_mib as u64) << 20).await?;
    let ended = super::any_signal(&[SignalKind::terminate(), SignalKind::hangup()])?;
    let engine = terminal::start(config, Mode::OneQuestion).await?;
    // What has gone down a pipe cannot be taken back if the reply fails and is asked for again.
    let streams = !as_json && io::stdout().is_terminal();
    let answered = async {
        let turn = terminal::answer(&engine, question, streams).await?;
        if as_json {
            writeln!(io::stdout(), "{}", text::plain_json(&report::json(&turn)))?;
        } else if !streams && !turn.answer().is_empty() {
            say(turn.answer())?;
        }
        Ok(match turn.ending {
            Some(Ending::Answered | Ending::CutShort) => ExitCode::SUCCESS,
            Some(Ending::Stopped) => INTERRUPTED.into(),
            _ => ExitCode::FAILURE,
        })
    };
    let outcome = tokio::select! {
        outcome = answered => outcome,
        () = ended => Ok(INTERRUPTED.into()),
    };
    engine.close().await?;
    outcome
}

async fn question(text: &str, limit: u64) -> Result<Question> {
    let mut piped = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().take(limit + 1).read_to_end(&mut piped)?;
    }
    ensure!(
        piped.len() as u64 <= limit,
        "what was piped in is larger than the limit of {}",
        text::bytes(limit)
    );
    let material = documents::read("input", piped.into())
        .await
        .map_err(|why| {
            anyhow!(
                "what was piped in cannot be read: {}",
                reasons::unreadable(why)
            )
        })?;
    let mut question = Question::new(text.trim());
    let is_blank = material.text.trim().is_empty();
    let is_the_question = question.text.is_empty() && material.length <= LONGEST_QUESTION;
    if material.files.is_empty() && (is_blank || is_the_question) {
        question.text += material.text.trim();
        ensure!(
            !question.text.is_empty(),
            "there is no question; try: packllama ask \"what time is it?\""
        );
    } else {
        question.enclosures.push(Enclosure::new(
            EnclosureKind::Piped,
            Content::Read(material),
        ));
    }
    Ok(question)
}
