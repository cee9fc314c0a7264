//! `/stop`, `/reset`, `/forget`, `/export` and `/schedules`.

use serde_json::json;

use crate::discord::interaction::{Declined, Response, Visit, private};
use crate::discord::screen::{Page, Press, Style, code};
use crate::discord::{Bot, wording};
use crate::domain::Id;
use crate::domain::access::Action;
use crate::store::{Erase, Schedule};
use crate::text;

/// What one file of an export holds at most.
const EXPORT_TURNS: u32 = 2000;
const EXPORT_BYTES: usize = 6 << 20;
const SCHEDULES_SHOWN: usize = 10;

impl Bot {
    pub(super) fn stop_all(&self, visit: &Visit) -> Result<Response, Declined> {
        let mut here = self.turns.all_running();
        here.retain(|running| running.live.turn().place.channel == visit.place.channel);
        here.retain(|running| {
            self.require(
                visit,
                Action::Manage {
                    asker: running.asker,
                },
            )
            .is_ok()
        });
        here.iter().for_each(|running| running.stop());
        private(if here.is_empty() {
            wording::NOTHING_TO_STOP.into()
        } else {
            format!("Stopped {}.", text::count(here.len(), "answer"))
        })
    }

    pub(super) async fn reset(
        &self,
        is_private: bool,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let channel = visit.place.channel;
        let mark = self
            .turns
            .reset(if is_private {
                channel.private_to(visit.person.id)
            } else {
                channel
            })
            .await?;
        let mark = mark.ok_or(wording::NOTHING_TO_RESET)?;
        let page = Page::text(format!(
            "<@{}> started this conversation afresh.",
            visit.person.id
        ));
        Ok(if is_private {
            Response::Private(page)
        } else {
            Response::Public(page.with([Press::UndoReset(mark).button("Undo", Style::Plain)]))
        })
    }

    pub(in crate::discord) async fn undo_reset(
        &self,
        mark: i64,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        if !self.turns.undo_reset(visit.place.channel, mark).await? {
            return Err(wording::UNDO_TOO_LATE.into());
        }
        Ok(Response::Replace(Page::text(format!(
            "<@{}> undid a reset, so I remember again.",
            visit.person.id
        ))))
    }

    pub(in crate::discord) async fn forget(&self, visit: &Visit) -> Result<Response, Declined> {
        self.respond(visit, Response::Replace(Page::text(wording::ERASING)))
            .await?;
        let erased = self.turns.erase(Erase::Person(visit.person.id)).await?;
        Ok(Response::Replace(Page::text(format!(
            "Erased {}.",
            text::count(erased, "exchange")
        ))))
    }

    pub(in crate::discord) async fn export(
        &self,
        after: Id,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let turns = self
            .store()
            .turns_of(visit.person.id, after, EXPORT_TURNS + 1)
            .await?;
        let (mut entries, mut size, mut taken) = (Vec::new(), 0, 0);
        for (_, turn) in turns.iter().take(EXPORT_TURNS as usize) {
            let entry = turn.as_ref().map(|turn| json!(turn.report()).to_string());
            size += entry.as_ref().map_or(0, String::len);
            if size > EXPORT_BYTES && taken > 0 {
                break;
            }
            entries.extend(entry);
            taken += 1;
        }
        let (last, _) = turns[..taken].last().ok_or(wording::NOTHING_TO_EXPORT)?;
        let more =
            (taken < turns.len()).then(|| Press::Export(*last).button("Next file", Style::Primary));
        let page = Page::text(format!(
            "{} of yours, oldest first.",
            text::count(entries.len(), "exchange")
        ))
        .with(more);
        Ok(Response::Private(page.attach(
            "export.json",
            format!("[\n{}\n]\n", entries.join(",\n")),
        )))
    }

    /// One's own, and for an admin everyone's in this server.
    async fn schedules_for(&self, visit: &Visit) -> Result<Vec<Schedule>, Declined> {
        let mut all = self.store().schedules().await?;
        all.retain(|one| {
            one.asker.id == visit.person.id
                || (visit.person.admin && one.place.scope() == visit.place.scope())
        });
        Ok(all)
    }

    pub(super) async fn list_schedules(&self, visit: &Visit) -> Result<Page, Declined> {
        let all = self.schedules_for(visit).await?;
        let mut page = Page::text(if all.is_empty() {
            wording::NO_SCHEDULES
        } else {
            ""
        });
        for (number, one) in (1..).zip(all.iter().take(SCHEDULES_SHOWN)) {
            let repeat = one
                .repeat
                .as_ref()
                .map(|cron| format!(", then {}", code(cron, 24)))
                .unwrap_or_default();
            let owner = if one.asker.id == visit.person.id {
                String::new()
            } else {
                format!(" for <@{}>", one.asker.id)
            };
            page.content += &format!(
                "{number}. {} <t:{}:f>{repeat} in <#{}>{owner}\n",
                code(&one.task, 70),
                one.due.as_second(),
                one.place.channel
            );
            page.buttons.push(
                Press::CancelSchedule(one.id).button(format!("Cancel {number}"), Style::Danger),
            );
        }
        if all.len() > SCHEDULES_SHOWN {
            page.content += &format!("-# and {} later", all.len() - SCHEDULES_SHOWN);
        }
        Ok(page)
    }

    pub(in crate::discord) async fn cancel_schedule(
        &self,
        schedule: Id,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        if let Some(found) = self
            .store()
            .schedules()
            .await?
            .iter()
            .find(|one| one.id == schedule)
        {
            self.require(
                visit,
                Action::Manage {
                    asker: found.asker.id,
                },
            )?;
            self.store().reschedule(schedule, None).await?;
            self.store().scrub().await?;
        }
        self.list_schedules(visit).await.map(Response::Replace)
    }
}
