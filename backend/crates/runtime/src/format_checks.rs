//! Checks that the tests of the stored formats share.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Asserts that `written` has every key and value of `released`. It may have more keys.
pub fn assert_keeps(written: &Value, released: &Value, path: &str) {
    match released {
        Value::Object(fields) => {
            for (key, value) in fields {
                let written = written.get(key).unwrap_or_else(|| panic!("{path}.{key} is not written"));
                assert_keeps(written, value, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(written.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_keeps(&written[index], item, &format!("{path}[{index}]"));
            }
        }
        Value::Number(number) => assert_eq!(written.as_f64(), number.as_f64(), "{path}"),
        _ => assert_eq!(written, released, "{path}"),
    }
}

/// Reads a list of the fixture, and asserts that each item is written back as it was.
pub fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(fixture: &str, list: &str) -> Vec<T> {
    let fixture = parse(fixture);
    let read = |stored: &Value| {
        let item: T = serde_json::from_value(stored.clone()).unwrap_or_else(|error| panic!("{stored}: {error}"));
        let text = serde_json::to_string(&item).unwrap();
        assert_eq!((&parse(&text), &serde_json::from_str::<T>(&text).unwrap()), (stored, &item));
        item
    };
    fixture[list].as_array().unwrap().iter().map(read).collect()
}

/// Reads a list of the fixture, and asserts that it has every variant. The compiler checks that all are named.
macro_rules! every_variant {
    ($fixture:ident, $list:literal, $type:ident: $($variant:ident)*) => {{
        let items = $crate::format_checks::round_trip::<$type>($fixture, $list);
        let found: std::collections::BTreeSet<_> =
            items.iter().map(|item| match item { $($type::$variant { .. } => stringify!($variant)),* }).collect();
        assert_eq!(found, [$(stringify!($variant)),*].into());
        items
    }};
}
pub(crate) use every_variant;
