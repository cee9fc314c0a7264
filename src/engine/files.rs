//! Fetches and reads the files that come with a question.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::io::AsyncReadExt;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::io::StreamReader;

use crate::documents;
use crate::domain::{Download, EnclosureKind, Material, Turn, Unreadable, UserId};
use crate::keyed_lock::KeyedLock;

/// Each is held whole in memory.
const FILES_AT_ONCE: usize = 3;
/// Fewer than that, so that one person's slow files hold up nobody else's.
const FILES_AT_ONCE_PER_PERSON: usize = 2;
const DOWNLOAD_LIMIT: Duration = Duration::from_secs(120);

pub struct FileReader {
    /// Made on first use, since its root certificates take memory.
    client: OnceCell<reqwest::Client>,
    files: Semaphore,
    /// One turn of each person is read at a time.
    people: KeyedLock<UserId>,
}

impl Default for FileReader {
    fn default() -> Self {
        Self {
            client: OnceCell::new(),
            files: Semaphore::new(FILES_AT_ONCE),
            people: KeyedLock::default(),
        }
    }
}

impl FileReader {
    /// Reads the turn's unread files. Each result goes to `on_read` with its enclosure's index.
    pub async fn read_all(
        &self,
        turn: &Turn,
        limit_mib: usize,
        on_read: impl Fn(usize, Result<Material, Unreadable>),
    ) {
        let _only_turn = self.people.lock(turn.asker.id).await;
        let unread: Vec<_> = turn
            .question
            .unread_files()
            .map(|(index, download)| {
                let on_read = &on_read;
                async move {
                    let name = match &turn.question.enclosures[index].kind {
                        EnclosureKind::File(name) => name,
                        _ => "file",
                    };
                    on_read(index, self.read(name, download, limit_mib).await);
                }
            })
            .collect();
        futures::stream::iter(unread)
            .buffer_unordered(FILES_AT_ONCE_PER_PERSON)
            .collect()
            .await
    }

    async fn read(
        &self,
        name: &str,
        download: &Download,
        limit_mib: usize,
    ) -> Result<Material, Unreadable> {
        let limit = (limit_mib as u64) << 20;
        if download.size > limit {
            return Err(Unreadable::TooLarge { limit_mib });
        }
        let _permit = self.files.acquire().await;
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        match (|| self.fetch(download, limit + 1)).retry(delays).await {
            Ok(data) if data.len() as u64 > limit => Err(Unreadable::TooLarge { limit_mib }),
            Ok(data) => documents::read(name, data).await,
            Err(_) => Err(Unreadable::DownloadFailed),
        }
    }

    /// At most `most` bytes, whatever size was stated.
    async fn fetch(&self, download: &Download, most: u64) -> anyhow::Result<Bytes> {
        let build = async || {
            reqwest::Client::builder()
                .connect_timeout(Duration::from_secs(10))
                .timeout(DOWNLOAD_LIMIT)
                .build()
        };
        let client = self.client.get_or_try_init(build).await?;
        let response = client.get(&download.url).send().await?.error_for_status()?;
        let body = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        let mut data = Vec::with_capacity(download.size as usize);
        body.take(most).read_to_end(&mut data).await?;
        Ok(data.into())
    }
}
