//! Whether a message is for the bot.

use serenity::all::{Message, MessageType};

use crate::domain::{RoleId, UserId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addressed {
    Not,
    /// By a mention, a reply or a DM.
    Directly,
    /// By being said where the bot listens to everything.
    ByPlace,
}

/// `own_role` is the bot's, and `listens` says whether it takes every message in that channel.
pub fn addressed(
    message: &Message,
    me: UserId,
    own_role: Option<RoleId>,
    listens: bool,
) -> Addressed {
    let is_said = matches!(
        message.kind,
        MessageType::Regular | MessageType::InlineReply
    );
    if message.author.bot || message.webhook_id.is_some() || !is_said {
        return Addressed::Not;
    }
    let replied_to = message
        .referenced_message
        .as_ref()
        .filter(|_| message.kind == MessageType::InlineReply);
    let is_direct = message.guild_id.is_none()
        || message.mentions_user_id(me)
        || own_role.is_some_and(|role| message.mention_roles.contains(&role.into()))
        || replied_to.is_some_and(|earlier| UserId::from(earlier.author.id) == me);
    if is_direct {
        Addressed::Directly
    } else if listens {
        Addressed::ByPlace
    } else {
        Addressed::Not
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
                Addressed::Directly,
            ),
            (
                |message| message.mentions = vec![bot()],
                false,
                Addressed::Directly,
            ),
            (
                |message| message.mention_roles = vec![8.into()],
                false,
                Addressed::Directly,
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
                Addressed::Directly,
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
                addressed(&message, UserId(7), Some(RoleId(8)), listens),
                expected,
                "row {row}"
            );
        }
    }
}
