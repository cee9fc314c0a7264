//! `packllama login`

use anyhow::{Context, Result};

use super::input;
use super::terminal::say;
use crate::config::{Config, ConfigError};

pub async fn login(config: &Config, name: &str) -> Result<()> {
    let unknown = || {
        let known: Vec<_> = config.mcp.servers.keys().map(String::as_str).collect();
        ConfigError(format!(
            "the configuration has no server called `{name}`; it has: {}",
            known.join(", ")
        ))
    };
    let authorize = async |page| {
        say(format!(
            "Open this page in a browser, on any machine:\n\n{page}\n\n\
             It ends at a localhost address that does not load. Copy that whole address, and \
             paste it here."
        ))?;
        input::line("Address: ")
            .await?
            .context("nothing was pasted")
    };
    let server = config.mcp.servers.get(name).ok_or_else(unknown)?;
    crate::tools::login(server, config, authorize)
        .await
        .with_context(|| format!("the login to {name} failed"))?;
    Ok(say(format!(
        "Logged in to {name}. A running bot picks this up by itself."
    ))?)
}
