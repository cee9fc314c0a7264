//! The life of one turn: its place in its conversation, its waits for approval, and its ending.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Turns;
use crate::agent::{Failure, Live, Progress};
use crate::domain::{Activity, CallState, Ending, Id, Turn};
use crate::keyed_lock::Held;

/// A turn that was in hand at this many deaths of the process is taken to be their cause.
const MOST_CRASHES: u32 = 4;
const GAVE_UP: &str = "The bot went down several times while answering this, so it has given up. Try asking another way.";
const BUG: &str = "Something broke inside the bot. Retry; the log has the details.";

pub struct Running {
    pub live: Live,
    pub asker: Id,
    /// Whether it is from before this process started, so that part of it may have been shown.
    pub recovered: bool,
    stop: CancellationToken,
    pub(super) restart: Notify,
    finished: CancellationToken,
    erased: AtomicBool,
    pub(super) edited: AtomicBool,
}

impl Running {
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Resolves once its ending is stored, or it has been left to recovery.
    pub async fn finished(&self) {
        self.finished.cancelled().await;
    }

    pub(super) fn erase(&self) {
        self.erased.store(true, Ordering::Relaxed);
        self.stop();
    }

    pub fn is_erased(&self) -> bool {
        self.erased.load(Ordering::Relaxed)
    }
}

impl Turns {
    /// `crashes` is given for a recovered turn.
    pub(super) fn launch(self: &Arc<Self>, mut turn: Turn, crashes: Option<u32>) -> Arc<Running> {
        for call in turn
            .calls_mut()
            .filter(|call| matches!(call.state, CallState::Started { .. }))
        {
            call.state = if call.read_only {
                CallState::Approved
            } else {
                CallState::Unknown("the bot restarted while it ran".into())
            };
        }
        let has_ended = turn.ending.is_some();
        let running = Arc::new(Running {
            asker: turn.asker.id,
            live: Live::new(turn, self.agent.store.clone()),
            recovered: crashes.is_some(),
            stop: CancellationToken::new(),
            restart: Notify::new(),
            finished: CancellationToken::new(),
            erased: AtomicBool::new(false),
            edited: AtomicBool::new(false),
        });
        if has_ended {
            running.finished.cancel();
        } else {
            self.running.lock().insert(running.live.id, running.clone());
            self.tasks.spawn(self.clone().run(running.clone(), crashes));
        }
        running
    }

    async fn run(self: Arc<Self>, running: Arc<Running>, crashes: Option<u32>) {
        let live = &running.live;
        // Kept until the turn is in the history, so that the next one in its conversation sees it.
        let mut place = None;
        let ending = loop {
            tokio::select! {
                biased;
                () = running.stop.cancelled() => break Some(Ending::Stopped),
                () = self.closed.cancelled() => break None,
                () = running.restart.notified() => live.update(Turn::start_over),
                answered = AssertUnwindSafe(self.answer(live, &mut place, crashes)).catch_unwind() => break Some(match answered {
                    Ok(Ok(ending)) => ending,
                    Ok(Err(failure)) => {
                        tracing::error!(turn = live.id.0, "{failure}");
                        Ending::Failed(failure.for_asker())
                    }
                    Err(_) => Ending::Failed(BUG.into()),
                }),
            }
        };
        match (ending, crashes) {
            (Some(ending), _) => self.finish(&running, ending).await,
            (None, Some(crashes)) => self
                .agent
                .store
                .set_crashes(live.id, crashes)
                .await
                .unwrap_or_default(),
            (None, None) => {}
        }
        self.running.lock().remove(&live.id);
        running.finished.cancel();
    }

    async fn answer(
        &self,
        live: &Live,
        place: &mut Option<Held>,
        crashes: Option<u32>,
    ) -> Result<Ending, Failure> {
        if crashes >= Some(MOST_CRASHES) {
            return Ok(Ending::Failed(GAVE_UP.into()));
        }
        let conversation = live.turn().conversation();
        loop {
            if live.turn().waiting_call().is_some() {
                *place = None;
                self.await_decision(live).await;
                live.save().await?;
            }
            if place.is_none() {
                if self.order.is_held(conversation) {
                    live.set_activity(Activity::Following);
                }
                let began = std::time::Instant::now();
                *place = Some(self.order.lock(conversation).await);
                live.update(|turn| turn.timing.queue += began.elapsed());
                live.set_activity(Activity::Working);
            }
            if let Some(crashes) = crashes {
                self.agent.store.set_crashes(live.id, crashes + 1).await?;
            }
            let make_way = async {
                live.watch()
                    .wait_for(|turn| matches!(turn.activity, Activity::Asking(_)))
                    .await
                    .ok();
                *place = None;
                std::future::pending().await
            };
            let progress = tokio::select! {
                progress = self.agent.advance(live) => progress?,
                never = make_way => never,
            };
            if let Progress::Ended(ending) = progress {
                return Ok(ending);
            }
            if crashes.is_some() {
                self.agent.store.set_crashes(live.id, 0).await?;
            }
        }
    }

    async fn await_decision(&self, live: &Live) {
        let waiting = live
            .turn()
            .waiting_call()
            .map(|call| (call.number, call.state.clone()));
        let Some((number, CallState::Waiting { since, .. })) = waiting else {
            return;
        };
        let waited = Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default();
        let left = self
            .agent
            .settings
            .get()
            .limits
            .approval
            .0
            .saturating_sub(waited);
        let mut changes = live.watch();
        if tokio::time::timeout(left, changes.wait_for(|turn| turn.waiting_call().is_none()))
            .await
            .is_err()
        {
            live.decide(
                number,
                CallState::Denied("nobody approved it in time".into()),
            );
        }
    }

    async fn finish(&self, running: &Running, ending: Ending) {
        running.live.update(|turn| turn.end(ending));
        if running.is_erased() {
            return;
        }
        let turn = running.live.turn().clone();
        // A lock may lift, and room may be made. Failing that, the turn is answered again after the next start.
        let store = async || match running.edited.load(Ordering::Relaxed) {
            true => self.agent.store.amend(&turn, &[]).await,
            false => self.agent.store.finish(&turn).await,
        };
        let stored = store
            .retry(ExponentialBuilder::new().with_max_times(4))
            .when(|_| !self.closed.is_cancelled());
        if let Err(error) = stored.await {
            tracing::error!(turn = turn.id.0, "the answer was not stored: {error}");
        }
        self.metrics.record(&turn);
        self.agent.turn_ended(&turn);
    }
}
