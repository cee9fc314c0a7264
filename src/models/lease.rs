//! A turn on a host, through which every request to a model is made.

use std::sync::Arc;
use std::time::Duration;

use super::host::{Backend, Host, Outage};
use super::scheduler::Seat;
use super::{Error, Fingerprint, Message, Pool, Prompt, Reply, Wanted};

/// Loading takes seconds; finding the model loaded takes a fraction of one.
const RELOADED: Duration = Duration::from_secs(1);

pub struct Lease {
    pool: Arc<Pool>,
    seat: Seat,
}

impl Lease {
    pub(super) fn new(pool: Arc<Pool>, seat: Seat) -> Self {
        Self { pool, seat }
    }

    fn host(&self) -> &Host {
        &self.pool.hosts[self.seat.host]
    }

    pub fn is_from(&self, pool: &Arc<Pool>) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }

    /// The nominal tokens of `prompt` that this host would have to read.
    pub fn reread(&self, prompt: &Fingerprint) -> usize {
        self.pool.scheduler.lock().reread(prompt, self.seat.host)
    }

    /// False until this process has sent the host something: it may hold anything.
    pub fn knows_cache(&self) -> bool {
        self.pool.scheduler.lock().knows_cache(self.seat.host)
    }

    /// Prompt tokens a second.
    pub fn reading_speed(&self) -> f64 {
        *self.host().reading_speed.lock()
    }

    /// Resolves when a person is kept waiting.
    pub async fn wanted(&self) {
        loop {
            let arrived = self.pool.arrived.notified();
            if self.pool.people_waiting() > 0 {
                return;
            }
            arrived.await;
        }
    }

    /// Asks the model. `on_text` is given the whole reply so far each time that it grows.
    pub async fn chat(
        &self,
        prompt: &Prompt,
        wanted: Wanted,
        silence: Duration,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Error> {
        let profile = self.pool.known_profile().ok_or(Error::Replaced)?;
        let mut print = prompt.fingerprint();
        let (tokens, unread) = (print.tokens(), self.reread(&print));
        // A prompt ends up cached even if the request is dropped.
        self.pool
            .scheduler
            .lock()
            .remember(self.seat, print.clone());
        let request = profile.request(&self.pool.settings, wanted, silence);
        let result = match &self.host().backend {
            Backend::Ollama(ollama) => ollama.chat(&request, prompt, on_text).await,
            Backend::Cloud(cloud) => cloud.chat(&request, prompt, on_text).await,
        };
        let mut reply = match result {
            Ok(reply) => reply,
            Err(error) => return Err(self.recover(error, prompt, request.context).await),
        };

        print.push(&Message {
            calls: reply.calls.clone(),
            ..Message::assistant(reply.text.trim())
        });
        self.pool.scheduler.lock().remember(self.seat, print);
        let usage = &mut reply.usage;
        // Some servers leave cached tokens out of their count, which would teach the wrong thing.
        if usage.prompt_tokens > tokens / 3 {
            self.pool
                .estimator
                .lock()
                .learn(prompt.size(), usage.prompt_tokens);
        }
        usage
            .cached_tokens
            .get_or_insert(usage.prompt_tokens * (tokens - unread) / tokens.max(1));
        if unread >= 64 {
            // Quick to fall and slow to rise: a cache hit that we did not expect looks like great speed.
            let mut speed = self.host().reading_speed.lock();
            *speed = (unread as f64 / usage.prompt.as_secs_f64())
                .min(*speed * 3.0)
                .clamp(10.0, 20_000.0);
        }
        if usage.load > RELOADED {
            self.host().recheck.notify_one();
        }
        Ok(reply)
    }

    async fn recover(&self, error: Error, prompt: &Prompt, context: usize) -> Error {
        *self.pool.last_error.lock() = Some(error.clone());
        match (&error, &self.host().backend) {
            (Error::TooLong, _) => self
                .pool
                .estimator
                .lock()
                .learn_overflow(prompt.size(), context),
            (Error::Unreachable(_) | Error::Missing, Backend::Ollama(_)) => self.step_aside(&error),
            (Error::Silent, Backend::Ollama(ollama)) => {
                // Unloading the model is what frees a wedged server.
                if let Some(profile) = self.pool.known_profile() {
                    ollama.unload(&profile.name).await;
                }
                self.step_aside(&error);
            }
            // Its lack of memory or patience may be this host's alone.
            (Error::OutOfMemory(_) | Error::Busy(_) | Error::Passing(_), _)
                if self.others_are_up() =>
            {
                self.step_aside(&error)
            }
            _ => {}
        }
        error
    }

    fn others_are_up(&self) -> bool {
        self.pool
            .hosts
            .iter()
            .filter(|host| host.outage().is_none())
            .count()
            > 1
    }

    fn step_aside(&self, error: &Error) {
        self.pool
            .set_outage(self.seat.host, Some(Outage::Down(error.to_string())));
        self.host().recheck.notify_one();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.scheduler.lock().release(self.seat);
        self.pool.dispatch();
    }
}
