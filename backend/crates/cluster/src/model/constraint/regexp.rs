//! Translates Go regular expressions for the `regex` crate.
//!
//! The two dialects disagree on `\d`, `\b`, `\<`, `{`, and on `[` or `&&` inside a class. So no text is copied
//! unchanged: every literal is written as a code point, and every class is written out in full.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::Regex;

const MAX_REPEATS: u32 = 1_000;
/// Longer patterns are not checked, because parsing can take quadratic time.
const MAX_PATTERN_BYTES: usize = 16_384;
/// A constraint may read its pattern from the node. Most nodes have the same pattern, so a small cache is enough.
const MAX_CACHED_PATTERNS: usize = 64;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternError {
    /// Go would not compile the pattern.
    Invalid,
    /// Go might compile the pattern, but the `regex` crate does not.
    Unsupported,
}

type PatternResult<T> = Result<T, PatternError>;

pub fn compile(pattern: &str) -> PatternResult<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(PatternError::Unsupported);
    }
    Regex::new(&PatternParser(pattern).translate()?).or(Err(PatternError::Unsupported))
}

/// The patterns of one constraint, each compiled on first use. All caches compare equal, since they are not data.
#[derive(Clone, Debug, Default)]
pub struct RegexCache(Arc<Mutex<HashMap<String, PatternResult<Regex>>>>);

impl PartialEq for RegexCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for RegexCache {}

impl RegexCache {
    pub fn is_match(&self, pattern: &str, text: &str) -> PatternResult<bool> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !cache.contains_key(pattern) {
            if cache.len() == MAX_CACHED_PATTERNS {
                cache.clear();
            }
            cache.insert(pattern.to_owned(), compile(pattern));
        }
        cache[pattern].as_ref().map(|regex| regex.is_match(text)).map_err(|error| *error)
    }
}

/// A parser that holds the rest of the pattern.
struct PatternParser<'a>(&'a str);

impl<'a> PatternParser<'a> {
    fn translate(mut self) -> PatternResult<String> {
        let mut translated = String::new();
        let mut depth = 0_usize;
        let mut repeatable = false;
        while !self.0.is_empty() {
            let piece = match self.repetition()? {
                Some(_) if !repeatable => return Err(PatternError::Invalid),
                Some(repetition) => repetition,
                None => self.atom(&mut depth)?,
            };
            // Literals are written as code points, so any punctuation in a piece is syntax.
            if !piece.is_empty() {
                let is_flags = piece.starts_with("(?") && !piece.contains(':');
                repeatable = !(is_flags || piece.starts_with(['*', '+', '?', '{', '|']) || piece.ends_with(':'));
            }
            translated += &piece;
        }
        if depth == 0 { Ok(translated) } else { Err(PatternError::Invalid) }
    }

    fn atom(&mut self, depth: &mut usize) -> PatternResult<String> {
        if let Some(class) = self.named_class()? {
            return Ok(class);
        }
        if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.0));
            return Ok(quoted.chars().map(literal).collect());
        }
        let anchors = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
        if let Some((_, anchor)) = anchors.into_iter().find(|(go, _)| self.eat(go)) {
            return Ok(anchor.to_owned());
        }
        Ok(match self.next()? {
            '(' => {
                let opening = self.group()?;
                *depth += usize::from(opening.ends_with(':'));
                opening
            }
            ')' => {
                *depth = depth.checked_sub(1).ok_or(PatternError::Invalid)?;
                ")".to_owned()
            }
            '[' => self.class()?,
            '\\' => literal(self.escaped()?),
            special @ ('.' | '^' | '$' | '|') => special.to_string(),
            plain => literal(plain),
        })
    }

    /// Parses what follows `(`. Every group becomes non-capturing, since only the match result is needed.
    fn group(&mut self) -> PatternResult<String> {
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            self.until(">").filter(is_name).ok_or(PatternError::Invalid)?;
        } else if self.eat("?") {
            let flags = self.take_while(|c| "imsU-".contains(c));
            return match self.next()? {
                _ if flags.ends_with('-') || flags.matches('-').count() > 1 => Err(PatternError::Invalid),
                ')' if flags.is_empty() => Ok(String::new()),
                end @ (':' | ')') => Ok(format!("(?{flags}{end}")),
                _ => Err(PatternError::Invalid),
            };
        }
        Ok("(?:".to_owned())
    }

    /// Parses a repetition operator, if one is next. A `{` that does not start a count is a literal.
    fn repetition(&mut self) -> PatternResult<Option<String>> {
        let operator = match ["*", "+", "?"].into_iter().find(|sign| self.eat(sign)) {
            Some(sign) => Some(sign.to_owned()),
            None => self.counted_repetition().transpose()?,
        };
        Ok(operator.map(|operator| if self.eat("?") { operator + "?" } else { operator }))
    }

    fn counted_repetition(&mut self) -> Option<PatternResult<String>> {
        let (bounds, rest) = self.0.strip_prefix('{')?.split_once('}')?;
        let number = |digits: &str| {
            let plain = digits.bytes().all(|byte| byte.is_ascii_digit()) && (digits == "0" || !digits.starts_with('0'));
            (plain && !digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let (min, max) = match bounds.split_once(',') {
            None => (number(bounds)?, number(bounds)?),
            Some((min, "")) => (number(min)?, MAX_REPEATS),
            Some((min, max)) => (number(min)?, number(max)?),
        };
        self.0 = rest;
        Some(if min <= max && max <= MAX_REPEATS { Ok(format!("{{{bounds}}}")) } else { Err(PatternError::Invalid) })
    }

    /// Parses what follows `[`. A `]` in first position is a member of the class.
    fn class(&mut self) -> PatternResult<String> {
        let negation = if self.eat("^") { "^" } else { "" };
        let mut members = String::new();
        while members.is_empty() || !self.eat("]") {
            if let Some(class) = self.posix_class()? {
                members += &class;
                continue;
            }
            if let Some(class) = self.named_class()? {
                members += &class;
                continue;
            }
            let first = self.class_member()?;
            let last = if !self.0.starts_with("-]") && self.eat("-") { self.class_member()? } else { first };
            if last < first {
                return Err(PatternError::Invalid);
            }
            members += &format!("{}-{}", literal(first), literal(last));
        }
        Ok(format!("[{negation}{members}]"))
    }

    fn class_member(&mut self) -> PatternResult<char> {
        if self.eat("\\") { self.escaped() } else { self.next() }
    }

    fn posix_class(&mut self) -> PatternResult<Option<String>> {
        let Some((name, rest)) = self.0.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(None);
        };
        self.0 = rest;
        let known = POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name));
        known.then(|| Some(format!("[:{name}:]"))).ok_or(PatternError::Invalid)
    }

    /// Parses a class such as `\d`, `\W` or `\p{Greek}`. The result is valid both inside and outside brackets.
    fn named_class(&mut self) -> PatternResult<Option<String>> {
        let mut letters = self.0.chars();
        let (Some('\\'), Some(letter)) = (letters.next(), letters.next()) else { return Ok(None) };
        let mut rest = PatternParser(letters.as_str());
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r\x20".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            'p' if rest.eat("{") => {
                negated ^= rest.eat("^");
                format!(r"\p{{{}}}", rest.until("}").ok_or(PatternError::Invalid)?)
            }
            'p' => format!(r"\p{{{}}}", rest.next()?),
            _ => return Ok(None),
        };
        *self = rest;
        Ok(Some(format!("[{}{members}]", if negated { "^" } else { "" })))
    }

    /// Parses what follows a backslash, for an escape that stands for one character.
    fn escaped(&mut self) -> PatternResult<char> {
        let octal = self.0.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // A single digit other than 0 would be a back-reference, not an octal escape.
        let (digits, radix) = if octal > 1 || self.0.starts_with('0') {
            (self.take(octal), 8)
        } else if self.eat("x{") {
            (self.until("}"), 16)
        } else if self.eat("x") {
            (self.take(2), 16)
        } else {
            return match self.next()? {
                'a' => Ok('\x07'),
                'f' => Ok('\x0c'),
                'n' => Ok('\n'),
                'r' => Ok('\r'),
                't' => Ok('\t'),
                'v' => Ok('\x0b'),
                sign if sign.is_ascii() && !sign.is_ascii_alphanumeric() => Ok(sign),
                _ => Err(PatternError::Invalid),
            };
        };
        let code =
            digits.filter(|digits| !digits.starts_with('+')).and_then(|text| u32::from_str_radix(text, radix).ok());
        char::from_u32(code.ok_or(PatternError::Invalid)?).ok_or(PatternError::Unsupported)
    }

    fn next(&mut self) -> PatternResult<char> {
        let next = self.0.chars().next().ok_or(PatternError::Invalid)?;
        self.0 = &self.0[next.len_utf8()..];
        Ok(next)
    }

    /// Consumes `prefix` if the rest of the pattern starts with it, and returns whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.0.strip_prefix(prefix) else { return false };
        self.0 = rest;
        true
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.0.split_at_checked(bytes)?;
        self.0 = rest;
        Some(taken)
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        self.take(self.0.len() - self.0.trim_start_matches(test).len()).unwrap_or_default()
    }

    /// Returns the text before `end`, and consumes both.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(taken)
    }
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}
