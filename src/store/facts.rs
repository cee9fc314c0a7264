//! What admins chose in Discord, and what the daemon notes for its next start.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{query, query_as, query_scalar};

use super::{Result, Store};
use crate::domain::Id;

#[derive(Clone, Copy, Debug)]
pub enum Fact {
    /// When the database was made, in Unix milliseconds.
    Created,
    /// The choice made with `/model`, and the configured name that it replaced.
    Model,
    /// Discord servers opened or closed with `/access`.
    Opened,
    /// The message up to which everything in a Discord server (or, for none, in DMs) has been seen.
    SeenUntil(Option<Id>),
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

/// An `Always allow`, which holds for one definition of one tool.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub tool: String,
    pub definition: u64,
}

impl Store {
    pub async fn fact<T: DeserializeOwned>(&self, fact: Fact) -> Result<Option<T>> {
        let select =
            query_scalar::<_, String>("SELECT value FROM facts WHERE name = ?").bind(fact.name());
        let value = select.fetch_optional(&mut *self.db().await?).await?;
        Ok(value
            .map(|value| serde_json::from_str(&value))
            .transpose()?)
    }

    pub async fn set_fact(&self, fact: Fact, value: &(impl Serialize + Sync)) -> Result<()> {
        let insert = query("INSERT OR REPLACE INTO facts VALUES (?, ?)")
            .bind(fact.name())
            .bind(serde_json::to_string(value)?);
        insert.execute(&mut *self.db().await?).await?;
        Ok(())
    }

    pub async fn opened(&self) -> Result<BTreeMap<Id, bool>> {
        Ok(self
            .fact::<Vec<_>>(Fact::Opened)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    pub async fn set_opened(&self, opened: &BTreeMap<Id, bool>) -> Result<()> {
        self.set_fact(Fact::Opened, &opened.iter().collect::<Vec<_>>())
            .await
    }

    pub async fn grants(&self, scope: Id) -> Result<Vec<Grant>> {
        let select = query_as("SELECT tool, definition FROM grants WHERE scope = ? ORDER BY tool")
            .bind(scope.0);
        let rows: Vec<(String, i64)> = select.fetch_all(&mut *self.db().await?).await?;
        Ok(rows
            .into_iter()
            .map(|(tool, definition)| Grant {
                tool,
                definition: definition.cast_unsigned(),
            })
            .collect())
    }

    pub async fn grant(&self, scope: Id, grant: &Grant) -> Result<()> {
        let insert = query("INSERT OR REPLACE INTO grants VALUES (?, ?, ?)")
            .bind(scope.0)
            .bind(&grant.tool);
        insert
            .bind(grant.definition.cast_signed())
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }

    pub async fn revoke(&self, scope: Id, tool: &str) -> Result<()> {
        query("DELETE FROM grants WHERE scope = ? AND tool = ?")
            .bind(scope.0)
            .bind(tool)
            .execute(&mut *self.db().await?)
            .await?;
        Ok(())
    }
}
