//! Who may ask and who may approve, as pure functions.

use serde::Deserialize;

use super::{Actor, Approver, ChannelId, GuildId, Person, RoleId, UserId, UserOrRoleId};

/// The `[access]` section.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub admins: Vec<UserId>,
    pub approvers: Vec<UserOrRoleId>,
    pub guilds: Vec<GuildId>,
    pub channels: Vec<ChannelId>,
    pub roles: Vec<RoleId>,
    pub users: Vec<UserId>,
}

/// What is known of the Discord server in which someone asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct GuildStatus {
    pub owned_by_admin: bool,
    /// What an admin last chose with `/access`.
    pub opened: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    DirectMessage,
    Guild,
    Channel,
    Person,
}

/// Something that not everyone who may ask may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Stop, Retry, Details, cancelling a schedule.
    Manage {
        asker: UserId,
    },
    AnswerForm {
        asker: UserId,
    },
    Approve {
        asker: UserId,
        approver: Approver,
    },
    Deny {
        asker: UserId,
    },
    /// `Always allow`, `/access`, `/model`, `/persona`.
    Administer,
}

/// Channels and people to which something is narrowed. An empty list narrows nothing.
pub struct Audience<'a> {
    pub channels: &'a [ChannelId],
    pub roles: &'a [RoleId],
    pub users: &'a [UserId],
}

impl Audience<'_> {
    pub fn admits(&self, Actor { person, place }: &Actor) -> Result<(), Refusal> {
        if !self.channels.is_empty() && !place.is_among(self.channels) {
            return Err(Refusal::Channel);
        }
        let is_for_everyone = self.roles.is_empty() && self.users.is_empty();
        let is_listed = self.users.contains(&person.id)
            || person.roles.iter().any(|role| self.roles.contains(role));
        if is_for_everyone || is_listed || person.admin {
            Ok(())
        } else {
            Err(Refusal::Person)
        }
    }
}

impl Access {
    pub fn may_ask(&self, actor: &Actor, status: GuildStatus) -> Result<(), Refusal> {
        if actor.person.admin {
            return Ok(());
        }
        let guild = actor.place.guild.ok_or(Refusal::DirectMessage)?;
        if !self.is_open(guild, status) {
            return Err(Refusal::Guild);
        }
        Audience {
            channels: &self.channels,
            roles: &self.roles,
            users: &self.users,
        }
        .admits(actor)
    }

    pub fn is_open(&self, guild: GuildId, status: GuildStatus) -> bool {
        status
            .opened
            .unwrap_or(status.owned_by_admin || self.guilds.contains(&guild))
    }

    pub fn approves(&self, person: &Person) -> bool {
        let is_listed = |id: i64| self.approvers.contains(&UserOrRoleId(id));
        person.admin || is_listed(person.id.0) || person.roles.iter().any(|role| is_listed(role.0))
    }

    pub fn may(&self, person: &Person, action: Action) -> bool {
        match action {
            Action::Manage { asker } => person.id == asker || person.admin,
            Action::AnswerForm { asker }
            | Action::Approve {
                asker,
                approver: Approver::Asker,
            } => person.id == asker,
            Action::Approve { .. } => self.approves(person),
            Action::Deny { asker } => person.id == asker || self.approves(person),
            Action::Administer => person.admin,
        }
    }
}

#[cfg(test)]
mod tests;
