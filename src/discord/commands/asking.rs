//! The commands that start a turn: `/ask`, "Ask about this", `/prompt` and `/resource`.

use serenity::all::CommandData;

use super::options::{is_private, option, text_option};
use crate::discord::interaction::{
    Choice, Declined, Interaction, LONGEST_CHOICE, Outcome, Response,
};
use crate::discord::screen::{Page, code, for_discord, split};
use crate::discord::{message_text, question, wording};
use crate::domain::{Content, Enclosure, EnclosureKind, Origin, Question, Turn};
use crate::engine::{OfferedPrompt, OfferedResource};
use crate::prompt::instructions::{EXPLAIN_THIS, SUM_UP_THIS};
use crate::text;

/// Responds first, since `question` may take long to come. With an `echo`, that is posted in public
/// and the answer is a reply to it like any other. Without one, the answer is private.
async fn start_turn(
    interaction: &Interaction<'_>,
    echo: Option<String>,
    question: impl Future<Output = Outcome<Question>>,
) -> Outcome {
    let asker = interaction.actor.clone();
    interaction.engine.has_room_for(asker.person.id)?;
    let (source, origin) = match echo {
        None => {
            interaction.defer().await?;
            (
                interaction.id.into(),
                Origin::Private {
                    token: interaction.token.into(),
                },
            )
        }
        Some(echo) => {
            let echo = format!("<@{}> asks:\n{}", asker.person.id, for_discord(&echo));
            let start = split(&echo, 1900).next().unwrap_or_default();
            interaction
                .respond(Response::Public(Page::text(start)))
                .await?;
            (
                interaction.response_message().await?.into(),
                Origin::Message,
            )
        }
    };
    let now = interaction.client.settings.get().now();
    let turn = Turn::new(source, origin, asker, &now, question.await?);
    interaction.engine.ask(turn).await?;
    Ok(Response::Silent)
}

pub async fn ask(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    let written = text_option(command, "question").unwrap_or_default();
    let mentioned: Vec<_> = command.resolved.users.values().cloned().collect();
    let text = message_text::plain(
        interaction.client,
        written,
        &mentioned,
        interaction.actor.place.guild,
    );
    let file = option(command, "file")
        .and_then(|file| command.resolved.attachments.get(&file.as_attachment_id()?));
    let question = Question {
        enclosures: file.map(question::file).into_iter().collect(),
        ..Question::new(text)
    };
    let echo = (!is_private(command)).then(|| written.into());
    start_turn(interaction, echo, async { Ok(question) }).await
}

pub async fn ask_about(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    let Interaction { client, engine, .. } = *interaction;
    let target = command
        .resolved
        .messages
        .values()
        .next()
        .ok_or(wording::OUTDATED)?;
    let guild = interaction.actor.place.guild;
    let question = async {
        let enclosures =
            question::quote(client, engine, target, guild, EnclosureKind::AskedAbout).await;
        Ok(Question {
            enclosures,
            ..Question::new(EXPLAIN_THIS)
        })
    };
    let link = target.id.link(target.channel_id, guild.map(Into::into));
    start_turn(
        interaction,
        Some(format!("{EXPLAIN_THIS} {link}")),
        question,
    )
    .await
}

/// A value that is too long for a choice goes by its digest.
fn choice_value(value: &str) -> String {
    if value.chars().count() <= LONGEST_CHOICE {
        value.into()
    } else {
        format!("#{:x}", text::digest(value))
    }
}

fn full_name(prompt: &OfferedPrompt) -> String {
    format!("{}/{}", prompt.server, prompt.info.name)
}

fn chosen_prompt(interaction: &Interaction<'_>, command: &CommandData) -> Outcome<OfferedPrompt> {
    let wanted = text_option(command, "name").unwrap_or_default();
    let is_wanted = |prompt: &OfferedPrompt| {
        choice_value(&full_name(prompt)) == wanted || prompt.info.name == wanted
    };
    let prompts = interaction
        .engine
        .server_content()
        .prompts(&interaction.actor);
    let prompt = prompts
        .into_iter()
        .find(is_wanted)
        .ok_or(wording::NO_SUCH_PROMPT)?;
    prompt.check()?;
    Ok(prompt)
}

pub fn prompt_choices(interaction: &Interaction<'_>) -> Vec<Choice> {
    let choice = |prompt: &OfferedPrompt| Choice {
        label: format!("{} {}", full_name(prompt), prompt.info.description),
        value: choice_value(&full_name(prompt)),
    };
    let prompts = interaction
        .engine
        .server_content()
        .prompts(&interaction.actor);
    prompts.iter().map(choice).collect()
}

/// Continues what has been typed: with the server's values for the last argument, or with the names
/// of the others.
pub async fn argument_choices(
    interaction: &Interaction<'_>,
    command: &CommandData,
    typed: &str,
) -> Outcome<Vec<Choice>> {
    let prompt = chosen_prompt(interaction, command)?;
    let given = prompt.info.read_arguments(typed);
    let mut choices = Vec::new();
    if let Some((name, begun)) = given.iter().next_back()
        && let Some(begun) = begun.as_str()
    {
        let before = typed.trim_end().strip_suffix(begun).unwrap_or(typed);
        let values = prompt.complete(name, begun).await?;
        choices.extend(values.iter().map(|value| format!("{before}{value}")));
    }
    let before = if given.is_empty() {
        String::new()
    } else {
        format!("{}, ", typed.trim_end_matches([',', ' ']))
    };
    for (name, _) in &prompt.info.arguments {
        if !given.contains_key(name) {
            choices.push(format!("{before}{name}="));
        }
    }
    Ok(choices.into_iter().map(Choice::from).collect())
}

pub async fn prompt(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    let prompt = chosen_prompt(interaction, command)?;
    let typed = text_option(command, "arguments").unwrap_or_default();
    let Some(arguments) = prompt.info.checked_arguments(typed) else {
        return Err(Declined(code(&prompt.info.usage(), 1500)));
    };
    let question = async { Ok(prompt.fetch(arguments).await?.into()) };
    let used = code(&format!("{} {typed}", full_name(&prompt)), 500);
    let echo = (!is_private(command)).then(|| format!("the prompt {used}"));
    start_turn(interaction, echo, question).await
}

pub async fn resource_choices(interaction: &Interaction<'_>) -> Outcome<Vec<Choice>> {
    let choice = |OfferedResource { info, .. }: &OfferedResource| Choice {
        label: format!("{} · {}", info.name, info.uri),
        value: choice_value(&info.uri),
    };
    let resources = interaction
        .engine
        .server_content()
        .resources(&interaction.actor)
        .await?;
    Ok(resources
        .iter()
        .filter(|resource| !resource.is_hidden)
        .map(choice)
        .collect())
}

pub async fn resource(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    let wanted = text_option(command, "uri").unwrap_or_default();
    let resources = interaction
        .engine
        .server_content()
        .resources(&interaction.actor)
        .await?;
    let found = resources.iter().find_map(|resource| {
        if resource.info.covers(wanted) {
            Some((resource, wanted))
        } else {
            (choice_value(&resource.info.uri) == wanted).then_some((resource, &*resource.info.uri))
        }
    });
    // A template's blanks must have been filled in.
    let (resource, uri) = found
        .filter(|(_, uri)| !uri.contains('{'))
        .ok_or(wording::NO_SUCH_RESOURCE)?;
    resource.check()?;

    let text = text_option(command, "question").unwrap_or(SUM_UP_THIS);
    let question = async {
        let enclosure = Enclosure::new(
            EnclosureKind::Resource(uri.into()),
            Content::Read(resource.fetch(uri).await?),
        );
        Ok(Question {
            enclosures: vec![enclosure],
            ..Question::new(text)
        })
    };
    let echo = (!is_private(command)).then(|| format!("{text} {}", code(uri, 300)));
    start_turn(interaction, echo, question).await
}
