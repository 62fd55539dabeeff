//! A node's attributes. A client has about a hundred, which as a map of strings would be most of a node's memory.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// A map that is stored as one string and a list of offsets. An edit rebuilds both.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Attributes {
    /// Each key followed by its value, in the order of the keys.
    text: Box<str>,
    entries: Box<[Entry]>,
}

/// Offsets into the text.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    key: usize,
    value: usize,
    end: usize,
}

impl Attributes {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.entries.binary_search_by(|entry| self.pair(entry).0.cmp(key)).ok()?;
        Some(self.pair(&self.entries[index]).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| self.pair(entry))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut BTreeMap<String, String>)) {
        let mut map = self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        change(&mut map);
        *self = map.into();
    }

    fn pair(&self, entry: &Entry) -> (&str, &str) {
        (&self.text[entry.key..entry.value], &self.text[entry.value..entry.end])
    }
}

impl From<BTreeMap<String, String>> for Attributes {
    fn from(map: BTreeMap<String, String>) -> Self {
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let append = |(key, value): (&String, &String)| {
            let start = text.len();
            text.extend([key.as_str(), value]);
            Entry { key: start, value: start + key.len(), end: text.len() }
        };
        Self { entries: map.iter().map(append).collect(), text: text.into() }
    }
}

impl<const N: usize> From<[(String, String); N]> for Attributes {
    fn from(pairs: [(String, String); N]) -> Self {
        BTreeMap::from(pairs).into()
    }
}

impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_behave_as_the_map_that_they_were_made_from() {
        let pairs = [("", "no key"), ("a", "bc"), ("ab", "c"), ("empty", ""), ("größe", "müde")];
        let map = BTreeMap::from(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut attributes = Attributes::from(map.clone());
        assert!(attributes.iter().eq(pairs));
        assert!(pairs.iter().all(|(key, value)| attributes.get(key) == Some(value)));
        assert_eq!(attributes.get("abc"), None);
        assert_eq!(serde_json::json!(attributes), serde_json::json!(map));

        attributes.edit(|map| drop(map.remove("a")));
        assert_eq!([attributes.get("a"), attributes.get("ab")], [None, Some("c")]);
    }
}
