//! What people have been told lately in place of an answer, so that the bot does not go on about
//! it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::wording;
use crate::domain::access::Refusal;
use crate::domain::{Actor, ChannelId, MessageId, ScopeId, UserId};

/// Lines that one person can make the bot post in a minute without getting an answer.
const LINES_A_MINUTE: u32 = 3;
const REFUSALS_LAST: Duration = Duration::from_secs(24 * 3600);
const MOST_TOPICS: usize = 10_000;
const MOST_GREETINGS: usize = 64;

#[derive(Default)]
pub struct Notices {
    counts: Mutex<HashMap<(UserId, Topic), Count>>,
    /// The latest bare mentions, which an edit may yet make into questions.
    greeted: Mutex<VecDeque<MessageId>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Topic {
    AnyLine,
    RefusedIn(ChannelId),
    Refused(ScopeId, Refusal),
}

struct Count {
    times: u32,
    until: Instant,
}

impl Notices {
    /// None if they have been told today.
    pub fn refusal(&self, actor: &Actor, refusal: Refusal) -> Option<String> {
        let topic = match refusal {
            Refusal::Channel => Topic::RefusedIn(actor.place.channel),
            _ => Topic::Refused(actor.place.scope(), refusal),
        };
        let is_news = self.count(actor.person.id, topic, REFUSALS_LAST) == 1;
        is_news.then(|| wording::refusal(refusal).into())
    }

    /// None if they have had their share of lines for this minute.
    pub fn line(&self, person: UserId, line: String) -> Option<String> {
        match self.count(person, Topic::AnyLine, Duration::from_secs(60)) {
            ..LINES_A_MINUTE => Some(line),
            LINES_A_MINUTE => Some(format!("{line}\n{}", wording::NO_MORE_LINES)),
            _ => None,
        }
    }

    pub fn note_greeting(&self, message: MessageId) {
        let mut greeted = self.greeted.lock();
        greeted.push_front(message);
        greeted.truncate(MOST_GREETINGS);
    }

    /// Whether this message was greeted. It is then forgotten.
    pub fn take_greeting(&self, message: MessageId) -> bool {
        let mut greeted = self.greeted.lock();
        let found = greeted.iter().position(|bare| *bare == message);
        found.and_then(|at| greeted.remove(at)).is_some()
    }

    /// How often this has come up, this time included. The count starts over after `lasting`.
    fn count(&self, person: UserId, topic: Topic, lasting: Duration) -> u32 {
        let now = Instant::now();
        let mut counts = self.counts.lock();
        if counts.len() > MOST_TOPICS {
            counts.clear();
        } else if counts.len() == counts.capacity() {
            counts.retain(|_, count| count.until > now);
        }
        let fresh = || Count {
            times: 0,
            until: now + lasting,
        };
        let count = counts.entry((person, topic)).or_insert_with(fresh);
        if count.until <= now {
            *count = fresh();
        }
        count.times += 1;
        count.times
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_person_gets_three_lines_a_minute_and_each_refusal_once_a_day() {
        let notices = Notices::default();
        let line = || notices.line(UserId(1), "No.".into()).is_some();
        let refusal = || {
            notices
                .refusal(&Actor::default(), Refusal::Person)
                .is_some()
        };
        assert_eq!([line(), line(), line(), line()], [true, true, true, false]);
        assert_eq!([refusal(), refusal()], [true, false]);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!([line(), refusal()], [true, false]);
        tokio::time::advance(REFUSALS_LAST).await;
        assert!(refusal());
    }
}
