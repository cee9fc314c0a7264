//! The log: our own lines only, since those of the libraries quote what people wrote, and with no
//! secret in them.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::terminal::inert;
use crate::config::secrets;

/// Is given one whole line at a time.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(inert(&secrets::redact(&String::from_utf8_lossy(line))).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(level: LevelFilter, is_daemon: bool, as_json: bool) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Redacting)
        .with_ansi(false)
        .with_target(false)
        .log_internal_errors(false);
    // The journal has its own clock.
    let lines = match (
        as_json,
        is_daemon && std::env::var_os("JOURNAL_STREAM").is_none(),
    ) {
        (true, _) => lines.json().flatten_event(true).boxed(),
        (false, true) => lines.boxed(),
        (false, false) => lines.without_time().boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
    if is_daemon {
        // A panic's own message may quote the text that it happened on.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(
                at = panic.location().map(ToString::to_string),
                "a bug; please report it"
            )
        }));
    }
}
