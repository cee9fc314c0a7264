//! A first-come, first-served lock for each key, which costs nothing while nobody holds it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub type Held = OwnedMutexGuard<()>;

pub struct KeyedLock<Key>(parking_lot::Mutex<HashMap<Key, Weak<Mutex<()>>>>);

impl<Key> Default for KeyedLock<Key> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<Key: Eq + Hash> KeyedLock<Key> {
    pub async fn lock(&self, key: Key) -> Held {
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

    /// None if nobody holds this key's lock. The future resolves once they have let go of it.
    pub fn released(&self, key: &Key) -> Option<impl Future<Output = ()> + use<Key>> {
        let lock = self.0.lock().get(key)?.upgrade()?;
        Some(async move { drop(lock.lock().await) })
    }

    /// Resolves once all who hold a lock, or wait for one, at this moment are done.
    pub async fn all_released(&self) {
        let locks: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        for lock in locks {
            drop(lock.lock().await);
        }
    }
}
