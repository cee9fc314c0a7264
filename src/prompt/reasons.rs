//! The words for a turn's stored reasons. People are shown the same ones, so a trace says what the
//! model was told.

use crate::domain::{Author, Call, Denial, EnclosureKind, UnknownCause, Unreadable};
use crate::text;

pub fn denial(denial: &Denial, call: &Call) -> String {
    match denial {
        Denial::By(name) => format!("{name} said no"),
        Denial::AtTerminal => "the user said no".into(),
        Denial::TimedOut => "nobody approved it in time".into(),
        Denial::Repeated => "the same call was made already".into(),
        Denial::OutOfSteps => "no more calls are allowed in this turn".into(),
        Denial::TooManyAtOnce { limit, dropped } => {
            format!("only {limit} calls are allowed at once, so the last {dropped} were dropped")
        }
        Denial::Edited => "the question was edited".into(),
        Denial::TurnEnded => "the turn ended first".into(),
        Denial::ToolGone => "the tool is no longer there".into(),
        Denial::NotAllowed => "this person may not use it here".into(),
        Denial::PrivateQuestion => {
            "it needs an admin, who cannot see a private question, so ask in the channel".into()
        }
        Denial::NoTerminal => format!(
            "it asks first, and there is no terminal to ask in; to let it run, add \
             `allow = [\"{}\"]` under [mcp.servers.{}]",
            call.title,
            call.server.as_deref().unwrap_or_default()
        ),
    }
}

pub fn unknown_cause(cause: &UnknownCause) -> &str {
    match cause {
        UnknownCause::Stopped => "it was stopped while it ran",
        UnknownCause::Restarted => "the bot restarted while it ran",
        UnknownCause::Server(detail) => detail,
    }
}

pub fn unreadable(why: Unreadable) -> String {
    match why {
        Unreadable::TooLarge { limit_mib } => {
            let limit = text::bytes((limit_mib as u64) << 20);
            format!("it is larger than the limit of {limit}")
        }
        Unreadable::DownloadFailed => "it could not be downloaded from Discord".into(),
        Unreadable::UnknownFormat => {
            "it is not text (UTF-8 or UTF-16), a PDF, or a PNG, JPEG or WebP image".into()
        }
        Unreadable::PdfWithoutText => "the PDF holds no text; it may be a scan".into(),
        Unreadable::PdfDamaged => "the PDF is damaged, locked or too complex".into(),
        Unreadable::PdfTooSlow { seconds } => format!("the PDF took more than {seconds} s to read"),
        Unreadable::Withheld => "Discord hides it from the bot; use Apps > Ask about this".into(),
        Unreadable::NoVision => "this model cannot see images".into(),
        Unreadable::NotReached => "the turn ended first".into(),
    }
}

pub fn title(kind: &EnclosureKind) -> String {
    let message = |author: &Author| match author {
        Author::Bot => "your own message".into(),
        Author::Person(name) => format!("a message from @{name}"),
    };
    match kind {
        EnclosureKind::File(name) => format!("The file {name}"),
        EnclosureKind::Piped => "The input".into(),
        EnclosureKind::Resource(uri) => format!("The resource {uri}"),
        EnclosureKind::Forwarded => "A forwarded message".into(),
        EnclosureKind::RepliedTo(author) => format!("In reply to {}", message(author)),
        EnclosureKind::AskedAbout(author) => format!("About {}", message(author)),
    }
}
