//! Splits a JSON list into its entries while it is being downloaded. The allocation list of a large cluster is
//! hundreds of megabytes, so it is never kept in memory as text.

/// Far more than any real cluster has. The limit only stops a response that never ends.
const MAX_ENTRIES: usize = 4_000_000;
const MAX_ENTRY_BYTES: usize = 64 << 20;
/// The same nesting limit as `serde_json` has.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SplitError {
    #[error("it is a web page")]
    Html,
    #[error("it is not a list")]
    NotAList,
    #[error("it is truncated")]
    Truncated,
    #[error("it has more than {MAX_ENTRIES} entries")]
    TooManyEntries,
    #[error("one entry is larger than {} MiB", MAX_ENTRY_BYTES >> 20)]
    EntryTooLarge,
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

/// Finds where each list entry ends. It does not validate the entries: their decoder does that.
#[derive(Default)]
pub struct ListSplitter {
    /// The bytes of the current entry so far. Outside the list, the bytes so far without white space.
    buffer: Vec<u8>,
    /// The number of open brackets and braces. Zero outside the list.
    depth: usize,
    string_state: StringState,
    entry_count: usize,
    is_closed: bool,
}

#[derive(Clone, Copy, Default)]
enum StringState {
    #[default]
    Outside,
    InString,
    Escaped,
}

impl ListSplitter {
    pub fn feed(&mut self, chunk: &[u8], mut on_entry: impl FnMut(&[u8])) -> Result<(), SplitError> {
        let mut start = 0;
        let mut position = 0;
        while let Some(&byte) = chunk.get(position) {
            position += 1;
            match (self.string_state, byte) {
                _ if self.depth == 0 => {
                    self.feed_outside_list(byte)?;
                    start = position;
                }
                (StringState::Outside, b'"') | (StringState::Escaped, _) => self.string_state = StringState::InString,
                (StringState::InString, b'"') => self.string_state = StringState::Outside,
                (StringState::InString, b'\\') => self.string_state = StringState::Escaped,
                (StringState::InString, _) => {
                    position += memchr::memchr2(b'"', b'\\', &chunk[position..]).unwrap_or(chunk.len() - position);
                }
                (StringState::Outside, b'[' | b'{') if self.depth == MAX_DEPTH => return Err(SplitError::TooDeep),
                (StringState::Outside, b'[' | b'{') => self.depth += 1,
                (StringState::Outside, b']' | b'}') if self.depth > 1 => self.depth -= 1,
                (StringState::Outside, b'}') => return Err(SplitError::NotAList),
                (StringState::Outside, b']' | b',') if self.depth == 1 => {
                    self.append(&chunk[start..position - 1])?;
                    self.end_entry(byte == b']', &mut on_entry)?;
                    start = position;
                }
                _ => {}
            }
        }
        self.append(&chunk[start..])
    }

    /// Checks that the list was complete. `null` is accepted, because Nomad sometimes sends it for an empty list.
    pub fn finish(self) -> Result<(), SplitError> {
        if self.is_closed || (self.depth == 0 && self.buffer == b"null") { Ok(()) } else { Err(SplitError::Truncated) }
    }

    fn feed_outside_list(&mut self, byte: u8) -> Result<(), SplitError> {
        match byte {
            _ if byte.is_ascii_whitespace() => {}
            _ if self.is_closed => return Err(SplitError::NotAList),
            b'<' if self.buffer.is_empty() => return Err(SplitError::Html),
            b'[' if self.buffer.is_empty() => self.depth = 1,
            _ if b"null".get(self.buffer.len()) == Some(&byte) => self.buffer.push(byte),
            _ => return Err(SplitError::NotAList),
        }
        Ok(())
    }

    fn append(&mut self, part: &[u8]) -> Result<(), SplitError> {
        self.buffer.extend_from_slice(part);
        if self.buffer.len() > MAX_ENTRY_BYTES { Err(SplitError::EntryTooLarge) } else { Ok(()) }
    }

    fn end_entry(&mut self, is_last: bool, on_entry: &mut impl FnMut(&[u8])) -> Result<(), SplitError> {
        match self.buffer.trim_ascii() {
            [] if is_last && self.entry_count == 0 => {}
            [] => return Err(SplitError::NotAList),
            _ if self.entry_count == MAX_ENTRIES => return Err(SplitError::TooManyEntries),
            entry => on_entry(entry),
        }
        self.buffer.clear();
        self.entry_count += 1;
        self.is_closed = is_last;
        if is_last {
            self.depth = 0;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn split(text: &[u8], chunk_size: usize) -> Result<Vec<Vec<u8>>, SplitError> {
        let mut splitter = ListSplitter::default();
        let mut entries = Vec::new();
        text.chunks(chunk_size).try_for_each(|chunk| splitter.feed(chunk, |entry| entries.push(entry.to_vec())))?;
        splitter.finish().map(|()| entries)
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[\[\]{},"\\ é<]{0,6}"#;
        let leaf = prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), text.prop_map(Value::from)];
        leaf.prop_recursive(3, 16, 3, move |inner| {
            let fields = prop::collection::btree_map(text, inner.clone(), 0..3).prop_map(|fields| json!(fields));
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), fields]
        })
    }

    #[test]
    fn input_that_is_not_a_complete_list_is_rejected() {
        let error_of = |text: &str| split(text.as_bytes(), 3).err();
        assert_eq!([" null\n", "[ ]", "[NaN]"].map(error_of), [None; 3]);
        assert_eq!(["", "nul", "[1,", "[null", r#"["]"#].map(error_of), [Some(SplitError::Truncated); 5]);
        assert_eq!(
            ["{}", "[1,]", "[,]", "[1}", "[]x", "null[]", "nulll"].map(error_of),
            [Some(SplitError::NotAList); 7]
        );
        assert_eq!(error_of("\n<html>"), Some(SplitError::Html));
    }

    #[test]
    fn endless_input_is_rejected_at_each_limit() {
        let endless = |start: &str, chunk: &[u8]| {
            let mut splitter = ListSplitter::default();
            splitter.feed(start.as_bytes(), |_| ()).unwrap();
            std::iter::repeat(chunk).find_map(|chunk| splitter.feed(chunk, |_| ()).err())
        };
        assert_eq!(endless("[", b"["), Some(SplitError::TooDeep));
        assert_eq!(endless("[", &b"1,".repeat(1_000)), Some(SplitError::TooManyEntries));
        assert_eq!(endless("[\"", &[b'a'; 1 << 20]), Some(SplitError::EntryTooLarge));
    }

    proptest! {
        #![proptest_config(plimsoll_cluster::fixtures::seeded(256))]

        #[test]
        fn the_entries_do_not_depend_on_the_chunk_size(list in prop::collection::vec(any_json(), 0..4), chunk_size in 1..40usize) {
            let text = serde_json::to_vec_pretty(&list).unwrap();
            let entries = split(&text, chunk_size).unwrap();
            let read: Vec<Value> = entries.iter().map(|entry| serde_json::from_slice(entry).unwrap()).collect();
            prop_assert_eq!(read, list);
            prop_assert_eq!(split(&text[..text.len() * chunk_size / 40], chunk_size), Err(SplitError::Truncated));
        }

        #[test]
        fn the_splitter_agrees_with_serde_json_on_any_text(text in r#"\[?(null|[\[\]{},"\\1 :]){0,10}"#, chunk_size in 1..4usize) {
            let decode = |entries: Vec<Vec<u8>>| entries.iter().map(|entry| serde_json::from_slice(entry).ok()).collect();
            let expected = serde_json::from_str::<Option<Vec<Value>>>(&text).ok().map(Option::unwrap_or_default);
            prop_assert_eq!(split(text.as_bytes(), chunk_size).ok().and_then(decode), expected);
        }
    }
}
