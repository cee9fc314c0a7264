//! `/stop`, `/reset`, `/forget`, `/export` and `/schedules`.

use serenity::all::ButtonStyle;

use crate::discord::interaction::{Interaction, Outcome, Response};
use crate::discord::screen::{ButtonAction, Page, code};
use crate::discord::wording;
use crate::domain::{Actor, ConversationId, Erase, Position, ScheduleId, TurnId};
use crate::text;

const SCHEDULES_SHOWN: usize = 10;

pub async fn stop(interaction: &Interaction<'_>) -> Outcome {
    Ok(
        match interaction.engine.stop_all(&interaction.actor).await {
            0 => Response::private(wording::NOTHING_TO_STOP),
            stopped => Response::private(format!("Stopped {}.", text::count(stopped, "answer"))),
        },
    )
}

pub async fn reset(interaction: &Interaction<'_>, is_private: bool) -> Outcome {
    let Actor { person, place } = &interaction.actor;
    let conversation = if is_private {
        ConversationId::private(place.channel, person.id)
    } else {
        place.channel.into()
    };
    let mark = interaction.engine.histories().reset(conversation).await?;
    let mark = mark.ok_or(wording::NOTHING_TO_RESET)?;
    let page = Page::text(format!(
        "<@{}> started this conversation afresh.",
        person.id
    ));
    if is_private {
        return Ok(Response::Private(page));
    }
    let undo = ButtonAction::UndoReset(mark).button("Undo", ButtonStyle::Secondary);
    Ok(Response::Public(page.with([undo])))
}

pub async fn undo_reset(interaction: &Interaction<'_>, mark: Position) -> Outcome {
    let Actor { person, place } = &interaction.actor;
    if !interaction
        .engine
        .histories()
        .undo_reset(place.channel.into(), mark)
        .await?
    {
        return Err(wording::UNDO_TOO_LATE.into());
    }
    let said = format!("<@{}> undid a reset, so I remember again.", person.id);
    Ok(Response::Replace(Page::text(said)))
}

pub async fn forget(interaction: &Interaction<'_>) -> Outcome {
    interaction
        .respond(Response::Replace(Page::text(wording::ERASING)))
        .await?;
    let own = Erase::Person(interaction.actor.person.id);
    let erased = interaction.engine.histories().erase(own).await?;
    let said = format!("Erased {}.", text::count(erased, "exchange"));
    Ok(Response::Replace(Page::text(said)))
}

pub async fn export(interaction: &Interaction<'_>, after: TurnId) -> Outcome {
    let export = interaction
        .engine
        .histories()
        .export(interaction.actor.person.id, after)
        .await?;
    let export = export.ok_or(wording::NOTHING_TO_EXPORT)?;
    let said = format!(
        "{} of yours, oldest first.",
        text::count(export.entries.len(), "exchange")
    );
    let more = export
        .continues_after
        .map(|last| ButtonAction::Export(last).button("Next file", ButtonStyle::Primary));
    let file = format!("[\n{}\n]\n", export.entries.join(",\n"));
    Ok(Response::Private(
        Page::text(said).with(more).attach("export.json", file),
    ))
}

pub async fn schedules(interaction: &Interaction<'_>) -> Outcome<Page> {
    let all = interaction
        .engine
        .schedules()
        .list(&interaction.actor)
        .await?;
    if all.is_empty() {
        return Ok(Page::text(wording::NO_SCHEDULES));
    }
    let mut page = Page::default();
    for (number, one) in (1..).zip(all.iter().take(SCHEDULES_SHOWN)) {
        page.content += &format!(
            "{number}. {} <t:{}:f>",
            code(&one.task, 70),
            one.due.as_second()
        );
        if let Some(cron) = &one.repeat {
            page.content += &format!(", then {}", code(cron, 24));
        }
        page.content += &format!(" in <#{}>", one.place.channel);
        if one.asker.id != interaction.actor.person.id {
            page.content += &format!(" for <@{}>", one.asker.id);
        }
        page.content += "\n";
        page.buttons.push(
            ButtonAction::CancelSchedule(one.id)
                .button(format!("Cancel {number}"), ButtonStyle::Danger),
        );
    }
    if all.len() > SCHEDULES_SHOWN {
        page.content += &format!("-# and {} later", all.len() - SCHEDULES_SHOWN);
    }
    Ok(page)
}

pub async fn cancel_schedule(interaction: &Interaction<'_>, schedule: ScheduleId) -> Outcome {
    interaction
        .engine
        .schedules()
        .cancel(&interaction.actor.person, schedule)
        .await?;
    schedules(interaction).await.map(Response::Replace)
}
