//! Removes credentials and query strings from the URLs in a text.

use std::sync::LazyLock;

use regex::Regex;

/// Removes the credentials, query and fragment from each URL in the text.
pub fn strip_url_secrets(text: &str) -> String {
    static URL: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"(?<scheme>://)(?:\S*@)?(?<place>[^\s?#]*)(?:[?#][^\s"]*)?"#));
    URL.as_ref().map(|url| url.replace_all(text, "$scheme$place").into_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_query_and_fragment_are_removed_from_urls() {
        let cases = [
            ("pull https://bot:hunter2@example.invalid/v2/a failed", "pull https://example.invalid/v2/a failed"),
            ("get \"s3::https://example.invalid/a?sig=hunter2\": 403", "get \"s3::https://example.invalid/a\": 403"),
            ("git://u:hun/te@r2@example.invalid/a#hunter2", "git://example.invalid/a"),
            ("is it up? ask ops@example.invalid", "is it up? ask ops@example.invalid"),
        ];
        for (text, clean) in cases {
            assert_eq!(strip_url_secrets(text), clean);
        }
    }
}
