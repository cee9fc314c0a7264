pub mod access;
pub mod config;
pub mod conversation;
mod keyed_lock;
pub mod store;
pub mod text;
