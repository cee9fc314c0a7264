//! Commands, buttons and forms come in here, are checked for access, and get their response within three seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use serenity::all::{Interaction, Member, User};
use serenity::http::{LightMethod, Route};

use super::rest::{self, Call};
use super::screen::{Page, Press};
use super::{Bot, id, snowflake, wording};
use crate::access::Action;
use crate::conversation::{Id, Person, Place};
use crate::turns::NotAsked;

/// Past this, Discord is told that the response will follow.
const PROMPT: Duration = Duration::from_millis(1500);

pub struct Visit {
    pub id: Id,
    pub token: String,
    pub person: Person,
    pub place: Place,
    acknowledged: AtomicBool,
}

pub enum Response {
    Private(Page),
    Public(Page),
    /// In place of the message whose button was pressed.
    Replace(Page),
    /// The turn's own message will show the change.
    Silent,
    Modal(Value),
    /// Labels with their values.
    Choices(Vec<(String, String)>),
}

pub fn private(content: impl Into<String>) -> Result<Response, Declined> {
    Ok(Response::Private(Page::text(content)))
}

/// Why something was not done.
pub enum Declined {
    /// To be told to the person.
    Because(String),
    Failed(anyhow::Error),
}

impl From<&str> for Declined {
    fn from(reason: &str) -> Self {
        Self::Because(reason.into())
    }
}

impl From<NotAsked> for Declined {
    fn from(refusal: NotAsked) -> Self {
        Self::Because(refusal.to_string())
    }
}

impl From<crate::store::Error> for Declined {
    fn from(error: crate::store::Error) -> Self {
        tracing::error!("{error}");
        Self::Because(format!("That did not work: {error}."))
    }
}

impl From<rest::Error> for Declined {
    fn from(error: rest::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Bot {
    pub(super) async fn on_interaction(self: &Arc<Self>, interaction: Interaction) -> anyhow::Result<()> {
        let (guild, channel, user, member): (_, _, &User, Option<&Member>) = match &interaction {
            Interaction::Command(it) | Interaction::Autocomplete(it) => {
                (it.guild_id, it.channel_id, &it.user, it.member.as_deref())
            }
            Interaction::Component(it) => (it.guild_id, it.channel_id, &it.user, it.member.as_ref()),
            Interaction::Modal(it) => (it.guild_id, it.channel_id, &it.user, it.member.as_ref()),
            _ => return Ok(()),
        };
        let visit = Visit {
            id: id(interaction.id()),
            token: interaction.token().into(),
            person: self.link.person(
                user,
                member.and_then(|member| member.nick.as_ref()),
                member.map_or(&[], |member| &member.roles),
            ),
            place: self.link.place(guild.map(id), id(channel)).await?,
            acknowledged: AtomicBool::new(false),
        };
        let is_typing = matches!(interaction, Interaction::Autocomplete(_));
        // Side by side, so that a slow deferral does not hold the work up.
        let (done, is_done) = tokio::sync::oneshot::channel::<()>();
        let work = async { (self.respond_to(&interaction, &visit).await, drop(done)).0 };
        let deferral = async {
            let is_slow = tokio::time::timeout(PROMPT, is_done).await.is_err();
            if is_slow && !is_typing { self.defer(&visit).await } else { Ok(()) }
        };
        let (outcome, deferred) = tokio::join!(work, deferral);
        deferred?;
        let response = match outcome {
            Ok(response) => response,
            Err(_) if is_typing => Response::Choices(Vec::new()),
            Err(Declined::Because(reason)) => Response::Private(Page::text(reason)),
            Err(Declined::Failed(error)) => {
                tracing::error!("a command failed: {error:#}");
                Response::Private(Page::text(wording::FAILED))
            }
        };
        Ok(self.respond(&visit, response).await?)
    }

    async fn respond_to(self: &Arc<Self>, interaction: &Interaction, visit: &Visit) -> Result<Response, Declined> {
        let press = |custom_id: &str| serde_json::from_str::<Press>(custom_id).map_err(|_| wording::OUTDATED);
        // What is theirs, people may erase even where they may no longer ask. Approvers need not be among the askers.
        let is_exempt = match interaction {
            Interaction::Command(command) => command.data.name == "forget",
            Interaction::Component(button) => match press(&button.data.custom_id)? {
                Press::Approve(..) | Press::Deny(..) => self.link.settings.get().access.approves(&visit.person),
                other => other == Press::Forget,
            },
            _ => false,
        };
        if !is_exempt {
            self.link.may_ask(&visit.person, &visit.place).map_err(wording::refusal)?;
        }
        match interaction {
            Interaction::Command(command) => self.run_command(&command.data, visit).await,
            Interaction::Autocomplete(command) => self.complete(&command.data, visit).await,
            Interaction::Component(button) => self.press(press(&button.data.custom_id)?, visit).await,
            Interaction::Modal(modal) => self.submit(press(&modal.data.custom_id)?, &modal.data.components, visit),
            _ => Ok(Response::Silent),
        }
    }

    pub(super) fn require(&self, visit: &Visit, action: Action) -> Result<(), Declined> {
        if self.link.settings.get().access.may(&visit.person, action) {
            Ok(())
        } else {
            Err(wording::not_allowed(action).into())
        }
    }

    /// Shows the person alone that the bot is thinking, unless they have had a response already.
    pub(super) async fn defer(&self, visit: &Visit) -> Result<(), rest::Error> {
        if visit.acknowledged.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.call_back(visit, json!({"type": 5, "data": {"flags": 64}}), &Page::default()).await
    }

    pub(super) async fn respond(&self, visit: &Visit, response: Response) -> Result<(), rest::Error> {
        if visit.acknowledged.swap(true, Ordering::Relaxed) {
            let (Response::Private(page) | Response::Public(page) | Response::Replace(page)) = response else {
                return Ok(());
            };
            let (route, body) = (self.original(visit), page.as_edit(false));
            return self
                .link
                .rest
                .insist::<IgnoredAny>(Call::new(LightMethod::Patch, route).body(&body).files(&page.files))
                .await
                .map(drop);
        }
        let choice = |(name, value): &(String, String)| json!({"name": crate::text::line(name, 100), "value": value});
        let (kind, data, page) = match response {
            Response::Private(page) => (4, page.as_private(), page),
            Response::Public(page) => (4, page.as_edit(false), page),
            Response::Replace(page) => (7, page.as_edit(false), page),
            Response::Silent => (6, Value::Null, Page::default()),
            Response::Modal(modal) => (9, modal, Page::default()),
            Response::Choices(all) => {
                let usable = all
                    .iter()
                    .filter(|(name, value)| !name.trim().is_empty() && (1..=100).contains(&value.chars().count()));
                (8, json!({"choices": usable.take(25).map(choice).collect::<Value>()}), Page::default())
            }
        };
        self.call_back(visit, json!({"type": kind, "data": data}), &page).await
    }

    pub(super) fn original<'a>(&self, visit: &'a Visit) -> Route<'a> {
        Route::WebhookOriginalInteractionResponse {
            application_id: snowflake(self.link.application().id),
            token: &visit.token,
        }
    }

    async fn call_back(&self, visit: &Visit, body: Value, page: &Page) -> Result<(), rest::Error> {
        let route = Route::InteractionResponse { interaction_id: snowflake(visit.id), token: &visit.token };
        self.link
            .rest
            .insist::<IgnoredAny>(Call::new(LightMethod::Post, route).body(&body).files(&page.files))
            .await
            .map(drop)
    }
}
