//! One shard: logs in or resumes, sends heartbeats, and connects again when it must.

use std::convert::Infallible;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::OptionFuture;
use serde_json::{Value, json};
use serenity::all::GatewayIntents;
use serenity::constants::Opcode;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::ConnectionState;
use super::event::{self, Event, Ready};
use super::login_gate::LoginGate;
use super::socket::{ANSWER_LIMIT, Disconnect, Exit, Payload, Socket};

/// How long Discord gets to begin or resume a session.
const SESSION_LIMIT: Duration = Duration::from_secs(60);
/// After this many, the session is given up for a new one.
const MOST_FAILED_RESUMES: u32 = 3;
/// A connection that has lasted this long starts the back-off afresh.
const STABLE: Duration = Duration::from_secs(10);
const RESUME_DELAY: Duration = Duration::from_millis(250);

pub struct Shard<'a> {
    pub id: u32,
    pub count: u32,
    pub url: &'a str,
    pub token: &'a str,
    pub reads_content: bool,
    pub logins: &'a LoginGate<'a>,
    pub state: &'a ConnectionState,
    pub on_event: &'a dyn Fn(Event),
    pub closing: &'a CancellationToken,
}

/// What it takes to resume, and to be sent the events that were missed.
struct Session {
    id: String,
    sequence: u64,
    resume_url: Option<String>,
    /// Whether `resume_url` has been tried, with no event since. The usual address resumes too.
    has_tried_resume_url: bool,
    /// Those that were sent, with no event since.
    failed_resumes: u32,
}

impl Session {
    /// None for the usual address.
    fn next_url(&mut self) -> Option<String> {
        let has_failed = std::mem::replace(&mut self.has_tried_resume_url, true);
        self.resume_url.clone().filter(|_| !has_failed)
    }
}

impl Shard<'_> {
    pub async fn run(self) -> Exit {
        let mut socket = None;
        let exit = self
            .closing
            .run_until_cancelled(self.stay_connected(&mut socket))
            .await;
        self.state.set_connected(self.id, false);
        if let Some(socket) = socket {
            socket.close().await;
        }
        exit.unwrap_or(Exit::Closed)
    }

    async fn stay_connected(&self, socket: &mut Option<Socket>) -> Exit {
        let back_off = ExponentialBuilder::new()
            .with_min_delay(RESUME_DELAY)
            .with_max_delay(Duration::from_secs(30))
            .without_max_times();
        let mut delays = back_off.build();
        let mut session: Option<Session> = None;
        loop {
            let began = Instant::now();
            let mut got_ready = false;
            let Err(disconnect) = self.connect(socket, &mut session, &mut got_ready).await;
            self.state.set_connected(self.id, false);
            // Dropped without a close frame, which would end the session.
            *socket = None;
            let why = match disconnect {
                Disconnect::Exit(exit) => return exit,
                Disconnect::Resume(why) => why,
                Disconnect::LogInAgain(why) => {
                    session = None;
                    why
                }
            };
            session.take_if(|session| session.failed_resumes >= MOST_FAILED_RESUMES);
            // Discord asks for a reconnection every few hours, so one that worked is no news.
            if got_ready && began.elapsed() > STABLE {
                tracing::debug!(shard = self.id, "reconnecting to Discord: {why}");
                delays = back_off.build();
            } else {
                tracing::warn!(
                    shard = self.id,
                    "Discord's gateway: {why}; will keep trying"
                );
            }
            sleep(delays.next().unwrap_or_default()).await;
        }
    }

    /// One connection, from its handshake to its end. `got_ready` is set once it carries a
    /// session.
    async fn connect(
        &self,
        socket: &mut Option<Socket>,
        session: &mut Option<Session>,
        got_ready: &mut bool,
    ) -> Result<Infallible, Disconnect> {
        let permit = match session {
            None => Some(self.logins.permit().await?),
            Some(_) => None,
        };
        let resume_url = session.as_mut().and_then(Session::next_url);
        let socket = socket.insert(Socket::open(resume_url.as_deref().unwrap_or(self.url)).await?);
        let mut heartbeat = Heartbeat::new(socket.hello().await?);
        match session {
            Some(session) => {
                session.failed_resumes += 1;
                socket.send(Opcode::Resume, self.resume(session)).await?
            }
            None => socket.send(Opcode::Identify, self.identify()).await?,
        }

        drop(permit);

        let session_due = Instant::now() + SESSION_LIMIT;
        loop {
            let frame = tokio::select! {
                biased;
                () = sleep_until(heartbeat.next), if !heartbeat.is_overdue() => {
                    heartbeat.send(socket, session).await?;
                    continue;
                }
                frame = socket.receive() => frame?,
                Some(()) = OptionFuture::from(heartbeat.answer_due.map(sleep_until)) => {
                    return Err(Disconnect::Resume("a heartbeat got no answer".into()));
                }
                () = sleep_until(session_due), if !*got_ready => {
                    return Err(Disconnect::Resume("no session began in time".into()));
                }
            };
            match frame.op {
                Opcode::Dispatch => {
                    heartbeat.extend();
                    *got_ready |= self.dispatch(&frame, session)?;
                }
                Opcode::Heartbeat => heartbeat.send(socket, session).await?,
                Opcode::HeartbeatAck => heartbeat.answer_due = None,
                Opcode::Reconnect => return Err(Disconnect::Resume("Discord asked for it".into())),
                Opcode::InvalidSession if frame.data() == "true" => {
                    return Err(Disconnect::Resume("the session was interrupted".into()));
                }
                Opcode::InvalidSession => {
                    return Err(Disconnect::LogInAgain("the session has ended".into()));
                }
                _ => {}
            }
        }
    }

    /// Passes an event on. True if it says that a session has begun or been resumed.
    fn dispatch(&self, frame: &Payload, session: &mut Option<Session>) -> Result<bool, Disconnect> {
        let name = frame.event.as_deref().unwrap_or_default();
        if name == "READY" {
            let ready: Ready = serde_json::from_str(frame.data())
                .map_err(|_| Disconnect::LogInAgain("its READY could not be read".into()))?;
            *session = Some(Session {
                id: ready.session_id,
                sequence: 0,
                resume_url: ready.resume_gateway_url,
                has_tried_resume_url: false,
                failed_resumes: 0,
            });
            let guilds = ready.guilds.into_iter().map(|guild| guild.id).collect();
            (self.on_event)(Event::Ready {
                guilds,
                carries_dms: self.id == 0,
            });
        }
        if let (Some(session), Some(sequence)) = (session, frame.sequence) {
            session.sequence = sequence;
            session.has_tried_resume_url = false;
            session.failed_resumes = 0;
        }
        match event::parse(name, frame.data()) {
            Ok(Some(event)) => (self.on_event)(event),
            Ok(None) => {}
            // The error itself may quote what somebody wrote.
            Err(_) => tracing::warn!("a {name} event from Discord could not be read"),
        }
        let has_begun = matches!(name, "READY" | "RESUMED");
        if has_begun {
            self.state.set_connected(self.id, true);
        }
        Ok(has_begun)
    }

    fn identify(&self) -> Value {
        let mut intents = GatewayIntents::GUILDS
            | GatewayIntents::GUILD_MESSAGES
            | GatewayIntents::DIRECT_MESSAGES
            | GatewayIntents::GUILD_MESSAGE_TYPING
            | GatewayIntents::DIRECT_MESSAGE_TYPING;
        intents.set(GatewayIntents::MESSAGE_CONTENT, self.reads_content);
        let name = env!("CARGO_PKG_NAME");
        json!({
            "token": self.token,
            "intents": intents.bits(),
            "shard": [self.id, self.count],
            "properties": {"os": std::env::consts::OS, "browser": name, "device": name},
        })
    }

    fn resume(&self, session: &Session) -> Value {
        json!({"token": self.token, "session_id": session.id, "seq": session.sequence})
    }
}

struct Heartbeat {
    interval: Duration,
    next: Instant,
    /// Set while an acknowledgement is awaited.
    answer_due: Option<Instant>,
}

impl Heartbeat {
    fn new(interval: Duration) -> Self {
        // Discord asks that the first come at a random moment, so that bots do not beat in step.
        let next = Instant::now() + interval.mul_f64(fastrand::f64());
        Self {
            interval,
            next,
            answer_due: None,
        }
    }

    fn is_overdue(&self) -> bool {
        self.answer_due.is_some_and(|due| due <= Instant::now())
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.interval.min(ANSWER_LIMIT)
    }

    /// On a slow link, the acknowledgement may be behind many events.
    fn extend(&mut self) {
        self.answer_due = self.answer_due.map(|_| self.deadline());
    }

    async fn send(
        &mut self,
        socket: &mut Socket,
        session: &Option<Session>,
    ) -> Result<(), Disconnect> {
        self.next = Instant::now() + self.interval;
        self.answer_due = self.answer_due.or(Some(self.deadline()));
        let sequence = session.as_ref().map(|session| session.sequence);
        socket.send(Opcode::Heartbeat, sequence.into()).await
    }
}
