//! Which conversation is likeliest to be asked in next, and so is worth a warm-up.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::{ConversationId, UserId};

/// Discord repeats a typing notice this often, and never says that typing has stopped.
const TYPING_LASTS: Duration = Duration::from_secs(10);
const MOST_TYPISTS: usize = 64;
/// Warm-ups that a conversation may waste in a row, before it has to wait for the next.
const FREE_MISSES: u32 = 2;
const MISSES_LAST: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct WarmRequests {
    /// In the order in which they began.
    typists: Vec<Typist>,
    /// The conversation whose history changed last.
    pub changed: Option<ConversationId>,
    /// The one in use before the restart, for as long as no other has had the cache.
    pub last_used: Option<ConversationId>,
    misses: HashMap<ConversationId, Misses>,
}

struct Typist {
    conversation: ConversationId,
    person: UserId,
    seen: Instant,
    /// Whether the model has read anything on their account.
    has_cost: bool,
}

/// Warm-ups in a row that no question followed.
struct Misses {
    count: u32,
    last: Instant,
}

impl Misses {
    fn is_backing_off(&self) -> bool {
        let Some(doublings) = self.count.checked_sub(FREE_MISSES + 1) else {
            return false;
        };
        self.last.elapsed() < Duration::from_secs(30 << doublings.min(4))
    }
}

#[derive(Debug, PartialEq)]
pub struct WarmRequest {
    pub conversation: ConversationId,
    /// The host may still hold its prompt from before the restart, so nothing is to be stubbed.
    pub keep_whole: bool,
}

impl WarmRequests {
    pub fn typing(&mut self, conversation: ConversationId, person: UserId) {
        let seen = Instant::now();
        let is_them =
            |typist: &&mut Typist| typist.conversation == conversation && typist.person == person;
        if let Some(known) = self.typists.iter_mut().find(is_them) {
            known.seen = seen;
        } else if self.typists.len() < MOST_TYPISTS {
            self.typists.push(Typist {
                conversation,
                person,
                seen,
                has_cost: false,
            });
        }
    }

    pub fn typed(&mut self, conversation: ConversationId, person: UserId, is_question: bool) {
        self.remove_typists(|typist| {
            typist.conversation == conversation && typist.person == person
        });
        if is_question {
            self.misses.remove(&conversation);
            self.keep_only_typists();
        }
    }

    pub fn typists(&self) -> usize {
        self.typists.len()
    }

    /// The first typist's conversation, or else the one that changed, or else the last one used.
    pub fn next(&mut self) -> Option<WarmRequest> {
        self.remove_typists(|typist| typist.seen.elapsed() > TYPING_LASTS);
        self.misses
            .retain(|_, misses| misses.last.elapsed() < MISSES_LAST);
        let mut typed_in = self.typists.iter().map(|typist| typist.conversation);
        let typed_in = typed_in.find(|id| !self.misses.get(id).is_some_and(Misses::is_backing_off));
        let conversation = typed_in.or(self.changed).or(self.last_used)?;
        self.last_used.take_if(|last| *last != conversation);
        Some(WarmRequest {
            conversation,
            keep_whole: self.last_used.is_some(),
        })
    }

    /// The model has read part of this conversation.
    pub fn charge(&mut self, conversation: ConversationId) {
        for typist in &mut self.typists {
            typist.has_cost |= typist.conversation == conversation;
        }
    }

    /// The cache holds something better than the guesses.
    pub fn keep_only_typists(&mut self) {
        self.changed = None;
        self.last_used = None;
    }

    /// For a conversation that has nothing to read.
    pub fn forget(&mut self, conversation: ConversationId) {
        self.typists
            .retain(|typist| typist.conversation != conversation);
        self.changed.take_if(|changed| *changed == conversation);
        self.last_used.take_if(|last| *last == conversation);
    }

    fn remove_typists(&mut self, is_gone: impl Fn(&Typist) -> bool) {
        for gone in self.typists.extract_if(.., |typist| is_gone(typist)) {
            if gone.has_cost {
                let before = self
                    .misses
                    .get(&gone.conversation)
                    .map_or(0, |misses| misses.count);
                self.misses.insert(
                    gone.conversation,
                    Misses {
                        count: before + 1,
                        last: Instant::now(),
                    },
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const CHATTY: ConversationId = ConversationId(1);
    const QUIET: ConversationId = ConversationId(2);
    const ANN: UserId = UserId(1);

    fn next(requests: &mut WarmRequests) -> Option<ConversationId> {
        requests.next().map(|request| request.conversation)
    }

    #[tokio::test(start_paused = true)]
    async fn a_typist_goes_first_until_their_notice_runs_out() {
        let mut requests = WarmRequests {
            changed: Some(QUIET),
            ..WarmRequests::default()
        };
        requests.typing(CHATTY, ANN);
        advance(Duration::from_secs(9)).await;
        assert_eq!(next(&mut requests), Some(CHATTY));
        advance(Duration::from_secs(2)).await;
        assert_eq!(next(&mut requests), Some(QUIET));
    }

    #[tokio::test(start_paused = true)]
    async fn a_conversation_that_wastes_warm_ups_has_to_wait_for_the_next() {
        let mut requests = WarmRequests::default();
        for _ in 0..=FREE_MISSES {
            requests.typing(CHATTY, ANN);
            assert_eq!(next(&mut requests), Some(CHATTY));
            requests.charge(CHATTY);
            requests.typed(CHATTY, ANN, false);
        }
        requests.typing(CHATTY, ANN);
        assert_eq!(next(&mut requests), None);
        advance(Duration::from_secs(31)).await;
        requests.typing(CHATTY, ANN);
        assert_eq!(next(&mut requests), Some(CHATTY));
    }
}
