//! Has the model read a prompt before it is needed: at start, while someone types, and after the past has changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Agent, Failure};
use crate::domain::Id;
use crate::models::{Error, Lease, Message, Pool, Priority, Prompt, Ticket, Wanted};

/// Discord repeats a typing notice this often, and never says that typing has stopped.
const TYPING_LASTS: Duration = Duration::from_secs(10);
const MOST_TYPISTS: usize = 64;
/// Warm-ups that a conversation may waste in a row, before it has to wait for the next.
const FREE_MISSES: u32 = 2;
/// So few tokens are not worth a request.
const NEARLY_WARM: usize = 32;

#[derive(Default)]
pub(super) struct Warmer {
    wishes: Mutex<Wishes>,
    woken: Notify,
}

#[derive(Default)]
struct Wishes {
    /// In the order in which they began.
    typists: Vec<Typist>,
    /// The conversation whose past changed last.
    changed: Option<Id>,
    /// The one in use before the restart. No other has had the cache since, so its results stay whole.
    from_before: Option<Id>,
    /// For each conversation: warm-ups in a row that no question followed, and when the last one was.
    misses: HashMap<Id, (u32, Instant)>,
}

struct Typist {
    conversation: Id,
    person: Id,
    seen: Instant,
    has_cost: bool,
}

impl Warmer {
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    pub fn wish(&self, conversation: Id) {
        self.wishes.lock().changed = Some(conversation);
        self.wake();
    }
}

impl Wishes {
    fn remove(&mut self, gone: impl Fn(&Typist) -> bool) {
        for typist in self
            .typists
            .extract_if(.., |typist| gone(typist))
            .filter(|typist| typist.has_cost)
        {
            let misses = self
                .misses
                .get(&typist.conversation)
                .map_or(0, |(misses, _)| *misses);
            self.misses
                .insert(typist.conversation, (misses + 1, Instant::now()));
        }
    }

    fn forget(&mut self, conversation: Id) {
        self.typists
            .retain(|typist| typist.conversation != conversation);
        self.changed.take_if(|changed| *changed == conversation);
        self.from_before.take_if(|before| *before == conversation);
    }

    /// The conversation to warm, and whether its results stay whole.
    fn first(&mut self) -> Option<(Id, bool)> {
        let first = self.first_typist().or(self.changed).or(self.from_before)?;
        self.from_before.take_if(|before| *before != first);
        Some((first, self.from_before.is_some()))
    }

    fn first_typist(&mut self) -> Option<Id> {
        self.remove(|typist| typist.seen.elapsed() > TYPING_LASTS);
        self.misses
            .retain(|_, (_, last)| last.elapsed() < Duration::from_secs(3600));
        let is_resting = |(misses, last): &(u32, Instant)| {
            misses
                .checked_sub(FREE_MISSES + 1)
                .is_some_and(|over| last.elapsed() < Duration::from_secs(30 << over.min(4)))
        };
        self.typists
            .iter()
            .map(|typist| typist.conversation)
            .find(|id| !self.misses.get(id).is_some_and(is_resting))
    }
}

impl Agent {
    pub fn typing(&self, conversation: Id, person: Id) {
        let typists = &mut self.warmer.wishes.lock().typists;
        match typists
            .iter()
            .position(|typist| (typist.conversation, typist.person) == (conversation, person))
        {
            Some(known) => typists[known].seen = Instant::now(),
            None if typists.len() < MOST_TYPISTS => typists.push(Typist {
                conversation,
                person,
                seen: Instant::now(),
                has_cost: false,
            }),
            None => {}
        }
        self.warmer.wake();
    }

    pub fn typed(&self, conversation: Id, person: Id, for_the_bot: bool) {
        let mut wishes = self.warmer.wishes.lock();
        wishes.remove(|typist| (typist.conversation, typist.person) == (conversation, person));
        if for_the_bot {
            wishes.misses.remove(&conversation);
            (wishes.changed, wishes.from_before) = (None, None);
        } else if !wishes.typists.is_empty() {
            self.warmer.wake();
        }
    }

    pub(super) async fn keep_warm(&self) {
        let from_before = self.store.last_used_conversation().await.ok().flatten();
        self.warmer.wishes.lock().from_before = from_before;
        self.toolbox.settled(self.start_up).await;
        let mut catalog = self.toolbox.changes();
        loop {
            self.idle().await;
            let pool = self.models.pool();
            let hosts_changed = pool.changed();
            match self.warm_a_little(&pool).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => {
                    tracing::debug!("a warm-up failed: {error}");
                    *self.warmer.wishes.lock() = Wishes::default();
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            }
            let others_wait = self.warmer.wishes.lock().typists.len() > 1;
            tokio::select! {
                () = self.warmer.woken.notified() => {}
                () = hosts_changed => {}
                _ = catalog.changed() => {}
                () = tokio::time::sleep(Duration::from_secs(1)), if others_wait => {}
            }
        }
    }

    /// False if there is nothing to do.
    async fn warm_a_little(&self, pool: &Arc<Pool>) -> Result<bool, Failure> {
        let Some(profile) = pool
            .known_profile()
            .filter(|profile| profile.worth_warming && pool.capacity() > 0)
        else {
            return Ok(false);
        };
        let frame = self.frame(profile);
        let head = Prompt {
            head: frame.head.clone(),
            messages: Vec::new(),
        };
        if let Some(host) = pool.cold_host(&head.fingerprint()) {
            let ticket = Ticket {
                priority: Priority::WarmUp,
                prompts: vec![head.fingerprint()],
                host: Some(host),
            };
            // That host may go down while this waits for it.
            let Ok(lease) = tokio::time::timeout(
                Duration::from_secs(5),
                pool.lease(ticket, Duration::ZERO, |_| {}),
            )
            .await
            else {
                return Ok(true);
            };
            self.read_ahead(&lease?, &head, 0).await?;
            return Ok(true);
        }

        let Some((conversation, keep_whole)) = self.warmer.wishes.lock().first() else {
            return Ok(false);
        };
        let past = self.past(&frame, conversation).await?;
        if past.is_empty() {
            self.warmer.wishes.lock().forget(conversation);
            return Ok(true);
        }
        let mut choice = past.followed_by(&frame, &pool.estimator(), frame.budget(), Vec::new());
        let ticket = Ticket {
            priority: Priority::WarmUp,
            prompts: choice.fingerprints(),
            host: None,
        };
        // What is wanted may change before the model is free, so a warm-up does not stand in line.
        let Some(lease) = pool.lease_if_free(ticket) else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            return Ok(true);
        };
        let prompt = match choice.whole.take_if(|_| keep_whole) {
            Some(whole) => whole,
            None => self.choose(choice, &lease).await?,
        };
        let was_cold = self.read_ahead(&lease, &prompt, NEARLY_WARM).await?;
        let mut wishes = self.warmer.wishes.lock();
        wishes
            .typists
            .iter_mut()
            .filter(|typist| typist.conversation == conversation)
            .for_each(|typist| typist.has_cost |= was_cold);
        if !was_cold {
            (wishes.changed, wishes.from_before) = (None, None);
        }
        Ok(was_cold)
    }

    /// Unless no more than `spare` tokens of `prompt` are unread, has the host read about a second's worth of them.
    /// A person who comes meanwhile must wait, since Ollama finishes reading whatever it has begun.
    pub(super) async fn read_ahead(
        &self,
        lease: &Lease,
        prompt: &Prompt,
        spare: usize,
    ) -> Result<bool, Error> {
        let print = prompt.fingerprint();
        let unread = lease.reread(&print);
        if unread <= spare {
            return Ok(false);
        }
        let mut slice = prompt.start(print.tokens() - unread + lease.reading_speed() as usize);
        slice.messages.push(Message::user("Hi"));
        lease
            .chat(
                &slice,
                Wanted::AtMost(1),
                self.settings.get().limits.silent_model.0,
                &mut |_| {},
            )
            .await?;
        Ok(true)
    }
}
