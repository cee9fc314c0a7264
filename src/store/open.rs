//! Opening, migrating and copying the database, in files that only their owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::{Error, Inner, Result, Store};

static MIGRATIONS: Migrator = sqlx::migrate!();

impl Store {
    /// For the daemon, of which only one may run on a database.
    pub async fn open_alone(path: &Path) -> Result<Self> {
        let lock = private_file(&path.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => Self::connect(file_options(path)?, Some(lock)).await,
            Err(TryLockError::WouldBlock) => Err(Error::InUse),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub async fn open(path: &Path) -> Result<Self> {
        Self::connect(file_options(path)?, None).await
    }

    pub async fn in_memory() -> Result<Self> {
        Self::connect("sqlite::memory:".parse()?, None).await
    }

    async fn connect(options: SqliteConnectOptions, lock: Option<File>) -> Result<Self> {
        let mut db = options
            .busy_timeout(Duration::from_secs(2))
            .disable_statement_logging()
            .connect()
            .await?;
        recognise(&mut db).await?;
        let habits =
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
                      PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 8388608";
        sqlx::raw_sql(habits).execute(&mut db).await?;
        MIGRATIONS.run(&mut db).await.map_err(|error| match error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
            other => Error::Other(other.into()),
        })?;
        Ok(Self(Arc::new(Inner {
            connection: Some(db).into(),
            revision: 0.into(),
            unscrubbed: true.into(),
            _lock: lock,
        })))
    }
}

/// Only reads, so that a file which is not ours to change is left as it was.
async fn recognise(db: &mut SqliteConnection) -> Result<()> {
    let tables: Vec<String> = sqlx::query_scalar("SELECT name FROM sqlite_schema")
        .fetch_all(&mut *db)
        .await?;
    if tables.is_empty() {
        return Ok(());
    }
    if !tables.iter().any(|table| table == "_sqlx_migrations") {
        return Err(Error::Foreign);
    }
    let version: Option<i64> = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(db)
        .await?;
    if version > MIGRATIONS.iter().map(|migration| migration.version).max() {
        Err(Error::Newer)
    } else {
        Ok(())
    }
}

fn file_options(path: &Path) -> Result<SqliteConnectOptions> {
    // SQLite gives its side files the permissions of this one. Closing an open database's file would drop its locks.
    if !path.exists() {
        private_file(path)?;
    }
    Ok(SqliteConnectOptions::new().filename(path))
}

/// Writes a consistent copy of the database to a new file, whether or not the daemon is running.
pub async fn backup(database: &Path, target: &Path) -> Result<()> {
    let mut db = SqliteConnectOptions::new()
        .filename(database)
        .read_only(true)
        .connect()
        .await?;
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(target)?;
    let name = std::path::absolute(target)?;
    let copied = sqlx::query("VACUUM INTO ?")
        .bind(name.to_string_lossy())
        .execute(&mut db)
        .await;
    if let Err(error) = copied {
        fs::remove_file(target)?;
        return Err(error.into());
    }
    file.sync_all()?;
    Ok(db.close().await?)
}

pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn private_file(path: &Path) -> io::Result<File> {
    path.parent().map(private_folder).transpose()?;
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

/// Replaces a file in one step.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}
