//! MCP servers, over stdio and Streamable HTTP, in both eras of the protocol.

mod client;
mod connect;
mod content;
mod elicitation;
mod listing;
mod oauth;
mod requests;
mod server;

pub use self::listing::{Listing, PromptInfo, ResourceInfo};
pub use self::oauth::login;
pub use self::requests::Requests;
pub use self::server::{Server, ServerStatus};
