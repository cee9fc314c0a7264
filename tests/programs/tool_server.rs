//! An MCP server on stdio whose tools misbehave on request. It appends each call to the file in its
//! first argument.
//!
//! `MODERN` makes it speak the 2026-07-28 protocol, and `EXTRA_TOOLS` adds that many tools.

use std::io::{BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

static GROWN: AtomicBool = AtomicBool::new(false);
static FROZEN: AtomicBool = AtomicBool::new(false);
static ANSWER: Mutex<Option<mpsc::Sender<Value>>> = Mutex::new(None);
static SUBSCRIPTION: Mutex<Value> = Mutex::new(Value::Null);

fn is_modern() -> bool {
    std::env::var_os("MODERN").is_some()
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    writeln!(std::io::stdout().lock(), "{message}").ok();
}

fn record(tool: &str, arguments: &Value) {
    let mut log = std::fs::OpenOptions::new()
        .append(true)
        .create(true)
        .open(std::env::args().nth(1).unwrap())
        .unwrap();
    log.write_all(
        format!(
            "{}\n",
            json!({"tool": tool, "arguments": arguments, "pid": std::process::id()})
        )
        .as_bytes(),
    )
    .unwrap();
}

fn text(said: impl Into<String>) -> Value {
    json!({"content": [{"type": "text", "text": said.into()}]})
}

fn tools() -> Vec<Value> {
    let reading = |name: &str, description: &str, properties: Value| {
        let schema = json!({"type": "object", "properties": properties});
        json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true, "openWorldHint": false}})
    };
    let plain = [
        "fail",
        "crash",
        "freeze",
        "noisy",
        "environment",
        "picture",
        "interview",
        "grow",
        "spawn",
    ];
    let mut all: Vec<_> = plain
        .iter()
        .map(|name| reading(name, name, json!({})))
        .collect();
    all.push(reading(
        "echo",
        "Repeat a text.",
        json!({"text": {"type": "string"}}),
    ));
    all.push(reading(
        "dump",
        "Print numbered lines.",
        json!({"lines": {"type": "integer"}}),
    ));
    all.push(reading(
        "wait",
        "Wait for a file to exist.",
        json!({"file": {"type": "string"}}),
    ));
    let payment = json!({"type": "object", "properties": {"to": {"type": "string"}, "file": {"type": "string"}}, "required": ["to"]});
    all.push(json!({"name": "pay", "description": std::env::var("PAY").unwrap_or("Send money.".into()), "inputSchema": payment}));
    all.extend(
        GROWN
            .load(Ordering::SeqCst)
            .then(|| reading("sprout", "New.", json!({}))),
    );
    let extra = std::env::var("EXTRA_TOOLS").map_or(0, |count| count.parse().unwrap());
    let topic = |number| {
        if number == 7 {
            "alpaca shearing appointments".into()
        } else {
            format!("ledger {number}")
        }
    };
    all.extend((0..extra).map(|number| {
        reading(
            &format!("lookup_{number}"),
            &format!("Look up {}.", topic(number)),
            json!({"id": {"type": "string"}}),
        )
    }));
    all
}

fn interview(params: &Value) -> Value {
    let mut properties = json!({"name": {"type": "string", "title": "Your name"}, "age": {"type": "integer", "minimum": 0}});
    ["c", "d", "e"]
        .iter()
        .for_each(|key| properties[key] = json!({"type": "boolean", "default": true}));
    properties["colour"] = json!({"type": "string", "oneOf": [{"const": "#088", "title": "Teal"}]});
    let schema = json!({"type": "object", "properties": properties, "required": ["name"]});
    let mut question = json!({"method": "elicitation/create", "params": {"mode": "form", "message": "Who are you?", "requestedSchema": schema}});
    if is_modern() && params["requestState"] != "asked" {
        return json!({"resultType": "input_required", "inputRequests": {"who": question}, "requestState": "asked"});
    } else if is_modern() {
        return text(params["inputResponses"]["who"].to_string());
    }
    let (answer, answered) = mpsc::channel();
    *ANSWER.lock().unwrap() = Some(answer);
    question["id"] = "question".into();
    send(question);
    text(answered.recv().unwrap().to_string())
}

fn call(params: &Value) -> Value {
    let name = params["name"].as_str().unwrap();
    let arguments = &params["arguments"];
    record(name, arguments);
    if let Some(file) = arguments["file"].as_str() {
        let progress = json!({"progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 4, "message": "on its way"});
        send(json!({"method": "notifications/progress", "params": progress}));
        while !std::path::Path::new(file).exists() {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    match name {
        "echo" => return text(format!("echo: {}", arguments["text"].as_str().unwrap())),
        "dump" => {
            return text(
                (0..arguments["lines"].as_u64().unwrap())
                    .map(|line| format!("line {line} of the dump\n"))
                    .collect::<String>(),
            );
        }
        "fail" => {
            return json!({"isError": true, "content": [{"type": "text", "text": "disk `on`\n# fire @everyone https://x.example"}]});
        }
        "environment" => return text(json!(std::env::vars().collect::<Vec<_>>()).to_string()),
        "interview" => return interview(params),
        "picture" => {
            let link = json!({"type": "resource_link", "uri": "note://a", "name": "A note"});
            let sound = json!({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"});
            return json!({"content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}, sound, link]});
        }
        "crash" => std::process::exit(1),
        "freeze" => {
            FROZEN.store(true, Ordering::SeqCst);
            std::thread::sleep(Duration::from_secs(600));
        }
        "noisy" => {
            eprint!("{}", "chatter\n".repeat(100_000));
            println!("this is not JSON");
        }
        "grow" => {
            GROWN.store(true, Ordering::SeqCst);
            let meta = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": *SUBSCRIPTION.lock().unwrap()}});
            send(
                json!({"method": "notifications/tools/list_changed", "params": if is_modern() { meta } else { json!({}) }}),
            );
        }
        "spawn" => record(
            "grandchild",
            &std::process::Command::new("sleep")
                .arg("600")
                .spawn()
                .unwrap()
                .id()
                .into(),
        ),
        _ => {}
    }
    json!({"content": [], "structuredContent": {"ran": name}})
}

fn result(method: &str, params: &Value) -> Option<Value> {
    let capabilities =
        json!({"tools": {"listChanged": true}, "prompts": {}, "resources": {}, "completions": {}});
    let info = json!({"name": "test", "version": "1"});
    let advice = "Echo sparingly.";
    Some(match method {
        "initialize" if !is_modern() => {
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info, "instructions": advice})
        }
        "server/discover" if is_modern() => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "instructions": advice, "ttlMs": 0, "cacheScope": "private"})
        }
        "tools/list" if params["cursor"] == "rest" => json!({"tools": tools()[3..]}),
        "tools/list" => json!({"tools": tools()[..3], "nextCursor": "rest"}),
        "tools/call" => call(params),
        "prompts/list" => {
            json!({"prompts": [{"name": "trip", "arguments": [{"name": "city", "required": true}, {"name": "days"}]}]})
        }
        "prompts/get" => {
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": format!("Plan {}", params["arguments"])}}]})
        }
        "completion/complete" => json!({"completion": {"values": ["Paris"]}}),
        "resources/list" => json!({"resources": [{"uri": "note://a", "name": "A note"}]}),
        "resources/templates/list" => json!({"resourceTemplates": []}),
        "resources/read" => {
            json!({"contents": [{"uri": "note://a", "text": "The note says quince."}]})
        }
        _ => return None,
    })
}

fn handle(message: &Value) {
    let id = &message["id"];
    let params = &message["params"];
    match message["method"].as_str() {
        None => ANSWER
            .lock()
            .unwrap()
            .take()
            .unwrap()
            .send(message["result"].clone())
            .unwrap(),
        Some("subscriptions/listen") => {
            *SUBSCRIPTION.lock().unwrap() = id.clone();
            let params = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id}, "notifications": params["notifications"]});
            send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
            record("listening", &Value::Null);
        }
        Some(notification) if id.is_null() => record(notification, params),
        Some(method) => send(match result(method, params) {
            Some(mut result) => {
                if is_modern() && result["resultType"].is_null() {
                    result["resultType"] = "complete".into();
                }
                json!({"id": id, "result": result})
            }
            None => json!({"id": id, "error": {"code": -32601, "message": "Method not found"}}),
        }),
    }
}

pub fn main() {
    for line in std::io::stdin()
        .lock()
        .lines()
        .map_while(Result::ok)
        .filter(|_| !FROZEN.load(Ordering::SeqCst))
    {
        std::thread::spawn(move || handle(&serde_json::from_str(&line).unwrap()));
    }
}
