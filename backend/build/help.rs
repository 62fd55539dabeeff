//! Renders the manual in `docs/` as HTML, so that each page's help works without the internet, and suits this build.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

/// Each topic, which is a file's name without `.md`, and its HTML document.
pub fn pages(docs: &Path, template: &str) -> Result<BTreeMap<String, String>> {
    let mut pages = BTreeMap::new();
    for entry in fs::read_dir(docs).context("cannot read the manual")? {
        let entry = entry?;
        let Some(topic) = entry.file_name().to_string_lossy().strip_suffix(".md").map(str::to_owned) else { continue };
        let markdown = fs::read_to_string(entry.path())?;
        let title = markdown.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or(&topic);
        let page = template.replace("{title}", title).replace("{content}", &render(&markdown));
        pages.insert(topic, page);
    }
    Ok(pages)
}

fn render(markdown: &str) -> String {
    let mut events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    for index in 0..events.len() {
        let (event, rest) = events[index..].split_at_mut(1);
        match &mut event[0] {
            Event::Start(Tag::Heading { id, .. }) => *id = Some(anchor(rest).into()),
            // Only the manual is served, so a link to any other file of the repository becomes plain text.
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with("../") => {
                event[0] = Event::Html("<a>".into());
            }
            Event::Start(Tag::Link { dest_url, .. }) if !dest_url.contains("://") => {
                *dest_url = dest_url.replacen(".md", "", 1).into();
            }
            _ => {}
        }
    }
    let mut content = String::new();
    html::push_html(&mut content, events.into_iter());
    // The Content Security Policy forbids inline styles, and the keyboard must reach what scrolls.
    let content = content.replace(" style=\"text-align: ", " data-align=\"");
    content.replace("<pre>", "<pre tabindex=\"0\">").replace("<table>", "<table tabindex=\"0\">")
}

/// The anchor that GitHub gives the heading whose content starts at `events`.
fn anchor(events: &[Event]) -> String {
    let content = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = content.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.to_lowercase().replace(' ', "-")),
        _ => None,
    });
    text.collect::<String>().replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
}
