//! `plimsoll serve`

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use clap::{Args, ValueEnum};
use itertools::Itertools;
use plimsoll_shared::plan::Options;
use plimsoll_shared::view::Role;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::signal::unix::SignalKind;

use super::plan::Fencing;
use super::source::Source;
use super::{first_of, output, variable};
use crate::clock::Clock;
use crate::http::{self, Access, App, Hosts, Sites};
use crate::nomad::{Client, Connection};
use crate::regions::{Regions, Settings};

const SHORT_KEY: usize = 16;

const AFTER_HELP: &str = "\
Anyone who reaches the port can look. To change anything, sign in with the key in
PLIMSOLL_OPERATOR_KEY, or with the single-use link that is printed to a terminal at start.
Replicas with the same PLIMSOLL_COOKIE_KEY accept each other's sign-ins.
PLIMSOLL_LOG sets the log's level, such as debug or warn.";

#[derive(Clone, Copy, ValueEnum)]
enum Viewers {
    Anyone,
}

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Serve {
    /// The address and port to listen on
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4680")]
    listen: String,
    /// Who may look, of those who reach the port. Must be chosen to listen off loopback
    #[arg(long, value_name = "WHO")]
    viewers: Option<Viewers>,
    /// Answer to this host name, such as a proxy's. Without any, a server on loopback answers only to
    /// localhost and IP addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let pages of this origin, such as https://wiki.example.com, frame a page that has ?embed=1
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    allow_frame: Vec<String>,
    /// Remove every route that could change the cluster
    #[arg(long)]
    read_only: bool,
    /// List everything this often, to notice what Nomad collects without an event
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = resync)]
    resync: Duration,
    /// Where a browser finds Nomad's own UI, for links to it [default: NOMAD_ADDR]
    #[arg(long, value_name = "URL", value_parser = nomad_ui)]
    nomad_ui: Option<String>,
    #[command(flatten)]
    fencing: Fencing,
    #[command(flatten)]
    source: Source,
}

fn resync(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    ensure!((1..=86_400).contains(&interval.as_secs()), "it must be between 1s and 24h");
    Ok(interval)
}

fn origin(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let origin = url.map(|url| url.origin().ascii_serialization());
    // Anything else could end the list in the Content-Security-Policy, and start another rule.
    let is_plain = |origin: &String| origin.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/[]*".contains(c));
    origin.filter(is_plain).context("it should look like https://wiki.example.com")
}

/// Without credentials, and without the `/ui` that every link adds.
fn nomad_ui(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("it should look like https://nomad.example.com:4646")?;
    let folders = url.path().split('/').filter(|folder| !folder.is_empty()).take_while(|folder| *folder != "ui");
    Ok(std::iter::once(url.origin().ascii_serialization().as_str()).chain(folders).join("/"))
}

impl Serve {
    pub async fn run(self) -> Result<ExitCode> {
        let (listener, address) = self.bind().await?;
        let operator_key = variable("PLIMSOLL_OPERATOR_KEY");
        if operator_key.as_ref().is_some_and(|key| key.len() < SHORT_KEY) {
            tracing::warn!("PLIMSOLL_OPERATOR_KEY is short enough to guess; use {SHORT_KEY} characters or more");
        }
        let (limits, clock) = (self.fencing.limits(), Clock::System);
        let regions = self.regions(clock)?;
        let anyone = match &regions.home().rebalancer {
            None => Role::ReadOnly,
            // Nothing real can be harmed, and a demo is for trying.
            Some(_) if self.source.demo && operator_key.is_none() => Role::Guest,
            Some(_) => Role::Viewer,
        };
        let mut access = Access::new(anyone, operator_key, variable("PLIMSOLL_COOKIE_KEY"))?;
        // A hangup is left alone, so that `nohup` keeps its meaning.
        let terminated = first_of([SignalKind::interrupt(), SignalKind::terminate()])?;
        announce(address, &mut access)?;

        let open = !address.ip().is_loopback() && self.allow_host.is_empty();
        let hosts = if open { Hosts::Any } else { Hosts::Only(self.allow_host) };
        let sites = Sites { hosts, framers: self.allow_frame };
        let app = App::new(regions, access, sites, self.source.redact, Options { limits, ..Options::default() }, clock);
        // A patch is small, and should not wait for the acknowledgement of the one before.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let service = http::router(app.clone()).into_make_service_with_connect_info::<SocketAddr>();
        tokio::select! {
            result = axum::serve(listener, service) => result?,
            () = async { terminated.await; app.regions.shut_down().await } => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn bind(&self) -> Result<(TcpListener, SocketAddr)> {
        let cannot = || format!("cannot listen on {}; choose another HOST:PORT with --listen", self.listen);
        let wanted: Vec<_> = tokio::net::lookup_host(&self.listen).await.with_context(cannot)?.collect();
        ensure!(
            self.viewers.is_some() || wanted.iter().all(|address| address.ip().is_loopback()),
            "on {}, anyone who reaches the port could see the cluster; pass --viewers anyone if that is meant",
            self.listen
        );
        let listener = TcpListener::bind(&wanted[..]).await.with_context(cannot)?;
        let address = listener.local_addr()?;
        Ok((listener, address))
    }

    fn regions(&self, clock: Clock) -> Result<Regions> {
        let settings = Settings {
            clock,
            limits: self.fencing.limits(),
            read_only: self.read_only,
            resync: self.resync,
            state_namespace: self.source.state.namespace.clone(),
            nomad_ui: self.nomad_ui.clone(),
        };
        Ok(match self.source.recording()? {
            Some(snapshot) if self.source.demo => Regions::of_demo(snapshot.into_cluster(), &settings),
            Some(snapshot) => Regions::of_snapshot(snapshot, &settings),
            None => {
                let connection = Connection::from_env()?;
                let nomad_ui = self.nomad_ui.clone().or_else(|| nomad_ui(connection.address()).ok());
                Regions::of_nomad(Client::new(connection), Settings { nomad_ui, ..settings })
            }
        })
    }
}

/// The sign-in link goes to a terminal only, never to a log.
fn announce(mut address: SocketAddr, access: &mut Access) -> Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    output::aside(&format!("Plimsoll is at http://{address}/"));
    if io::stderr().is_terminal()
        && let Some(code) = access.issue_code()?
    {
        output::aside(&format!(
            "To sign in as an operator, open this link. It works once.\n  http://{address}/#code={code}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{nomad_ui, origin};

    #[test]
    fn an_origin_that_may_frame_is_only_an_origin() {
        assert_eq!(origin("https://Wiki.example:443/spaces/ops?a=b").unwrap(), "https://wiki.example");
        assert!(["*", "wiki.example", "https://a;script-src", "data:text/html,"].iter().all(|it| origin(it).is_err()));
    }

    #[test]
    fn the_address_of_nomads_ui_is_taken_as_people_paste_it() {
        assert_eq!(
            nomad_ui("https://me:hunter2@nomad.example:4646/ui/jobs?a=b").unwrap(),
            "https://nomad.example:4646"
        );
        assert_eq!(nomad_ui("http://ops.example/nomad/").unwrap(), "http://ops.example/nomad");
        assert!(["javascript:alert(1)", "unix:///run/nomad.sock", "nomad"].iter().all(|text| nomad_ui(text).is_err()));
    }
}
