//! What is known of servers, their roles and their channels.

use std::collections::{BTreeMap, HashMap};

use serenity::all::{
    GuildChannel, PermissionOverwrite, PermissionOverwriteType, Permissions, Role,
};

use super::id;
use crate::domain::{Id, Place};

#[derive(Default)]
pub struct Directory {
    pub guilds: HashMap<Id, Guild>,
    pub channels: HashMap<Id, Channel>,
    /// What admins chose with `/access`.
    pub opened: BTreeMap<Id, bool>,
}

#[derive(Default)]
pub struct Guild {
    pub owner: Id,
    /// The role that Discord made for the bot, which people often mention in its place.
    pub own_role: Option<Id>,
    pub roles: HashMap<Id, (String, Permissions)>,
}

pub struct Channel {
    pub name: String,
    pub place: Place,
    /// Of a thread.
    pub opened_by: Option<Id>,
    overwrites: Vec<PermissionOverwrite>,
}

impl Directory {
    pub fn add_guild<'a>(
        &mut self,
        guild: Id,
        owner: Id,
        roles: impl IntoIterator<Item = &'a Role>,
        me: Id,
    ) {
        self.guilds.insert(
            guild,
            Guild {
                owner,
                ..Guild::default()
            },
        );
        roles
            .into_iter()
            .for_each(|role| self.add_role(guild, role, me));
    }

    pub fn add_role(&mut self, guild: Id, role: &Role, me: Id) {
        if let Some(guild) = self.guilds.get_mut(&guild) {
            guild
                .roles
                .insert(id(role.id), (role.name.clone(), role.permissions));
            if role.tags.bot_id.map(id) == Some(me) {
                guild.own_role = Some(id(role.id));
            }
        }
    }

    pub fn add_channel(&mut self, guild: Id, channel: &GuildChannel) -> Place {
        // For anything but a thread, the parent is a mere category.
        let parent = channel
            .parent_id
            .filter(|_| channel.thread_metadata.is_some())
            .map(id);
        let place = Place {
            guild: Some(guild),
            channel: id(channel.id),
            parent,
        };
        let (name, overwrites) = (channel.name.clone(), channel.permission_overwrites.clone());
        self.channels.insert(
            place.channel,
            Channel {
                name,
                place,
                opened_by: channel.owner_id.map(id),
                overwrites,
            },
        );
        place
    }

    pub fn remove_guild(&mut self, guild: Id) {
        self.guilds.remove(&guild);
        self.channels
            .retain(|_, channel| channel.place.guild != Some(guild));
    }

    /// None where it is not known.
    pub fn permissions(&self, place: &Place, user: Id, roles: &[Id]) -> Option<Permissions> {
        let Some(everyone) = place.guild else {
            return Some(Permissions::all());
        };
        let (guild, channel) = (
            self.guilds.get(&everyone)?,
            self.channels.get(&place.parent.unwrap_or(place.channel))?,
        );
        let held = roles
            .iter()
            .chain([&everyone])
            .filter_map(|role| guild.roles.get(role));
        let mut permissions: Permissions = held.map(|(_, permissions)| *permissions).collect();
        if user == guild.owner || permissions.administrator() {
            return Some(Permissions::all());
        }
        let layer = |overwrite: &PermissionOverwrite| match overwrite.kind {
            PermissionOverwriteType::Role(role) if id(role) == everyone => Some(0),
            PermissionOverwriteType::Role(role) if roles.contains(&id(role)) => Some(1),
            PermissionOverwriteType::Member(member) if id(member) == user => Some(2),
            _ => None,
        };
        for wanted in 0..3 {
            let applying = channel
                .overwrites
                .iter()
                .filter(|overwrite| layer(overwrite) == Some(wanted));
            permissions -= applying.clone().map(|overwrite| overwrite.deny).collect();
            permissions |= applying.map(|overwrite| overwrite.allow).collect();
        }
        Some(permissions)
    }
}
