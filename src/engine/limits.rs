//! Counts the questions that are open, in all and for each person.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::AskError;
use crate::config::Limits;
use crate::domain::UserId;

#[derive(Clone, Default)]
pub struct OpenQuestions(Arc<Mutex<HashMap<UserId, usize>>>);

/// One open question, until this is dropped.
pub struct Reservation {
    open: OpenQuestions,
    asker: UserId,
}

impl OpenQuestions {
    pub fn count(&self) -> usize {
        self.0.lock().values().sum()
    }

    pub fn reserve(&self, asker: UserId, limits: &Limits) -> Result<Reservation, AskError> {
        let reservation = self.reserve_regardless(asker);
        if self.count() > limits.waiting {
            Err(AskError::QueueAtLimit(limits.waiting))
        } else if self.0.lock()[&asker] > limits.waiting_per_person {
            Err(AskError::PersonAtLimit(limits.waiting_per_person))
        } else {
            Ok(reservation)
        }
    }

    /// For a question that was accepted before a restart.
    pub fn reserve_regardless(&self, asker: UserId) -> Reservation {
        *self.0.lock().entry(asker).or_default() += 1;
        Reservation {
            open: self.clone(),
            asker,
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut open = self.open.0.lock();
        match open.get_mut(&self.asker) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(open.remove(&self.asker)),
        }
    }
}
