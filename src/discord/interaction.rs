//! One use of a command, a button or a form, and the ways to respond to it.

use std::sync::OnceLock;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use serenity::all::{
    CreateAutocompleteResponse, CreateInteractionResponse, CreateInteractionResponseMessage,
    CreateModal, InteractionId, Message,
};
use serenity::http::{LightMethod, Route};

use super::rest::{self, Request};
use super::screen::{Page, code};
use super::{Client, wording};
use crate::domain::{Actor, MessageId};
use crate::engine::{self, AskError, Engine};
use crate::text;

/// Discord's types of response. serenity's builders for these two would copy the files.
const NEW_MESSAGE: u8 = 4;
const UPDATE_MESSAGE: u8 = 7;
const MOST_CHOICES: usize = 25;
/// In characters, for a choice's label and for its value.
pub const LONGEST_CHOICE: usize = 100;

pub struct Interaction<'a> {
    pub client: &'a Client,
    pub engine: &'a Engine,
    pub actor: Actor,
    pub id: InteractionId,
    pub token: &'a str,
    first_response: OnceLock<FirstResponse>,
}

/// It decides what a later response can be.
#[derive(Clone, Copy, PartialEq)]
enum FirstResponse {
    Message,
    /// A private "thinking…".
    Placeholder,
    /// Nothing shows. The original message is the one whose button was pressed.
    Acknowledgement,
}

pub enum Response {
    Private(Page),
    Public(Page),
    /// In place of the message whose button was pressed.
    Replace(Page),
    /// The turn's own message will show the change.
    Silent,
    Modal(CreateModal),
    Choices(Vec<Choice>),
}

impl Response {
    pub fn private(content: impl Into<String>) -> Self {
        Self::Private(Page::text(content))
    }
}

/// A suggestion for the option that is being typed.
pub struct Choice {
    pub label: String,
    pub value: String,
}

impl From<String> for Choice {
    fn from(value: String) -> Self {
        Self {
            label: value.clone(),
            value,
        }
    }
}

/// Why something was not done, as the person is told it.
pub struct Declined(pub String);

pub type Outcome<T = Response> = Result<T, Declined>;

impl From<&str> for Declined {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<AskError> for Declined {
    fn from(refusal: AskError) -> Self {
        Self(refusal.to_string())
    }
}

impl From<engine::Error> for Declined {
    fn from(error: engine::Error) -> Self {
        use engine::Error;
        match error {
            Error::NotAllowed(action) => wording::not_allowed(action).into(),
            Error::NotStored => wording::NOT_STORED.into(),
            Error::AlreadyEnded => wording::ALREADY_ENDED.into(),
            Error::StillRunning => wording::STILL_RUNNING.into(),
            Error::AlreadyDecided => wording::ALREADY_DECIDED.into(),
            Error::FormClosed => wording::FORM_CLOSED.into(),
            Error::NeedsApprover => wording::NEEDS_APPROVER.into(),
            Error::ServerFailed(why) => Self(format!("The server failed: {}", code(&why, 500))),
            Error::Ask(refusal) => refusal.into(),
            Error::Config(error) => Self::logged(&error),
            Error::Store(error) => {
                tracing::error!("{error}");
                Self(format!("That did not work: {error}."))
            }
        }
    }
}

impl From<rest::Error> for Declined {
    fn from(error: rest::Error) -> Self {
        Self::logged(&error)
    }
}

impl Declined {
    /// For a cause that is for the operator alone.
    fn logged(error: &dyn std::error::Error) -> Self {
        tracing::error!("a command failed: {error}");
        wording::FAILED.into()
    }
}

impl<'a> Interaction<'a> {
    pub fn new(
        client: &'a Client,
        engine: &'a Engine,
        actor: Actor,
        id: InteractionId,
        token: &'a str,
    ) -> Self {
        Self {
            client,
            engine,
            actor,
            id,
            token,
            first_response: OnceLock::new(),
        }
    }

    /// Shows the person alone that the bot is thinking, unless they have had a response already.
    pub async fn defer(&self) -> Result<(), rest::Error> {
        if self.first_response.set(FirstResponse::Placeholder).is_err() {
            return Ok(());
        }
        let private = CreateInteractionResponseMessage::new().ephemeral(true);
        self.call_back(
            json!(CreateInteractionResponse::Defer(private)),
            &Page::default(),
        )
        .await
    }

    pub async fn respond(&self, response: Response) -> Result<(), rest::Error> {
        let first = match response {
            Response::Silent => FirstResponse::Acknowledgement,
            _ => FirstResponse::Message,
        };
        if self.first_response.set(first).is_err() {
            return self.respond_again(response).await;
        }
        let with_page =
            |kind: u8, data: Value, page: Page| (json!({"type": kind, "data": data}), page);
        let built = |response: CreateInteractionResponse| (json!(response), Page::default());
        let (body, page) = match response {
            Response::Private(page) => with_page(NEW_MESSAGE, page.as_private(), page),
            Response::Public(page) => with_page(NEW_MESSAGE, page.as_edit(false), page),
            Response::Replace(page) => with_page(UPDATE_MESSAGE, page.as_edit(false), page),
            Response::Silent => built(CreateInteractionResponse::Acknowledge),
            Response::Modal(modal) => built(CreateInteractionResponse::Modal(modal)),
            Response::Choices(choices) => built(CreateInteractionResponse::Autocomplete(
                suggestions(choices),
            )),
        };
        self.call_back(body, &page).await
    }

    /// The message that the first response made.
    pub async fn response_message(&self) -> Result<MessageId, rest::Error> {
        let message: Message = self
            .client
            .rest
            .send_with_retry(Request::get(self.original()))
            .await?;
        Ok(message.id.into())
    }

    async fn respond_again(&self, response: Response) -> Result<(), rest::Error> {
        let follow_up = Route::WebhookFollowupMessages {
            application_id: self.client.application().id,
            token: self.token,
        };
        let is_unseen = self.first_response.get() == Some(&FirstResponse::Acknowledgement);
        match response {
            Response::Private(page) if is_unseen => {
                self.send(LightMethod::Post, follow_up, page.as_private(), &page)
                    .await
            }
            Response::Private(page) | Response::Replace(page) => self.edit_original(&page).await,
            Response::Public(page) => {
                // The placeholder is private for good, and a follow-up would take its place.
                self.edit_original(&Page::text(wording::DONE)).await?;
                self.send(LightMethod::Post, follow_up, page.as_edit(false), &page)
                    .await
            }
            Response::Silent | Response::Modal(_) | Response::Choices(_) => Ok(()),
        }
    }

    fn original(&self) -> Route<'a> {
        Route::WebhookOriginalInteractionResponse {
            application_id: self.client.application().id,
            token: self.token,
        }
    }

    async fn edit_original(&self, page: &Page) -> Result<(), rest::Error> {
        self.send(
            LightMethod::Patch,
            self.original(),
            page.as_edit(false),
            page,
        )
        .await
    }

    async fn call_back(&self, body: Value, page: &Page) -> Result<(), rest::Error> {
        let route = Route::InteractionResponse {
            interaction_id: self.id,
            token: self.token,
        };
        self.send(LightMethod::Post, route, body, page).await
    }

    async fn send(
        &self,
        method: LightMethod,
        route: Route<'_>,
        body: Value,
        page: &Page,
    ) -> Result<(), rest::Error> {
        let request = Request::new(method, route).body(&body).files(&page.files);
        self.client
            .rest
            .send_with_retry::<IgnoredAny>(request)
            .await?;
        Ok(())
    }
}

/// Without those that Discord would refuse the whole list for.
fn suggestions(choices: Vec<Choice>) -> CreateAutocompleteResponse {
    let is_usable = |choice: &Choice| {
        !choice.label.trim().is_empty()
            && (1..=LONGEST_CHOICE).contains(&choice.value.chars().count())
    };
    let mut response = CreateAutocompleteResponse::new();
    for Choice { label, value } in choices.into_iter().filter(is_usable).take(MOST_CHOICES) {
        response = response.add_string_choice(text::line(&label, LONGEST_CHOICE), value);
    }
    response
}
