//! A Discord assistant on your own hardware. Imports point down this list, never up.

#![forbid(unsafe_code)]

/// One file for each subcommand, and the terminal front end.
pub mod cli;

/// The Discord front end.
pub mod discord;

/// Intake, order, approval waits, recovery and schedules.
pub mod turns;

/// The tool loop and its prompts.
pub mod agent;

/// The scheduler, Ollama and other providers.
pub mod models;

/// MCP servers, built-in tools and their rules.
pub mod tools;

/// SQLite.
pub mod store;

/// Settings and secrets.
pub mod config;

/// Bytes in, text out.
pub mod documents;

/// A turn, as plain data.
pub mod domain;

mod isolated;
mod keyed_lock;
pub mod text;

/// Both HTTP clients look for a TLS provider that is installed for the whole process.
#[expect(
    deprecated,
    reason = "serenity brings ring, and one provider is enough"
)]
pub fn install_tls() {
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
}

/// For property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
