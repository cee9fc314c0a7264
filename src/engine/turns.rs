//! Starts a task for each turn, and brings it its commands.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};

use super::command::Envelope;
use super::limits::{OpenQuestions, Reservation};
use super::registry::Registry;
use super::services::Services;
use super::turn::{self, Owner, Shared, Start};
use super::{AskError, Command, Error, Result, TurnWatch};
use crate::domain::{Ending, Erase, LiveTurn, Turn, TurnId, UserId};
use crate::keyed_lock::KeyedLock;
use crate::store::Pending;
use crate::tasks::Tasks;

pub struct Turns {
    shared: Arc<Shared>,
    tasks: Tasks,
    /// Held while an ended turn is loaded for a command, so that it gets only one task.
    loading: KeyedLock<TurnId>,
}

impl Turns {
    pub fn new(services: Arc<Services>, tasks: Tasks) -> Self {
        let shared = Shared {
            services,
            registry: Registry::default(),
            open: OpenQuestions::default(),
            stopping: tasks.stopping().clone(),
        };
        Self {
            shared: shared.into(),
            tasks,
            loading: KeyedLock::default(),
        }
    }

    pub fn reserve(&self, asker: UserId) -> Result<Reservation, AskError> {
        self.shared.reserve(asker)
    }

    pub async fn ask(&self, mut turn: Turn) -> Result<TurnWatch, AskError> {
        let services = &self.shared.services;
        let reservation = self.reserve(turn.asker.id)?;
        let question = std::mem::take(&mut turn.question);
        let blobs = turn::set_question(&mut turn, question, services.longest_material());
        turn.id = services
            .store
            .insert(&turn, &blobs)
            .await?
            .ok_or(AskError::AlreadyAsked)?;

        let mut owner = Owner::new(self.shared.clone(), turn);
        let watch = owner.begin_attempt(reservation, Start::Fresh);
        self.tasks.spawn_to_end(turn::run(owner));
        Ok(watch)
    }

    pub async fn recover(&self) -> Result<()> {
        for Pending { mut turn, crashes } in self.shared.services.store.pending().await? {
            turn.recover();
            let reservation = self.shared.open.reserve_regardless(turn.asker.id);
            let mut owner = Owner::new(self.shared.clone(), turn);
            owner.begin_attempt(reservation, Start::Recovered { crashes });
            self.tasks.spawn_to_end(turn::run(owner));
        }
        Ok(())
    }

    pub async fn command(&self, id: TurnId, command: Command) -> Result<()> {
        let too_late = command.too_late();
        let (reply, replied) = oneshot::channel();
        if let Some(unsent) = self.shared.registry.send(id, Envelope { command, reply }) {
            if !unsent.command.applies_to_ended() {
                return Err(too_late);
            }
            self.send_to_ended(id, unsent).await?;
        }
        // A task that was erased, or left to recovery, drops what is still in its inbox.
        replied.await.unwrap_or(Err(too_late))
    }

    /// Only a turn's task changes it, so an ended turn gets a task again to take a command.
    async fn send_to_ended(&self, id: TurnId, envelope: Envelope) -> Result<()> {
        let _only_one = self.loading.lock(id).await;
        let Some(envelope) = self.shared.registry.send(id, envelope) else {
            return Ok(());
        };
        let mut turn = self
            .shared
            .services
            .store
            .turn(id)
            .await?
            .ok_or(Error::NotStored)?;
        if turn.ending.is_none() {
            if self.shared.stopping.is_cancelled() {
                // It has been left to recovery.
                return Err(Error::StillRunning);
            }
            // Its last task could not store the ending.
            turn.end(Ending::Stopped);
        }
        let owner = Owner::new(self.shared.clone(), turn);
        self.shared.registry.send(id, envelope);
        self.tasks.spawn_to_end(turn::run(owner));
        Ok(())
    }

    /// Returns how many turns went.
    pub async fn erase(&self, what: Erase) -> Result<usize> {
        let services = &self.shared.services;
        let covered = self
            .open()
            .into_iter()
            .filter(|live| what.covers_open(&live.turn));
        join_all(covered.map(|live| self.command(live.turn.id, Command::Erase))).await;

        let erased = services.store.erase(what).await?;
        for (turn, _) in &erased {
            // It may have been asked or retried while the others were being stopped.
            self.command(*turn, Command::Erase).await.ok();
        }
        let conversations: BTreeSet<_> = erased
            .iter()
            .map(|(_, conversation)| *conversation)
            .collect();
        for conversation in conversations {
            services.summarizer.history_changed(conversation);
        }
        Ok(erased.len())
    }

    /// As it is now, whether it is being answered or only stored.
    pub async fn get(&self, id: TurnId) -> Result<Option<Arc<Turn>>> {
        match self.watch(id) {
            Some(watch) => Ok(Some(watch.latest().turn)),
            None => Ok(self.shared.services.store.turn(id).await?.map(Arc::new)),
        }
    }

    pub fn watch(&self, id: TurnId) -> Option<TurnWatch> {
        self.shared.registry.watch(id)
    }

    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<TurnWatch> {
        self.shared.registry.subscribe()
    }

    /// The turns whose ending is not stored yet.
    pub fn open(&self) -> Vec<LiveTurn> {
        self.shared
            .registry
            .watches()
            .iter()
            .map(TurnWatch::latest)
            .collect()
    }

    pub fn open_count(&self) -> usize {
        self.shared.open.count()
    }

    /// Resolves when each turn that is open now has ended, or waits for a person.
    pub async fn until_idle(&self) {
        for watch in self.shared.registry.watches() {
            watch
                .until(|live| live.has_ended() || live.awaits_person())
                .await;
        }
    }
}
