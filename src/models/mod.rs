//! The models: one scheduler, in front of Ollama hosts or another provider.

mod cloud;
mod error;
mod host;
mod lease;
pub mod ollama;
mod pool;
mod prompt;
mod scheduler;
pub mod schema;
mod tokens;

use std::sync::Arc;

use tokio::sync::watch;

pub use self::error::Error;
pub use self::host::{Findings, Outage, Profile};
pub use self::lease::Lease;
pub use self::pool::{HostStatus, Pool, Wait};
pub use self::prompt::{Fingerprint, Head, Message, Prompt, Reply, Role, ToolSpec, Usage, Wanted};
pub use self::scheduler::{Priority, Ticket};
pub use self::tokens::{Estimator, Size};
use crate::config::{Config, ConfigError};

/// The pool in use, which `/model` and a reload can replace.
pub struct Models(watch::Sender<Arc<Pool>>);

impl Models {
    pub fn start(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self(watch::Sender::new(Pool::start(config)?)))
    }

    pub fn pool(&self) -> Arc<Pool> {
        self.0.borrow().clone()
    }

    /// Replies in progress finish on the old model. Whoever was waiting for it moves to the new one.
    pub fn reconfigure(&self, config: &Config) -> Result<(), ConfigError> {
        if !self.pool().serves(config) {
            self.0.send_replace(Pool::start(config)?).close();
        }
        Ok(())
    }
}

impl Drop for Models {
    fn drop(&mut self) {
        self.pool().close();
    }
}
