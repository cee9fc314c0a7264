//! When old turns become a summary, and the request that asks for it.
//!
//! The request is the conversation's own prompt with one more message, so the host has most of it
//! cached.

use super::fit::RECENT;
use super::{PromptForms, RenderedHistory, instructions, render};
use crate::domain::Position;

/// In percent of the context: when a summary is written in a quiet moment.
const DUE: usize = 70;
/// In percent of a prompt's budget: when old turns are about to give way unsummarised.
const OVERDUE: usize = 97;
/// In percent of the context: a summary that frees less is not worth the rereading that follows.
const WORTH: usize = 10;
/// Room for the words that ask for it.
const REQUEST_TOKENS: usize = 120;

pub struct SummaryRequest {
    pub forms: PromptForms,
    pub most_tokens: usize,
    /// The last turn that the summary will stand for.
    pub covers: Position,
    /// The last turn that its writer can read.
    pub saw: Position,
}

/// Whether a question has to wait for the summary.
pub fn is_overdue(past: &RenderedHistory) -> bool {
    fills(past, past.frame.budget * OVERDUE / 100)
}

fn fills(past: &RenderedHistory, tokens: usize) -> bool {
    past.tokens_stubbed() >= tokens && past.old_tokens() * 100 >= past.frame.context() * WORTH
}

/// None if no summary is due. If the summary was lost, `past` must also hold the turns that it
/// stood for. It is then written afresh from as many of the latest as fit, and `recall` still
/// finds the others.
pub fn request(mut past: RenderedHistory) -> Option<SummaryRequest> {
    let context = past.frame.context();
    let most_tokens = (context / 12).min(1000);
    let budget = context - most_tokens;
    let history = &past.history;
    let positions = || history.turns.iter().rev().map(|(position, _)| *position);
    let last_summarized = positions().find(|position| *position <= history.summarized_to);
    let covers = positions().nth(RECENT).max(last_summarized)?;

    if !history.has_lost_summary() {
        if !fills(&past, context * DUE / 100) {
            return None;
        }
        past.keep_oldest(budget - REQUEST_TOKENS);
    }
    let (saw, _) = *past.history.turns.last()?;
    let tail = render::notice(&instructions::summarise(most_tokens / 2));
    Some(SummaryRequest {
        forms: past.followed_by(vec![tail], budget),
        most_tokens,
        covers: covers.min(saw),
        saw,
    })
}
