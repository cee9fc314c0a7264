//! The fake Discord's gateway: identify, heartbeats, shards, and resuming with replay.

use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::discord::{BOT, Discord, FOREIGN_GUILD, GUILD, number, user};

pub struct Session {
    pub reads_content: bool,
    sent: Vec<String>,
    socket: mpsc::UnboundedSender<Message>,
}

impl Discord {
    pub fn dispatch(&mut self, event: &str, data: &Value) {
        self.dispatch_to((number(&data["guild_id"]) >> 22) % self.shards, event, data);
    }

    fn dispatch_to(&mut self, shard: u64, event: &str, data: &Value) {
        if let Some(session) = self.sessions.get_mut(&shard) {
            let frame =
                json!({"op": 0, "t": event, "s": session.sent.len() + 1, "d": data}).to_string();
            session.socket.send(frame.clone().into()).ok();
            session.sent.push(frame);
        }
    }

    pub fn drop_gateway(&mut self, resumable: bool) {
        self.close_gateway(if resumable { 4000 } else { 4009 }, resumable);
    }

    pub fn close_gateway(&mut self, code: u16, resumable: bool) {
        for session in self.sessions.values() {
            session
                .socket
                .send(Message::Close(Some(CloseFrame {
                    code: code.into(),
                    reason: "".into(),
                })))
                .ok();
        }
        self.sessions.retain(|_, _| resumable);
    }

    fn receive(&mut self, frame: &Value, socket: &mpsc::UnboundedSender<Message>) {
        let data = &frame["d"];
        let send = |frame: String| drop(socket.send(frame.into()));
        match frame["op"].as_u64() {
            Some(1) if self.ignored_heartbeats > 0 => self.ignored_heartbeats -= 1,
            Some(1) => send(json!({"op": 11}).to_string()),
            Some(2) => {
                self.logins += 1;
                let reads_content = data["intents"].as_u64().unwrap() & 1 << 15 != 0;
                if reads_content && !self.reads_content {
                    self.violations
                        .push("asked for an intent that is off".into());
                }
                let shard = data["shard"][0].as_u64().unwrap();
                let shards = self.shards;
                self.sessions.insert(
                    shard,
                    Session {
                        reads_content,
                        sent: Vec::new(),
                        socket: socket.clone(),
                    },
                );
                let guilds = [GUILD, FOREIGN_GUILD]
                    .into_iter()
                    .filter(|guild| (guild >> 22) % shards == shard);
                let ready = json!({
                    "v": 10, "user": user(BOT), "session_id": shard.to_string(), "resume_gateway_url": self.gateway_url, "shard": data["shard"],
                    "guilds": guilds.clone().map(|id| json!({"id": id.to_string(), "unavailable": true})).collect::<Value>(),
                    "application": {"id": BOT.to_string(), "flags": 0},
                });
                self.dispatch_to(shard, "READY", &ready);
                guilds
                    .for_each(|guild| self.dispatch_to(shard, "GUILD_CREATE", &self.guild(guild)));
            }
            Some(6) if self.refuses_resumes => drop(socket.send(Message::Close(None))),
            Some(6) => match self.sessions.get_mut(&number(&data["session_id"])) {
                Some(session) => {
                    self.resumes += 1;
                    session.socket = socket.clone();
                    session
                        .sent
                        .iter()
                        .skip(data["seq"].as_u64().unwrap() as usize)
                        .cloned()
                        .for_each(send);
                    self.dispatch_to(number(&data["session_id"]), "RESUMED", &json!({}));
                }
                None => send(json!({"op": 9, "d": false}).to_string()),
            },
            _ => {}
        }
    }
}

pub async fn serve(discord: Arc<Mutex<Discord>>, stream: tokio::net::TcpStream) {
    let stalled = discord.lock().stalled_handshakes.checked_sub(1);
    if let Some(left) = stalled {
        discord.lock().stalled_handshakes = left;
        return std::future::pending().await;
    }
    let Ok(mut socket) = tokio_tungstenite::accept_async(stream).await else {
        return;
    };
    let (sender, mut outbox) = mpsc::unbounded_channel();
    sender
        .send(Message::from(
            json!({"op": 10, "d": {"heartbeat_interval": discord.lock().heartbeat_ms}}).to_string(),
        ))
        .unwrap();
    loop {
        tokio::select! {
            Some(frame) = outbox.recv() => if socket.send(frame).await.is_err() { return },
            frame = socket.next() => match frame {
                Some(Ok(Message::Text(frame))) => discord.lock().receive(&serde_json::from_str(&frame).unwrap(), &sender),
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}
