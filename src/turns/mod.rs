//! Takes questions in, answers them in order, and sees each to its end whatever happens. Both front ends use this.

mod metrics;
mod revise;
mod run;
mod schedules;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::run::Running;
pub use self::schedules::Schedules;
use crate::agent::Agent;
use crate::domain::{Blob, Id, Question, Turn};
use crate::keyed_lock::KeyedLock;
use crate::store::{self, Erase};

pub struct Turns {
    pub agent: Agent,
    metrics: metrics::Metrics,
    running: Mutex<HashMap<Id, Arc<Running>>>,
    /// Held from counting the waiting questions until one more is among them, and while a stored turn is revised.
    intake: tokio::sync::Mutex<()>,
    /// By conversation.
    order: KeyedLock,
    tasks: TaskTracker,
    closed: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum NotAsked {
    #[error("This has been asked already.")]
    Seen,
    #[error("You have {} waiting already. Ask again when one has been answered.", crate::text::count(*.0, "question"))]
    TooManyOfOne(usize),
    #[error("The queue is at its limit of {0}. Ask again in a few minutes.")]
    TooMany(usize),
    #[error("This could not be stored: {0}. Tell an admin, then ask again.")]
    Store(#[from] store::Error),
}

impl Turns {
    pub fn new(agent: Agent) -> Arc<Self> {
        Arc::new(Self {
            agent,
            metrics: metrics::Metrics::default(),
            running: Mutex::default(),
            intake: Default::default(),
            order: KeyedLock::default(),
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
        })
    }

    /// Starts summaries, warm-ups and the clearing out of old turns, for a process that stays.
    pub fn start_upkeep(self: &Arc<Self>) {
        let turns = self.clone();
        let upkeep = async move { tokio::join!(turns.agent.tend(), turns.clear_out()) };
        self.tasks
            .spawn(self.closed.clone().run_until_cancelled_owned(upkeep));
    }

    pub fn has_room_for(&self, asker: Id) -> Result<(), NotAsked> {
        let (limits, running) = (&self.agent.settings.get().limits, self.running.lock());
        if running.len() >= limits.waiting {
            Err(NotAsked::TooMany(limits.waiting))
        } else if running.values().filter(|one| one.asker == asker).count()
            >= limits.waiting_per_person
        {
            Err(NotAsked::TooManyOfOne(limits.waiting_per_person))
        } else {
            Ok(())
        }
    }

    /// Records the turn, and starts on it.
    pub async fn ask(self: &Arc<Self>, mut turn: Turn) -> Result<Arc<Running>, NotAsked> {
        let _intake = self.intake.lock().await;
        self.has_room_for(turn.asker.id)?;
        let question = std::mem::take(&mut turn.question);
        let blobs = self.put_question(&mut turn, question);
        turn.id = self
            .agent
            .store
            .claim(&turn, &blobs)
            .await?
            .ok_or(NotAsked::Seen)?;
        Ok(self.launch(turn, None))
    }

    /// People paste secrets too.
    fn put_question(&self, turn: &mut Turn, mut question: Question) -> Vec<Blob> {
        crate::config::secrets::redact_in_place(&mut question.text);
        let mut blobs = Vec::new();
        for material in question
            .enclosures
            .iter_mut()
            .filter_map(|enclosure| enclosure.content.as_mut().ok())
        {
            crate::tools::redact(material);
            blobs.extend(turn.take_in(material, self.agent.longest_material()));
        }
        turn.question = question;
        blobs
    }

    /// Takes up the turns whose ending was not shown before the last stop.
    pub async fn recover(self: &Arc<Self>) -> store::Result<Vec<Arc<Running>>> {
        let pending = self.agent.store.pending().await?;
        Ok(pending
            .into_iter()
            .map(|pending| self.launch(pending.turn, Some(pending.crashes)))
            .collect())
    }

    pub fn running(&self, id: Id) -> Option<Arc<Running>> {
        self.running.lock().get(&id).cloned()
    }

    pub fn all_running(&self) -> Vec<Arc<Running>> {
        self.running.lock().values().cloned().collect()
    }

    /// As it is now, whether it is running or stored.
    pub async fn turn(&self, id: Id) -> store::Result<Option<Turn>> {
        match self.running(id) {
            Some(running) => Ok(Some(running.live.turn().clone())),
            None => self.agent.store.turn(id).await,
        }
    }

    async fn clear_out(&self) {
        loop {
            let (config, now) = (self.agent.settings.get(), Timestamp::now());
            let ago = |time: SignedDuration| now.saturating_sub(time).unwrap_or(Timestamp::MIN);
            let cleared = async {
                if let Some(days) = config.history.keep_days {
                    self.erase(Erase::Before(ago(SignedDuration::from_hours(
                        24 * i64::from(days.get()),
                    ))))
                    .await?;
                }
                // A margin, in case `catch_up` is raised.
                let reach =
                    SignedDuration::from_secs(config.limits.catch_up.0.as_secs().cast_signed());
                self.agent
                    .store
                    .prune_dismissed(ago(reach + SignedDuration::from_hours(30 * 24)))
                    .await
            };
            if let Err(error) = cleared.await {
                tracing::warn!("old turns were not cleared out: {error}");
            }
            for _ in 0..60 {
                self.agent.store.finish_scrubbing().await.ok();
                tokio::time::sleep(Duration::from_secs(60)).await;
            }
        }
    }

    /// Gives turns up to `grace` to end, and leaves the rest to recovery.
    pub async fn drain(&self, grace: Duration) {
        let endings = self.all_running().into_iter().map(async |running| {
            running
                .live
                .watch()
                .wait_for(|turn| turn.ending.is_some() || turn.waits_for_person())
                .await
                .map(drop)
        });
        timeout(grace, futures::future::join_all(endings))
            .await
            .ok();
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// After `drain`: stops the MCP servers and closes the database.
    pub async fn close(&self) -> store::Result<()> {
        self.agent.toolbox.close().await;
        self.agent.store.close().await
    }
}
