//! The `schedule` tool, and the clock that says when a schedule is due.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;

use super::{NotAsked, Running, Turns};
use crate::config::Settings;
use crate::domain::{Arguments, Id, Material, Origin, Person, Question, Turn};
use crate::store::{self, Schedule, Store};
use crate::tools::builtin::{parse, text_of};
use crate::tools::{Builtin, Description, Occasion};

const LONGEST_TASK: usize = 1000;
const FIRST_RUN: &str = "%a %Y-%m-%d %H:%M:%S %:z";
/// A sleep does not notice when the clock is set or the machine is suspended.
const LOOK_EVERY: Duration = Duration::from_secs(30);

pub struct Schedules {
    settings: Settings,
    store: Store,
    added: Notify,
}

/// As the model writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wish {
    task: String,
    in_minutes: f64,
    at: String,
    cron: String,
    time_zone: String,
}

impl Schedules {
    pub fn new(settings: Settings, store: Store) -> Self {
        Self {
            settings,
            store,
            added: Notify::new(),
        }
    }

    /// Waits until a schedule is due.
    pub async fn next_due(&self) -> store::Result<Schedule> {
        loop {
            let soonest = self.store.schedules().await?.into_iter().next();
            let left = soonest.as_ref().map_or(Ok(LOOK_EVERY), |next| {
                Timestamp::now().duration_until(next.due).try_into()
            });
            match (soonest, left) {
                (Some(due), Err(_)) => return Ok(due),
                (_, left) => tokio::time::timeout(
                    left.unwrap_or_default().min(LOOK_EVERY),
                    self.added.notified(),
                )
                .await
                .ok(),
            };
        }
    }

    /// Asks it, unless `asker` is none because they may not ask now. Runs that were missed count as this one.
    pub async fn run(
        &self,
        turns: &Arc<Turns>,
        schedule: &Schedule,
        asker: Option<Person>,
    ) -> store::Result<Option<Arc<Running>>> {
        let now = Timestamp::now().to_zoned_datetime(
            TimeZone::get(&schedule.time_zone).unwrap_or(self.settings.get().zone()),
        );
        let mut next = schedule
            .repeat
            .as_ref()
            .and_then(|cron| runs(cron, &now).ok()?.next());
        let mut running = None;
        if let Some(asker) = asker {
            // The same for one run, so that a crash before it is moved on does not ask twice.
            let source = Id::named(&format!("schedule {} {}", schedule.id, schedule.due));
            let question = Question {
                text: schedule.task.clone(),
                ..Question::default()
            };
            match turns
                .ask(Turn::new(
                    source,
                    Origin::Schedule,
                    schedule.place,
                    asker,
                    &now,
                    question,
                ))
                .await
            {
                Ok(asked) => running = Some(asked),
                Err(NotAsked::Seen) => {}
                Err(NotAsked::Store(error)) => return Err(error),
                Err(_) => next = Some(now.timestamp() + SignedDuration::from_mins(1)),
            }
        }
        self.store
            .reschedule(schedule.id, next)
            .await
            .or_else(|error| {
                if running.is_some() {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        Ok(running)
    }

    async fn check_room(&self, turn: &Turn) -> Result<()> {
        let most = self.settings.get().limits.schedules_per_person;
        let own = self
            .store
            .schedules()
            .await?
            .iter()
            .filter(|schedule| schedule.asker.id == turn.asker.id)
            .count();
        ensure!(
            own < most,
            "this person has {most} schedules already, which is the limit; /schedules cancels one"
        );
        Ok(())
    }

    async fn settle(&self, wish: Wish, turn: &Turn) -> Result<serde_json::Value> {
        let (config, task) = (self.settings.get(), wish.task.trim());
        ensure!(
            turn.origin != Origin::Schedule,
            "a scheduled run cannot schedule; do the task now"
        );
        ensure!(
            !matches!(turn.origin, Origin::Private { .. }),
            "a schedule posts in the channel, so it cannot be made in private"
        );
        ensure!(
            (1..=LONGEST_TASK).contains(&task.chars().count()),
            "the task must have 1 to {LONGEST_TASK} characters"
        );
        self.check_room(turn).await?;
        let zone = match wish.time_zone.trim() {
            "" | "local" => config.zone(),
            name => TimeZone::get(name)
                .ok()
                .context("no such time zone; use a name like Europe/Berlin")?,
        };
        let asked = turn.asked_at.to_zoned_datetime(zone.clone());
        let first = first_run(&wish, &asked, config.limits.schedule_interval.0)?
            .to_zoned_datetime(zone.clone());
        let mut settled = json!({"task": task, "first_run": first.strftime(FIRST_RUN).to_string(), "time_zone": zone.iana_name().unwrap_or("local")});
        if let Ok(cron) = wish.cron.parse::<Cron>() {
            (settled["cron"], settled["repeats"]) =
                (wish.cron.trim().into(), cron.describe().into());
        }
        Ok(settled)
    }
}

fn runs(cron: &str, after: &ZonedDateTime) -> Result<impl Iterator<Item = Timestamp> + use<>> {
    ensure!(
        cron.split_whitespace().count() == 5,
        "cron takes five fields: minute hour day month weekday"
    );
    let after = after.with().subsec_nanosecond(0).build()?;
    Ok(cron
        .parse::<Cron>()?
        .iter_after(after)
        .map(|run| run.timestamp()))
}

fn first_run(wish: &Wish, asked: &ZonedDateTime, least_apart: Duration) -> Result<Timestamp> {
    let first = match (wish.cron.trim(), wish.at.trim(), wish.in_minutes) {
        ("", "", minutes) if minutes != 0.0 => {
            ensure!(
                (0.0..1e8).contains(&minutes),
                "in_minutes must be above 0, and within a lifetime"
            );
            asked
                .timestamp()
                .checked_add(Duration::from_secs_f64(minutes * 60.0))?
        }
        ("", at, 0.0) if !at.is_empty() => moment(at, asked)?,
        (cron, "", 0.0) if !cron.is_empty() => {
            let runs: Vec<_> = runs(cron, asked)?.take(130).collect();
            let is_spaced = runs
                .windows(2)
                .all(|pair| pair[0].duration_until(pair[1]).unsigned_abs() >= least_apart);
            ensure!(
                is_spaced,
                "every two runs must be at least {} apart",
                humantime::format_duration(least_apart)
            );
            *runs.first().context("that day never comes")?
        }
        _ => bail!("give exactly one of in_minutes (above 0), at and cron"),
    };
    ensure!(
        first > asked.timestamp(),
        "that time is past; it is now {}",
        asked.strftime("%Y-%m-%d %H:%M")
    );
    Ok(first)
}

/// A date and time, or the next time that the clock shows a bare time.
fn moment(at: &str, asked: &ZonedDateTime) -> Result<Timestamp> {
    if let Ok(exact) = at.parse() {
        return Ok(exact);
    }
    let local = at.parse().or_else(|_| {
        let time: civil::Time = format!("{at:0>5}").parse()?;
        Ok::<_, jiff::Error>(
            if time > asked.time() {
                asked.date()
            } else {
                asked.date().tomorrow()?
            }
            .to_datetime(time),
        )
    });
    local
        .and_then(|local| asked.time_zone().to_timestamp(local))
        .ok()
        .context("`at` must be a real date and time, as YYYY-MM-DD HH:MM")
}

#[async_trait::async_trait]
impl Builtin for Schedules {
    fn describe(&self) -> Description {
        Description {
            name: "schedule",
            purpose: "Do a task or give a reminder later. Give one of in_minutes, at and cron.",
            properties: json!({
                "task": {"type": "string", "description": "What you will be told to do then."},
                "in_minutes": {"type": "number"},
                "at": {"type": "string", "description": "YYYY-MM-DD HH:MM"},
                "cron": {"type": "string", "description": "To repeat, such as 0 9 * * 1-5"},
                "time_zone": {"type": "string"},
            }),
            required: &["task"],
            read_only: false,
        }
    }

    async fn prepare(&self, arguments: Arguments, turn: &Turn) -> Result<Arguments, String> {
        let settled = async {
            Ok(serde_json::from_value(
                self.settle(parse(arguments)?, turn).await?,
            )?)
        };
        settled
            .await
            .map_err(|error: anyhow::Error| format!("{error:#}"))
    }

    async fn run(
        &self,
        arguments: Arguments,
        Occasion { turn, .. }: Occasion<'_>,
    ) -> Result<Material> {
        self.check_room(turn).await?;
        let first_run = text_of(&arguments, "first_run");
        let schedule = Schedule {
            id: Id::default(),
            due: Timestamp::strptime(FIRST_RUN, first_run)?,
            asker: turn.asker.clone(),
            place: turn.place,
            task: text_of(&arguments, "task").into(),
            repeat: Some(text_of(&arguments, "cron").to_owned()).filter(|cron| !cron.is_empty()),
            time_zone: text_of(&arguments, "time_zone").into(),
        };
        self.store.add_schedule(&schedule).await?;
        self.added.notify_one();
        Ok(Material::new(format!(
            "Scheduled, first for {first_run}. /schedules lists and cancels."
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(wish: serde_json::Value) -> String {
        // The eve of the change to summer time.
        let asked = "2027-03-27T10:00[Europe/Berlin]".parse().unwrap();
        let first = first_run(
            &serde_json::from_value(wish).unwrap(),
            &asked,
            Duration::from_secs(300),
        );
        first.map_or_else(|error| error.to_string(), |time| time.to_string())
    }

    #[test]
    fn times_follow_the_wall_clock_across_its_changes() {
        assert_eq!(first(json!({"in_minutes": 20})), "2027-03-27T09:20:00Z");
        assert_eq!(first(json!({"at": "9:00"})), "2027-03-28T07:00:00Z");
        assert_eq!(
            first(json!({"at": "2027-03-27 18:30"})),
            "2027-03-27T17:30:00Z"
        );
        assert_eq!(
            first(json!({"cron": "0 9 * * 1-5"})),
            "2027-03-29T07:00:00Z"
        );
        assert_eq!(first(json!({"cron": "30 2 * * *"})), "2027-03-28T01:00:00Z");
    }

    #[test]
    fn an_hour_that_comes_twice_runs_once() {
        let eve = "2027-10-30T12:00[Europe/Berlin]".parse().unwrap();
        let first = runs("30 2 * * *", &eve).unwrap().next().unwrap();
        let just_after = (first + SignedDuration::from_secs(1))
            .in_tz("Europe/Berlin")
            .unwrap();
        assert_eq!(
            runs("30 2 * * *", &just_after)
                .unwrap()
                .next()
                .unwrap()
                .to_string(),
            "2027-11-01T01:30:00Z"
        );
    }

    #[test]
    fn what_cannot_be_scheduled_says_why() {
        assert_eq!(
            first(json!({"cron": "0,2 9 * * *"})),
            "every two runs must be at least 5m apart"
        );
        assert_eq!(first(json!({"cron": "0 9 30 2 *"})), "that day never comes");
        assert_eq!(
            first(json!({"at": "2020-01-01 09:00"})),
            "that time is past; it is now 2027-03-27 10:00"
        );
        assert_eq!(
            first(json!({"at": "9:00", "in_minutes": 3})),
            "give exactly one of in_minutes (above 0), at and cron"
        );
    }
}
