//! What is known of guilds, their roles and their channels.

use std::collections::{BTreeMap, HashMap};

use serenity::all::{GuildChannel, Member, PartialGuild, Permissions, Role};

use crate::domain::{ChannelId, GuildId, Place, RoleId, UserId};

#[derive(Default)]
pub struct Directory {
    guilds: HashMap<GuildId, PartialGuild>,
    channels: HashMap<ChannelId, GuildChannel>,
    /// What admins chose with `/access`.
    pub opened: BTreeMap<GuildId, bool>,
}

fn place_of(channel: &GuildChannel) -> Place {
    // For anything but a thread, the parent is a mere category.
    let parent = channel
        .parent_id
        .filter(|_| channel.thread_metadata.is_some());
    Place {
        guild: Some(channel.guild_id.into()),
        channel: channel.id.into(),
        parent: parent.map(Into::into),
    }
}

impl Directory {
    pub fn add_guild(&mut self, mut guild: PartialGuild) {
        // These can be most of a guild's size, and are never looked at.
        guild.emojis = HashMap::new();
        guild.stickers = HashMap::new();
        self.guilds.insert(guild.id.into(), guild);
    }

    pub fn add_role(&mut self, role: Role) {
        if let Some(guild) = self.guilds.get_mut(&role.guild_id.into()) {
            guild.roles.insert(role.id, role);
        }
    }

    /// Not every payload says which guild a channel is in.
    pub fn add_channel(&mut self, guild: GuildId, mut channel: GuildChannel) -> Place {
        channel.guild_id = guild.into();
        let place = place_of(&channel);
        self.channels.insert(place.channel, channel);
        place
    }

    pub fn remove_guild(&mut self, guild: GuildId) {
        self.guilds.remove(&guild);
        self.channels
            .retain(|_, channel| GuildId::from(channel.guild_id) != guild);
    }

    /// With its threads.
    pub fn remove_channel(&mut self, channel: ChannelId) {
        self.channels
            .retain(|_, known| !place_of(known).is_among(&[channel]));
    }

    pub fn owner(&self, guild: GuildId) -> Option<UserId> {
        Some(self.guilds.get(&guild)?.owner_id.into())
    }

    /// The role that Discord made for a bot, which people often mention in its place.
    pub fn role_of_bot(&self, guild: GuildId, bot: UserId) -> Option<RoleId> {
        let mut roles = self.guilds.get(&guild)?.roles.values();
        let role = roles.find(|role| role.tags.bot_id == Some(bot.into()))?;
        Some(role.id.into())
    }

    pub fn role_name(&self, guild: GuildId, role: RoleId) -> Option<&str> {
        Some(&self.guilds.get(&guild)?.roles.get(&role.into())?.name)
    }

    /// None for a channel of another guild, whose name is not for this one.
    pub fn channel_name(&self, guild: GuildId, channel: ChannelId) -> Option<&str> {
        let known = self.channels.get(&channel)?;
        (GuildId::from(known.guild_id) == guild).then_some(&known.name)
    }

    pub fn place(&self, channel: ChannelId) -> Option<Place> {
        self.channels.get(&channel).map(place_of)
    }

    pub fn thread_opener(&self, thread: ChannelId) -> Option<UserId> {
        Some(self.channels.get(&thread)?.owner_id?.into())
    }

    /// None where it is not known. A thread has the permissions of its channel.
    pub fn permissions(
        &self,
        place: &Place,
        user: UserId,
        roles: &[RoleId],
    ) -> Option<Permissions> {
        let Some(guild) = place.guild else {
            return Some(Permissions::all());
        };
        let channel = self.channels.get(&place.parent.unwrap_or(place.channel))?;
        let mut member = Member::default();
        member.user.id = user.into();
        member.roles = roles.iter().map(|role| (*role).into()).collect();
        Some(
            self.guilds
                .get(&guild)?
                .user_permissions_in(channel, &member),
        )
    }
}
