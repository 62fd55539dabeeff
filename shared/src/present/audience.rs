//! Who is asking, and what is kept from them.

use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder};

use crate::fit::{Constraint, Target};
use crate::model::{Job, MASK, Node, OPT_OUT};
use crate::names::JobKey;
use crate::view::Role;

/// Equal audiences get equal views, so they can share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Audience {
    pub role: Role,
    /// The namespaces whose jobs may be named. Unset: all.
    pub namespaces: Option<BTreeSet<String>>,
    pub redaction: Redaction,
}

impl Audience {
    pub fn everything(role: Role, redaction: Redaction) -> Self {
        Self { role, namespaces: None, redaction }
    }

    pub fn sees(&self, job: &JobKey) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(&*job.namespace))
    }

    /// Plans and runs reach across namespaces, so they are for those who see all.
    pub fn sees_all(&self) -> bool {
        self.namespaces.is_none()
    }

    /// What is out of sight still shows as load, under one name for all of it.
    pub fn name_of(&self, job: &JobKey) -> String {
        if self.sees(job) { job.to_string() } else { "other work".to_owned() }
    }
}

/// Masks the values of node meta whose keys match a pattern.
#[derive(Clone, Debug, Default)]
pub struct Redaction(Option<Regex>);

impl Redaction {
    pub const DEFAULT_PATTERN: &str = "token|secret|passw|credential|auth|key";

    /// The pattern matches anywhere in a key, in either case.
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        RegexBuilder::new(pattern).case_insensitive(true).build().map(|regex| Self(Some(regex)))
    }

    fn hides(&self, target: Target) -> bool {
        matches!((target, &self.0), (Target::Meta(key), Some(regex)) if key != OPT_OUT.0 && regex.is_match(key))
    }

    pub fn value<'a>(&self, target: Target, value: &'a str) -> &'a str {
        if self.hides(target) { MASK } else { value }
    }

    /// What a job compares a hidden value with gives the value away, so it is hidden too.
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
        let mask = |rules: &mut Vec<Constraint>| rules.iter_mut().for_each(|rule| *rule = self.constraint(rule));
        let mut job = job.clone();
        mask(&mut job.constraints);
        for group in &mut job.groups {
            mask(&mut group.constraints);
            group.tasks.iter_mut().for_each(|task| mask(&mut task.constraints));
            group.affinities.iter_mut().for_each(|affinity| affinity.rule = self.constraint(&affinity.rule));
            for spread in group.spreads.iter_mut().filter(|spread| self.hides(Target::parse(&spread.attribute))) {
                spread.targets.clear();
            }
        }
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
