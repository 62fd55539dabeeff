//! Writes text that Slack and Mattermost both show as it is.
//!
//! They have no escape character in common. Both decode `&amp;`, `&lt;` and `&gt;`, and both leave inline code alone.

use itertools::Itertools;
use plimsoll_shared::text::printable;

const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// One line of text, in which nothing formats, links or mentions.
pub fn escape(line: &str) -> String {
    let line = printable(line).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    line.split(' ').map(|word| if could_be_markup(word) { as_code(word) } else { word.to_owned() }).join(" ")
}

/// `url` must be percent-encoded.
pub fn link(url: &str, label: &str) -> String {
    format!("<{url}|{label}>")
}

fn could_be_markup(word: &str) -> bool {
    // An underscore between two letters is no emphasis.
    let is_inside_word = |(at, _): (usize, &str)| {
        word[..at].ends_with(char::is_alphanumeric) && word[at + 1..].starts_with(char::is_alphanumeric)
    };
    // A time of day has colons too.
    let could_be_emoji = word.matches(':').count() > 1 && word.contains(char::is_alphabetic);
    word.contains(['@', '#', '*', '~', '`', '$', '\\', '|'])
        || ["](", "://", "www."].iter().any(|markup| word.to_lowercase().contains(markup))
        || !word.match_indices('_').all(is_inside_word)
        || could_be_emoji
}

fn as_code(word: &str) -> String {
    let (word, punctuation) = word.split_at(word.trim_end_matches(['.', ',']).len());
    // The space is for a receiver that looks for mentions in code too.
    format!("`{}`{punctuation}", word.replace('`', "'").replace('@', &format!("@{ZERO_WIDTH_SPACE}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_sentence_is_unchanged() {
        let sentence = "shop/my_db.main[0] went missing from node-12.eu at 05:41:14: 154 MB short (“Exit Code: 1”).";
        assert_eq!(escape(sentence), sentence);
    }

    #[test]
    fn a_name_neither_mentions_nor_links_nor_formats() {
        let cases = [
            ("<!channel> <@U123>", "&lt;!channel&gt; `&lt;@\u{200b}U123&gt;`"),
            ("@here,@all", "`@\u{200b}here,@\u{200b}all`"),
            ("a`@here`b", "`a'@\u{200b}here'b`"),
            ("<https://a.example|b>", "`&lt;https://a.example|b&gt;`"),
            ("[click here](a.example)", "[click `here](a.example)`"),
            ("*a b* _c_ ~town #d :fire: WWW.e.example", "`*a` `b*` `_c_` `~town` `#d` `:fire:` `WWW.e.example`"),
            ("a\n# b &lt;", "`a\u{fffd}#` b &amp;lt;"),
        ];
        for (name, escaped) in cases {
            assert_eq!(escape(name), escaped);
        }
    }
}
