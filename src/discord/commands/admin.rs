//! `/model`, `/persona` and `/access`.

use std::fmt::Display;

use serenity::all::ButtonStyle;

use crate::discord::interaction::{Choice, Interaction, Outcome, Response};
use crate::discord::screen::{ButtonAction, Page, code, fenced};
use crate::discord::wording;
use crate::engine::Persona;

pub async fn model_choices(interaction: &Interaction<'_>) -> Outcome<Vec<Choice>> {
    let configuration = interaction.engine.configuration();
    let names = configuration
        .model_choices(&interaction.actor.person)
        .await?;
    Ok(names.into_iter().map(Choice::from).collect())
}

/// Shows the model, or switches to `wanted`.
pub async fn model(interaction: &Interaction<'_>, wanted: Option<&str>) -> Outcome {
    let admin = &interaction.actor.person;
    let configuration = interaction.engine.configuration();
    let names = configuration.model_choices(admin).await?;
    let installed = format!("Installed: {}", code(&names.join(", "), 1500));
    let Some(wanted) = wanted else {
        let current = match interaction.engine.status().model {
            Some(profile) => code(&profile.name, 100),
            None => "not known yet".into(),
        };
        return Ok(Response::private(format!(
            "The model is {current}. {installed}"
        )));
    };
    let is_wanted =
        |name: &&String| *name == wanted || name.strip_suffix(":latest") == Some(wanted);
    let Some(name) = names.iter().find(is_wanted) else {
        let wanted = code(wanted, 100);
        return Ok(Response::private(format!(
            "{wanted} is not installed; `ollama pull` gets it. {installed}"
        )));
    };
    configuration.choose_model(admin, name).await?;
    let said = format!(
        "<@{}> switched the whole bot to {}.",
        admin.id,
        code(name, 100)
    );
    Ok(Response::Public(Page::text(said)))
}

/// Shows the persona, after setting it to `text` if that is given. Empty text clears it.
pub async fn persona(interaction: &Interaction<'_>, text: Option<&str>) -> Outcome {
    let histories = interaction.engine.histories();
    if let Some(text) = text {
        histories.set_persona(&interaction.actor, text).await?;
    }
    let page = match histories.persona(&interaction.actor).await? {
        Some(Persona::Own(persona)) => {
            let clear = ButtonAction::ClearPersona.button("Clear", ButtonStyle::Danger);
            Page::text(format!("This channel's persona:\n{}", fenced("", &persona))).with([clear])
        }
        Some(Persona::Inherited(persona)) => Page::text(format!(
            "This thread takes its channel's persona:\n{}",
            fenced("", &persona)
        )),
        None if text.is_some() => Page::text(wording::PERSONA_CLEARED),
        None => Page::text(wording::NO_PERSONA),
    };
    Ok(Response::Private(page))
}

pub fn access(interaction: &Interaction<'_>) -> Outcome<Page> {
    interaction
        .engine
        .configuration()
        .require_admin(&interaction.actor.person)?;
    let guild = interaction.actor.place.guild.ok_or(wording::ACCESS_IN_DM)?;
    if !interaction.client.is_open(guild) {
        let open = ButtonAction::SetOpen(true).button("Open", ButtonStyle::Success);
        return Ok(Page::text(wording::ACCESS_CLOSED).with([open]));
    }
    let access = &interaction.client.settings.get().access;
    let said = [
        wording::ACCESS_OPEN.into(),
        narrowed_to("Channels", "#", &access.channels),
        narrowed_to("Roles", "@&", &access.roles),
        narrowed_to("People", "@", &access.users),
    ];
    let close = ButtonAction::SetOpen(false).button("Close", ButtonStyle::Danger);
    Ok(Page::text(said.concat()).with([close]))
}

/// `sigil` is what makes such an id a mention.
fn narrowed_to(title: &str, sigil: &str, ids: &[impl Display]) -> String {
    if ids.is_empty() {
        return String::new();
    }
    let mentions: String = ids
        .iter()
        .take(20)
        .map(|id| format!("<{sigil}{id}> "))
        .collect();
    format!("\n{title} that the configuration narrows it to: {mentions}")
}

pub async fn set_open(interaction: &Interaction<'_>, open: bool) -> Outcome {
    let guild = interaction.actor.place.guild.ok_or(wording::ACCESS_IN_DM)?;
    let configuration = interaction.engine.configuration();
    configuration
        .set_guild_open(&interaction.actor.person, guild, open)
        .await?;
    interaction
        .client
        .directory
        .lock()
        .opened
        .insert(guild, open);
    access(interaction).map(Response::Replace)
}
