//! Splits a long text into messages, between blocks where it can, closing and reopening fences.

const FENCE: &str = "```";

/// Parts of at most `most` characters. In `text`, a fence starts its line and is short.
pub fn split(mut text: &str, most: usize) -> impl Iterator<Item = String> {
    let mut open: Option<&str> = None;
    std::iter::from_fn(move || {
        text = if open.is_some() {
            text
        } else {
            text.trim_start_matches('\n')
        };
        if text.trim().is_empty() {
            return None;
        }
        let reopened = open.map(|fence| format!("{fence}\n")).unwrap_or_default();
        let room = most - reopened.len();
        let end = match text.char_indices().nth(room) {
            None => text.len(),
            Some(_) => best_end(
                text,
                text.char_indices()
                    .nth(room - FENCE.len() - 1)
                    .map_or(0, |(at, _)| at),
                open.is_some(),
            ),
        };
        let part;
        (part, text) = text.split_at(end);
        for fence in part.lines().filter(|line| line.starts_with(FENCE)) {
            open = open.xor(Some(fence));
        }
        let closed = if open.is_some() && !text.is_empty() {
            "\n```"
        } else {
            ""
        };
        Some(format!("{reopened}{}{closed}", part.trim_end_matches('\n')))
    })
    .filter(|part| !part.trim().is_empty())
}

/// No later than `latest`, and no earlier than half of that: after a block, a line or a word.
fn best_end(text: &str, latest: usize, mut in_fence: bool) -> usize {
    let mut after_block = None;
    let mut after_line = None;
    let mut end = 0;
    for line in text[..latest]
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        end += line.len();
        let is_fence = line.starts_with(FENCE);
        let fence_follows = text[end..].starts_with(FENCE);
        in_fence ^= is_fence;
        if !in_fence && (is_fence || fence_follows || line.trim().is_empty()) {
            after_block = Some(end);
        } else if !is_fence && !fence_follows {
            after_line = Some(end);
        }
    }
    let is_late = |end: &usize| *end > latest / 2;
    let after_word = || text[..latest].rfind(' ').map(|at| at + 1).filter(is_late);
    // Anywhere but inside a fence's own line.
    let anywhere = if text[end..].starts_with(FENCE) && end > 0 {
        end
    } else {
        latest
    };
    after_block
        .filter(is_late)
        .or(after_line.filter(is_late))
        .or_else(after_word)
        .unwrap_or(anywhere)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::discord::screen::for_discord;

    #[test]
    fn parts_end_between_blocks_and_fences_are_reopened() {
        let text = "One two three four five six.\n\nSeven.\n```rs\nlet a = 1;\nlet b = 2;\nlet c = 3;\nlet d = 4;\nlet e = 5;\n```";
        let expected = [
            "One two three four five six.\n\nSeven.",
            "```rs\nlet a = 1;\nlet b = 2;\nlet c = 3;\n```",
            "```rs\nlet d = 4;\nlet e = 5;\n```",
        ];
        assert_eq!(split(text, 50).collect::<Vec<_>>(), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn for_any_text_every_part_fits_and_nothing_is_lost(
            pieces in prop::collection::vec("\n```(py)?\n|\n{1,3}| {1,90}|[a-c🦙é ]{0,40}|[x日]{100}|`{1,4}|\\PC{0,9}", 0..30),
        ) {
            let text = for_discord(&pieces.concat());
            let parts: Vec<_> = split(&text, 80).collect();
            for part in &parts {
                prop_assert!(part.chars().count() <= 80 && !part.trim().is_empty(), "{:?}", part);
                prop_assert_eq!(part.matches(FENCE).count() % 2, 0, "{:?}", part);
            }
            let ink = |text: &str| text.lines().filter(|line| !line.starts_with(FENCE)).flat_map(str::split_whitespace).collect::<String>();
            prop_assert_eq!(ink(&parts.join("\n")), ink(&text));
        }
    }
}
