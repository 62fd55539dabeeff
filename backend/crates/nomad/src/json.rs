//! Decodes Nomad's JSON, which is not always valid: Nomad writes non-finite floats as unquoted `NaN` or `Inf`.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::error::Category;

/// Longer spellings come first, because the first match wins.
const NON_FINITE: [&str; 7] = ["+Inf.0", "-Inf.0", "NaN.0", "+Inf", "-Inf", "NaN", "Inf"];

/// Decodes a response body. Non-finite numbers are rare, so they are replaced only if a first attempt fails.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    read_with(body, |text| decode(text))
}

/// Like [`read`], for a decoder whose intermediate values borrow from the text.
pub fn read_with<T>(body: &[u8], decode: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
    let decoded = str::from_utf8(body).ok().and_then(|text| decode(text).ok());
    decoded.map_or_else(|| decode(&replace_non_finite(body)), Ok)
}

/// Returns the body as text, with each `NaN` or `Inf` outside a string replaced by `null`.
fn replace_non_finite(body: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(body);
    let bytes = text.as_bytes();
    let mut output = String::new();
    let mut copied = 0;
    let mut position = 0;
    let mut in_string = false;
    while let Some(&byte) = bytes.get(position) {
        let mut step = 1;
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => step = 2,
            b'N' | b'I' | b'+' | b'-' if !in_string => {
                if let Some(word) = NON_FINITE.iter().find(|word| bytes[position..].starts_with(word.as_bytes())) {
                    output.extend([&text[copied..position], "null"]);
                    copied = position + word.len();
                    step = word.len();
                }
            }
            _ => {}
        }
        position += step;
    }
    if copied == 0 { text } else { (output + &text[copied..]).into() }
}

/// Decodes valid JSON. The error names the field but never its value, which may be secret. Serde's own error would.
pub fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            match (error.inner().classify(), error.path().to_string()) {
                (Category::Eof, _) => "it is truncated".to_owned(),
                (Category::Data, path) if path == "." => "it has an unexpected shape".to_owned(),
                (Category::Data, path) => format!("{path} has an unexpected value"),
                _ => "it is not JSON".to_owned(),
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn non_finite_numbers_become_null_except_inside_strings() {
        let sent = r#"{"NormScore":+Inf.0,"a":[NaN,-Inf,-1e+3],"NaN":"say \"NaN\" \\","b":-Inf.0}"#;
        let read = r#"{"NormScore":null,"a":[null,null,-1e+3],"NaN":"say \"NaN\" \\","b":null}"#;
        assert_eq!(replace_non_finite(sent.as_bytes()), read);
    }

    #[test]
    fn an_error_does_not_quote_the_value() {
        let error = decode::<std::collections::BTreeMap<String, u8>>(r#"{"Count":"hunter2"}"#).unwrap_err();
        assert_eq!(error, "Count has an unexpected value");
    }

    #[test]
    fn very_deep_nesting_is_rejected() {
        let nested = "[".repeat(100_000) + "NaN" + &"]".repeat(100_000);
        assert_eq!(read::<serde_json::Value>(nested.as_bytes()).unwrap_err(), "it is not JSON");
    }

    proptest! {
        #![proptest_config(plimsoll_cluster::fixtures::seeded(256))]

        #[test]
        fn strings_next_to_a_non_finite_number_are_unchanged(text in r#"(NaN|\+Inf\.0|"|\\|é|.){0,12}"#) {
            let sent = format!("[{0},NaN,{0}]", serde_json::json!(text));
            let texts: Vec<Option<String>> = read(sent.as_bytes()).unwrap();
            prop_assert_eq!(texts, [Some(text.clone()), None, Some(text)]);
        }

        #[test]
        fn replacing_accepts_any_bytes_and_is_idempotent(bytes in prop::collection::vec(prop::sample::select(b"\"\\NaInf+-.0\xc3\xa9\xff".to_vec()), 0..24)) {
            let once = replace_non_finite(&bytes);
            prop_assert_eq!(&replace_non_finite(once.as_bytes()), &once);
        }
    }
}
