//! The fake Discord's REST side. It holds the bot to Discord's limits, and to its own promises.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::discord::{BOT, Discord, FOREIGN_GUILD, GUILD, OWNER, TOKEN, merge, number, user};
use super::http::{self, Request, Response};

/// A status and Discord's code.
type Refusal = (u16, u64);

pub async fn serve(discord: Arc<Mutex<Discord>>, request: Request) -> Option<Response> {
    let body = read_body(&discord, &request).await;
    while discord.lock().holds_file(request.uri().path()) {
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    let mut discord = discord.lock();
    if let Some(file) = discord.files.get(request.uri().path()) {
        return Some(http::bytes(200, file.clone(), "application/octet-stream"));
    }
    let path = request.uri().path().trim_start_matches("/api/v10/");
    let line = format!("{} {path}", request.method());
    discord.requests.push(line.clone());
    let fault = discord
        .faults
        .iter_mut()
        .find(|fault| fault.times > 0 && fault.matching.split('*').all(|part| line.contains(part)));
    let fault = fault.map(|fault| {
        (
            (fault.status, fault.code),
            fault.carried_out,
            fault.times -= 1,
        )
    });
    let outcome = match fault {
        _ if request
            .headers()
            .get("authorization")
            .is_none_or(|token| *token != format!("Bot {TOKEN}")) =>
        {
            Err((401, 0))
        }
        Some((refusal, false, ())) => Err(refusal),
        _ => {
            let query: Value =
                url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
                    .collect();
            let done = discord.route(
                request.method().as_str(),
                &path.split('/').collect::<Vec<_>>(),
                &query,
                &body,
            );
            fault.map_or(done, |(refusal, ..)| Err(refusal))
        }
    };
    Some(match outcome {
        Ok(body) => http::json(if body.is_null() { 204 } else { 200 }, &body),
        Err((status, code)) => http::json(status, &json!({"code": code, "message": "refused"})),
    })
}

async fn read_body(discord: &Mutex<Discord>, request: &Request) -> Value {
    let kind = request
        .headers()
        .get("content-type")
        .map_or("", |kind| kind.to_str().unwrap());
    let Ok(boundary) = multer::parse_boundary(kind) else {
        return serde_json::from_slice(request.body()).unwrap_or_default();
    };
    let mut parts = multer::Multipart::new(
        futures::stream::iter([Ok::<_, String>(request.body().clone())]),
        boundary,
    );
    let mut body: Value = serde_json::from_slice(
        &parts
            .next_field()
            .await
            .unwrap()
            .unwrap()
            .bytes()
            .await
            .unwrap(),
    )
    .unwrap();
    let mut uploads = Vec::new();
    while let Some(part) = parts.next_field().await.unwrap() {
        assert_eq!(part.name().unwrap(), format!("files[{}]", uploads.len()));
        let name = part.file_name().unwrap().to_owned();
        let data = part.bytes().await.unwrap();
        uploads.push(discord.lock().add_file(&name, data));
    }
    (if body["data"].is_object() {
        &mut body["data"]
    } else {
        &mut body
    })["uploads"] = uploads.into();
    body
}

impl Discord {
    fn holds_file(&self, path: &str) -> bool {
        self.holds_slow_files
            && self
                .files
                .get(path)
                .is_some_and(|file| file.starts_with(b"slow"))
    }

    fn route(
        &mut self,
        method: &str,
        path: &[&str],
        query: &Value,
        body: &Value,
    ) -> Result<Value, Refusal> {
        let id = |at: usize| path[at].parse::<u64>().unwrap();
        if path[0] == "channels" && !self.channels.contains_key(&id(1)) {
            return Err((404, 10003));
        }
        Ok(match (method, path) {
            ("GET", ["gateway", ..]) => {
                let limit = json!({"total": 1000, "remaining": self.logins_left, "reset_after": 80_000_000, "max_concurrency": 1});
                json!({"url": self.gateway_url, "shards": self.shards, "session_start_limit": limit})
            }
            ("GET", ["oauth2", "applications", "@me"]) => {
                json!({"id": BOT.to_string(), "owner": user(OWNER), "team": self.team, "flags": u64::from(self.reads_content) << 19})
            }
            ("GET", ["users", "@me"]) => user(BOT),
            ("GET", ["users", "@me", "guilds"]) => {
                json!([{"id": GUILD.to_string()}, {"id": FOREIGN_GUILD.to_string()}])
            }
            ("GET", ["guilds", _]) => self.guild(id(1)),
            ("GET", ["guilds", _, "channels"]) => self.guild(id(1))["channels"].take(),
            ("GET", ["guilds", _, "members", _]) => self.member(id(3)),
            ("PUT", ["applications", _, "commands"]) => {
                std::mem::replace(&mut self.commands, body.clone())
            }
            ("GET" | "PATCH", ["channels", _]) => self.channels[&id(1)].clone(),
            ("POST", ["channels", _, "typing"]) => Value::Null,
            ("GET", ["channels", _, "messages"]) => self.list(id(1), query),
            ("POST", ["channels", _, "messages"]) => self.post(id(1), body),
            ("GET", ["channels", _, "messages", _]) => {
                self.messages.get(&id(3)).ok_or((404, 10008))?.clone()
            }
            ("PATCH", ["channels", _, "messages", _]) => self.edit(id(3), body)?,
            ("DELETE", ["channels", _, "messages", _]) => (self.delete(id(3)), Value::Null).1,
            ("POST", ["channels", _, "messages", _, "threads"]) => {
                self.add_thread(id(3), id(1), BOT)
            }
            ("POST", ["interactions", _, token, "callback"]) => self.call_back(token, body)?,
            ("POST", ["webhooks", _, token]) => self.respond(token, body),
            ("GET", ["webhooks", _, token, "messages", _]) => {
                self.messages[&self.interactions[*token].messages[0]].clone()
            }
            ("PATCH", ["webhooks", _, token, "messages", "@original"]) => {
                self.edit(self.interactions[*token].messages[0], body)?
            }
            ("PATCH", ["webhooks", _, _, "messages", _]) => self.edit(id(4), body)?,
            _ => {
                return Err((
                    self.violations
                        .push(format!("no route for {method} {path:?}")),
                    (404, 0),
                )
                    .1);
            }
        })
    }

    fn list(&self, channel: u64, query: &Value) -> Value {
        let later = self
            .messages
            .range(number(&query["after"]) + 1..)
            .map(|(_, message)| message);
        let found = later.filter(|message| {
            number(&message["channel_id"]) == channel && !super::discord::is_private(message)
        });
        let limit = number(&query["limit"]) as usize;
        match query.get("after") {
            Some(_) => found
                .take(limit)
                .cloned()
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect(),
            None => found.rev().take(limit).cloned().collect(),
        }
    }

    fn write(&mut self, message: &mut Value, body: &Value) {
        let content = body["content"].as_str().unwrap_or_default();
        let buttons: Vec<_> = super::people::buttons(body).collect();
        let rules = [
            ("is too long", content.chars().count() > 2000),
            (
                "is empty",
                content.trim().is_empty() && body["uploads"].is_null(),
            ),
            ("may ping", body["allowed_mentions"] != json!({"parse": []})),
            (
                "may unfurl",
                body["flags"].as_u64().unwrap_or_default() & 4 == 0,
            ),
            (
                "has a long nonce",
                body["nonce"].as_str().is_some_and(|nonce| nonce.len() > 25),
            ),
            (
                "has a long button",
                buttons
                    .iter()
                    .any(|button| button["custom_id"].as_str().unwrap().len() > 100),
            ),
        ];
        self.violations.extend(
            rules
                .iter()
                .filter(|(_, broken)| *broken)
                .map(|(rule, _)| format!("{body} {rule}")),
        );
        self.shown.push((Instant::now(), content.into()));
        merge(
            message,
            &json!({"content": content.trim(), "components": body["components"]}),
        );
        if body["attachments"].is_array() {
            message["attachments"] = body.get("uploads").cloned().unwrap_or(json!([]));
        }
    }

    fn post(&mut self, channel: u64, body: &Value) -> Value {
        let nonce = body["nonce"]
            .as_str()
            .filter(|_| body["enforce_nonce"] == true)
            .expect("a post has a nonce");
        if !self.nonces.contains_key(nonce) {
            let mut message = self.new_message(channel, BOT);
            self.write(&mut message, body);
            if let Some(reference) = body.get("message_reference") {
                message["message_reference"] = json!({"message_id": reference["message_id"], "channel_id": channel.to_string()});
            }
            self.publish("MESSAGE_CREATE", &message);
            self.nonces.insert(nonce.into(), message);
        }
        self.nonces[nonce].clone()
    }

    fn edit(&mut self, id: u64, body: &Value) -> Result<Value, Refusal> {
        let mut message = self.messages.get(&id).ok_or((404, 10008))?.clone();
        self.write(&mut message, body);
        self.publish("MESSAGE_UPDATE", &message);
        Ok(message)
    }

    fn call_back(&mut self, token: &str, body: &Value) -> Result<Value, Refusal> {
        let interaction = self.interactions.get_mut(token).unwrap();
        if interaction.callback.replace(body.clone()).is_some() {
            self.violations
                .push("an interaction was acknowledged twice".into());
        }
        let pressed = number(&interaction.payload["message"]["id"]);
        match body["type"].as_u64().unwrap() {
            4 => drop(self.respond(token, &body["data"])),
            5 => drop(self.respond(
                token,
                &json!({"content": "(thinking)", "flags": 68, "allowed_mentions": {"parse": []}, "components": []}),
            )),
            7 => {
                interaction.messages.push(pressed);
                self.edit(pressed, &body["data"])?;
            }
            _ => {}
        }
        Ok(Value::Null)
    }

    fn respond(&mut self, token: &str, body: &Value) -> Value {
        let mut message =
            self.new_message(number(&self.interactions[token].payload["channel_id"]), BOT);
        self.write(&mut message, body);
        message["flags"] = body["flags"].clone();
        let id = self.publish("MESSAGE_CREATE", &message);
        self.interactions.get_mut(token).unwrap().messages.push(id);
        message
    }
}
