//! For `doctor`: whether the bot has the permissions that it needs in each guild.

use std::collections::BTreeMap;

use serde::Deserialize;
use serenity::all::GuildChannel;
use serenity::http::Route;

use super::client::{Client, NEEDED};
use super::rest::{Error, Request};
use crate::domain::GuildId;

const MOST_GUILDS: usize = 20;

pub struct GuildSurvey {
    pub name: String,
    pub is_open: bool,
    /// The permissions that the bot is short of, by channel.
    pub lacks: Vec<String>,
    /// Whether that silences it everywhere, or in a channel that the configuration names.
    pub is_silenced: bool,
}

/// `opened` is what admins chose with `/access`.
pub async fn guilds(
    client: &Client,
    opened: BTreeMap<GuildId, bool>,
) -> anyhow::Result<Vec<GuildSurvey>> {
    #[derive(Deserialize)]
    struct Listed {
        id: GuildId,
    }
    client.directory.lock().opened = opened;
    let listed: Vec<Listed> = client
        .rest
        .send_with_retry(Request::get(Route::UserMeGuilds))
        .await?;
    let mut surveys = Vec::new();
    for Listed { id } in listed.into_iter().take(MOST_GUILDS) {
        surveys.push(guild(client, id).await?);
    }
    Ok(surveys)
}

async fn guild(client: &Client, guild: GuildId) -> Result<GuildSurvey, Error> {
    let config = client.settings.get();
    let name = client.learn_guild(guild).await?;
    let me = client.me();
    let roles = client.member(guild, me).await?.unwrap_or_default().roles;
    let route = Route::GuildChannels {
        guild_id: guild.into(),
    };
    let channels: Vec<GuildChannel> = client.rest.send_with_retry(Request::get(route)).await?;

    let mut survey = GuildSurvey {
        name,
        is_open: client.is_open(guild),
        lacks: Vec::new(),
        is_silenced: false,
    };
    let mut speaks_somewhere = false;
    for channel in channels.into_iter().filter(GuildChannel::is_text_based) {
        let channel_name = channel.name.clone();
        let mut directory = client.directory.lock();
        let place = directory.add_channel(guild, channel);
        let has = directory
            .permissions(&place, me, &roles)
            .unwrap_or_default();
        let is_named =
            place.is_among(&config.access.channels) || place.is_among(&config.discord.listen);
        let speaks = has.view_channel() && has.send_messages();
        speaks_somewhere |= speaks;
        survey.is_silenced |= is_named && !speaks;
        // A channel that is hidden from the bot is so by choice, unless the configuration names it.
        let is_wanted = is_named || (has.view_channel() && config.access.channels.is_empty());
        if is_wanted && !has.contains(NEEDED) {
            let missing = (NEEDED - has).get_permission_names().join(", ");
            survey
                .lacks
                .push(format!("#{channel_name} lacks {missing}"));
        }
    }
    if !speaks_somewhere {
        survey.is_silenced = true;
        survey
            .lacks
            .push("there is no channel with View Channel and Send Messages".into());
    }
    Ok(survey)
}
