//! Names that every provider accepts: `server__tool`, unique, and the same from one start to the
//! next.

use std::collections::HashMap;

use crate::text;

const LONGEST: usize = 64;
const LONGEST_PREFIX: usize = 24;

/// For each server. A prefix holds no `__` and does not end in `_`, so the first `__` in a name
/// always ends it.
pub fn prefixes<'a>(servers: impl Iterator<Item = &'a str>) -> Vec<String> {
    let tidy = |name: &str| {
        let words = safe(name)
            .split('_')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_");
        if words.starts_with(|c: char| c.is_ascii_alphabetic()) {
            words
        } else {
            format!("mcp{words}")
        }
    };
    unique(servers, tidy, LONGEST_PREFIX)
}

/// For each of one server's tools.
pub fn offered<'a>(prefix: &str, titles: impl Iterator<Item = &'a str>) -> Vec<String> {
    let names = unique(titles, safe, LONGEST - prefix.len() - 2);
    names
        .iter()
        .map(|name| format!("{prefix}__{name}"))
        .collect()
}

/// What is left of a name without its case and separators.
pub fn normalized(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn safe(name: &str) -> String {
    name.chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect()
}

/// A name that needs no change keeps it. One that is too long, or that would clash, ends in its own
/// digest.
fn unique<'a>(
    names: impl Iterator<Item = &'a str>,
    tidy: impl Fn(&str) -> String,
    longest: usize,
) -> Vec<String> {
    let names: Vec<_> = names.map(|name| (name, tidy(name))).collect();
    let mut uses = HashMap::<&str, usize>::new();
    names
        .iter()
        .for_each(|(_, tidied)| *uses.entry(tidied).or_default() += 1);
    let settle = |(name, tidied): &(&str, String)| {
        if (1..=longest).contains(&tidied.len()) && (name == tidied || uses[tidied.as_str()] == 1) {
            return tidied.clone();
        }
        let start = tidied[..tidied.len().min(longest - 9)].trim_end_matches('_');
        format!("{start}-{:08x}", text::digest(name) >> 32)
    };
    names.iter().map(settle).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn names_are_safe_and_unique(
            servers in prop::collection::btree_set("[a_. é1-]{0,4}|[ab]{30}", 1..8),
            tools in prop::collection::btree_set("[a_. é]{0,4}|a{70}[ab]", 1..8),
        ) {
            let prefixes = prefixes(servers.iter().map(String::as_str));
            let all: BTreeSet<_> = prefixes.iter().flat_map(|prefix| offered(prefix, tools.iter().map(String::as_str))).collect();
            prop_assert_eq!(all.len(), servers.len() * tools.len());
            let allowed = regex::Regex::new("^[A-Za-z][A-Za-z0-9_-]{0,63}$").unwrap();
            prop_assert!(all.iter().all(|name| allowed.is_match(name)), "{:?}", all);
        }
    }
}
