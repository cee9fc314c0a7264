//! The bot's standing with Discord: who it is, who its admins are, and who may ask where.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serenity::all::{GuildChannel, Member, PartialGuild, Permissions, RoleId, User};
use serenity::http::Route;

use super::directory::Directory;
use super::rest::{Call, Error, Rest, Trouble};
use super::{id, snowflake};
use crate::config::{ConfigError, Settings};
use crate::domain::access::{Refusal, Standing};
use crate::domain::{Id, Person, Place};

/// What the bot needs in a channel, and the invite asks for.
const NEEDED: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::SEND_MESSAGES_IN_THREADS);

#[derive(Clone, Debug)]
pub struct Application {
    pub id: Id,
    /// The bot's own user.
    pub me: Id,
    pub name: String,
    /// Whether the Message Content intent is on.
    pub reads_content: bool,
    owners: Vec<Id>,
}

impl Application {
    pub fn invite(&self) -> String {
        let permissions =
            (NEEDED | Permissions::EMBED_LINKS | Permissions::CREATE_PUBLIC_THREADS).bits();
        format!(
            "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands&permissions={permissions}",
            self.id
        )
    }

    /// Read as plain JSON, since serenity's own type demands a field that teams no longer have.
    async fn fetch(rest: &Rest) -> Result<Self, Error> {
        let application: Value = rest
            .send(Call::get(Route::Oauth2ApplicationCurrent))
            .await?;
        let me: User = rest.send(Call::get(Route::UserMe)).await?;
        let team = &application["team"];
        let members = team["members"].as_array().into_iter().flatten();
        let members = members
            .filter(|member| member["membership_state"] == 2 && member["role"] != "read_only");
        let owner = if team.is_object() {
            &team["owner_user_id"]
        } else {
            &application["owner"]["id"]
        };
        let read = |id: &Value| id.as_str()?.parse().ok().map(Id);
        Ok(Self {
            id: read(&application["id"]).unwrap_or(id(me.id)),
            me: id(me.id),
            name: me.name.clone(),
            reads_content: application["flags"]
                .as_u64()
                .is_some_and(|flags| flags & (1 << 18 | 1 << 19) != 0),
            owners: members
                .map(|member| &member["user"]["id"])
                .chain([owner])
                .filter_map(read)
                .collect(),
        })
    }
}

/// How things stand in one server.
pub struct Survey {
    pub name: String,
    pub is_open: bool,
    /// The permissions that the bot is short of, by channel.
    pub lacks: Vec<String>,
    /// Whether that silences it everywhere, or in a channel that the configuration names.
    pub is_silenced: bool,
}

pub struct Link {
    pub(super) rest: Rest,
    pub(super) settings: Settings,
    pub(super) directory: Mutex<Directory>,
    application: Mutex<Arc<Application>>,
}

impl Link {
    /// One try. A refused token is a `ConfigError`; any other failure may pass.
    pub async fn open(token: &str, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let rest = Rest::new(token, settings.clone())?;
        let application = Application::fetch(&rest).await.map_err(fatal_if_refused)?;
        Ok(Arc::new(Self {
            rest,
            settings,
            directory: Mutex::default(),
            application: Arc::new(application).into(),
        }))
    }

    pub fn application(&self) -> Arc<Application> {
        self.application.lock().clone()
    }

    /// Teams and intents change.
    pub(super) async fn refresh(&self) -> Result<(), Error> {
        *self.application.lock() = Application::fetch(&self.rest).await?.into();
        Ok(())
    }

    fn is_admin(&self, person: Id) -> bool {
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
            id: id(user.id),
            username: user.name.clone(),
            nickname: nickname.or(user.global_name.as_ref()).cloned(),
            roles: roles.iter().copied().map(id).collect(),
            admin: self.is_admin(id(user.id)),
        }
    }

    /// None if they have left.
    pub(super) async fn member(&self, guild: Id, user: Id) -> Result<Option<Person>, Error> {
        let route = Route::GuildMember {
            guild_id: snowflake(guild),
            user_id: snowflake(user),
        };
        match self.rest.insist::<Member>(Call::get(route)).await {
            Ok(member) => Ok(Some(self.person(
                &member.user,
                member.nick.as_ref(),
                &member.roles,
            ))),
            Err(error) if error.trouble == Trouble::Passing => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// With their roles as they are now, or none if they may no longer ask there.
    pub(super) async fn as_they_stand(
        &self,
        person: &Person,
        place: &Place,
    ) -> Result<Option<Person>, Error> {
        let person = match place.guild {
            Some(guild) => self.member(guild, person.id).await?,
            None => Some(Person {
                admin: self.is_admin(person.id),
                ..person.clone()
            }),
        };
        let Some(person) = person else {
            return Ok(None);
        };
        self.place(place.guild, place.channel).await?;
        // They must not go on asking in a channel that they have been shut out of.
        let sees = self
            .directory
            .lock()
            .permissions(place, person.id, &person.roles)
            .is_none_or(Permissions::view_channel);
        Ok((sees && self.may_ask(&person, place).is_ok()).then_some(person))
    }

    /// Asks Discord for what the gateway has not told.
    pub(super) async fn place(&self, guild: Option<Id>, channel: Id) -> Result<Place, Error> {
        let unplaced = Place {
            guild,
            channel,
            parent: None,
        };
        let Some(guild) = guild else {
            return Ok(unplaced);
        };
        let known = self
            .directory
            .lock()
            .channels
            .get(&channel)
            .map(|known| known.place);
        let fetched = async {
            if !self.directory.lock().guilds.contains_key(&guild) {
                self.learn_guild(guild).await?;
            }
            match known {
                Some(place) => Ok(place),
                None => {
                    let found = self
                        .rest
                        .insist(Call::get(Route::Channel {
                            channel_id: snowflake(channel),
                        }))
                        .await?;
                    Ok(self.directory.lock().add_channel(guild, &found))
                }
            }
        };
        fetched.await.or_else(|error: Error| {
            if error.trouble == Trouble::Passing {
                Err(error)
            } else {
                Ok(unplaced)
            }
        })
    }

    async fn learn_guild(&self, guild: Id) -> Result<PartialGuild, Error> {
        let found: PartialGuild = self
            .rest
            .insist(Call::get(Route::Guild {
                guild_id: snowflake(guild),
            }))
            .await?;
        self.directory.lock().add_guild(
            guild,
            id(found.owner_id),
            found.roles.values(),
            self.application().me,
        );
        Ok(found)
    }

    pub(super) fn standing(&self, guild: Id) -> Standing {
        let directory = self.directory.lock();
        let owned_by_admin = directory
            .guilds
            .get(&guild)
            .is_some_and(|guild| self.is_admin(guild.owner));
        Standing {
            owned_by_admin,
            opened: directory.opened.get(&guild).copied(),
        }
    }

    pub(super) fn may_ask(&self, person: &Person, place: &Place) -> Result<(), Refusal> {
        let standing = place
            .guild
            .map(|guild| self.standing(guild))
            .unwrap_or_default();
        self.settings.get().access.may_ask(person, place, standing)
    }

    /// The first twenty servers that the bot is in.
    pub async fn survey(
        &self,
        opened: std::collections::BTreeMap<Id, bool>,
    ) -> anyhow::Result<Vec<Survey>> {
        self.directory.lock().opened = opened;
        let guilds: Vec<Value> = self.rest.insist(Call::get(Route::UserMeGuilds)).await?;
        let mut surveyed = Vec::new();
        for guild in guilds
            .iter()
            .filter_map(|guild| guild["id"].as_str()?.parse().ok().map(Id))
            .take(20)
        {
            surveyed.push(self.survey_guild(guild).await?);
        }
        Ok(surveyed)
    }

    async fn survey_guild(&self, guild: Id) -> Result<Survey, Error> {
        let (me, config, name) = (
            self.application().me,
            self.settings.get(),
            self.learn_guild(guild).await?.name,
        );
        let roles = self.member(guild, me).await?.unwrap_or_default().roles;
        let channels: Vec<GuildChannel> = self
            .rest
            .insist(Call::get(Route::GuildChannels {
                guild_id: snowflake(guild),
            }))
            .await?;
        let (mut lacks, mut speaks_somewhere, mut is_silenced) = (Vec::new(), false, false);
        for channel in channels.iter().filter(|channel| channel.is_text_based()) {
            let mut directory = self.directory.lock();
            let place = directory.add_channel(guild, channel);
            let has = directory
                .permissions(&place, me, &roles)
                .unwrap_or_default();
            let named =
                place.is_among(&config.access.channels) || place.is_among(&config.discord.listen);
            let speaks = has.view_channel() && has.send_messages();
            (speaks_somewhere, is_silenced) = (
                speaks_somewhere || speaks,
                is_silenced || (named && !speaks),
            );
            // A channel that is hidden from the bot is so by choice, unless the configuration names it.
            if !has.contains(NEEDED)
                && (named || (has.view_channel() && config.access.channels.is_empty()))
            {
                lacks.push(format!(
                    "#{} lacks {}",
                    channel.name,
                    (NEEDED - has).get_permission_names().join(", ")
                ));
            }
        }
        lacks.extend(
            (!speaks_somewhere)
                .then(|| "there is no channel with View Channel and Send Messages".into()),
        );
        let is_open = config.access.is_open(guild, self.standing(guild));
        Ok(Survey {
            name,
            is_open,
            lacks,
            is_silenced: is_silenced || !speaks_somewhere,
        })
    }
}

pub(super) fn bad_token() -> anyhow::Error {
    let advice = "Discord refused the token. Get a new one at https://discord.com/developers/applications (Bot > Reset Token)";
    ConfigError(advice.into()).into()
}

pub(super) fn fatal_if_refused(error: Error) -> anyhow::Error {
    if error.trouble == Trouble::BadToken {
        bad_token()
    } else {
        error.into()
    }
}
