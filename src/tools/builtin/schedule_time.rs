//! When a schedule runs.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use croner::Cron;
use jiff::{Timestamp, ZonedDateTime, civil};

use crate::prompt::ScheduleError;
use crate::prompt::builtins::{Schedule, trimmed};

/// So many runs are checked for being too close together.
const RUNS_CHECKED: usize = 130;

pub fn runs(cron: &str, after: &ZonedDateTime) -> Result<impl Iterator<Item = Timestamp> + use<>> {
    ensure!(
        cron.split_whitespace().count() == 5,
        ScheduleError::CronFields
    );
    let after = after.with().subsec_nanosecond(0).build()?;
    Ok(cron
        .parse::<Cron>()?
        .iter_after(after)
        .map(|run| run.timestamp()))
}

pub(super) fn first_run(
    arguments: &Schedule,
    asked: &ZonedDateTime,
    least_apart: Duration,
) -> Result<Timestamp> {
    let minutes = arguments.in_minutes.unwrap_or_default();
    let first = match (trimmed(&arguments.cron), trimmed(&arguments.at), minutes) {
        ("", "", minutes) if minutes != 0.0 => {
            ensure!(
                (0.0..1e8).contains(&minutes),
                ScheduleError::MinutesOutOfRange
            );
            asked
                .timestamp()
                .checked_add(Duration::from_secs_f64(minutes * 60.0))?
        }
        ("", at, 0.0) if !at.is_empty() => {
            moment(at, asked).map_err(|_| ScheduleError::NotADate)?
        }
        (cron, "", 0.0) if !cron.is_empty() => {
            let runs: Vec<_> = runs(cron, asked)?.take(RUNS_CHECKED).collect();
            let gap = |pair: &[Timestamp]| pair[0].duration_until(pair[1]).unsigned_abs();
            ensure!(
                runs.windows(2).all(|pair| gap(pair) >= least_apart),
                ScheduleError::TooOften(least_apart)
            );
            *runs.first().ok_or(ScheduleError::Never)?
        }
        _ => bail!(ScheduleError::NotOneTime),
    };
    ensure!(
        first > asked.timestamp(),
        ScheduleError::Past(asked.datetime())
    );
    Ok(first)
}

/// A date and time, or the next time that the clock shows a bare time.
fn moment(at: &str, asked: &ZonedDateTime) -> Result<Timestamp, jiff::Error> {
    if let Ok(exact) = at.parse() {
        return Ok(exact);
    }
    let local = match at.parse() {
        Ok(local) => local,
        Err(_) => {
            let time: civil::Time = format!("{at:0>5}").parse()?;
            let day = if time > asked.time() {
                asked.date()
            } else {
                asked.date().tomorrow()?
            };
            day.to_datetime(time)
        }
    };
    asked.time_zone().to_timestamp(local)
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use serde_json::json;

    use super::*;

    fn first(mut arguments: serde_json::Value) -> String {
        arguments["task"] = "tea".into();
        // The eve of the change to summer time.
        let asked = "2027-03-27T10:00[Europe/Berlin]".parse().unwrap();
        let first = first_run(
            &serde_json::from_value(arguments).unwrap(),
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
