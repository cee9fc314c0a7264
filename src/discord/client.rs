//! What the bot knows of Discord, and asks it: who the bot is, who its admins are, and who may ask
//! where.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serenity::all::{
    ApplicationFlags, ApplicationId, Member, PartialGuild, Permissions, RoleId, User,
};
use serenity::http::Route;
use tokio::sync::Notify;

use super::directory::Directory;
use super::rest::{Error, ErrorKind, Request, Rest};
use crate::config::{ConfigError, Settings};
use crate::domain::access::{GuildStatus, Refusal};
use crate::domain::{Actor, ChannelId, GuildId, Person, Place, UserId};

/// What the bot needs in a channel.
pub(super) const NEEDED: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::SEND_MESSAGES_IN_THREADS);
/// The `membership_state` of a team member who has accepted their invitation.
const ACCEPTED: u64 = 2;

#[derive(Clone, Debug)]
pub struct Application {
    pub(super) id: ApplicationId,
    /// The bot's own user.
    pub me: UserId,
    pub name: String,
    /// Whether the Message Content intent is on.
    pub reads_content: bool,
    owners: Vec<UserId>,
}

impl Application {
    pub fn invite(&self) -> String {
        let permissions = NEEDED | Permissions::EMBED_LINKS | Permissions::CREATE_PUBLIC_THREADS;
        format!(
            "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands\
             &permissions={}",
            self.id,
            permissions.bits()
        )
    }

    /// Read as plain JSON, since serenity's own type demands a field that teams no longer have.
    async fn fetch(rest: &Rest) -> Result<Self, Error> {
        let application: Value = rest
            .send(Request::get(Route::Oauth2ApplicationCurrent))
            .await?;
        let me: User = rest.send(Request::get(Route::UserMe)).await?;
        let team = &application["team"];
        let members = team["members"].as_array().into_iter().flatten();
        let members = members.filter(|member| {
            member["membership_state"] == ACCEPTED && member["role"] != "read_only"
        });
        let owner = if team.is_object() {
            &team["owner_user_id"]
        } else {
            &application["owner"]["id"]
        };
        let owners = members.map(|member| &member["user"]["id"]).chain([owner]);
        let content = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
            | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        let id = application["id"].as_str().and_then(|id| id.parse().ok());
        Ok(Self {
            id: id.unwrap_or(me.id.get().into()),
            me: me.id.into(),
            name: me.name.clone(),
            reads_content: application["flags"]
                .as_u64()
                .is_some_and(|flags| flags & content.bits() != 0),
            owners: owners
                .filter_map(|id| id.as_str()?.parse().ok().map(UserId))
                .collect(),
        })
    }
}

pub struct Client {
    pub(super) rest: Rest,
    pub(super) settings: Settings,
    pub(super) directory: Mutex<Directory>,
    /// Asks for an early look at the application's settings in Discord's portal.
    pub(super) recheck_application: Notify,
    application: Mutex<Arc<Application>>,
}

impl Client {
    /// One try. A refused token is a `ConfigError`; any other failure may pass.
    pub async fn open(token: &str, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let rest = Rest::new(token, settings.clone())?;
        let application = match Application::fetch(&rest).await {
            Err(error) if error.kind == ErrorKind::BadToken => return Err(bad_token().into()),
            fetched => fetched?,
        };
        Ok(Arc::new(Self {
            rest,
            settings,
            directory: Mutex::default(),
            recheck_application: Notify::new(),
            application: Arc::new(application).into(),
        }))
    }

    pub fn application(&self) -> Arc<Application> {
        self.application.lock().clone()
    }

    pub(super) fn me(&self) -> UserId {
        self.application.lock().me
    }

    /// Teams and intents change.
    pub(super) async fn refresh_application(&self) -> Result<(), Error> {
        let application = Application::fetch(&self.rest).await?;
        *self.application.lock() = application.into();
        Ok(())
    }

    fn is_admin(&self, person: UserId) -> bool {
        self.application().owners.contains(&person)
            || self.settings.get().access.admins.contains(&person)
    }

    pub(super) fn person(
        &self,
        user: &User,
        nickname: Option<&String>,
        roles: &[RoleId],
    ) -> Person {
        Person {
            id: user.id.into(),
            username: user.name.clone(),
            nickname: nickname.or(user.global_name.as_ref()).cloned(),
            roles: roles.iter().map(|role| (*role).into()).collect(),
            admin: self.is_admin(user.id.into()),
        }
    }

    /// None only if Discord says that they have left. A refusal says nothing about them.
    pub(super) async fn member(
        &self,
        guild: GuildId,
        user: UserId,
    ) -> Result<Option<Person>, Error> {
        let route = Route::GuildMember {
            guild_id: guild.into(),
            user_id: user.into(),
        };
        match self
            .rest
            .send_with_retry::<Member>(Request::get(route))
            .await
        {
            Ok(member) => Ok(Some(self.person(
                &member.user,
                member.nick.as_ref(),
                &member.roles,
            ))),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// An earlier asker with their roles as they are now, or none if they may no longer ask there.
    pub(super) async fn if_still_allowed(&self, earlier: &Actor) -> Result<Option<Person>, Error> {
        let place = earlier.place;
        let person = match place.guild {
            Some(guild) => self.member(guild, earlier.person.id).await?,
            None => Some(Person {
                admin: self.is_admin(earlier.person.id),
                ..earlier.person.clone()
            }),
        };
        let Some(person) = person else {
            return Ok(None);
        };
        self.place(place.guild, place.channel).await?;
        // They must not go on asking in a channel that they have been shut out of.
        let permissions = self
            .directory
            .lock()
            .permissions(&place, person.id, &person.roles);
        let actor = Actor { person, place };
        let is_allowed =
            permissions.is_none_or(Permissions::view_channel) && self.may_ask(&actor).is_ok();
        Ok(is_allowed.then_some(actor.person))
    }

    /// Asks Discord for what the gateway has not told. If Discord will not say, the channel is
    /// taken to be no thread.
    pub(super) async fn place(
        &self,
        guild: Option<GuildId>,
        channel: ChannelId,
    ) -> Result<Place, Error> {
        let plain = Place {
            guild,
            channel,
            parent: None,
        };
        let Some(guild) = guild else { return Ok(plain) };
        match self.look_up_place(guild, channel).await {
            Err(error) if error.kind != ErrorKind::Transient => Ok(plain),
            found => found,
        }
    }

    async fn look_up_place(&self, guild: GuildId, channel: ChannelId) -> Result<Place, Error> {
        if self.directory.lock().owner(guild).is_none() {
            self.learn_guild(guild).await?;
        }
        if let Some(place) = self.directory.lock().place(channel) {
            return Ok(place);
        }
        let route = Route::Channel {
            channel_id: channel.into(),
        };
        let found = self.rest.send_with_retry(Request::get(route)).await?;
        Ok(self.directory.lock().add_channel(guild, found))
    }

    /// Returns its name.
    pub(super) async fn learn_guild(&self, guild: GuildId) -> Result<String, Error> {
        let route = Route::Guild {
            guild_id: guild.into(),
        };
        let found: PartialGuild = self.rest.send_with_retry(Request::get(route)).await?;
        let name = found.name.clone();
        self.directory.lock().add_guild(found);
        Ok(name)
    }

    fn guild_status(&self, guild: GuildId) -> GuildStatus {
        let directory = self.directory.lock();
        GuildStatus {
            owned_by_admin: directory
                .owner(guild)
                .is_some_and(|owner| self.is_admin(owner)),
            opened: directory.opened.get(&guild).copied(),
        }
    }

    pub(super) fn is_open(&self, guild: GuildId) -> bool {
        self.settings
            .get()
            .access
            .is_open(guild, self.guild_status(guild))
    }

    pub(super) fn may_ask(&self, actor: &Actor) -> Result<(), Refusal> {
        let status = actor.place.guild.map(|guild| self.guild_status(guild));
        self.settings
            .get()
            .access
            .may_ask(actor, status.unwrap_or_default())
    }
}

pub(super) fn bad_token() -> ConfigError {
    let advice = "Discord refused the token. Get a new one at \
                  https://discord.com/developers/applications (Bot > Reset Token)";
    ConfigError(advice.into())
}
