//! What the Details button shows: where a turn's time went, and each call with its result.

use super::view::trace_line;
use super::{LONGEST, Page, fenced};
use crate::domain::Timing;
use crate::engine::{CallDetails, report};
use crate::text;

/// The calls come as a file if they do not fit one message.
pub fn details(timing: &Timing, calls: &[CallDetails]) -> Page {
    let first_word = timing
        .first_word
        .map(|wait| format!("First word after {}. ", text::duration(wait)));
    let summary = format!(
        "{}Time: {timing}.\nTokens: {} in the prompt, {} read, {} cached, {} written.",
        first_word.unwrap_or_default(),
        timing.prompt_tokens,
        timing.read_tokens,
        timing.cached_tokens,
        timing.written_tokens
    );
    // In bytes: more than this cannot fit, whatever the script.
    let inline_limit = LONGEST * 4;
    let mut inline = summary.clone();
    let mut file = String::new();
    for CallDetails {
        call,
        result,
        length,
    } in calls
    {
        let mut exchange = format!("{}\n→ {result}", text::plain_json(&call.arguments));
        if result.len() < *length {
            exchange += &format!("\n(the start of {})", text::bytes(*length as u64));
        }
        if inline.len() < inline_limit {
            let block = fenced("", text::start(&exchange, inline_limit));
            inline += &format!("\n{}\n{block}", trace_line(call, 0));
        }
        file += &format!(
            "{} {}\n{exchange}\n\n",
            report::status(call).mark,
            call.tool
        );
    }
    if inline.chars().count() <= LONGEST {
        Page::text(inline)
    } else {
        Page::text(summary).attach("details.txt", file)
    }
}
