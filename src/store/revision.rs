//! Tells a reader of a conversation's history that its copy has gone out of date.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::domain::ConversationId;

/// The state of one conversation when it was read. It goes stale when the past changes by more than
/// a new turn: by an erasure, an edit, a retry, a reset or a summary.
pub struct Revision(Arc<AtomicBool>);

impl Revision {
    pub fn is_stale(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Holds an entry only for conversations that somebody is reading.
#[derive(Default)]
pub(super) struct Revisions(Mutex<HashMap<ConversationId, Weak<AtomicBool>>>);

impl Revisions {
    pub fn current(&self, conversation: ConversationId) -> Revision {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, stale| stale.strong_count() > 0);
        }
        let entry = all.entry(conversation).or_default();
        let stale = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&stale);
        Revision(stale)
    }

    pub fn invalidate(&self, conversation: ConversationId) {
        let entry = self.0.lock().remove(&conversation);
        if let Some(stale) = entry.and_then(|stale| stale.upgrade()) {
            stale.store(true, Ordering::Relaxed);
        }
    }
}
