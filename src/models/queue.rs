//! The scheduler as something to wait on. Whatever it hands out is given back when dropped.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::scheduler::{self, Arrival, ModelId, SlotId, Ticket};

type Scheduler = scheduler::Scheduler<oneshot::Sender<HeldSlot>>;

#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    scheduler: Mutex<Scheduler>,
    changed: Notify,
}

impl Queue {
    pub fn read<T>(&self, look: impl FnOnce(&Scheduler) -> T) -> T {
        look(&self.0.scheduler.lock())
    }

    /// Makes a change, and hands out the slots that are free after it.
    pub fn change<T>(&self, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let result = change(&mut self.0.scheduler.lock());
        let admit = || self.0.scheduler.lock().admit();
        while let Some((waiter, id)) = admit() {
            // If the waiter has gone, this drops the slot, which frees it again.
            waiter
                .send(HeldSlot {
                    queue: self.clone(),
                    id,
                })
                .ok();
        }
        self.0.changed.notify_waiters();
        result
    }

    pub async fn until(&self, holds: impl Fn(&Scheduler) -> bool) {
        loop {
            let changed = self.0.changed.notified();
            if self.read(&holds) {
                return;
            }
            changed.await;
        }
    }

    /// The slot comes through the receiver, for as long as the [`Waiting`] is kept.
    pub fn join(&self, model: ModelId, ticket: Ticket) -> (Waiting, oneshot::Receiver<HeldSlot>) {
        let (waiter, granted) = oneshot::channel();
        let arrival = self.change(|scheduler| scheduler.join(model, ticket, waiter));
        (
            Waiting {
                queue: self.clone(),
                arrival,
            },
            granted,
        )
    }

    pub fn begin_turn(&self) -> ActiveTurn {
        self.change(Scheduler::begin_turn);
        ActiveTurn(self.clone())
    }
}

/// A position in the queue.
pub struct Waiting {
    queue: Queue,
    arrival: Arrival,
}

impl Waiting {
    /// 1 is next.
    pub fn position(&self) -> usize {
        self.queue
            .read(|scheduler| scheduler.position(self.arrival))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.queue.change(|scheduler| scheduler.leave(self.arrival));
    }
}

pub struct HeldSlot {
    pub queue: Queue,
    pub id: SlotId,
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        self.queue.change(|scheduler| scheduler.release(self.id));
    }
}

/// While this is kept, summaries and warm-ups leave a slot and its cache to one turn.
pub struct ActiveTurn(Queue);

impl Drop for ActiveTurn {
    fn drop(&mut self) {
        self.0.change(Scheduler::end_turn);
    }
}
