//! Redacts node meta values that may be secrets, before they are shown or written to a snapshot.

use regex::{Regex, RegexBuilder};

use crate::model::{Constraint, Job, Node, OPT_OUT, REDACTED, Target};

/// Redacts the node meta values whose keys match a pattern.
#[derive(Clone, Debug, Default)]
pub struct Redaction(Option<Regex>);

impl Redaction {
    pub const DEFAULT_PATTERN: &str = "token|secret|passw|credential|auth|key";

    /// The pattern is case-insensitive, and may match any part of a key.
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(|regex| Self(Some(regex)))
    }

    fn is_redacted(&self, target: Target) -> bool {
        matches!((target, &self.0), (Target::Meta(key), Some(regex)) if key != OPT_OUT.0 && regex.is_match(key))
    }

    pub fn value<'a>(&self, target: Target, value: &'a str) -> &'a str {
        if self.is_redacted(target) { REDACTED } else { value }
    }

    /// Redacts a literal that the constraint compares with a redacted value, since it would reveal that value.
    pub fn constraint(&self, rule: &Constraint) -> Constraint {
        let side = |text: &'_ str, other: &str| match Target::parse(text) {
            Target::Literal(literal) if !literal.is_empty() => self.value(Target::parse(other), text).to_owned(),
            _ => text.to_owned(),
        };
        Constraint::new(&side(&rule.left, &rule.right), &rule.operand, &side(&rule.right, &rule.left))
    }

    pub fn node(&self, node: &Node) -> Node {
        let meta = node.meta.iter().map(|(key, value)| (key.clone(), self.value(Target::Meta(key), value).to_owned()));
        Node { meta: meta.collect(), ..node.clone() }
    }

    pub fn job(&self, job: &Job) -> Job {
        let mut job = job.clone();
        job.constraints_mut().for_each(|rule| *rule = self.constraint(rule));
        let spreads = job.groups.iter_mut().flat_map(|group| &mut group.spreads);
        spreads
            .filter(|spread| self.is_redacted(Target::parse(&spread.attribute)))
            .for_each(|spread| spread.targets.clear());
        job
    }

    fn pattern(&self) -> Option<&str> {
        self.0.as_ref().map(Regex::as_str)
    }
}

impl PartialEq for Redaction {
    fn eq(&self, other: &Self) -> bool {
        self.pattern() == other.pattern()
    }
}

impl Eq for Redaction {}

impl std::hash::Hash for Redaction {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.pattern().hash(state);
    }
}
