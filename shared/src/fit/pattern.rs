//! Datacenter globs and `regexp` constraints.

use std::sync::{Arc, OnceLock};

use regex::Regex;

/// Only `*` is special.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// A regular expression, compiled at first use. It is a cache, so all of them are equal.
#[derive(Clone, Debug, Default)]
pub struct Compiled(Arc<OnceLock<Option<Regex>>>);

impl PartialEq for Compiled {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Compiled {}

impl Compiled {
    /// `None` wherever Go's answer might not be Rust's.
    pub fn is_match(&self, pattern: &str, text: &str) -> Option<bool> {
        let regex = self.0.get_or_init(|| Regex::new(pattern).ok().filter(|_| reads_alike(pattern))).as_ref()?;
        // Go's \d, \w, \s and \b know ASCII only.
        let classes_agree = !pattern.contains('\\') || text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        classes_agree.then(|| regex.is_match(text))
    }
}

/// Whether the pattern is free of what both dialects accept but read differently.
fn reads_alike(pattern: &str) -> bool {
    let (mut in_class, mut in_count) = (false, false);
    let mut rest = pattern;
    while let Some(c) = rest.chars().next() {
        let mut step = c.len_utf8();
        match c {
            '\\' if [r"\<", r"\>", r"\b{"].iter().any(|form| rest.starts_with(form)) => return false,
            '\\' => step += rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if in_class => match rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
                Some(length) => step = length + 4,
                None => return false,
            },
            '[' if rest.starts_with("[]") || rest.starts_with("[^]") => return false,
            '[' | ']' => in_class = c == '[',
            '&' | '-' | '~' if in_class && rest[1..].starts_with(c) => return false,
            '{' | '}' if !in_class => in_count = c == '{',
            _ if in_count && c.is_whitespace() => return false,
            _ => {}
        }
        rest = &rest[step..];
    }
    true
}
