//! Commands, buttons and forms come in here, are checked for access, and get their response within three seconds.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use serenity::all::{Interaction, Member, User};
use serenity::http::{LightMethod, Route};

use super::rest::{self, Call};
use super::screen::{Page, Press};
use super::{Bot, id, snowflake, wording};
use crate::domain::access::Action;
use crate::domain::{Id, Person, Place};
use crate::turns::NotAsked;

/// Past this, Discord is told that the response will follow.
const PROMPT: Duration = Duration::from_millis(1500);

pub struct Visit {
    pub id: Id,
    pub token: String,
    pub person: Person,
    pub place: Place,
    sent: OnceLock<Sent>,
}

/// The first response, which decides what a later one can be.
#[derive(Clone, Copy, PartialEq)]
enum Sent {
    Message,
    /// A private "thinking…".
    Placeholder,
    /// Nothing shows. The original message is the one whose button was pressed.
    Nod,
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
    pub(super) async fn on_interaction(
        self: &Arc<Self>,
        interaction: Interaction,
    ) -> anyhow::Result<()> {
        let (guild, channel, user, member): (_, _, &User, Option<&Member>) = match &interaction {
            Interaction::Command(it) | Interaction::Autocomplete(it) => {
                (it.guild_id, it.channel_id, &it.user, it.member.as_deref())
            }
            Interaction::Component(it) => {
                (it.guild_id, it.channel_id, &it.user, it.member.as_ref())
            }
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
            sent: OnceLock::new(),
        };
        let is_typing = matches!(interaction, Interaction::Autocomplete(_));
        // Side by side, so that a slow deferral does not hold the work up.
        let (done, is_done) = tokio::sync::oneshot::channel::<()>();
        let work = async {
            let _done = done;
            self.respond_to(&interaction, &visit).await
        };
        let deferral = async {
            let is_slow = tokio::time::timeout(PROMPT, is_done).await.is_err();
            match interaction {
                Interaction::Command(_) if is_slow => self.defer(&visit).await,
                Interaction::Component(_) | Interaction::Modal(_) if is_slow => {
                    self.respond(&visit, Response::Silent).await
                }
                _ => Ok(()),
            }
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

    async fn respond_to(
        self: &Arc<Self>,
        interaction: &Interaction,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let press = |custom_id: &str| {
            serde_json::from_str::<Press>(custom_id).map_err(|_| wording::OUTDATED)
        };
        // What is theirs, people may erase even where they may no longer ask. Approvers need not be among the askers.
        let is_exempt = match interaction {
            Interaction::Command(command) => command.data.name == "forget",
            Interaction::Component(button) => match press(&button.data.custom_id)? {
                Press::Approve(..) | Press::Deny(..) => {
                    self.link.settings.get().access.approves(&visit.person)
                }
                other => other == Press::Forget,
            },
            _ => false,
        };
        if !is_exempt {
            self.link
                .may_ask(&visit.person, &visit.place)
                .map_err(wording::refusal)?;
        }
        match interaction {
            Interaction::Command(command) => self.run_command(&command.data, visit).await,
            Interaction::Autocomplete(command) => self.complete(&command.data, visit).await,
            Interaction::Component(button) => {
                self.press(press(&button.data.custom_id)?, visit).await
            }
            Interaction::Modal(modal) => {
                self.submit(press(&modal.data.custom_id)?, &modal.data.components, visit)
            }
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
        if visit.sent.set(Sent::Placeholder).is_err() {
            return Ok(());
        }
        self.call_back(
            visit,
            json!({"type": 5, "data": {"flags": 64}}),
            &Page::default(),
        )
        .await
    }

    pub(super) async fn respond(
        &self,
        visit: &Visit,
        response: Response,
    ) -> Result<(), rest::Error> {
        if visit
            .sent
            .set(if let Response::Silent = response {
                Sent::Nod
            } else {
                Sent::Message
            })
            .is_err()
        {
            return self.respond_late(visit, response).await;
        }
        let choice = |(name, value): &(String, String)| json!({"name": crate::text::line(name, 100), "value": value});
        let (kind, data, page) = match response {
            Response::Private(page) => (4, page.as_private(), page),
            Response::Public(page) => (4, page.as_edit(false), page),
            Response::Replace(page) => (7, page.as_edit(false), page),
            Response::Silent => (6, Value::Null, Page::default()),
            Response::Modal(modal) => (9, modal, Page::default()),
            Response::Choices(all) => {
                let usable = all.iter().filter(|(name, value)| {
                    !name.trim().is_empty() && (1..=100).contains(&value.chars().count())
                });
                (
                    8,
                    json!({"choices": usable.take(25).map(choice).collect::<Value>()}),
                    Page::default(),
                )
            }
        };
        self.call_back(visit, json!({"type": kind, "data": data}), &page)
            .await
    }

    async fn respond_late(&self, visit: &Visit, response: Response) -> Result<(), rest::Error> {
        let send = async |method, route, body: Value, page: &Page| {
            self.link
                .rest
                .insist::<IgnoredAny>(Call::new(method, route).body(&body).files(&page.files))
                .await
                .map(drop)
        };
        let follow_up = Route::WebhookFollowupMessages {
            application_id: snowflake(self.link.application().id),
            token: &visit.token,
        };
        match response {
            Response::Private(page) if visit.sent.get() == Some(&Sent::Nod) => {
                send(LightMethod::Post, follow_up, page.as_private(), &page).await
            }
            Response::Private(page) | Response::Replace(page) => {
                send(
                    LightMethod::Patch,
                    self.original(visit),
                    page.as_edit(false),
                    &page,
                )
                .await
            }
            Response::Public(page) => {
                // The placeholder is private for good, and a follow-up would take its place.
                let done = Page::text(wording::DONE);
                send(
                    LightMethod::Patch,
                    self.original(visit),
                    done.as_edit(false),
                    &done,
                )
                .await?;
                send(LightMethod::Post, follow_up, page.as_edit(false), &page).await
            }
            _ => Ok(()),
        }
    }

    pub(super) fn original<'a>(&self, visit: &'a Visit) -> Route<'a> {
        Route::WebhookOriginalInteractionResponse {
            application_id: snowflake(self.link.application().id),
            token: &visit.token,
        }
    }

    async fn call_back(&self, visit: &Visit, body: Value, page: &Page) -> Result<(), rest::Error> {
        let route = Route::InteractionResponse {
            interaction_id: snowflake(visit.id),
            token: &visit.token,
        };
        self.link
            .rest
            .insist::<IgnoredAny>(
                Call::new(LightMethod::Post, route)
                    .body(&body)
                    .files(&page.files),
            )
            .await
            .map(drop)
    }
}
