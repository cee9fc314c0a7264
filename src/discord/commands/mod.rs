//! The slash commands: what Discord is told of them, and which function each leads to.

mod admin;
mod asking;
mod history;
mod listings;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use serenity::all::{
    CommandData, CommandDataOptionValue, CommandOptionType, CreateCommand, CreateCommandOption,
};
use serenity::http::{LightMethod, Route};

use super::interaction::{Declined, Response, Visit, private};
use super::rest::Call;
use super::screen::{Page, Press, Style};
use super::{Bot, Link, snowflake, wording};
use crate::domain::Id;

const ASK_ABOUT: &str = "Ask about this";

fn definitions() -> Value {
    let command = |name, purpose| CreateCommand::new(name).description(purpose);
    let text = |name, purpose| CreateCommandOption::new(CommandOptionType::String, name, purpose);
    let private = || {
        CreateCommandOption::new(
            CommandOptionType::Boolean,
            "private",
            "Only you see it, and the channel's history does not",
        )
    };
    json!([
        command("ask", "Ask a question")
            .add_option(text("question", "What you want to know").required(true))
            .add_option(private())
            .add_option(CreateCommandOption::new(
                CommandOptionType::Attachment,
                "file",
                "Text, code, a PDF or an image"
            )),
        command("stop", "Stop answering your questions here"),
        command("reset", "Start this conversation afresh")
            .add_option(private().description("Your private conversation here")),
        command("tools", "List the tools, and which of them ask first"),
        command("status", "The model, the queue, and where the time goes"),
        command("help", "What I can do, and what I store"),
        command("forget", "Erase everything that you have asked me"),
        command("export", "Get everything that you have asked me"),
        command("schedules", "List and cancel your schedules"),
        command("prompt", "Use a prompt from a tool server")
            .add_option(
                text("name", "Which prompt")
                    .required(true)
                    .set_autocomplete(true)
            )
            .add_option(text("arguments", "Such as: city=Paris, days=3").set_autocomplete(true))
            .add_option(private()),
        command("resource", "Ask about a resource from a tool server")
            .add_option(
                text("uri", "Which resource")
                    .required(true)
                    .set_autocomplete(true)
            )
            .add_option(text("question", "What you want to know"))
            .add_option(private()),
        command("model", "Admins: choose the model for the whole bot")
            .add_option(text("name", "An installed model").set_autocomplete(true)),
        command("persona", "Admins: set how I behave in this channel")
            .add_option(text("text", "Such as: Answer like a pirate.").max_length(1500)),
        command("access", "Admins: open or close this server"),
        CreateCommand::new(ASK_ABOUT).kind(serenity::all::CommandType::Message),
    ])
}

pub(super) async fn register(link: Arc<Link>) {
    let (route, all) = (
        Route::Commands {
            application_id: snowflake(link.application().id),
        },
        definitions(),
    );
    if let Err(error) = link
        .rest
        .insist::<IgnoredAny>(Call::new(LightMethod::Put, route).body(&all))
        .await
    {
        tracing::error!("the slash commands could not be registered: {error}");
    }
}

fn option<'a>(command: &'a CommandData, name: &str) -> Option<&'a CommandDataOptionValue> {
    command
        .options
        .iter()
        .find(|option| option.name == name)
        .map(|option| &option.value)
}

fn text_option<'a>(command: &'a CommandData, name: &str) -> Option<&'a str> {
    option(command, name)?.as_str().map(str::trim)
}

fn is_private(command: &CommandData) -> bool {
    option(command, "private")
        .is_some_and(|value| value.as_bool() == Some(true) || value.as_str() == Some("true"))
}

impl Bot {
    pub(super) async fn run_command(
        self: &Arc<Self>,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        match command.name.as_str() {
            "ask" => self.ask_command(command, visit).await,
            ASK_ABOUT => self.ask_about(command, visit).await,
            "prompt" => self.prompt(command, visit).await,
            "resource" => self.resource(command, visit).await,
            "stop" => self.stop_all(visit),
            "reset" => self.reset(is_private(command), visit).await,
            "forget" => Ok(Response::Private(
                Page::text(wording::FORGET).with([Press::Forget.button("Forget", Style::Danger)]),
            )),
            "export" => self.export(Id::default(), visit).await,
            "tools" => self.tools(0, visit).await.map(Response::Private),
            "status" => self.status(visit).await,
            "schedules" => self.list_schedules(visit).await.map(Response::Private),
            "help" => private(wording::HELP),
            "model" => self.model(text_option(command, "name"), visit).await,
            "persona" => self.persona(text_option(command, "text"), visit).await,
            "access" => self.access(visit).map(Response::Private),
            _ => Err(wording::OUTDATED.into()),
        }
    }

    pub(super) async fn complete(
        &self,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let focused = command.autocomplete().ok_or(wording::OUTDATED)?;
        let mut choices = match (command.name.as_str(), focused.name) {
            ("model", _) => self.model_choices(visit).await?,
            ("prompt", "name") => self.prompt_choices(visit),
            ("prompt", _) => {
                return self
                    .argument_choices(command, focused.value, visit)
                    .await
                    .map(Response::Choices);
            }
            _ => self.resource_choices(visit),
        };
        let typed = focused.value.to_lowercase();
        choices.retain(|(label, value)| {
            label.to_lowercase().contains(&typed) || value.to_lowercase().contains(&typed)
        });
        Ok(Response::Choices(choices))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_description_is_reviewed() {
        let all = super::definitions();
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
