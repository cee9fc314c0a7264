//! Conversions between our ids and serenity's.

use crate::domain;

macro_rules! convert {
    ($($name:ident),*) => {$(
        impl From<serenity::all::$name> for domain::$name {
            fn from(id: serenity::all::$name) -> Self {
                Self(id.get().cast_signed())
            }
        }

        impl From<domain::$name> for serenity::all::$name {
            fn from(id: domain::$name) -> Self {
                // serenity panics on zero, which a configuration may hold.
                Self::new(id.0.cast_unsigned().max(1))
            }
        }
    )*};
}

convert!(UserId, RoleId, GuildId, ChannelId, MessageId, AttachmentId);

impl From<serenity::all::MessageId> for domain::SourceId {
    fn from(id: serenity::all::MessageId) -> Self {
        Self(id.get().cast_signed())
    }
}

impl From<serenity::all::InteractionId> for domain::SourceId {
    fn from(id: serenity::all::InteractionId) -> Self {
        Self(id.get().cast_signed())
    }
}
