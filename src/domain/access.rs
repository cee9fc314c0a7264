//! Who may ask and who may approve, as pure functions.

use serde::Deserialize;

use crate::domain::{Approver, Id, Person, Place};

/// The `[access]` section.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub admins: Vec<Id>,
    /// People or roles.
    pub approvers: Vec<Id>,
    pub guilds: Vec<Id>,
    pub channels: Vec<Id>,
    pub roles: Vec<Id>,
    pub users: Vec<Id>,
}

/// What is known of the Discord server in which someone asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub owned_by_admin: bool,
    /// What an admin last chose with `/access`.
    pub opened: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    DirectMessage,
    Server,
    Channel,
    Person,
}

/// Something that not everyone who may ask may do.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Stop, Retry, Details, cancelling a schedule.
    Manage {
        asker: Id,
    },
    AnswerTool {
        asker: Id,
    },
    Approve {
        asker: Id,
        approver: Approver,
    },
    Deny {
        asker: Id,
    },
    /// `Always allow`, `/access`, `/model`, `/persona`.
    Administer,
}

/// Channels and people to which something is narrowed. An empty list narrows nothing.
pub struct Audience<'a> {
    pub channels: &'a [Id],
    pub roles: &'a [Id],
    pub users: &'a [Id],
}

impl Audience<'_> {
    pub fn admits(&self, person: &Person, place: &Place) -> Result<(), Refusal> {
        let everyone = self.roles.is_empty() && self.users.is_empty();
        if !self.channels.is_empty() && !place.is_among(self.channels) {
            Err(Refusal::Channel)
        } else if everyone
            || person.admin
            || self.users.contains(&person.id)
            || has_role(person, self.roles)
        {
            Ok(())
        } else {
            Err(Refusal::Person)
        }
    }
}

impl Access {
    pub fn may_ask(
        &self,
        person: &Person,
        place: &Place,
        standing: Standing,
    ) -> Result<(), Refusal> {
        if person.admin {
            return Ok(());
        }
        let guild = place.guild.ok_or(Refusal::DirectMessage)?;
        if !self.is_open(guild, standing) {
            return Err(Refusal::Server);
        }
        Audience {
            channels: &self.channels,
            roles: &self.roles,
            users: &self.users,
        }
        .admits(person, place)
    }

    pub fn is_open(&self, guild: Id, standing: Standing) -> bool {
        standing
            .opened
            .unwrap_or(standing.owned_by_admin || self.guilds.contains(&guild))
    }

    pub fn approves(&self, person: &Person) -> bool {
        person.admin || self.approvers.contains(&person.id) || has_role(person, &self.approvers)
    }

    pub fn may(&self, person: &Person, action: Action) -> bool {
        match action {
            Action::Manage { asker } => person.id == asker || person.admin,
            Action::AnswerTool { asker }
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

fn has_role(person: &Person, roles: &[Id]) -> bool {
    person.roles.iter().any(|role| roles.contains(role))
}
