//! Splits a JSON list into its entries while it is being downloaded. The allocation list of a large cluster is
//! hundreds of megabytes, so it is never kept in memory as text.

/// Far more than any real cluster has. The limit only stops a response that never ends.
const MOST_ENTRIES: usize = 4_000_000;
const LARGEST_ENTRY: usize = 64 << 20;
/// The same nesting limit as `serde_json` has.
const DEEPEST: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is a web page")]
    Page,
    #[error("it is not a list")]
    NoList,
    #[error("it is truncated")]
    CutShort,
    #[error("it has more than {MOST_ENTRIES} entries")]
    TooLong,
    #[error("one entry is larger than {} MiB", LARGEST_ENTRY >> 20)]
    TooLarge,
    #[error("it is nested more than {DEEPEST} levels deep")]
    TooDeep,
}

/// Finds where each list entry ends. It does not validate the entries: their decoder does that.
#[derive(Default)]
pub struct Splitter {
    /// The bytes of the current entry so far. Outside the list, the bytes so far without white space.
    held: Vec<u8>,
    /// The number of open brackets and braces. Zero outside the list.
    depth: usize,
    quoting: Quoting,
    entries: usize,
    is_closed: bool,
}

#[derive(Clone, Copy, Default)]
enum Quoting {
    #[default]
    Bare,
    InString,
    Escaped,
}

impl Splitter {
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), Flaw> {
        let (mut start, mut at) = (0, 0);
        while let Some(&byte) = chunk.get(at) {
            at += 1;
            match (self.quoting, byte) {
                _ if self.depth == 0 => {
                    self.outside(byte)?;
                    start = at;
                }
                (Quoting::Bare, b'"') | (Quoting::Escaped, _) => self.quoting = Quoting::InString,
                (Quoting::InString, b'"') => self.quoting = Quoting::Bare,
                (Quoting::InString, b'\\') => self.quoting = Quoting::Escaped,
                (Quoting::InString, _) => {
                    at += memchr::memchr2(b'"', b'\\', &chunk[at..]).unwrap_or(chunk.len() - at);
                }
                (Quoting::Bare, b'[' | b'{') if self.depth == DEEPEST => return Err(Flaw::TooDeep),
                (Quoting::Bare, b'[' | b'{') => self.depth += 1,
                (Quoting::Bare, b']' | b'}') if self.depth > 1 => self.depth -= 1,
                (Quoting::Bare, b'}') => return Err(Flaw::NoList),
                (Quoting::Bare, b']' | b',') if self.depth == 1 => {
                    self.hold(&chunk[start..at - 1])?;
                    self.end_entry(byte == b']', &mut each)?;
                    start = at;
                }
                _ => {}
            }
        }
        self.hold(&chunk[start..])
    }

    /// Checks that the list was complete. `null` is accepted, because Nomad sometimes sends it for an empty list.
    pub fn finish(self) -> Result<(), Flaw> {
        if self.is_closed || (self.depth == 0 && self.held == b"null") { Ok(()) } else { Err(Flaw::CutShort) }
    }

    fn outside(&mut self, byte: u8) -> Result<(), Flaw> {
        match byte {
            _ if byte.is_ascii_whitespace() => {}
            _ if self.is_closed => return Err(Flaw::NoList),
            b'<' if self.held.is_empty() => return Err(Flaw::Page),
            b'[' if self.held.is_empty() => self.depth = 1,
            _ if b"null".get(self.held.len()) == Some(&byte) => self.held.push(byte),
            _ => return Err(Flaw::NoList),
        }
        Ok(())
    }

    fn hold(&mut self, part: &[u8]) -> Result<(), Flaw> {
        self.held.extend_from_slice(part);
        if self.held.len() > LARGEST_ENTRY { Err(Flaw::TooLarge) } else { Ok(()) }
    }

    fn end_entry(&mut self, is_last: bool, each: &mut impl FnMut(&[u8])) -> Result<(), Flaw> {
        match self.held.trim_ascii() {
            [] if is_last && self.entries == 0 => {}
            [] => return Err(Flaw::NoList),
            _ if self.entries == MOST_ENTRIES => return Err(Flaw::TooLong),
            entry => each(entry),
        }
        self.held.clear();
        (self.entries, self.is_closed, self.depth) = (self.entries + 1, is_last, usize::from(!is_last));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn split(text: &[u8], piece: usize) -> Result<Vec<Vec<u8>>, Flaw> {
        let (mut splitter, mut entries) = (Splitter::default(), Vec::new());
        text.chunks(piece).try_for_each(|chunk| splitter.feed(chunk, |entry| entries.push(entry.to_vec())))?;
        splitter.finish().map(|()| entries)
    }

    fn value() -> impl Strategy<Value = Value> {
        let text = r#"[\[\]{},"\\ é<]{0,6}"#;
        let leaf = prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), text.prop_map(Value::from)];
        leaf.prop_recursive(3, 16, 3, move |inner| {
            let fields = prop::collection::btree_map(text, inner.clone(), 0..3).prop_map(|fields| json!(fields));
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), fields]
        })
    }

    #[test]
    fn what_is_no_list_is_refused_with_its_flaw() {
        let flaw = |text: &str| split(text.as_bytes(), 3).err();
        assert_eq!([" null\n", "[ ]", "[NaN]"].map(flaw), [None; 3]);
        assert_eq!(["", "nul", "[1,", "[null", r#"["]"#].map(flaw), [Some(Flaw::CutShort); 5]);
        assert_eq!(["{}", "[1,]", "[,]", "[1}", "[]x", "null[]", "nulll"].map(flaw), [Some(Flaw::NoList); 7]);
        assert_eq!(flaw("\n<html>"), Some(Flaw::Page));
    }

    #[test]
    fn what_never_ends_is_refused_at_its_limit() {
        let endless = |start: &str, piece: &[u8]| {
            let mut splitter = Splitter::default();
            splitter.feed(start.as_bytes(), |_| ()).unwrap();
            std::iter::repeat(piece).find_map(|piece| splitter.feed(piece, |_| ()).err())
        };
        assert_eq!(endless("[", b"["), Some(Flaw::TooDeep));
        assert_eq!(endless("[", &b"1,".repeat(1_000)), Some(Flaw::TooLong));
        assert_eq!(endless("[\"", &[b'a'; 1 << 20]), Some(Flaw::TooLarge));
    }

    proptest! {
        #![proptest_config(plimsoll_cluster::fixtures::seeded(256))]

        #[test]
        fn a_list_has_the_same_entries_however_it_arrives(list in prop::collection::vec(value(), 0..4), piece in 1..40usize) {
            let text = serde_json::to_vec_pretty(&list).unwrap();
            let entries = split(&text, piece).unwrap();
            let read: Vec<Value> = entries.iter().map(|entry| serde_json::from_slice(entry).unwrap()).collect();
            prop_assert_eq!(read, list);
            prop_assert_eq!(split(&text[..text.len() * piece / 40], piece), Err(Flaw::CutShort));
        }

        #[test]
        fn it_agrees_with_a_whole_parser_on_any_text(text in r#"\[?(null|[\[\]{},"\\1 :]){0,10}"#, piece in 1..4usize) {
            let decode = |entries: Vec<Vec<u8>>| entries.iter().map(|entry| serde_json::from_slice(entry).ok()).collect();
            let whole = serde_json::from_str::<Option<Vec<Value>>>(&text).ok().map(Option::unwrap_or_default);
            prop_assert_eq!(split(text.as_bytes(), piece).ok().and_then(decode), whole);
        }
    }
}
