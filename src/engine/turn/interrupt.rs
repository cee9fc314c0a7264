//! Why a turn's task stops what it is doing.

use crate::domain::Ending;
use crate::{models, store};

pub enum Interrupt {
    /// A command changed the record, so what comes next must be worked out again.
    Changed,
    End(Ending),
    Erased,
    /// The process is stopping. The turn is left to recovery.
    Shutdown,
    Model(models::Error),
    Store(store::Error),
}

impl From<models::Error> for Interrupt {
    fn from(error: models::Error) -> Self {
        Self::Model(error)
    }
}

impl From<store::Error> for Interrupt {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}
