//! Sentences made of spans, so that a page can show names as links and times in the reader's time zone.

use serde::{Deserialize, Serialize};

use super::LinkTarget;
use crate::ids::JobKey;
use crate::time::Timestamp;

/// A part of a sentence: plain text, a link or a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Span"))]
pub struct TextSpan {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<LinkTarget>,
    /// The time that `text` shows in UTC, if the span is a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
}

impl TextSpan {
    pub fn link(text: String, to: LinkTarget) -> Self {
        Self { to: Some(to), ..text.into() }
    }

    pub fn node(name: &str) -> Self {
        Self::link(name.to_owned(), LinkTarget::Node(name.to_owned()))
    }

    pub fn job(key: &JobKey) -> Self {
        Self::link(key.to_string(), LinkTarget::Job(key.clone()))
    }

    fn is_plain(&self) -> bool {
        self.to.is_none() && self.at.is_none()
    }
}

impl From<String> for TextSpan {
    fn from(text: String) -> Self {
        Self { text, to: None, at: None }
    }
}

impl From<&str> for TextSpan {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Sentence {
    pub text: String,
    /// The same text, split into plain parts, links and times.
    pub spans: Vec<TextSpan>,
}

impl Sentence {
    pub fn and(mut self, span: impl Into<TextSpan>) -> Self {
        let span = span.into();
        self.text += &span.text;
        match self.spans.last_mut().filter(|last| last.is_plain() && span.is_plain()) {
            Some(last) => last.text += &span.text,
            None => self.spans.extend((!span.text.is_empty()).then_some(span)),
        }
        self
    }

    pub fn and_all(self, spans: impl IntoIterator<Item = TextSpan>) -> Self {
        spans.into_iter().fold(self, Self::and)
    }
}

impl<T: Into<TextSpan>> From<T> for Sentence {
    fn from(span: T) -> Self {
        Self::default().and(span)
    }
}
