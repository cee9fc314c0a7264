//! What a fake Discord holds. `rest` and `gateway` are its two sides.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use bytes::Bytes;
use serde_json::{Value, json};

use super::gateway::Session;

pub const TOKEN: &str = "MTAw.not-a-real-token.0123456789abcdefghijk";
pub const BOT: u64 = 100;
pub const OWNER: u64 = 101;
pub const ANN: u64 = 102;
pub const BOB: u64 = 103;
pub const STRANGER: u64 = 104;
/// Belongs to `OWNER`.
pub const GUILD: u64 = 200;
pub const GENERAL: u64 = 201;
pub const OTHER: u64 = 202;
/// Belongs to `STRANGER`.
pub const FOREIGN_GUILD: u64 = 1 << 22;
pub const ELSEWHERE: u64 = 301;
pub const BOT_ROLE: u64 = 400;
pub const MODERATORS: u64 = 401;
/// All that the invite asks for.
const PERMISSIONS: &str = "309237763072";

/// Fails requests whose method and path contain `matching`.
pub struct Fault {
    pub matching: &'static str,
    pub status: u16,
    pub code: u64,
    pub times: usize,
    /// Whether the request takes effect all the same.
    pub carried_out: bool,
}

#[derive(Default)]
pub struct Interaction {
    pub payload: Value,
    pub callback: Option<Value>,
    pub messages: Vec<u64>,
}

#[derive(Default)]
pub struct Discord {
    pub channels: BTreeMap<u64, Value>,
    pub messages: BTreeMap<u64, Value>,
    pub files: HashMap<String, Bytes>,
    pub interactions: HashMap<String, Interaction>,
    pub nonces: HashMap<String, Value>,
    pub roles: HashMap<u64, Vec<u64>>,
    pub commands: Value,
    pub team: Value,
    pub reads_content: bool,
    pub shards: u64,
    pub faults: Vec<Fault>,
    pub requests: Vec<String>,
    /// Each text that the bot has posted or edited in.
    pub shown: Vec<(Instant, String)>,
    /// What the real Discord would have refused, or done harm with.
    pub violations: Vec<String>,
    pub gateway_url: String,
    /// So many connections to the gateway are accepted, and then get no answer.
    pub stalled_handshakes: usize,
    pub heartbeat_ms: u64,
    /// So many heartbeats get no acknowledgement.
    pub ignored_heartbeats: usize,
    pub logins: u64,
    pub logins_left: u64,
    pub resumes: u64,
    /// Hangs up on each resume, without saying that the session has ended.
    pub refuses_resumes: bool,
    /// While this is set, downloads of files whose content starts with "slow" do not finish.
    pub holds_slow_files: bool,
    pub sessions: BTreeMap<u64, Session>,
    last_id: u64,
}

pub fn user(id: u64) -> Value {
    let name = ["llama", "owner", "ann", "bob", "stranger"]
        .get((id - BOT) as usize)
        .map_or(format!("user{id}"), |name| (*name).into());
    json!({"id": id.to_string(), "username": name, "discriminator": "0", "avatar": null, "bot": id == BOT, "mfa_enabled": false})
}

pub fn number(id: &Value) -> u64 {
    id.as_str()
        .and_then(|id| id.parse().ok())
        .unwrap_or_default()
}

pub fn now() -> String {
    jiff::Timestamp::now().to_string()
}

pub fn merge(into: &mut Value, more: &Value) {
    more.as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, value)| into[key] = value.clone());
}

impl Discord {
    pub fn new() -> Self {
        let mut discord = Self {
            reads_content: true,
            shards: 1,
            heartbeat_ms: 600_000,
            logins_left: 999,
            ..Self::default()
        };
        for (id, guild) in [(GENERAL, GUILD), (OTHER, GUILD), (ELSEWHERE, FOREIGN_GUILD)] {
            discord.add_channel(id, guild, &json!({}));
        }
        discord
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id = (self.last_id + 1)
            .max((jiff::Timestamp::now().as_millisecond() as u64 - 1_420_070_400_000) << 22 | 1);
        self.last_id
    }

    pub fn add_channel(&mut self, id: u64, guild: u64, more: &Value) -> Value {
        let mut channel = json!({"id": id.to_string(), "type": 0, "name": format!("room-{id}"), "guild_id": guild.to_string(), "position": 0});
        merge(&mut channel, more);
        self.dispatch(
            if channel["type"] == 11 {
                "THREAD_CREATE"
            } else {
                "CHANNEL_CREATE"
            },
            &channel,
        );
        self.channels.insert(id, channel.clone());
        channel
    }

    pub fn add_thread(&mut self, id: u64, parent: u64, owner: u64) -> Value {
        let metadata = json!({"archived": false, "auto_archive_duration": 1440, "locked": false});
        self.add_channel(id, GUILD, &json!({"type": 11, "parent_id": parent.to_string(), "owner_id": owner.to_string(), "thread_metadata": metadata}))
    }

    /// Returns the channel.
    pub fn add_dm(&mut self, with: u64) -> u64 {
        self.channels.insert(
            with + 1000,
            json!({"id": (with + 1000).to_string(), "type": 1}),
        );
        with + 1000
    }

    pub fn add_file(&mut self, name: &str, data: impl Into<Bytes>) -> Value {
        let id = self.next_id();
        let data = data.into();
        let url = format!("https://cdn.discordapp.com/attachments/{id}/file");
        let file = json!({"id": id.to_string(), "filename": name, "size": data.len(), "url": url, "proxy_url": url});
        self.files.insert(format!("/attachments/{id}/file"), data);
        file
    }

    pub fn member(&self, id: u64) -> Value {
        let roles: Vec<_> = self
            .roles
            .get(&id)
            .into_iter()
            .flatten()
            .map(u64::to_string)
            .collect();
        json!({"user": user(id), "roles": roles, "joined_at": now(), "deaf": false, "mute": false, "flags": 0})
    }

    /// What the gateway adds to an event in a server.
    pub fn whereabouts(&self, channel: u64, person: u64) -> Value {
        let guild = self
            .channels
            .get(&channel)
            .and_then(|channel| channel.get("guild_id"));
        guild.map_or(
            json!({}),
            |guild| json!({"guild_id": guild, "member": self.member(person)}),
        )
    }

    pub fn guild(&self, id: u64) -> Value {
        let role = |id: u64, name: &str, tags: Value| {
            json!({"id": id.to_string(), "name": name, "color": 0, "colors": {"primary_color": 0}, "hoist": false, "position": 0,
                   "permissions": PERMISSIONS, "managed": false, "mentionable": true, "tags": tags})
        };
        let roles = [
            role(id, "@everyone", json!({})),
            role(BOT_ROLE, "llama", json!({"bot_id": BOT.to_string()})),
            role(MODERATORS, "mods", json!({})),
        ];
        let (threads, channels): (Vec<_>, Vec<_>) = self
            .channels
            .values()
            .filter(|channel| number(&channel["guild_id"]) == id)
            .partition(|channel| channel["type"] == 11);
        let mut guild = json!({
            "id": id.to_string(), "name": format!("guild-{id}"), "owner_id": (if id == GUILD { OWNER } else { STRANGER }).to_string(), "roles": roles,
            "preferred_locale": "en-US", "joined_at": now(), "large": false, "premium_progress_bar_enabled": false, "member_count": 5,
            "members": [self.member(BOT)], "channels": channels, "threads": threads,
        });
        for list in [
            "emojis",
            "features",
            "stickers",
            "voice_states",
            "presences",
            "stage_instances",
            "guild_scheduled_events",
        ] {
            guild[list] = json!([]);
        }
        for level in [
            "verification_level",
            "default_message_notifications",
            "explicit_content_filter",
            "mfa_level",
            "system_channel_flags",
            "premium_tier",
            "nsfw_level",
        ] {
            guild[level] = 0.into();
        }
        guild
    }

    pub fn new_message(&mut self, channel: u64, author: u64) -> Value {
        json!({
            "id": self.next_id().to_string(), "channel_id": channel.to_string(), "author": user(author), "content": "", "type": 0,
            "timestamp": now(), "tts": false, "pinned": false, "flags": 0, "mention_everyone": false, "mentions": [],
            "mention_roles": [], "attachments": [], "embeds": [], "components": [],
        })
    }

    pub fn publish(&mut self, event: &str, message: &Value) -> u64 {
        let id = number(&message["id"]);
        let channel = number(&message["channel_id"]);
        self.messages.insert(id, message.clone());
        if !is_private(message) {
            let mut heard = message.clone();
            merge(
                &mut heard,
                &self.whereabouts(channel, number(&message["author"]["id"])),
            );
            if let Some(channel) = self
                .channels
                .get_mut(&channel)
                .filter(|_| event == "MESSAGE_CREATE")
            {
                channel["last_message_id"] = message["id"].clone();
            }
            self.dispatch(event, &heard);
        }
        id
    }

    pub fn delete(&mut self, id: u64) {
        let channel = self.messages.remove(&id).unwrap()["channel_id"].clone();
        self.dispatch(
            "MESSAGE_DELETE",
            &json!({"id": id.to_string(), "channel_id": channel}),
        );
    }

    /// The bot's public messages.
    pub fn posts(&self, channel: u64) -> impl DoubleEndedIterator<Item = &Value> {
        let is_ours = move |message: &&Value| {
            number(&message["channel_id"]) == channel && message["author"]["bot"] == true
        };
        self.messages
            .values()
            .filter(is_ours)
            .filter(|message| !is_private(message))
    }

    pub fn reply_to(&self, question: u64) -> Option<&Value> {
        self.messages
            .range(question..)
            .map(|(_, message)| message)
            .find(|message| number(&message["message_reference"]["message_id"]) == question)
    }

    pub fn file_text(&self, attachment: &Value) -> String {
        String::from_utf8_lossy(
            &self.files[&format!("/attachments/{}/file", number(&attachment["id"]))],
        )
        .into()
    }

    pub fn fail(&mut self, matching: &'static str, status: u16, code: u64, times: usize) {
        self.faults.push(Fault {
            matching,
            status,
            code,
            times,
            carried_out: false,
        });
    }
}

pub fn is_private(message: &Value) -> bool {
    message["flags"].as_u64().unwrap_or_default() & 64 != 0
}
