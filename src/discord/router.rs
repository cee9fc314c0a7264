//! Commands, buttons and forms come in here, are checked for access, and get their response within
//! Discord's three seconds.

use std::sync::Arc;
use std::time::Duration;

use serenity::all::{Interaction as Incoming, Member, User};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::forms::Forms;
use super::interaction::{Declined, Interaction, Outcome, Response};
use super::screen::ButtonAction;
use super::{Client, buttons, commands, wording};
use crate::domain::Actor;
use crate::engine::Engine;

/// Past this, Discord is told that the response will follow.
const DEFER_AFTER: Duration = Duration::from_millis(1500);

pub struct InteractionRouter {
    client: Arc<Client>,
    engine: Arc<Engine>,
    forms: Forms,
}

impl InteractionRouter {
    pub fn new(client: Arc<Client>, engine: Arc<Engine>) -> Self {
        Self {
            client,
            engine,
            forms: Forms::default(),
        }
    }

    pub async fn handle(&self, incoming: &Incoming) -> anyhow::Result<()> {
        let Some(actor) = self.actor(incoming).await? else {
            return Ok(());
        };
        let interaction = Interaction::new(
            &self.client,
            &self.engine,
            actor,
            incoming.id(),
            incoming.token(),
        );

        // Side by side, so that a slow deferral does not hold the work up.
        let done = CancellationToken::new();
        let work = async {
            let _done = done.drop_guard_ref();
            self.route(incoming, &interaction).await
        };
        let deferral = async {
            let is_slow = done.run_until_cancelled(sleep(DEFER_AFTER)).await.is_some();
            match incoming {
                Incoming::Command(_) if is_slow => interaction.defer().await,
                Incoming::Component(_) | Incoming::Modal(_) if is_slow => {
                    interaction.respond(Response::Silent).await
                }
                _ => Ok(()),
            }
        };
        let (outcome, deferred) = tokio::join!(work, deferral);
        deferred?;

        let response = match outcome {
            Ok(response) => response,
            Err(_) if matches!(incoming, Incoming::Autocomplete(_)) => {
                Response::Choices(Vec::new())
            }
            Err(Declined(reason)) => Response::private(reason),
        };
        Ok(interaction.respond(response).await?)
    }

    async fn actor(&self, incoming: &Incoming) -> anyhow::Result<Option<Actor>> {
        let (guild, channel, user, member): (_, _, &User, Option<&Member>) = match incoming {
            Incoming::Command(it) | Incoming::Autocomplete(it) => {
                (it.guild_id, it.channel_id, &it.user, it.member.as_deref())
            }
            Incoming::Component(it) => (it.guild_id, it.channel_id, &it.user, it.member.as_ref()),
            Incoming::Modal(it) => (it.guild_id, it.channel_id, &it.user, it.member.as_ref()),
            _ => return Ok(None),
        };
        let person = match member {
            Some(member) => self
                .client
                .person(user, member.nick.as_ref(), &member.roles),
            None => self.client.person(user, None, &[]),
        };
        let place = self
            .client
            .place(guild.map(Into::into), channel.into())
            .await?;
        Ok(Some(Actor { person, place }))
    }

    async fn route(&self, incoming: &Incoming, interaction: &Interaction<'_>) -> Outcome {
        let may_ask = || {
            self.client
                .may_ask(&interaction.actor)
                .map_err(wording::refusal)
        };
        let parse = |custom_id| ButtonAction::parse(custom_id).ok_or(wording::OUTDATED);
        match incoming {
            Incoming::Command(command) => {
                // What is theirs, people may erase even where they may no longer ask.
                if command.data.name != commands::FORGET {
                    may_ask()?;
                }
                commands::run(interaction, &command.data).await
            }
            Incoming::Autocomplete(command) => {
                may_ask()?;
                commands::complete(interaction, &command.data).await
            }
            Incoming::Component(button) => {
                let action = parse(&button.data.custom_id)?;
                let is_exempt = match action {
                    // Approvers need not be among those who may ask.
                    ButtonAction::Approve(..) | ButtonAction::Deny(..) => self
                        .client
                        .settings
                        .get()
                        .access
                        .approves(&interaction.actor.person),
                    _ => action == ButtonAction::Forget,
                };
                if !is_exempt {
                    may_ask()?;
                }
                buttons::press(interaction, &self.forms, action).await
            }
            Incoming::Modal(modal) => {
                may_ask()?;
                let ButtonAction::Fill(turn, form, first) = parse(&modal.data.custom_id)? else {
                    return Err(wording::OUTDATED.into());
                };
                self.forms
                    .submit(interaction, turn, form, first, &modal.data.components)
                    .await
            }
            _ => Ok(Response::Silent),
        }
    }
}
