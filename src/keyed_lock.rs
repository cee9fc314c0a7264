//! A first-come, first-served lock for each key, which costs nothing while nobody holds it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::domain::Id;

pub type Held = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct KeyedLock(parking_lot::Mutex<HashMap<Id, Weak<Mutex<()>>>>);

impl KeyedLock {
    pub async fn lock(&self, key: Id) -> Held {
        let lock = {
            let mut locks = self.0.lock();
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            let slot = locks.entry(key).or_default();
            let lock = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }

    /// Resolves once all who hold a lock, or wait for one, at this moment are done.
    pub async fn all_released(&self) {
        let locks: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        for lock in locks {
            drop(lock.lock().await);
        }
    }

    pub fn is_held(&self, key: Id) -> bool {
        self.0
            .lock()
            .get(&key)
            .is_some_and(|lock| lock.strong_count() > 0)
    }
}
