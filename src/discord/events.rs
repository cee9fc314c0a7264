//! Sends each event from the gateway to whatever deals with it.

use std::sync::Arc;

use serenity::all::{Context, Event, GuildChannel, RawEventHandler, Ready, TypingStartEvent};

use super::{Bot, commands, id};
use crate::domain::Person;
use crate::store::Erase;

pub(super) struct Events(pub Arc<Bot>);

#[serenity::async_trait]
impl RawEventHandler for Events {
    /// Each event comes in a task of its own. They start in order, since the runtime has one thread.
    async fn raw_event(&self, _: Context, event: Event) {
        let bot = &self.0;
        if let Some(Err(error)) = bot
            .closed
            .run_until_cancelled(bot.tasks.track_future(bot.handle(event)))
            .await
        {
            tracing::error!("an event could not be dealt with: {error:#}");
        }
    }
}

impl Bot {
    async fn handle(self: &Arc<Self>, event: Event) -> anyhow::Result<()> {
        let me = self.link.application().me;
        match event {
            Event::MessageCreate(event) => Box::pin(self.on_message(event.message)).await,
            Event::MessageUpdate(event) => Box::pin(self.on_edit(event)).await?,
            Event::MessageDelete(event) => {
                self.on_deletion(id(event.channel_id), &[event.message_id])
                    .await?
            }
            Event::MessageDeleteBulk(event) => {
                self.on_deletion(id(event.channel_id), &event.ids).await?
            }
            Event::InteractionCreate(event) => {
                Box::pin(self.on_interaction(event.interaction)).await?
            }
            Event::TypingStart(event) => self.on_typing(&event),
            Event::Ready(event) => self.on_ready(&event.ready),
            Event::GuildCreate(event) => self.on_guild(&event.guild),
            Event::GuildUpdate(event) => {
                let guild = event.guild;
                self.link.directory.lock().add_guild(
                    id(guild.id),
                    id(guild.owner_id),
                    guild.roles.values(),
                    me,
                );
            }
            Event::GuildDelete(event) if !event.guild.unavailable => {
                self.link.directory.lock().remove_guild(id(event.guild.id));
                self.turns.erase(Erase::Guild(id(event.guild.id))).await?;
            }
            Event::GuildRoleCreate(event) => {
                self.link
                    .directory
                    .lock()
                    .add_role(id(event.role.guild_id), &event.role, me)
            }
            Event::GuildRoleUpdate(event) => {
                self.link
                    .directory
                    .lock()
                    .add_role(id(event.role.guild_id), &event.role, me)
            }
            Event::ChannelCreate(event) => self.on_channel(&event.channel),
            Event::ChannelUpdate(event) => self.on_channel(&event.channel),
            Event::ThreadCreate(event) => self.on_channel(&event.thread),
            Event::ThreadUpdate(event) => self.on_channel(&event.thread),
            Event::ChannelDelete(event) => self.on_channel_gone(id(event.channel.id)).await?,
            Event::ThreadDelete(event) => self.on_channel_gone(id(event.thread.id)).await?,
            Event::Unknown(event)
                if event.kind.starts_with("MESSAGE_") || event.kind == "GUILD_CREATE" =>
            {
                tracing::warn!("a {} event from Discord could not be read", event.kind);
            }
            _ => {}
        }
        Ok(())
    }

    fn on_ready(self: &Arc<Self>, ready: &Ready) {
        let application = self.link.application();
        tracing::info!(
            "connected to Discord as {}, in {}",
            application.name,
            crate::text::count(ready.guilds.len(), "server")
        );
        if ready.guilds.is_empty() {
            tracing::warn!(
                "the bot is in no server yet; invite it at {}",
                application.invite()
            );
        }
        ready
            .guilds
            .iter()
            .for_each(|guild| self.marks.fall_behind(Some(id(guild.id))));
        if ready.shard.is_none_or(|shard| shard.id.0 == 0) {
            self.marks.fall_behind(None);
            self.spawn(self.clone().catch_up_on_direct_messages());
            self.spawn(commands::register(self.link.clone()));
        }
    }

    fn on_guild(self: &Arc<Self>, guild: &serenity::all::Guild) {
        let mut directory = self.link.directory.lock();
        directory.add_guild(
            id(guild.id),
            id(guild.owner_id),
            guild.roles.values(),
            self.link.application().me,
        );
        for channel in guild.channels.values().chain(&guild.threads) {
            directory.add_channel(id(guild.id), channel);
        }
        drop(directory);
        self.catch_up_on(guild);
    }

    fn on_channel(&self, channel: &GuildChannel) {
        let mut directory = self.link.directory.lock();
        if channel
            .thread_metadata
            .is_some_and(|thread| thread.archived)
        {
            directory.channels.remove(&id(channel.id));
        } else {
            directory.add_channel(id(channel.guild_id), channel);
        }
    }

    pub(super) async fn on_channel_gone(
        &self,
        channel: crate::domain::Id,
    ) -> crate::store::Result<()> {
        self.link
            .directory
            .lock()
            .channels
            .retain(|_, known| !known.place.is_among(&[channel]));
        self.turns.erase(Erase::Channel(channel)).await.map(drop)
    }

    fn on_typing(&self, event: &TypingStartEvent) {
        let (channel, user) = (id(event.channel_id), id(event.user_id));
        let may_ask = |person: Person| {
            let place = self
                .link
                .directory
                .lock()
                .channels
                .get(&channel)
                .map(|known| known.place);
            place.is_some_and(|place| self.link.may_ask(&person, &place).is_ok())
        };
        let is_welcome = match &event.member {
            Some(member) => {
                !member.user.bot && may_ask(self.link.person(&member.user, None, &member.roles))
            }
            // Only an admin's DM has a past to warm.
            None => event.guild_id.is_none() && user != self.link.application().me,
        };
        if is_welcome {
            self.turns.agent.typing(channel, user);
        }
    }
}
