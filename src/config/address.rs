//! An Ollama address, in each of the ways that `OLLAMA_HOST` may be written.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};
use url::Url;

const PORT: u16 = 11434;

#[derive(Clone, Debug, PartialEq)]
pub struct OllamaHost {
    /// Ends in a slash.
    pub url: Url,
    /// Requests at once: that server's `OLLAMA_NUM_PARALLEL`.
    pub parallel: usize,
}

impl FromStr for OllamaHost {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let wrong =
            || format!("`{written}` is not an Ollama address such as http://localhost:{PORT}");
        let trimmed = written.trim().trim_matches(['"', '\'']).trim();
        // As in Ollama: without a scheme the port is 11434, and with one it is the scheme's own.
        let (scheme, rest, port) = match trimmed.split_once("://") {
            Some((scheme, rest)) => (scheme, rest, String::new()),
            None => ("http", trimmed, format!(":{PORT}")),
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let authority = match authority {
            bare if bare.parse::<Ipv6Addr>().is_ok() => format!("[{bare}]{port}"),
            "" => format!("127.0.0.1{port}"),
            only_port if only_port.starts_with(':') => format!("127.0.0.1{only_port}"),
            with_port if with_port.contains(':') && !with_port.ends_with(']') => with_port.into(),
            host => format!("{host}{port}"),
        };
        // Other programs want the address of the OpenAI-style API, so that is what people paste.
        let path = format!("/{}", path.trim_end_matches('/'));
        let path = path
            .strip_suffix("/v1")
            .unwrap_or(&path)
            .trim_end_matches('/');
        let mut url = Url::parse(&format!("{scheme}://{authority}{path}/")).map_err(|_| wrong())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(wrong());
        }
        let loopback = match url.host() {
            Some(url::Host::Ipv4(Ipv4Addr::UNSPECIFIED)) => Some(Ipv4Addr::LOCALHOST.into()),
            Some(url::Host::Ipv6(Ipv6Addr::UNSPECIFIED)) => Some(Ipv6Addr::LOCALHOST.into()),
            _ => None,
        };
        if let Some(loopback) = loopback {
            url.set_ip_host(loopback).map_err(|()| wrong())?;
        }
        Ok(Self { url, parallel: 1 })
    }
}

impl<'de> Deserialize<'de> for OllamaHost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(
            untagged,
            deny_unknown_fields,
            expecting = "expected an address, or { url = \"…\", parallel = 2 }"
        )]
        enum Written {
            Address(String),
            Table {
                url: String,
                parallel: Option<std::num::NonZeroU16>,
            },
        }
        let (url, parallel) = match Written::deserialize(deserializer)? {
            Written::Address(url) => (url, 1),
            Written::Table { url, parallel } => {
                (url, parallel.map_or(1, |number| number.get().into()))
            }
        };
        Ok(Self {
            parallel,
            ..url.parse().map_err(de::Error::custom)?
        })
    }
}

/// Whether `url` is on this machine, where no proxy should come between.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_mean_what_they_do_to_ollama() {
        let cases = [
            ("", "http://127.0.0.1:11434/"),
            ("gpu", "http://gpu:11434/"),
            (" \"gpu:8080\" ", "http://gpu:8080/"),
            (":8080", "http://127.0.0.1:8080/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            ("[::1]:8080", "http://[::1]:8080/"),
            ("::", "http://[::1]:11434/"),
            ("http://gpu", "http://gpu/"),
            ("https://example.com/ollama/", "https://example.com/ollama/"),
            ("http://localhost:11434/v1", "http://localhost:11434/"),
        ];
        for (written, meant) in cases {
            assert_eq!(
                written.parse::<OllamaHost>().unwrap().url.as_str(),
                meant,
                "{written}"
            );
        }
    }
}
