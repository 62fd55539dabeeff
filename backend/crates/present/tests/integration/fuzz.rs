//! Fuzz tests of the parsers for URLs, filters and constraints. `FUZZ=100` runs 100 times as many cases.

use plimsoll_cluster::fixtures::{eleven_of_twelve, fuzz_factor, node};
use plimsoll_cluster::model::Constraint;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::chart::HeatmapQuery;
use plimsoll_shared::url::PageUrl;
use proptest::prelude::*;

use crate::page_at;

const VERSION: &str =
    r"v?([0-9]{1,2}|9{18,21}|00)(\.[0-9]{1,2}){0,4}(-?(rc|a|[0-9]{1,21}|~|\.|-){1,3})?(\+[a-z.]{0,2})?";
const NOISE: &str = r"([0-9]|[<>=!~,. +v-]|é|\x00|rc){0,12}";
const PATTERN: &str = r"([(){}\[\]|*+?^$.,:\\-]|\\[pPxQEdbz0-9]|\(\?[iP<:]|\[:alpha:\]|[a1é]|1000){0,14}";
const URL: &str = concat!(
    r"/(placement|coverage|nodes|jobs|allocations|rebalance|rebalance/runs|what-if|scheduler|)",
    r"(/(default|shop|autoscaler|cache|node-12|%|%2F|%ff|é|\.\.|)){0,2}\??",
    r"((view|metric|group|sort|filter|job|table|embed|scope|region|drain|ask|cpu|cores|memory|disk|port|goal|",
    r"tolerance|max[-_]moves|max_fence|exact|exclude|allow|node|pool|namespace|algorithm|preempt_system)=",
    r#"(jobs|inside|size|all|distance|meta\.|memory|pack|balance|node-12|cache|NaN|1e999|9223372036854775807|"#,
    r#"9{20}|%|%00|%c3|[-01,.+<>=!"é]){0,3}&){0,4}"#,
);

fn constraint_matches(left: &str, operand: &str, right: &str) -> Option<bool> {
    Constraint::new(left, operand, right).matches(&node("one"))
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(300 * fuzz_factor()))]

    #[test]
    fn two_versions_are_in_exactly_one_order_or_in_none(left in VERSION, right in VERSION) {
        let holds = |left: &str, sign: &str, right: &str| {
            constraint_matches(left, "semver", &format!("{sign} {right}")) == Some(true)
        };
        let orders = ["<", "=", ">"].map(|sign| holds(&left, sign, &right));
        let both_parse = holds(&left, "=", &left) && holds(&right, "=", &right);
        if both_parse {
            prop_assert_eq!(orders.iter().filter(|is_true| **is_true).count(), 1);
            prop_assert_eq!(orders, [">", "=", "<"].map(|sign| holds(&right, sign, &left)));
        }
        prop_assert!(!holds(&left, "~>", &right));
    }

    #[test]
    fn any_text_can_be_checked_as_a_version_or_a_number(
        left in prop_oneof![VERSION, NOISE],
        sign in NOISE,
        right in VERSION,
    ) {
        for operand in ["version", "semver", "<", "set_contains"] {
            prop_assert!(constraint_matches(&left, operand, &[&*sign, &right].concat()).is_some());
        }
    }

    #[test]
    fn a_checkable_pattern_with_an_empty_alternative_matches_everything(pattern in PATTERN, text in NOISE) {
        if constraint_matches(&text, "regexp", &pattern).is_some() {
            prop_assert_ne!(constraint_matches(&text, "regexp", &format!("|{pattern}")), Some(false));
        }
    }

    #[test]
    fn a_url_and_its_canonical_form_show_the_same_page(text in URL) {
        let url = PageUrl::parse(&text);
        let state = region_state(eleven_of_twelve());
        prop_assert_eq!(&PageUrl::parse(&url.to_string()), &url);
        prop_assert_eq!(page_at(&state, &text), page_at(&state, &url.to_string()));
    }
}

#[test]
fn text_over_the_length_limit_is_not_checked() {
    assert_eq!(constraint_matches("a", "regexp", &"{".repeat(1_000_000)), None);
    assert_eq!(constraint_matches("a", "regexp", &["(".repeat(5_000), ")".repeat(5_000)].concat()), None);
    let error = HeatmapQuery::validate(&format!("filter={}+memory>90", "a".repeat(491))).unwrap_err();
    assert_eq!(error.to_string(), "the filter is longer than 500 characters; shorten it");
}

#[test]
fn a_boolean_parameter_accepts_every_spelling() {
    let embeds = |value| PageUrl::parse(&format!("/?embed={value}")).embed;
    assert_eq!(["0", "false", "off", "No"].map(embeds), [false; 4]);
    assert_eq!(["1", "on"].map(embeds), [true; 2]);
}
