//! Stays inside Discord's rate limits, and keeps part of each in reserve for first words and
//! endings.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::config::Settings;
use crate::domain::ChannelId;
use crate::keyed_lock::{Held, KeyedLock};

/// A little longer than Discord's second, since requests do not arrive as evenly as they leave.
const GLOBAL_WINDOW: Duration = Duration::from_millis(1100);
/// A channel takes about five writes in five seconds. This leaves two of them for what is urgent.
const ORDINARY_GAP: Duration = Duration::from_millis(1720);
/// Typing shows for ten seconds.
const TYPING_GAP: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    High,
    Low,
}

/// Discord counts these apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bucket {
    Post,
    Edit,
    Typing,
}

pub struct Pacer {
    settings: Settings,
    /// When the latest requests were made, oldest first.
    recent: Mutex<VecDeque<Instant>>,
    /// One for each priority, so that a crowd of waiters does not wake all at once.
    queues: [tokio::sync::Mutex<()>; 2],
    in_flight: [KeyedLock<ChannelId>; 3],
    last_used: Mutex<HashMap<(ChannelId, Bucket), Instant>>,
}

impl Pacer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            recent: Mutex::default(),
            queues: Default::default(),
            in_flight: Default::default(),
            last_used: Mutex::default(),
        }
    }

    /// No header announces the limit for the whole bot, so it is counted here.
    pub async fn acquire_global(&self, priority: Priority) {
        let limit = self.settings.get().discord.requests_per_second;
        let most = if priority == Priority::High {
            limit
        } else {
            limit * 2 / 3
        };
        let _first_in_line = self.queues[priority as usize].lock().await;
        let full_until = || {
            let mut recent = self.recent.lock();
            while recent
                .pop_front_if(|made| made.elapsed() >= GLOBAL_WINDOW)
                .is_some()
            {}
            recent
                .len()
                .checked_sub(most)
                .map(|surplus| recent[surplus] + GLOBAL_WINDOW)
        };
        while let Some(free) = full_until() {
            sleep_until(free).await;
        }
        self.recent.lock().push_back(Instant::now());
    }

    /// To be held during a request. One at a time, serenity can obey the channel's limit that each
    /// answer announces.
    pub async fn acquire(&self, channel: ChannelId, bucket: Bucket) -> Held {
        let held = self.in_flight[bucket as usize].lock(channel).await;
        let mut last_used = self.last_used.lock();
        if last_used.len() == last_used.capacity() {
            last_used.retain(|_, last| last.elapsed() < TYPING_GAP);
        }
        last_used.insert((channel, bucket), Instant::now());
        if bucket == Bucket::Post {
            // A message ends the typing.
            last_used.remove(&(channel, Bucket::Typing));
        }
        held
    }

    /// None if there are none. The future resolves once they have ended.
    pub fn posts_under_way(&self, channel: ChannelId) -> Option<impl Future<Output = ()> + use<>> {
        self.in_flight[Bucket::Post as usize].released(&channel)
    }

    /// Resolves when the channel has room for something that could wait.
    pub async fn wait_for_gap(&self, channel: ChannelId, bucket: Bucket) {
        let gap = if bucket == Bucket::Typing {
            TYPING_GAP
        } else {
            ORDINARY_GAP
        };
        let last = || self.last_used.lock().get(&(channel, bucket)).copied();
        while let Some(recent) = last().filter(|last| last.elapsed() < gap) {
            sleep_until(recent + gap).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    const CHANNEL: ChannelId = ChannelId(1);

    fn pacer() -> Pacer {
        Pacer::new(Settings::new(Config::default()))
    }

    /// On the paused clock.
    async fn time(wait: impl Future) -> Duration {
        let began = Instant::now();
        wait.await;
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_third_of_the_global_limit_is_kept_for_what_is_urgent() {
        let pacer = pacer();
        let requests = async |count, priority| {
            for _ in 0..count {
                pacer.acquire_global(priority).await;
            }
        };
        assert_eq!(time(requests(33, Priority::Low)).await, Duration::ZERO);
        let (low, high) = tokio::join!(
            time(requests(1, Priority::Low)),
            time(requests(17, Priority::High))
        );
        assert_eq!((low, high), (GLOBAL_WINDOW, Duration::ZERO));
        assert_eq!(time(requests(50, Priority::High)).await, GLOBAL_WINDOW);
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_can_wait_keeps_a_gap_and_only_in_its_own_channel_and_bucket() {
        let pacer = pacer();
        drop(pacer.acquire(CHANNEL, Bucket::Edit).await);
        assert_eq!(
            time(pacer.acquire(CHANNEL, Bucket::Edit)).await,
            Duration::ZERO
        );
        assert_eq!(
            time(pacer.wait_for_gap(ChannelId(2), Bucket::Edit)).await,
            Duration::ZERO
        );
        assert_eq!(
            time(pacer.wait_for_gap(CHANNEL, Bucket::Post)).await,
            Duration::ZERO
        );
        assert_eq!(
            time(pacer.wait_for_gap(CHANNEL, Bucket::Edit)).await,
            ORDINARY_GAP
        );
    }

    #[tokio::test(start_paused = true)]
    async fn typing_is_renewed_before_it_fades_and_at_once_after_a_post() {
        let pacer = pacer();
        drop(pacer.acquire(CHANNEL, Bucket::Typing).await);
        assert_eq!(
            time(pacer.wait_for_gap(CHANNEL, Bucket::Typing)).await,
            TYPING_GAP
        );
        drop(pacer.acquire(CHANNEL, Bucket::Typing).await);
        drop(pacer.acquire(CHANNEL, Bucket::Post).await);
        assert_eq!(
            time(pacer.wait_for_gap(CHANNEL, Bucket::Typing)).await,
            Duration::ZERO
        );
    }
}
