//! Makes Discord show what `view` says of a turn, as fast as the limits allow, skipping stale
//! states.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::de::IgnoredAny;
use serenity::http::{LightMethod, Route};
use tokio::time::{sleep, timeout};

use super::Client;
use super::pacer::Bucket;
use super::replies::Replies;
use super::rest::{Error, ErrorKind, Request};
use super::screen::{self, Fallback, Milestone};
use crate::domain::{ChannelId, Erase, LiveTurn, TurnId};
use crate::engine::{self, Command, Engine, TurnWatch};
use crate::keyed_lock::KeyedLock;
use crate::tasks::Tasks;

/// Words that come this close together go out together.
const GATHER: Duration = Duration::from_millis(4);
/// What is not urgent waits this long, in case something urgent follows.
const SETTLE: Duration = Duration::from_millis(250);
/// Tries that Discord refuses for good reason. It bans those who go on.
const MOST_REFUSALS: u32 = 12;

/// Starts a [`Delivery`] for each attempt at a turn.
pub struct Deliveries {
    client: Arc<Client>,
    engine: Arc<Engine>,
    /// So that a retry's delivery begins only when the last one has ended.
    turns: KeyedLock<TurnId>,
}

impl Deliveries {
    pub fn start(client: Arc<Client>, engine: Arc<Engine>, tasks: Tasks) -> Arc<Self> {
        let mut attempts = engine.subscribe();
        let deliveries = Arc::new(Self {
            client,
            engine,
            turns: KeyedLock::default(),
        });
        let started = deliveries.clone();
        tasks.clone().spawn(async move {
            while let Some(watch) = attempts.recv().await {
                tasks.spawn(deliveries.clone().deliver(watch));
            }
        });
        started
    }

    async fn deliver(self: Arc<Self>, watch: TurnWatch) {
        let turn = watch.id;
        let _only_one = self.turns.lock(turn).await;
        if let Err(error) = Delivery::new(&self.client, &self.engine, watch).run().await {
            tracing::error!(turn = turn.0, "{error}");
        }
    }

    /// Gives the deliveries that are under way up to `grace` to end.
    pub async fn finish(&self, grace: Duration) {
        timeout(grace, self.turns.all_released()).await.ok();
    }
}

struct Delivery<'a> {
    client: &'a Client,
    engine: &'a Engine,
    watch: TurnWatch,
    channel: ChannelId,
    replies: Replies<'a>,
    fallback: Fallback,
    refusals: u32,
}

/// What follows a failed request.
#[derive(PartialEq)]
enum Recovery {
    TryAgain,
    TryLater,
    GiveUp,
    /// The turn stays pending, and is shown after the next start.
    LeaveToRestart,
}

impl<'a> Delivery<'a> {
    fn new(client: &'a Client, engine: &'a Engine, watch: TurnWatch) -> Self {
        Self {
            client,
            engine,
            channel: watch.latest().turn.place.channel,
            replies: Replies::new(client, engine, watch.clone()),
            watch,
            fallback: Fallback::None,
            refusals: 0,
        }
    }

    async fn run(mut self) -> engine::Result<()> {
        if self.watch.is_recovered || self.watch.latest().turn.attempt > 0 {
            self.replies.find_earlier().await?;
            self.watch.changes.mark_changed();
        }
        let back_off = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(30))
            .without_max_times();
        let mut delays = back_off.build();
        let mut shown = Milestone::default();
        while !shown.ended {
            if !self.await_news(shown).await {
                return Ok(());
            }
            let live = self.watch.changes.borrow_and_update().clone();
            let pages = screen::view(&live, self.fallback);
            let has_files = pages.iter().any(|page| !page.files.is_empty());
            let Err(error) = self.replies.show(pages, live.has_ended()).await else {
                shown = Milestone::of(&live);
                delays = back_off.build();
                continue;
            };
            match self.recover(&error, has_files).await? {
                Recovery::LeaveToRestart => return Ok(()),
                Recovery::GiveUp => break,
                Recovery::TryAgain => {}
                Recovery::TryLater => {
                    tracing::warn!(channel = self.channel.0, "an answer is held up: {error}");
                    sleep(delays.next().unwrap_or_default()).await;
                }
            }
            self.watch.changes.mark_changed();
        }
        self.watch.closed().await;
        self.engine.ledger().mark_shown(self.watch.id).await
    }

    /// Waits until something should be shown: at once for a milestone, and otherwise when the
    /// channel has room. Until there is a message, it shows that the bot is typing. False if the
    /// turn was left to recovery.
    async fn await_news(&self, shown: Milestone) -> bool {
        let is_news = |live: &LiveTurn| Milestone::of(live) != shown;
        let shows_typing =
            self.replies.is_empty() && !self.watch.latest().turn.is_private() && self.refusals == 0;
        tokio::select! {
            biased;
            is_reached = self.watch.until(is_news) => if !is_reached {
                return false;
            },
            () = self.await_ordinary_change() => return true,
            () = self.keep_typing(), if shows_typing => {}
        }
        timeout(GATHER, self.watch.until(LiveTurn::has_ended))
            .await
            .ok();
        true
    }

    async fn await_ordinary_change(&self) {
        self.watch.changes.clone().changed().await.ok();
        let is_first = self.replies.is_empty();
        let is_worth_it = |live: &LiveTurn| !is_first || screen::is_worth_a_message(live);
        let bucket = if is_first { Bucket::Post } else { Bucket::Edit };
        loop {
            self.watch.until(is_worth_it).await;
            sleep(SETTLE).await;
            self.client
                .rest
                .pacer
                .wait_for_gap(self.channel, bucket)
                .await;
            // A file that was read meanwhile, for one, needs no word.
            if is_worth_it(&self.watch.latest()) {
                return;
            }
        }
    }

    async fn keep_typing(&self) {
        let rest = &self.client.rest;
        sleep(SETTLE).await;
        loop {
            rest.pacer.wait_for_gap(self.channel, Bucket::Typing).await;
            let _only_one = rest.pacer.acquire(self.channel, Bucket::Typing).await;
            let route = Route::ChannelTyping {
                channel_id: self.channel.into(),
            };
            rest.send::<IgnoredAny>(Request::new(LightMethod::Post, route).low_priority())
                .await
                .ok();
        }
    }

    /// Changes what the next try will do, if there is a point in one.
    async fn recover(&mut self, error: &Error, has_files: bool) -> engine::Result<Recovery> {
        let turn = self.watch.id;
        self.refusals += u32::from(error.kind != ErrorKind::Transient);
        match error.kind {
            ErrorKind::Transient => return Ok(Recovery::TryLater),
            ErrorKind::BadToken => return Ok(Recovery::LeaveToRestart),
            ErrorKind::ChannelGone => {
                self.client.directory.lock().remove_channel(self.channel);
                self.engine
                    .histories()
                    .erase(Erase::Channel(self.channel))
                    .await?;
                return Ok(Recovery::GiveUp);
            }
            ErrorKind::MessageGone => {
                self.engine.histories().erase(Erase::Turn(turn)).await?;
                return Ok(Recovery::GiveUp);
            }
            ErrorKind::NotFound => return Ok(self.give_up(error).await),
            _ if self.refusals > MOST_REFUSALS => return Ok(self.give_up(error).await),
            ErrorKind::MayNotReply => self.replies.post_without_reference(),
            ErrorKind::Archived => self.replies.unarchive().await,
            ErrorKind::Forbidden if !has_files => return Ok(Recovery::TryLater),
            ErrorKind::AutoMod => {
                tracing::warn!(turn = turn.0, "an answer was blocked: {error}");
                self.fallback = Fallback::Blocked;
            }
            ErrorKind::Forbidden
            | ErrorKind::TooLarge
            | ErrorKind::Invalid
            | ErrorKind::ThreadExists => {
                tracing::warn!(turn = turn.0, "an answer was refused: {error}");
                self.fallback = self.fallback.after_refusal(has_files);
            }
        }
        Ok(Recovery::TryAgain)
    }

    /// An answer that nobody will see is not worth the model's time.
    async fn give_up(&self, error: &Error) -> Recovery {
        let turn = self.watch.id;
        tracing::error!(
            turn = turn.0,
            channel = self.channel.0,
            "an answer cannot be shown: {error}"
        );
        // Once this watch has closed, the command would reach a later attempt.
        if !self.watch.is_closed() {
            self.engine.command(turn, Command::Abandon).await.ok();
        }
        Recovery::GiveUp
    }
}
