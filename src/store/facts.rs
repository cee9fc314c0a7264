//! What admins chose in Discord, and what the daemon notes for its next start.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use super::{Result, Store};
use crate::domain::{Grant, GuildId, ScopeId};

#[derive(Clone, Copy, Debug)]
pub enum Fact {
    /// When the database was made, in Unix milliseconds.
    Created,
    /// The choice made with `/model`, and the configured name that it replaced.
    Model,
    /// Discord servers opened or closed with `/access`.
    Opened,
    /// The message up to which everything in a Discord server (or, for none, in DMs) has been seen.
    SeenUntil(Option<GuildId>),
}

impl Fact {
    fn name(self) -> String {
        match self {
            Self::Created => "created".into(),
            Self::Model => "model".into(),
            Self::Opened => "opened".into(),
            Self::SeenUntil(guild) => format!("seen/{}", guild.unwrap_or_default()),
        }
    }
}

impl Store {
    pub async fn fact<T: DeserializeOwned>(&self, fact: Fact) -> Result<Option<T>> {
        read_fact(&mut *self.db().await?, fact).await
    }

    pub async fn set_fact(&self, fact: Fact, value: &(impl Serialize + Sync)) -> Result<()> {
        write_fact(&mut *self.db().await?, fact, value).await
    }

    /// The guilds that admins have opened (true) or closed (false).
    pub async fn opened_guilds(&self) -> Result<BTreeMap<GuildId, bool>> {
        let pairs: Option<Vec<_>> = self.fact(Fact::Opened).await?;
        Ok(pairs.into_iter().flatten().collect())
    }

    pub async fn set_guild_open(&self, guild: GuildId, open: bool) -> Result<()> {
        // The connection is held from the read to the write, so that no other change is lost.
        let mut db = self.db().await?;
        let mut pairs: Vec<(GuildId, bool)> =
            read_fact(&mut db, Fact::Opened).await?.unwrap_or_default();
        pairs.retain(|(other, _)| *other != guild);
        pairs.push((guild, open));
        write_fact(&mut db, Fact::Opened, &pairs).await
    }

    pub async fn grants(&self, scope: ScopeId) -> Result<Vec<Grant>> {
        let select = query_as("SELECT tool, definition FROM grants WHERE scope = ? ORDER BY tool")
            .bind(scope.0);
        let rows: Vec<(String, i64)> = select.fetch_all(&mut *self.db().await?).await?;
        Ok(rows
            .into_iter()
            .map(|(tool, digest)| Grant {
                tool,
                digest: digest.cast_unsigned(),
            })
            .collect())
    }

    pub async fn grant(&self, scope: ScopeId, grant: &Grant) -> Result<()> {
        let insert = query("INSERT OR REPLACE INTO grants VALUES (?, ?, ?)")
            .bind(scope.0)
            .bind(&grant.tool);
        insert
            .bind(grant.digest.cast_signed())
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }

    pub async fn revoke(&self, scope: ScopeId, tool: &str) -> Result<()> {
        query("DELETE FROM grants WHERE scope = ? AND tool = ?")
            .bind(scope.0)
            .bind(tool)
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }
}

async fn read_fact<T: DeserializeOwned>(
    db: &mut SqliteConnection,
    fact: Fact,
) -> Result<Option<T>> {
    let select = query_scalar("SELECT value FROM facts WHERE name = ?").bind(fact.name());
    let value: Option<String> = select.fetch_optional(db).await?;
    Ok(value
        .map(|value| serde_json::from_str(&value))
        .transpose()?)
}

async fn write_fact(
    db: &mut SqliteConnection,
    fact: Fact,
    value: &(impl Serialize + Sync),
) -> Result<()> {
    query("INSERT OR REPLACE INTO facts VALUES (?, ?)")
        .bind(fact.name())
        .bind(serde_json::to_string(value)?)
        .execute(db)
        .await?;
    Ok(())
}
