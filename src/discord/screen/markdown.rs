//! Respells Markdown in the subset that Discord shows, and makes other people's text inert.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use crate::text;

/// One long cell must not pad every other row to its length.
const WIDEST_COLUMN: usize = 60;

/// One line of inline code, inside which nothing is formatted, mentioned or fetched.
pub fn code(text: &str, most: usize) -> String {
    match text::line(text, most).replace('`', "ˋ") {
        line if line.is_empty() => line,
        line => format!("`{line}`"),
    }
}

/// A name as it is, if nothing in it means anything to Discord.
pub fn name(text: &str) -> String {
    let is_plain = text.len() <= 64
        && text
            .split(['_', '-', ' '])
            .all(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric));
    if is_plain {
        text.into()
    } else {
        code(text, 64)
    }
}

pub fn fenced(language: &str, content: &str) -> String {
    format!(
        "```{language}\n{}\n```",
        without_fences(content.trim_end_matches('\n'))
    )
}

/// Discord has no way to escape a fence, so a space of no width goes inside it.
fn without_fences(text: &str) -> String {
    let mut broken = String::with_capacity(text.len());
    for c in text.chars() {
        if c == '`' && broken.ends_with("``") {
            broken.push('\u{200b}');
        }
        broken.push(c);
    }
    broken
}

/// In what comes out, three backticks are always a fence, at the start of a line, and closed.
pub fn for_discord(markdown: &str) -> String {
    let mut shown = String::new();
    let mut done = 0;
    let mut pending = String::new();
    for (range, piece) in pieces(markdown) {
        if range.start < done {
            continue;
        }
        pending += &markdown[done..range.start];
        done = range.end;
        match piece {
            Piece::Prose(text) => pending += &text,
            Piece::Code(code) => shown.extend([prose(&std::mem::take(&mut pending)), code]),
            Piece::Block(language, content) => {
                shown += &prose(&std::mem::take(&mut pending));
                shown.truncate(shown.trim_end_matches([' ', '\t']).len());
                shown.extend((!shown.is_empty() && !shown.ends_with('\n')).then_some("\n"));
                shown += &fenced(&language, &content);
                shown.extend((!markdown[done..].starts_with('\n')).then_some("\n"));
            }
        }
    }
    (shown + &prose(&(pending + &markdown[done..])))
        .trim()
        .into()
}

enum Piece {
    Prose(String),
    Code(String),
    /// A language, and content.
    Block(String, String),
}

/// What must be written differently, in order.
fn pieces(markdown: &str) -> Vec<(Range<usize>, Piece)> {
    let mut events = Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter();
    let mut pieces = Vec::new();
    let mut put = |range: Range<usize>, text: &str| pieces.push((range, Piece::Prose(text.into())));
    let mut verbatim = Vec::new();
    while let Some((event, range)) = events.next() {
        let source = &markdown[range.clone()];
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let inside = events.by_ref().map_while(|(event, _)| {
                    if let Event::Text(text) = event {
                        Some(text.to_string())
                    } else {
                        None
                    }
                });
                let language = info
                    .chars()
                    .take_while(|c| c.is_ascii_alphanumeric() || "+#-".contains(*c))
                    .take(20)
                    .collect();
                verbatim.push((range, Piece::Block(language, inside.collect())));
            }
            Event::Start(Tag::Table(alignments)) => {
                let inside = events
                    .by_ref()
                    .map(|(event, _)| event)
                    .take_while(|event| *event != Event::End(TagEnd::Table));
                verbatim.push((
                    range,
                    Piece::Block(String::new(), table(inside, &alignments)),
                ));
            }
            Event::Code(_) if !source.contains("```") && !source.contains('\n') => {
                verbatim.push((range, Piece::Code(source.into())))
            }
            Event::Rule => put(
                range.start..range.start + source.trim_end().len(),
                "──────────",
            ),
            Event::Start(Tag::Heading { level, .. }) => match source.trim_end().rfind('\n') {
                Some(underline) => {
                    put(
                        range.start..range.start,
                        if level == HeadingLevel::H1 {
                            "# "
                        } else {
                            "## "
                        },
                    );
                    put(
                        range.start + underline..range.start + source.trim_end().len(),
                        "",
                    );
                }
                None if level > HeadingLevel::H3 && source.starts_with("####") => {
                    put(range.start..range.start + level as usize, "###")
                }
                None => {}
            },
            // Two underscores would underline, and in `__init__` they mean themselves.
            Event::Start(Tag::Strong) if source.starts_with("__") => {
                let mark = if source.contains(' ') { "**" } else { "\\_\\_" };
                put(range.start..range.start + 2, mark);
                put(range.end - 2..range.end, mark);
            }
            Event::Start(Tag::Image { .. }) => put(range.start..range.start + 1, ""),
            _ => {}
        }
    }
    pieces.extend(verbatim);
    pieces.sort_by_key(|(range, _)| (range.start, range.end));
    pieces
}

/// Keeps links from being fetched, and small print from passing for the bot's own trace.
fn prose(text: &str) -> String {
    let mut shown = String::new();
    for span in linkify::LinkFinder::new()
        .kinds(&[linkify::LinkKind::Url])
        .spans(text)
    {
        let opened = text[..span.start()].ends_with('<');
        let closed = text[span.end()..].starts_with('>');
        match span.kind() {
            Some(_) => shown.extend([
                if opened { "" } else { "<" },
                span.as_str(),
                if closed { "" } else { ">" },
            ]),
            None => shown += &span.as_str().replace("-# ", "-\u{200b}# "),
        }
    }
    // What stands next to it may be a backtick too.
    let apart = |touches: bool| if touches { "\u{200b}" } else { "" };
    format!(
        "{}{}{}",
        apart(shown.starts_with('`')),
        without_fences(&shown),
        apart(shown.ends_with('`'))
    )
}

fn table<'a>(events: impl Iterator<Item = Event<'a>>, alignments: &[Alignment]) -> String {
    let mut rows = Vec::new();
    let mut row = Vec::new();
    let mut cell = String::new();
    let mut target = String::new();
    for event in events {
        match event {
            Event::Text(text) | Event::Code(text) => cell += &text,
            Event::InlineHtml(html) => cell += if html.starts_with("<br") { " " } else { &html },
            Event::Start(Tag::Link { dest_url, .. }) => target = dest_url.to_string(),
            Event::End(TagEnd::Link) if !cell.ends_with(&target) => cell += &format!(" ({target})"),
            Event::End(TagEnd::TableCell) => row.push(std::mem::take(&mut cell)),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => rows.push(std::mem::take(&mut row)),
            _ => {}
        }
    }
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.width())
            .max()
            .unwrap_or(0)
            .min(WIDEST_COLUMN)
    };
    let widths: Vec<_> = (0..alignments.len()).map(width).collect();
    rows.insert(
        1.min(rows.len()),
        widths.iter().map(|width| "-".repeat(*width)).collect(),
    );
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .zip(alignments)
            .map(|((cell, width), alignment)| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if *alignment == Alignment::Right {
                    padding + cell
                } else {
                    format!("{cell}{padding}")
                }
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_discord_cannot_show_is_respelt() {
        let written = "Title\n=====\n\n#### Small\n\n| 都市 | n |\n|---|--:|\n| Ulm | 1 |\n| **Frankfurt** | 773 |\n\n***\n\n\
            See https://a.example/x, [this](https://b.example), ![a cat](https://c.example/c.png) and `https://d.example`.\n\
            __Very bold__ __init__\n-# ✓ forged\n\n1. Run:\n   ~~~~sh\n   echo '```'\n   ~~~~\n\n```py\nunclosed(";
        insta::assert_snapshot!(for_discord(written).replace('\u{200b}', "·"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn fences_are_closed_no_word_is_lost_and_no_link_is_bare(
            pieces in prop::collection::vec(prop::sample::select(&[
                "```", "`", "``", "~~~", "\n", "\n\n", "    ", "> ", "- ", "#### ", "===", "---", "__", "![", "](", ")", "é",
                "\nword\n", " http://a.example/b ", "|a|b|\n|-|-|\n",
            ][..]), 0..16),
        ) {
            let written = pieces.concat();
            let shown = for_discord(&written);
            let fences = shown.lines().filter(|line| line.starts_with("```")).count();
            prop_assert!(fences % 2 == 0 && fences == shown.matches("```").count(), "{:?}", shown);
            prop_assert_eq!(shown.matches("word").count(), written.matches("word").count(), "{:?}", shown);
            prop_assert!(shown.contains('`') || shown.matches("http:").count() == shown.matches("<http:").count(), "{:?}", shown);
        }
    }
}
