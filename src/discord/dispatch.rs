//! Sends each event from the gateway to whatever deals with it.

use std::sync::Arc;

use serenity::all::{Guild, GuildChannel, TypingStartEvent};

use super::catch_up::CatchUp;
use super::gateway::Event;
use super::intake::Intake;
use super::marks::Marks;
use super::router::InteractionRouter;
use super::{Client, commands};
use crate::domain::{Actor, ChannelId, Erase, GuildId, UserId};
use crate::engine::Engine;
use crate::tasks::Tasks;
use crate::text;

pub struct Dispatcher {
    client: Arc<Client>,
    engine: Arc<Engine>,
    intake: Arc<Intake>,
    catch_up: Arc<CatchUp>,
    interactions: InteractionRouter,
    tasks: Tasks,
}

impl Dispatcher {
    pub fn new(
        client: Arc<Client>,
        engine: Arc<Engine>,
        marks: Arc<Marks>,
        tasks: Tasks,
    ) -> Arc<Self> {
        let intake = Intake::new(client.clone(), engine.clone(), marks.clone(), tasks.clone());
        let catch_up = CatchUp::new(
            client.clone(),
            engine.clone(),
            intake.clone(),
            marks,
            tasks.clone(),
        );
        let interactions = InteractionRouter::new(client.clone(), engine.clone());
        Arc::new(Self {
            client,
            engine,
            intake,
            catch_up,
            interactions,
            tasks,
        })
    }

    /// Each event gets a task of its own. They start in order, since the runtime has one thread.
    pub fn dispatch(self: &Arc<Self>, event: Event) {
        let dispatcher = self.clone();
        self.tasks.spawn(async move {
            if let Err(error) = dispatcher.handle(event).await {
                tracing::error!("an event could not be dealt with: {error:#}");
            }
        });
    }

    async fn handle(&self, event: Event) -> anyhow::Result<()> {
        let directory = &self.client.directory;
        match event {
            Event::MessagePosted(message) => Box::pin(self.intake.on_message(&message)).await,
            Event::MessageEdited(message) => Box::pin(self.intake.on_edit(&message)).await?,
            Event::MessagesDeleted(channel, messages) => {
                self.intake.on_deletion(channel, &messages).await?
            }
            Event::Interaction(interaction) => {
                Box::pin(self.interactions.handle(&interaction)).await?
            }
            Event::Typing(event) => self.on_typing(&event),
            Event::Ready {
                guilds,
                carries_dms,
            } => self.on_ready(&guilds, carries_dms),
            Event::GuildAvailable(guild) => self.on_guild(guild),
            Event::GuildChanged(guild) => directory.lock().add_guild(*guild),
            Event::RoleChanged(role) => directory.lock().add_role(*role),
            Event::ChannelChanged(channel) => self.on_channel(*channel),
            Event::GuildLeft(guild) => {
                directory.lock().remove_guild(guild);
                self.engine.histories().erase(Erase::Guild(guild)).await?;
            }
            Event::ChannelDeleted(channel) => {
                directory.lock().remove_channel(channel);
                self.engine
                    .histories()
                    .erase(Erase::Channel(channel))
                    .await?;
            }
        }
        Ok(())
    }

    fn on_ready(&self, guilds: &[GuildId], carries_dms: bool) {
        let application = self.client.application();
        tracing::info!(
            "connected to Discord as {}, in {}",
            application.name,
            text::count(guilds.len(), "server")
        );
        if guilds.is_empty() {
            tracing::warn!(
                "the bot is in no server yet; invite it at {}",
                application.invite()
            );
        }
        self.catch_up.begin_gaps(guilds);
        if carries_dms {
            self.catch_up.start_in_dms();
            self.tasks.spawn(commands::register(self.client.clone()));
        }
    }

    fn on_guild(&self, mut guild: Box<Guild>) {
        let id = GuildId::from(guild.id);
        let me = guild.members.get(&self.client.me().into());
        let own_roles: Vec<_> = me
            .iter()
            .flat_map(|me| &me.roles)
            .map(|role| (*role).into())
            .collect();
        let channels = std::mem::take(&mut guild.channels)
            .into_values()
            .chain(std::mem::take(&mut guild.threads));

        let mut latest_messages = Vec::new();
        let mut directory = self.client.directory.lock();
        for channel in channels {
            let latest = channel.last_message_id.filter(|_| channel.is_text_based());
            let place = directory.add_channel(id, channel);
            latest_messages.extend(latest.map(|message| (place, message.into())));
        }
        directory.add_guild((*guild).into());
        drop(directory);
        self.catch_up
            .start_in_guild(id, &own_roles, latest_messages);
    }

    fn on_channel(&self, channel: GuildChannel) {
        let mut directory = self.client.directory.lock();
        if channel
            .thread_metadata
            .is_some_and(|thread| thread.archived)
        {
            directory.remove_channel(channel.id.into());
        } else {
            directory.add_channel(channel.guild_id.into(), channel);
        }
    }

    fn on_typing(&self, event: &TypingStartEvent) {
        let channel = ChannelId::from(event.channel_id);
        let user = UserId::from(event.user_id);
        let may_ask = match &event.member {
            Some(member) => {
                let person = self.client.person(&member.user, None, &member.roles);
                let place = self.client.directory.lock().place(channel);
                !member.user.bot
                    && place
                        .is_some_and(|place| self.client.may_ask(&Actor { person, place }).is_ok())
            }
            // Only an admin's DM has a history to warm.
            None => event.guild_id.is_none() && user != self.client.me(),
        };
        if may_ask {
            self.engine.typing(channel.into(), user);
        }
    }
}
