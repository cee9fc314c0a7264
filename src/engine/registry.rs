//! The turns that have a task, and how to reach and follow each.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::command::Envelope;
use crate::domain::{LiveTurn, TurnId};

pub type Inbox = mpsc::UnboundedReceiver<Envelope>;

/// Follows one attempt at answering a turn. A retry is another attempt, with another watch.
#[derive(Clone)]
pub struct TurnWatch {
    pub id: TurnId,
    /// Whether it began before this process did, so that part of it may have been shown.
    pub is_recovered: bool,
    /// Closes once the ending is stored, or the turn has been left to recovery.
    pub changes: watch::Receiver<LiveTurn>,
}

impl TurnWatch {
    pub fn latest(&self) -> LiveTurn {
        self.changes.borrow().clone()
    }

    pub fn is_closed(&self) -> bool {
        self.changes.has_changed().is_err()
    }

    pub async fn closed(&self) {
        let mut changes = self.changes.clone();
        while changes.changed().await.is_ok() {}
    }

    /// Resolves when `holds` does. False if the watch closed first.
    pub async fn until(&self, holds: impl Fn(&LiveTurn) -> bool) -> bool {
        self.changes.clone().wait_for(holds).await.is_ok()
    }
}

#[derive(Default)]
pub struct Registry {
    tasks: Mutex<HashMap<TurnId, Entry>>,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<TurnWatch>>>,
}

struct Entry {
    inbox: mpsc::UnboundedSender<Envelope>,
    /// None for a task that only revises an ended turn.
    watch: Option<TurnWatch>,
}

impl Registry {
    /// For a task that is about to start.
    pub fn add(&self, turn: TurnId) -> Inbox {
        let (inbox, receiver) = mpsc::unbounded_channel();
        self.tasks.lock().insert(turn, Entry { inbox, watch: None });
        receiver
    }

    /// Gives the envelope back if the turn has no task.
    pub fn send(&self, turn: TurnId, envelope: Envelope) -> Option<Envelope> {
        match self.tasks.lock().get(&turn) {
            Some(entry) => entry.inbox.send(envelope).err().map(|unsent| unsent.0),
            None => Some(envelope),
        }
    }

    /// For a task with nothing else to do: its next command, or else its removal. Both happen under
    /// the lock that `send` takes, so no command is left in the inbox of a task that has gone.
    pub fn next_or_remove(&self, turn: TurnId, inbox: &mut Inbox) -> Option<Envelope> {
        let mut tasks = self.tasks.lock();
        let next = inbox.try_recv().ok();
        if next.is_none() {
            tasks.remove(&turn);
        }
        next
    }

    pub fn remove(&self, turn: TurnId) {
        self.tasks.lock().remove(&turn);
    }

    /// Tells the subscribers of an attempt that begins.
    pub fn announce(&self, watch: &TurnWatch) {
        if let Some(entry) = self.tasks.lock().get_mut(&watch.id) {
            entry.watch = Some(watch.clone());
        }
        self.subscribers
            .lock()
            .retain(|subscriber| subscriber.send(watch.clone()).is_ok());
    }

    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<TurnWatch> {
        let (subscriber, feed) = mpsc::unbounded_channel();
        self.subscribers.lock().push(subscriber);
        feed
    }

    /// Of an attempt whose ending is not stored yet.
    pub fn watch(&self, turn: TurnId) -> Option<TurnWatch> {
        let watch = self.tasks.lock().get(&turn)?.watch.clone();
        watch.filter(|watch| !watch.is_closed())
    }

    pub fn watches(&self) -> Vec<TurnWatch> {
        let tasks = self.tasks.lock();
        let watches = tasks.values().filter_map(|entry| entry.watch.clone());
        watches.filter(|watch| !watch.is_closed()).collect()
    }
}
