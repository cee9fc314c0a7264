//! The order in which a conversation's questions are answered.
//!
//! One is answered at a time, the earliest first. A question that is not ready, because its files
//! are being read, holds up only its own asker's later ones.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::domain::{ConversationId, UserId};

#[derive(Clone, Default)]
pub struct Order(Arc<Mutex<HashMap<ConversationId, Vec<Entry>>>>);

struct Entry {
    asker: UserId,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NotReady,
    Ready,
    Answering,
}

/// A question's entry in its conversation's order. Dropping it lets the next one go.
pub struct InOrder {
    order: Order,
    conversation: ConversationId,
    state: watch::Sender<State>,
}

impl Order {
    /// At the end, and not yet ready.
    pub fn join(&self, conversation: ConversationId, asker: UserId) -> InOrder {
        let state = watch::Sender::new(State::NotReady);
        let entry = Entry {
            asker,
            state: state.clone(),
        };
        self.0.lock().entry(conversation).or_default().push(entry);
        InOrder {
            order: self.clone(),
            conversation,
            state,
        }
    }

    /// Makes a change to one conversation's entries, and lets the next one go if it can.
    fn change(&self, conversation: ConversationId, change: impl FnOnce(&mut Vec<Entry>)) {
        let mut all = self.0.lock();
        let entries = all.entry(conversation).or_default();
        change(entries);
        if let Some(next) = next(entries) {
            next.state.send_replace(State::Answering);
        }
        if entries.is_empty() {
            all.remove(&conversation);
        }
    }
}

fn next(entries: &[Entry]) -> Option<&Entry> {
    let is = |entry: &Entry, state| *entry.state.borrow() == state;
    if entries.iter().any(|entry| is(entry, State::Answering)) {
        return None;
    }
    let mut askers = HashSet::new();
    let mut first_of_each_asker = entries.iter().filter(|entry| askers.insert(entry.asker));
    first_of_each_asker.find(|entry| is(entry, State::Ready))
}

impl InOrder {
    pub fn may_be_answered(&self) -> bool {
        *self.state.borrow() == State::Answering
    }

    /// Says that the question is ready. The future resolves when it may be answered.
    pub fn ready(&self) -> impl Future<Output = ()> + use<> {
        if !self.may_be_answered() {
            self.set(State::Ready);
        }
        let mut state = self.state.subscribe();
        async move {
            state
                .wait_for(|state| *state == State::Answering)
                .await
                .ok();
        }
    }

    /// Lets other people go ahead for now, without losing its position.
    pub fn not_ready(&self) {
        self.set(State::NotReady);
    }

    fn set(&self, state: State) {
        self.order.change(self.conversation, |_| {
            self.state.send_replace(state);
        });
    }
}

impl Drop for InOrder {
    fn drop(&mut self) {
        self.order.change(self.conversation, |entries| {
            entries.retain(|entry| !entry.state.same_channel(&self.state))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join<const N: usize>(askers: [i64; N]) -> [InOrder; N] {
        let order = Order::default();
        askers.map(|asker| order.join(ConversationId(1), UserId(asker)))
    }

    fn make_ready<const N: usize>(questions: [&InOrder; N]) -> [bool; N] {
        for question in questions {
            drop(question.ready());
        }
        questions.map(InOrder::may_be_answered)
    }

    #[test]
    fn one_goes_at_a_time_and_the_earliest_first() {
        let [first, second, third] = join([1, 1, 2]);
        assert_eq!(make_ready([&first, &third, &second]), [true, false, false]);
        drop(first);
        assert_eq!(make_ready([&second, &third]), [true, false]);
    }

    #[test]
    fn a_question_that_is_not_ready_holds_up_only_its_asker() {
        let [reading, follow_up, other] = join([1, 1, 2]);
        assert_eq!(make_ready([&follow_up, &other]), [false, true]);
        assert_eq!(make_ready([&reading]), [false]);
        drop(other);
        assert_eq!(make_ready([&reading, &follow_up]), [true, false]);
    }

    #[test]
    fn one_that_steps_back_lets_others_go() {
        let [edited, other] = join([1, 2]);
        make_ready([&edited, &other]);
        edited.not_ready();
        assert!(other.may_be_answered());
    }
}
