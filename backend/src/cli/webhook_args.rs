//! The flag `--webhook`, and the notifications of the commands that change the cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_nomad::Client;
use plimsoll_present::notifications::{Composer, NotificationFilter};
use plimsoll_runtime::notifier::{HttpEndpoint, Notifier, NotifySettings, Scope, Webhook};
use plimsoll_runtime::region::Region;
use reqwest::Url;

use super::listen_args::{parse_http_url, parse_public_url};
use super::source::StateArgs;

const MAX_WEBHOOKS: usize = 16;
/// How long a command waits for its last message before it exits.
const LAST_NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct WebhookArgs {
    /// Post notifications to this URL, such as a Slack or Mattermost webhook; may be repeated. To choose what it gets,
    /// add settings: 'URL kind=gap,run severity=critical namespace=shop'. Prefer PLIMSOLL_WEBHOOK, which `ps` does not
    /// show
    // It is parsed later, because clap would quote the URL in its error.
    #[arg(long, value_name = "URL", help_heading = "Notifications")]
    webhook: Vec<String>,
}

impl WebhookArgs {
    pub fn is_set(&self) -> bool {
        self.webhook.iter().any(|value| !value.trim().is_empty())
    }

    /// Each webhook's endpoint, and what writes its messages. `base_url` is where their links lead.
    pub fn targets(&self, base_url: Option<&str>, redaction: &Redaction) -> Result<Vec<(HttpEndpoint, Composer)>> {
        let target = |(url, filter)| {
            let composer = Composer { filter, base_url: base_url.map(str::to_owned), redaction: redaction.clone() };
            Ok((HttpEndpoint::new(url).context("cannot set up HTTPS for a webhook")?, composer))
        };
        parse_webhooks(&self.webhook.join(" "))?.into_iter().map(target).collect()
    }

    pub fn webhooks(&self, base_url: Option<&str>, redaction: &Redaction) -> Result<Vec<Webhook>> {
        let webhook = |(number, (endpoint, composer)): (_, (_, Composer))| Webhook {
            number,
            endpoint: Arc::new(endpoint),
            compose: Arc::new(move |state, batch| serde_json::to_string(&composer.compose(state, batch)?).ok()),
        };
        Ok((1..).zip(self.targets(base_url, redaction)?).map(webhook).collect())
    }
}

/// Parses URLs that are each followed by their settings. An error never quotes the text.
fn parse_webhooks(text: &str) -> Result<Vec<(Url, NotificationFilter)>> {
    // Other lists are separated by commas, so people write this one so too.
    let text = text.replace(",http://", " http://").replace(",https://", " https://");
    let words = text.split_whitespace().map(|word| word.trim_matches(['"', '\'', ','])).filter(|word| !word.is_empty());
    let mut webhooks = Vec::<(Url, NotificationFilter)>::new();
    for word in words {
        let count = webhooks.len();
        match (parse_http_url(word), webhooks.last_mut()) {
            (Some(url), _) => {
                let is_new = webhooks.iter().all(|(other, _)| *other != url);
                ensure!(
                    is_new,
                    "webhook {} has the URL of an earlier one; give each URL once, with all its settings",
                    count + 1
                );
                ensure!(count < MAX_WEBHOOKS, "there may be at most {MAX_WEBHOOKS} webhooks");
                webhooks.push((url, NotificationFilter::default()));
            }
            (None, Some((_, filter))) if !word.contains('/') => {
                filter.add(word).with_context(|| format!("webhook {count} is not valid"))?;
            }
            (None, _) => bail!("webhook {} is not a URL; it should look like https://hooks.example.com/…", count + 1),
        }
    }
    Ok(webhooks)
}

// The flags of a command that notifies. A doc comment here could end up in the help text.
#[derive(Args)]
pub struct NotifyArgs {
    #[command(flatten)]
    pub webhook_args: WebhookArgs,
    /// The URL at which browsers reach Plimsoll's server, for links to it
    #[arg(long, value_name = "URL", value_parser = parse_public_url, help_heading = "Notifications")]
    public_url: Option<Url>,
}

impl NotifyArgs {
    /// The public URL, without a slash at its end.
    pub fn base_url(&self) -> Option<String> {
        self.public_url.as_ref().map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// Does `work`, and tells the webhooks of each run and maintenance that pauses or ends in `region` meanwhile.
    pub async fn notify_during<T>(
        &self,
        region: &Arc<Region>,
        client: &Client,
        state: &StateArgs,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let webhooks = self.webhook_args.webhooks(self.base_url().as_deref(), &Redaction::default())?;
        let settings = NotifySettings { webhooks, data_dir: None };
        let notifier = Notifier::start(&settings, region, &Scope::OwnRuns, client, &state.namespace);
        let result = work.await;
        notifier.finish(LAST_NOTIFICATION_TIMEOUT).await;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_separated_by_spaces_lines_or_commas_and_each_has_its_own_settings() {
        let mut critical_gaps = NotificationFilter::default();
        ["kind=gap_opened,gap_closed", "severity=critical"]
            .iter()
            .for_each(|setting| critical_gaps.add(setting).unwrap());
        let url = |text| Url::parse(text).unwrap();
        let expected = [
            (url("https://a.example/x,y?k=v"), critical_gaps),
            (url("http://b.example/z"), NotificationFilter::default()),
        ];
        for text in [
            "https://a.example/x,y?k=v kind=gap severity=critical http://b.example/z",
            "https://a.example/x,y?k=v Kind=GAP severity=Critical,http://b.example/z namespace=*",
            " \"https://a.example/x,y?k=v\"  kind=gap-opened kind=gap-closed\tseverity=critical, \r\n http://b.example/z\n",
        ] {
            assert_eq!(parse_webhooks(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_webhook_and_the_next_step_and_never_quotes_a_url() {
        let many = (0..=MAX_WEBHOOKS).map(|number| format!("https://a.example/SECRET{number} ")).collect::<String>();
        let errors = [
            "a.example/SECRET",
            "ftp://a.example/SECRET",
            "https://a.example/x htps://b.example/SECRET",
            "https://a.example/x SECRET",
            "https://a.example/x kind=SECRET",
            "https://a.example/x severity=SECRET",
            "https://a.example/x namespace=SECRET*",
            "https://a.example/SECRET https://a.example/SECRET",
            &many,
        ]
        .map(|text| format!("{:#}", parse_webhooks(text).unwrap_err()))
        .join("\n");
        assert!(!errors.contains("SECRET"));
        insta::assert_snapshot!(errors);
    }
}
