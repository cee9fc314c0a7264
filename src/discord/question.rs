//! A message as the model should read it: names for mentions, and what it points at enclosed.

use std::sync::LazyLock;
use std::time::Duration;

use futures::TryStreamExt;
use regex::{Captures, Regex};
use serenity::all::{Attachment, Embed, Message, User};
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;

use super::{Bot, Link, id};
use crate::documents;
use crate::domain::{Enclosure, Id, Material, Question};
use crate::text;

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        "<(?<kind>@!?|@&|#|t:)(?<id>[0-9]{1,19})(:[a-zA-Z])?>|<a?(?<emoji>:[A-Za-z0-9_~]+:)[0-9]+>",
    )
    .expect("the pattern is valid")
});
/// Each is held whole in memory.
static DOWNLOADS: Semaphore = Semaphore::const_new(3);
/// The model has its own earlier answer, or can recall it, so it needs only to know which is meant.
const OWN_QUOTE: usize = 300;

/// Changes with an edit, but not when a link unfurls.
pub fn digest(message: &Message) -> u64 {
    text::digest(
        &message
            .attachments
            .iter()
            .fold(message.content.clone(), |all, file| {
                format!("{all} {}", file.id)
            }),
    )
}

impl Link {
    pub(super) fn plain(&self, content: &str, mentions: &[User], guild: Option<Id>) -> String {
        if !content.contains('<') {
            return content.trim().into();
        }
        let (application, directory) = (self.application(), self.directory.lock());
        let known = guild.and_then(|guild| directory.guilds.get(&guild));
        let name = |found: &Captures| {
            let Some(target) = found.name("id") else {
                return Some(found["emoji"].to_owned());
            };
            let (whole, target) = (found.get(0)?, Id(target.as_str().parse().ok()?));
            if target == application.me || Some(target) == known.and_then(|guild| guild.own_role) {
                let is_aside = content[..whole.start()].trim().is_empty()
                    || content[whole.end()..].trim().is_empty();
                return Some(if is_aside {
                    String::new()
                } else {
                    format!("@{}", application.name)
                });
            }
            Some(match &found["kind"] {
                "@&" => format!("@{}", known?.roles.get(&target)?.0),
                "#" => {
                    format!(
                        "#{}",
                        directory
                            .channels
                            .get(&target)
                            .filter(|channel| channel.place.guild == guild)?
                            .name
                    )
                }
                "t:" => {
                    let time = self.settings.get().local_time(target.0)?;
                    time.strftime("%a %Y-%m-%d %H:%M").to_string()
                }
                _ => format!(
                    "@{}",
                    mentions.iter().find(|user| id(user.id) == target)?.name
                ),
            })
        };
        MARKUP
            .replace_all(content, |found: &Captures| {
                name(found).unwrap_or_else(|| found[0].into())
            })
            .trim()
            .into()
    }

    /// What a reader sees of a message, without the bot's own trace.
    pub(super) fn wording_of(&self, message: &Message, guild: Option<Id>) -> String {
        let mut said = self.plain(&message.content, &message.mentions, guild);
        if id(message.author.id) == self.application().me {
            said = said
                .lines()
                .filter(|line| !line.starts_with("-# "))
                .collect::<Vec<_>>()
                .join("\n");
        }
        let forwarded = message
            .message_snapshots
            .iter()
            .map(|original| self.plain(&original.content, &original.mentions, guild));
        with_embeds(
            forwarded.fold(said, |all, more| format!("{all}\n{more}")),
            &message.embeds,
        )
    }
}

fn with_embeds(said: String, embeds: &[Embed]) -> String {
    let fields = embeds
        .iter()
        .flat_map(|embed| &embed.fields)
        .map(|field| format!("{}: {}", field.name, field.value));
    let texts = embeds
        .iter()
        .flat_map(|embed| embed.title.iter().chain(&embed.description))
        .cloned()
        .chain(fields);
    texts
        .fold(said, |all, more| format!("{all}\n{more}"))
        .trim()
        .into()
}

impl Bot {
    pub(super) async fn question(&self, message: &Message) -> Question {
        let guild = message.guild_id.map(id);
        let mut enclosures = Vec::new();
        if let Some(earlier) = &message.referenced_message {
            enclosures.extend(self.quote(earlier, guild, "In reply to").await);
        }
        for original in &message.message_snapshots {
            let said = with_embeds(
                self.link
                    .plain(&original.content, &original.mentions, guild),
                &original.embeds,
            );
            enclosures.push(Enclosure {
                title: "A forwarded message".into(),
                content: Ok(Material::new(said)),
            });
            enclosures.extend(self.download(&original.attachments).await);
        }
        enclosures.extend(self.download(&message.attachments).await);
        let stickers = message
            .sticker_items
            .iter()
            .map(|sticker| format!(" (sticker: {})", sticker.name));
        let text = stickers.fold(
            self.link.plain(&message.content, &message.mentions, guild),
            |all, sticker| all + &sticker,
        );
        let is_bare_reply = text.is_empty()
            && message.content.is_empty()
            && enclosures.len() == usize::from(message.referenced_message.is_some());
        Question {
            text,
            enclosures: if is_bare_reply {
                Vec::new()
            } else {
                enclosures
            },
            digest: digest(message),
            suggestions: None,
        }
    }

    /// Another message, with its files.
    pub(super) async fn quote(
        &self,
        message: &Message,
        guild: Option<Id>,
        how: &str,
    ) -> Vec<Enclosure> {
        let (application, said) = (
            self.link.application(),
            self.link.wording_of(message, guild),
        );
        if id(message.author.id) == application.me {
            let content = Ok(Material::new(text::clip(&said, OWN_QUOTE)));
            let is_obvious = said.is_empty() || self.shows_latest_turn(id(message.id)).await;
            return if is_obvious {
                Vec::new()
            } else {
                vec![Enclosure {
                    title: format!("{how} your own message"),
                    content,
                }]
            };
        }
        let is_hidden =
            said.is_empty() && message.attachments.is_empty() && !application.reads_content;
        let content = if is_hidden {
            Err(super::wording::NO_INTENT.into())
        } else {
            Ok(Material::new(said))
        };
        let quoted = Enclosure {
            title: format!("{how} a message from @{}", message.author.name),
            content,
        };
        [vec![quoted], self.download(&message.attachments).await].concat()
    }

    async fn shows_latest_turn(&self, message: Id) -> bool {
        let latest = async {
            let turn = self
                .store()
                .turn(self.store().turn_shown_by(message).await.ok()??)
                .await
                .ok()??;
            self.store().is_latest(&turn).await.ok()
        };
        latest.await == Some(true)
    }

    pub(super) async fn download(&self, files: &[Attachment]) -> Vec<Enclosure> {
        let each = files.iter().map(async |file| Enclosure {
            title: format!("The file {}", text::line(&file.filename, 100)),
            content: self.read_file(file).await,
        });
        futures::future::join_all(each).await
    }

    async fn read_file(&self, file: &Attachment) -> Result<Material, String> {
        let limit = (self.link.settings.get().limits.attachment_mib as u64) << 20;
        let too_large = || format!("it is larger than the limit of {}", text::bytes(limit));
        if u64::from(file.size) > limit {
            return Err(too_large());
        }
        let _download = DOWNLOADS.acquire().await;
        let fetch = || async {
            let response = self
                .link
                .rest
                .client
                .get(&file.url)
                .timeout(Duration::from_secs(120))
                .send()
                .await?
                .error_for_status()?;
            let mut data = Vec::with_capacity(file.size as usize);
            let body = tokio_util::io::StreamReader::new(
                response.bytes_stream().map_err(std::io::Error::other),
            );
            body.take(limit + 1).read_to_end(&mut data).await?;
            anyhow::Ok(data)
        };
        let delays = backon::ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        match backon::Retryable::retry(fetch, delays).await {
            Ok(data) if data.len() as u64 > limit => Err(too_large()),
            Ok(data) => documents::read(&file.filename, data.into()).await,
            Err(_) => Err("it could not be downloaded from Discord".into()),
        }
    }
}
