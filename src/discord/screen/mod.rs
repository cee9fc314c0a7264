//! What is shown in Discord, as pure functions: no clock and no network.

mod details;
mod markdown;
mod page;
mod split;
mod view;

pub use self::details::details;
pub use self::markdown::{code, fenced, for_discord, name};
pub use self::page::{Button, ButtonAction, LONGEST, Page};
pub use self::split::split;
pub use self::view::{Fallback, Milestone, is_worth_a_message, view};
