//! The slash commands: what Discord is told of them, and which function each leads to.

pub mod admin;
mod asking;
pub mod history;
pub mod listings;
mod options;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::json;
use serenity::all::{
    ButtonStyle, CommandData, CommandOptionType, CreateCommand, CreateCommandOption,
};
use serenity::http::{LightMethod, Route};

use self::options::{is_private, text_option};
use super::interaction::{Choice, Interaction, Outcome, Response};
use super::rest::Request;
use super::screen::{ButtonAction, Page};
use super::{Client, wording};
use crate::domain::TurnId;

pub const FORGET: &str = "forget";
const ASK_ABOUT: &str = "Ask about this";

fn definitions() -> Vec<CreateCommand> {
    let command = |name, purpose| CreateCommand::new(name).description(purpose);
    let text = |name, purpose| CreateCommandOption::new(CommandOptionType::String, name, purpose);
    let private = || {
        CreateCommandOption::new(
            CommandOptionType::Boolean,
            "private",
            "Only you see it, and the channel's history does not",
        )
    };
    vec![
        command("ask", "Ask a question")
            .add_option(text("question", "What you want to know").required(true))
            .add_option(private())
            .add_option(CreateCommandOption::new(
                CommandOptionType::Attachment,
                "file",
                "Text, code, a PDF or an image",
            )),
        command("stop", "Stop answering your questions here"),
        command("reset", "Start this conversation afresh")
            .add_option(private().description("Your private conversation here")),
        command("tools", "List the tools, and which of them ask first"),
        command("status", "The model, the queue, and where the time goes"),
        command("help", "What I can do, and what I store"),
        command(FORGET, "Erase everything that you have asked me"),
        command("export", "Get everything that you have asked me"),
        command("schedules", "List and cancel your schedules"),
        command("prompt", "Use a prompt from a tool server")
            .add_option(
                text("name", "Which prompt")
                    .required(true)
                    .set_autocomplete(true),
            )
            .add_option(text("arguments", "Such as: city=Paris, days=3").set_autocomplete(true))
            .add_option(private()),
        command("resource", "Ask about a resource from a tool server")
            .add_option(
                text("uri", "Which resource")
                    .required(true)
                    .set_autocomplete(true),
            )
            .add_option(text("question", "What you want to know"))
            .add_option(private()),
        command("model", "Admins: choose the model for the whole bot")
            .add_option(text("name", "An installed model").set_autocomplete(true)),
        command("persona", "Admins: set how I behave in this channel")
            .add_option(text("text", "Such as: Answer like a pirate.").max_length(1500)),
        command("access", "Admins: open or close this server"),
        CreateCommand::new(ASK_ABOUT).kind(serenity::all::CommandType::Message),
    ]
}

pub async fn register(client: Arc<Client>) {
    let route = Route::Commands {
        application_id: client.application().id,
    };
    let body = json!(definitions());
    let request = Request::new(LightMethod::Put, route).body(&body);
    if let Err(error) = client.rest.send_with_retry::<IgnoredAny>(request).await {
        tracing::error!("the slash commands could not be registered: {error}");
    }
}

pub async fn run(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    match command.name.as_str() {
        "ask" => asking::ask(interaction, command).await,
        ASK_ABOUT => asking::ask_about(interaction, command).await,
        "prompt" => asking::prompt(interaction, command).await,
        "resource" => asking::resource(interaction, command).await,
        "stop" => history::stop(interaction).await,
        "reset" => history::reset(interaction, is_private(command)).await,
        FORGET => {
            let confirm = ButtonAction::Forget.button("Forget", ButtonStyle::Danger);
            Ok(Response::Private(
                Page::text(wording::FORGET).with([confirm]),
            ))
        }
        "export" => history::export(interaction, TurnId::default()).await,
        "schedules" => history::schedules(interaction).await.map(Response::Private),
        "tools" => listings::tools(interaction, 0).await.map(Response::Private),
        "status" => listings::status(interaction).await,
        "help" => Ok(Response::private(wording::HELP)),
        "model" => admin::model(interaction, text_option(command, "name")).await,
        "persona" => admin::persona(interaction, text_option(command, "text")).await,
        "access" => admin::access(interaction).map(Response::Private),
        _ => Err(wording::OUTDATED.into()),
    }
}

/// Suggestions for the option that is being typed.
pub async fn complete(interaction: &Interaction<'_>, command: &CommandData) -> Outcome {
    let focused = command.autocomplete().ok_or(wording::OUTDATED)?;
    let mut choices = match (command.name.as_str(), focused.name) {
        ("model", _) => admin::model_choices(interaction).await?,
        ("prompt", "name") => asking::prompt_choices(interaction),
        ("prompt", _) => {
            let choices = asking::argument_choices(interaction, command, focused.value).await?;
            return Ok(Response::Choices(choices));
        }
        _ => asking::resource_choices(interaction).await?,
    };
    let typed = focused.value.to_lowercase();
    choices.retain(|Choice { label, value }| {
        label.to_lowercase().contains(&typed) || value.to_lowercase().contains(&typed)
    });
    Ok(Response::Choices(choices))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_description_is_reviewed() {
        let all = serde_json::json!(super::definitions());
        let commands = all.as_array().unwrap().iter();
        let entries = commands.flat_map(|command| {
            std::iter::once(command).chain(command["options"].as_array().unwrap())
        });
        insta::assert_snapshot!(
            entries
                .map(|entry| format!("{}: {}\n", entry["name"], entry["description"]))
                .collect::<String>()
        );
    }
}
