//! A question that is asked later, once or again and again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Person, Place, ScheduleId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// This and `due` are stored beside the record.
    #[serde(skip)]
    pub id: ScheduleId,
    #[serde(skip)]
    pub due: Timestamp,
    pub asker: Person,
    pub place: Place,
    pub task: String,
    /// A cron pattern, if it repeats.
    pub repeat: Option<String>,
    pub time_zone: String,
}
