//! Messages: which are for the bot, and what becomes of them when they are posted, edited and deleted.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use serenity::all::{Message, MessageId, MessageType, MessageUpdateEvent};
use serenity::http::{LightMethod, Route};

use super::pace::Bucket;
use super::rest::{Call, Trouble};
use super::screen::Page;
use super::{Bot, id, question, snowflake, wording};
use crate::domain::access::Refusal;
use crate::domain::{Id, Origin, Person, Place, Turn};
use crate::store::Erase;
use crate::text;
use crate::turns::NotAsked;

/// Lines that one person can make the bot post in a minute without getting an answer.
const MOST_LINES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Addressed {
    Not,
    /// By a mention, a reply or a DM.
    InPerson,
    /// By being said where the bot listens to everything.
    ByPlace,
}

/// A person, and the refusal and the place that it is about. Without those, any line in place of an answer.
type Topic = (Id, Option<(Id, Refusal)>);

/// What people have been told lately, so that the bot does not go on about it.
#[derive(Default)]
pub(super) struct Told {
    topics: Mutex<HashMap<Topic, (u32, Instant)>>,
    /// The latest bare mentions, which an edit may yet make into questions.
    greeted: Mutex<VecDeque<Id>>,
}

impl Told {
    /// How often, this time included, until `lasting` has passed.
    fn count(&self, person: Id, refusal: Option<(Id, Refusal)>, lasting: Duration) -> u32 {
        let (mut told, now) = (self.topics.lock(), Instant::now());
        if told.len() == told.capacity() {
            let is_huge = told.len() > 10_000;
            told.retain(|_, (_, until)| *until > now && !is_huge);
        }
        let entry = told.entry((person, refusal)).or_insert((0, now));
        *entry = if entry.1 > now {
            (entry.0 + 1, entry.1)
        } else {
            (1, now + lasting)
        };
        entry.0
    }
}

fn addressed(message: &Message, me: Id, own_role: Option<Id>, listens: bool) -> Addressed {
    let is_said = matches!(
        message.kind,
        MessageType::Regular | MessageType::InlineReply
    );
    let replied_to = message
        .referenced_message
        .as_ref()
        .filter(|_| message.kind == MessageType::InlineReply);
    if message.author.bot || message.webhook_id.is_some() || !is_said {
        Addressed::Not
    } else if message.guild_id.is_none()
        || message.mentions.iter().any(|user| id(user.id) == me)
        || message
            .mention_roles
            .iter()
            .any(|role| Some(id(*role)) == own_role)
        || replied_to.is_some_and(|earlier| id(earlier.author.id) == me)
    {
        Addressed::InPerson
    } else if listens {
        Addressed::ByPlace
    } else {
        Addressed::Not
    }
}

impl Bot {
    pub(super) async fn on_message(self: &Arc<Self>, message: Message) {
        let in_hand = self
            .marks
            .take_in_hand(message.guild_id.map(id), id(message.id));
        if !message.author.bot {
            let _in_order = self.intake.lock(id(message.channel_id)).await;
            if let Err(error) = self.take_in(&message, false).await {
                tracing::warn!("a message is held up: {error:#}");
                self.come_back_to(&message);
            }
        }
        in_hand.done();
    }

    async fn addressing(&self, message: &Message) -> Result<(Place, Addressed)> {
        let place = self
            .link
            .place(message.guild_id.map(id), id(message.channel_id))
            .await?;
        let (me, directory) = (self.link.application().me, self.link.directory.lock());
        let own_role = place
            .guild
            .and_then(|guild| directory.guilds.get(&guild)?.own_role);
        let listens = place.is_among(&self.link.settings.get().discord.listen)
            || directory
                .channels
                .get(&place.channel)
                .is_some_and(|channel| channel.opened_by == Some(me));
        Ok((place, addressed(message, me, own_role, listens)))
    }

    /// Messages that were fetched, not heard, come without their author's roles.
    async fn author(&self, message: &Message) -> Result<Option<Person>> {
        Ok(match (message.guild_id, &message.member) {
            (Some(guild), None) => self.link.member(id(guild), id(message.author.id)).await?,
            (_, Some(member)) => Some(self.link.person(
                &message.author,
                member.nick.as_ref(),
                &member.roles,
            )),
            (None, None) => Some(self.link.person(&message.author, None, &[])),
        })
    }

    /// The one way in, for live messages and for those caught up on.
    pub(super) async fn take_in(
        self: &Arc<Self>,
        message: &Message,
        was_missed: bool,
    ) -> Result<()> {
        let (source, (place, addressed)) = (id(message.id), self.addressing(message).await?);
        self.turns.agent.typed(
            place.channel,
            id(message.author.id),
            addressed != Addressed::Not,
        );
        if addressed == Addressed::Not || self.store().has_seen(source).await.unwrap_or(false) {
            return Ok(());
        }
        let Some(asker) = self.author(message).await? else {
            return Ok(());
        };
        if let Err(refusal) = self.link.may_ask(&asker, &place) {
            let about = if refusal == Refusal::Channel {
                place.channel
            } else {
                place.scope()
            };
            let is_news = || {
                self.told.count(
                    asker.id,
                    Some((about, refusal)),
                    Duration::from_secs(24 * 3600),
                ) == 1
            };
            let line = (addressed == Addressed::InPerson && is_news())
                .then(|| wording::refusal(refusal).to_owned());
            self.turn_down(place.channel, source, line);
            return Ok(());
        }
        // Hours of questions arrive at once then, which is not the asker's doing.
        if was_missed && self.turns.has_room_for(asker.id).is_err() && self.come_back_to(message) {
            return Ok(());
        }
        let line = match self.ask(message, place, asker, addressed).await {
            Ok(None) | Err(NotAsked::Seen) => return Ok(()),
            Ok(Some(line)) => line,
            Err(refusal) => refusal.to_string(),
        };
        let line = match self
            .told
            .count(id(message.author.id), None, Duration::from_secs(60))
        {
            ..MOST_LINES => Some(line),
            MOST_LINES => Some(format!("{line}\n{}", wording::NO_MORE_LINES)),
            _ => None,
        };
        self.turn_down(place.channel, source, line);
        Ok(())
    }

    /// Starts a turn, or returns what to say in its place.
    async fn ask(
        self: &Arc<Self>,
        message: &Message,
        mut place: Place,
        asker: Person,
        addressed: Addressed,
    ) -> Result<Option<String>, NotAsked> {
        self.turns.has_room_for(asker.id)?;
        let (config, question) = (self.link.settings.get(), self.question(message).await);
        if question.text.is_empty() && question.enclosures.is_empty() {
            let is_hidden = message.content.is_empty()
                && message.guild_id.is_some()
                && !self.link.application().reads_content;
            let line = if is_hidden {
                wording::CANNOT_READ.into()
            } else {
                self.hello(&asker, &place)
            };
            let mut greeted = self.told.greeted.lock();
            greeted.truncate(63);
            greeted.push_front(id(message.id));
            return Ok((addressed == Addressed::InPerson).then_some(line));
        }
        let mut origin = Origin::Message;
        if config.discord.threads
            && place.guild.is_some()
            && place.parent.is_none()
            && self.open_thread(message, &question.text).await
        {
            // A thread takes the id of the message that it starts from.
            (place, origin) = (
                Place {
                    channel: id(message.id),
                    parent: Some(place.channel),
                    ..place
                },
                Origin::ThreadStart,
            );
        }
        let asked_at =
            jiff::Timestamp::from_second(message.timestamp.unix_timestamp()).unwrap_or_default();
        let turn = Turn::new(
            id(message.id),
            origin,
            place,
            asker,
            &asked_at.to_zoned_datetime(config.zone()),
            question,
        );
        self.deliver(self.turns.ask(turn).await?);
        Ok(None)
    }

    async fn open_thread(&self, message: &Message, question: &str) -> bool {
        let name = text::line(&crate::config::secrets::redact(question), 80);
        let body = json!({"name": if name.is_empty() { "Question" } else { &name }});
        let route = Route::ChannelMessageThreads {
            channel_id: message.channel_id,
            message_id: message.id,
        };
        match self
            .link
            .rest
            .insist::<IgnoredAny>(Call::new(LightMethod::Post, route).body(&body))
            .await
        {
            Err(error) if error.trouble != Trouble::ThreadExists => {
                tracing::warn!(
                    "no thread could be opened, so the answer goes in the channel: {error}"
                );
                false
            }
            _ => true,
        }
    }

    /// Notes that `source` gets no turn, after replying with `line`, if any.
    fn turn_down(self: &Arc<Self>, channel: Id, source: Id, line: Option<String>) {
        let bot = self.clone();
        self.spawn(async move {
            if let Some(line) = line {
                let body = Page::text(line).as_new(&format!("{:x}-", source.0), Some(source));
                let _turn = bot.link.rest.pace.take(channel, Bucket::Post).await;
                let post = Call::new(
                    LightMethod::Post,
                    Route::ChannelMessages {
                        channel_id: snowflake(channel),
                    },
                );
                if let Err(error) = bot.link.rest.insist::<IgnoredAny>(post.body(&body)).await {
                    tracing::warn!(channel = channel.0, "a line could not be posted: {error}");
                }
            }
            if let Err(error) = bot.store().dismiss(source).await {
                tracing::error!("{error}");
            }
        });
    }

    pub(super) async fn on_edit(self: &Arc<Self>, event: MessageUpdateEvent) -> Result<()> {
        if event.edited_timestamp.is_none()
            || event.content.is_none()
            || event.author.as_ref().is_none_or(|author| author.bot)
        {
            return Ok(());
        }
        let mut message = Message::default();
        event.apply_to_message(&mut message);
        let _in_order = self.intake.lock(id(message.channel_id)).await;
        let Some(turn) = self.store().turn_asked_by(id(message.id)).await? else {
            // People forget the mention or the question, and put it in afterwards.
            let greeted = self
                .told
                .greeted
                .lock()
                .iter()
                .position(|bare| *bare == id(message.id));
            if greeted
                .and_then(|at| self.told.greeted.lock().remove(at))
                .is_some()
            {
                self.store().undismiss(id(message.id)).await?;
            }
            let is_fresh =
                jiff::Timestamp::now().as_second() - message.timestamp.unix_timestamp() < 600;
            return if is_fresh && self.addressing(&message).await?.1 == Addressed::InPerson {
                self.take_in(&message, false).await
            } else {
                Ok(())
            };
        };
        let Some(turn) = self
            .turns
            .turn(turn)
            .await?
            .filter(|turn| turn.question.digest != question::digest(&message))
        else {
            return Ok(());
        };
        let question = self.question(&message).await;
        if question.text.is_empty() && question.enclosures.is_empty() {
            return Ok(self.turns.erase(Erase::Turn(turn.id)).await.map(drop)?);
        }
        let asker = self
            .author(&message)
            .await?
            .filter(|asker| self.link.may_ask(asker, &turn.place).is_ok());
        self.turns
            .edit(turn.id, question, asker)
            .await?
            .into_iter()
            .for_each(|running| self.deliver(running));
        Ok(())
    }

    pub(super) async fn on_deletion(&self, channel: Id, messages: &[MessageId]) -> Result<()> {
        let _in_order = self.intake.lock(channel).await;
        for message in messages.iter().copied().map(id) {
            if let Some(turn) = self
                .store()
                .turn_asked_by(message)
                .await?
                .or(self.store().turn_shown_by(message).await?)
            {
                self.turns.erase(Erase::Turn(turn)).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serenity::all::User;

    use super::*;

    #[test]
    fn only_people_who_address_the_bot_count() {
        fn bot() -> User {
            let mut bot = User::default();
            bot.id = 7.into();
            bot
        }
        fn own_post() -> Option<Box<Message>> {
            let mut post = Message::default();
            post.author = bot();
            Some(post.into())
        }
        type Shape = fn(&mut Message);
        let cases: [(Shape, bool, Addressed); 10] = [
            (|_| {}, false, Addressed::Not),
            (|_| {}, true, Addressed::ByPlace),
            (
                |message| message.guild_id = None,
                false,
                Addressed::InPerson,
            ),
            (
                |message| message.mentions = vec![bot()],
                false,
                Addressed::InPerson,
            ),
            (
                |message| message.mention_roles = vec![8.into()],
                false,
                Addressed::InPerson,
            ),
            (
                |message| {
                    (message.mention_roles, message.mention_everyone) = (vec![9.into()], true)
                },
                false,
                Addressed::Not,
            ),
            (
                |message| {
                    (message.kind, message.referenced_message) =
                        (MessageType::InlineReply, own_post())
                },
                false,
                Addressed::InPerson,
            ),
            (
                |message| {
                    (message.kind, message.referenced_message) = (MessageType::PinsAdd, own_post())
                },
                true,
                Addressed::Not,
            ),
            (
                |message| (message.author.bot, message.mentions) = (true, vec![bot()]),
                true,
                Addressed::Not,
            ),
            (
                |message| (message.webhook_id, message.mentions) = (Some(3.into()), vec![bot()]),
                true,
                Addressed::Not,
            ),
        ];
        for (row, (shape, listens, expected)) in cases.into_iter().enumerate() {
            let mut message = Message::default();
            message.guild_id = Some(2.into());
            shape(&mut message);
            assert_eq!(
                addressed(&message, Id(7), Some(Id(8)), listens),
                expected,
                "row {row}"
            );
        }
    }
}
