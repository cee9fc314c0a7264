//! Questions that are asked later, once or again and again.

use jiff::Timestamp;

use sqlx::{query, query_as};

use super::{Result, Store};
use crate::domain::{Schedule, ScheduleId};

impl Store {
    pub async fn add_schedule(&self, schedule: &Schedule) -> Result<()> {
        query(
            "INSERT INTO schedules (asker, channel, parent, guild, due, record)
             VALUES (?, ?, ?, ?, ?, ?)",
        )
        .bind(schedule.asker.id.0)
        .bind(schedule.place.channel.0)
        .bind(schedule.place.parent.map(|id| id.0))
        .bind(schedule.place.guild.map(|id| id.0))
        .bind(schedule.due.as_second())
        .bind(serde_json::to_string(schedule)?)
        .execute(&mut *self.db().await?)
        .await?;
        Ok(())
    }

    /// The soonest first.
    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        let select = query_as("SELECT id, due, record FROM schedules ORDER BY due, id");
        let rows: Vec<(i64, i64, String)> = select.fetch_all(&mut *self.db().await?).await?;
        let decode = |(id, due, record): (i64, i64, String)| {
            let schedule = serde_json::from_str(&record)
                .inspect_err(|_| tracing::warn!(id, "skipped an unreadable schedule"));
            Some(Schedule {
                id: ScheduleId(id),
                due: Timestamp::from_second(due).ok()?,
                ..schedule.ok()?
            })
        };
        Ok(rows.into_iter().filter_map(decode).collect())
    }

    /// With no next time, the schedule is removed.
    pub async fn reschedule(&self, id: ScheduleId, next: Option<Timestamp>) -> Result<()> {
        let change = match next {
            Some(due) => query("UPDATE schedules SET due = ? WHERE id = ?").bind(due.as_second()),
            None => query("DELETE FROM schedules WHERE id = ?"),
        };
        change.bind(id.0).execute(&mut *self.db().await?).await?;
        Ok(())
    }
}
