//! Converts between a URL's query string and a serde struct whose fields are its parameters.
//!
//! People edit and paste these URLs, so parsing is tolerant: it ignores unknown and empty parameters, and accepts
//! hyphens in names, as in the matching CLI flags. Values are not validated, so every field must be an
//! `Option<String>`, which gets the first value of its parameter, or a `Vec<String>`, which gets all of them.

use std::collections::BTreeMap;

use serde::de::value::{Error, MapDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};

/// Parses a query string, without its leading `?`.
pub fn parse<T: DeserializeOwned + Default>(query: &str) -> T {
    from_pairs(form_urlencoded::parse(query.as_bytes()).into_owned())
}

/// Builds a struct from the names and values of its parameters. If a required field is missing, returns the default.
pub fn from_pairs<T: DeserializeOwned + Default>(pairs: impl IntoIterator<Item = (String, String)>) -> T {
    let mut parameters = BTreeMap::<String, Values>::new();
    for (name, value) in pairs {
        if !value.is_empty() {
            parameters.entry(name.replace('-', "_")).or_default().0.push(value);
        }
    }
    T::deserialize(MapDeserializer::new(parameters.into_iter())).unwrap_or_default()
}

/// The names and values of the parameters that are set, in the order of the struct's fields.
pub fn to_pairs(parameters: &impl Serialize) -> Vec<(String, String)> {
    let query = serde_html_form::to_string(parameters).unwrap_or_default();
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

/// The values of one parameter of a struct.
pub fn values(parameters: &impl Serialize, name: &str) -> Vec<String> {
    to_pairs(parameters).into_iter().filter(|(key, _)| key == name).map(|(_, value)| value).collect()
}

/// A struct with the values of one parameter replaced. An empty list unsets the parameter.
pub fn with<T: Serialize + DeserializeOwned + Default>(parameters: &T, name: &str, values: &[String]) -> T {
    let mut pairs = to_pairs(parameters);
    pairs.retain(|(key, _)| key != name);
    pairs.extend(values.iter().map(|value| (name.to_owned(), value.clone())));
    from_pairs(pairs)
}

/// All the values of one parameter. They deserialize as a list, or as the first value for any other type.
#[derive(Default)]
struct Values(Vec<String>);

impl IntoDeserializer<'_, Error> for Values {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Values {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.0.into_iter().next().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.into_deserializer().deserialize_seq(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map struct enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Example {
        pool: Option<String>,
        max_moves: Option<String>,
        exclude: Vec<String>,
    }

    #[test]
    fn parsing_accepts_hyphens_and_repeats_and_ignores_empty_and_unknown_parameters() {
        let parsed: Example = parse("exclude=a&max-moves=&max-moves=3&max_moves=4&utm=x&exclude=b%2Bc+d&pool=");
        let exclude = vec!["a".to_owned(), "b+c d".to_owned()];
        assert_eq!(parsed, Example { pool: None, max_moves: Some("3".into()), exclude });
    }

    #[test]
    fn pairs_are_in_field_order_and_build_the_same_struct() {
        let example: Example = parse("exclude=a&exclude=%26&pool=web");
        let pairs = to_pairs(&example);
        let formatted: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(formatted, ["pool=web", "exclude=a", "exclude=&"]);
        assert_eq!(from_pairs::<Example>(pairs), example);
    }
}
