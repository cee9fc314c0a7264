//! Fits a conversation into the context, giving up what matters least first.

use super::render::{self, Detail};
use super::{Agent, Frame};
use crate::domain::{Id, Turn};
use crate::models::{Estimator, Fingerprint, Lease, Message, Prompt, Size};
use crate::store::{self, History};
use crate::text;

/// This many of the latest turns stay through a summary, and give way last.
pub const RECENT: usize = 3;
/// In bytes: no result is cut shorter.
const SHORTEST: usize = 400;

/// A conversation's history, rendered.
pub struct Past {
    pub(super) history: History,
    preamble: Part,
    turns: Vec<PastTurn>,
}

struct PastTurn {
    position: i64,
    stubbed: Part,
    /// If it has not been stubbed yet, and that makes a difference.
    whole: Option<Part>,
}

struct Part {
    messages: Vec<Message>,
    size: Size,
}

impl From<Vec<Message>> for Part {
    fn from(messages: Vec<Message>) -> Self {
        Self {
            size: messages
                .iter()
                .fold(Size::default(), |all, message| all + message.size()),
            messages,
        }
    }
}

/// The forms that a prompt may take. Which is cheaper depends on what the host has cached.
pub struct Choice {
    pub stubbed: Prompt,
    pub whole: Option<Prompt>,
    /// The position that stubs reach if they are chosen, where that is news.
    stubs_to: Option<(Id, i64)>,
}

pub enum Fit {
    Ready(Choice),
    /// The material with this number must first be cut to this many bytes.
    Cut(u32, usize),
}

impl Past {
    pub fn new(frame: &Frame, history: History) -> Self {
        let render = |(position, turn): &(i64, Turn)| {
            let stubbed = render::messages(frame, turn, Detail::Stubbed);
            let may_differ =
                turn.question.suggestions.is_some() || turn.materials().next().is_some();
            let whole = (may_differ && *position > history.stubbed_to)
                .then(|| render::messages(frame, turn, Detail::Whole));
            PastTurn {
                position: *position,
                whole: whole.filter(|whole| *whole != stubbed).map(Part::from),
                stubbed: stubbed.into(),
            }
        };
        Self {
            preamble: render::preamble(frame, &history).into(),
            turns: history.turns.iter().map(render).collect(),
            history,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty() && self.preamble.messages.is_empty()
    }

    /// The tokens of the head and the past, once that is stubbed.
    pub fn tokens(&self, frame: &Frame, estimator: &Estimator) -> usize {
        estimator.tokens(self.size(frame, 0, false))
    }

    /// The same, with the results that are still whole.
    pub fn tokens_as_kept(&self, frame: &Frame, estimator: &Estimator) -> usize {
        estimator.tokens(self.size(frame, 0, true))
    }

    pub fn latest(&self) -> Option<&Turn> {
        self.history.turns.last().map(|(_, turn)| turn)
    }

    /// The tokens that a summary would stand in for.
    pub(super) fn old_tokens(&self, estimator: &Estimator) -> usize {
        self.turns
            .iter()
            .rev()
            .skip(RECENT)
            .map(|turn| estimator.tokens(turn.stubbed.size))
            .sum()
    }

    /// Leaves out the latest turns, until the rest takes at most `budget` tokens or only one is left.
    pub(super) fn keep_oldest(&mut self, frame: &Frame, estimator: &Estimator, budget: usize) {
        let mut total = self.tokens(frame, estimator);
        while total > budget && self.turns.len() > 1 {
            total = total.saturating_sub(
                self.turns
                    .pop()
                    .map_or(0, |turn| estimator.tokens(turn.stubbed.size)),
            );
            self.history.turns.pop();
        }
    }

    fn parts(&self, skipped: usize, whole: bool) -> impl Iterator<Item = &Part> {
        let turns = self.turns[skipped..].iter().map(move |turn| {
            turn.whole
                .as_ref()
                .filter(|_| whole)
                .unwrap_or(&turn.stubbed)
        });
        std::iter::once(&self.preamble).chain(turns)
    }

    fn size(&self, frame: &Frame, skipped: usize, whole: bool) -> Size {
        self.parts(skipped, whole)
            .fold(frame.head.size, |all, part| all + part.size)
    }

    /// The prompt that ends in `tail`. Turns before `shown_from` stay out, and it is raised if more must.
    /// `current` is the turn that `tail` shows, whose results may be cut.
    pub(super) fn fit(
        &self,
        frame: &Frame,
        estimator: &Estimator,
        budget: usize,
        tail: Vec<Message>,
        current: Option<&Turn>,
        shown_from: &mut i64,
    ) -> Fit {
        let tail = Part::from(tail);
        let tokens =
            |skipped, whole| estimator.tokens(self.size(frame, skipped, whole) + tail.size);
        let mut skipped = self
            .turns
            .partition_point(|turn| turn.position < *shown_from);
        let mut total = tokens(skipped, false);
        if total > budget {
            // More than must go, since each shift of the start means rereading all that follows.
            while total > budget * 7 / 8 && skipped + RECENT < self.turns.len() {
                total = total.saturating_sub(estimator.tokens(self.turns[skipped].stubbed.size));
                skipped += 1;
                *shown_from = self.turns[skipped].position;
            }
        }
        let over = tokens(skipped, false).saturating_sub(budget);
        let cut = |over, shortest| {
            current
                .filter(|_| over > 0)
                .and_then(|turn| cut(turn, over, shortest, estimator))
        };
        if let Some(cut) = cut(over, frame.context() / 2) {
            return cut;
        }

        let prompt = |past: Vec<Message>| Prompt {
            head: frame.head.clone(),
            messages: [past, tail.messages.clone()].concat(),
        };
        let messages = |skipped, whole| {
            self.parts(skipped, whole)
                .flat_map(|part| part.messages.clone())
                .collect::<Vec<_>>()
        };
        let stubs_to = self
            .turns
            .iter()
            .rfind(|turn| turn.whole.is_some())
            .map(|turn| (self.history.conversation, turn.position));
        let whole = (stubs_to.is_some() && tokens(skipped, true) <= budget)
            .then(|| prompt(messages(skipped, true)));
        let mut stubbed = prompt(messages(skipped, false));

        // Even the latest turns are too long: they are clipped, then the results go, and at last they do.
        let mut over = over;
        while over > 0 {
            let mut past = messages(skipped, false);
            past.iter_mut()
                .for_each(|message| clip(message, frame.context() / 4));
            stubbed = prompt(past);
            over = estimator.tokens(stubbed.size()).saturating_sub(budget);
            match cut(over, SHORTEST) {
                Some(cut) => return cut,
                None if skipped == self.turns.len() => break,
                None => skipped += 1,
            }
        }
        Fit::Ready(Choice {
            stubbed,
            whole,
            stubs_to,
        })
    }

    /// The prompt that ends in `tail`, in which there is nothing to cut.
    pub fn followed_by(
        &self,
        frame: &Frame,
        estimator: &Estimator,
        budget: usize,
        tail: Vec<Message>,
    ) -> Choice {
        match self.fit(frame, estimator, budget, tail, None, &mut 0) {
            Fit::Ready(choice) => choice,
            Fit::Cut(..) => unreachable!("there is no current turn"),
        }
    }
}

fn clip(message: &mut Message, longest: usize) {
    let arguments = message
        .calls
        .iter_mut()
        .flat_map(|(_, arguments)| arguments.values_mut());
    let texts = arguments.filter_map(|value| {
        if let serde_json::Value::String(text) = value {
            Some(text)
        } else {
            None
        }
    });
    for text in texts
        .chain([&mut message.content])
        .filter(|text| text.len() > longest)
    {
        *text = format!("{}…", text::start(text, longest));
    }
}

/// The oldest of the biggest materials loses `over` tokens, and half of the rest, which leaves room to page.
fn cut(turn: &Turn, over: usize, shortest: usize, estimator: &Estimator) -> Option<Fit> {
    let biggest = turn
        .materials()
        .map(|material| material.shown().len())
        .max()
        .filter(|bytes| *bytes > shortest)?;
    let material = turn
        .materials()
        .find(|material| material.shown().len() > (biggest / 2).max(shortest))?;
    let (bytes, tokens) = (
        material.shown().len(),
        estimator.tokens(Size::of(material.shown())).max(1),
    );
    let kept = if tokens > over {
        bytes * (tokens - over) / tokens / 2
    } else {
        bytes / 4
    };
    Some(Fit::Cut(material.number, kept.max(shortest)))
}

impl Choice {
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        self.whole
            .iter()
            .chain([&self.stubbed])
            .map(Prompt::fingerprint)
            .collect()
    }
}

impl Agent {
    pub async fn past(&self, frame: &Frame, conversation: Id) -> store::Result<Past> {
        Ok(Past::new(
            frame,
            self.store.history(conversation, most_turns(frame)).await?,
        ))
    }

    /// Results stay whole for as long as that is free. Once they are stubs, they stay stubs.
    pub(super) async fn choose(&self, choice: Choice, lease: &Lease) -> store::Result<Prompt> {
        let is_free = |whole: &Prompt| {
            lease.reread(&whole.fingerprint()) <= lease.reread(&choice.stubbed.fingerprint())
        };
        if let Some(whole) = choice
            .whole
            .filter(|whole| !lease.knows_cache() || whole.head.tools.is_empty() || is_free(whole))
        {
            return Ok(whole);
        }
        if let Some((conversation, position)) = choice.stubs_to {
            self.store.stub_to(conversation, position).await?;
        }
        Ok(choice.stubbed)
    }
}

/// More than could fit, however short they are.
pub fn most_turns(frame: &Frame) -> usize {
    frame.context() / 24
}
