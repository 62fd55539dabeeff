//! Tests the advice for a gap: shell commands, Markdown summaries and notes on preemption.

use std::process::Command;
use std::sync::Arc;

use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::{Cluster, Job, Node, SchedulerConfiguration};
use plimsoll_present::NodeListing;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::markdown::{ReportContext, markdown};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use proptest::prelude::*;

use crate::with_presenter;

fn worst_coverage(cluster: Cluster) -> JobCoverage {
    with_presenter(&region_state(cluster), |presenter| presenter.coverage_report(NodeListing::All).jobs.remove(0))
}

fn markdown_summary(cluster: Cluster) -> String {
    let context =
        ReportContext { region: "global", now: Timestamp(0), time_label: "noon", url: Some("http://localhost/") };
    markdown([&worst_coverage(cluster)], &context)
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(64))]

    #[test]
    fn a_shell_passes_any_job_id_to_nomad_unchanged(id in r#"[-a'"$`\\ ;&|(){}<>*?!#~é=]{1,10}"#) {
        let mut cluster = cluster([node("n")]);
        cluster.put_job(Job { key: JobKey::new("ops", &id), ..system("agent", 1) });
        let command = worst_coverage(cluster).listed_nodes()[0].reasons[0].advice.command.clone();
        let script = format!("nomad() {{ printf '%s\\n' \"$@\"; }}; {command}");
        let printed = Command::new("/bin/sh").args(["-c", &script]).env("PATH", "/nonexistent").output().unwrap().stdout;
        let end = if id.starts_with('-') { "--\n" } else { "" };
        prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("job\neval\n-region=global\n-namespace=ops\n{end}{id}\n"));
    }
}

#[test]
fn markdown_describes_the_gap_and_the_command_to_run() {
    insta::assert_snapshot!(markdown_summary(eleven_of_twelve()));
}

#[test]
fn names_are_escaped_in_markdown_and_nodes_with_the_same_reason_are_grouped() {
    let names = ["```@channel", "b\n```", "c", "d", "e"];
    let mut cluster = cluster(names.map(|name| Node { drivers: [].into(), ..node(name) }));
    cluster.put_job(system("`<!here>`", 1));
    insta::assert_snapshot!(markdown_summary(cluster));
}

#[test]
fn an_exhausted_node_says_what_preemption_does() {
    let note = |is_on: Option<bool>, priority, memory| {
        let mut cluster = cluster([node("n")]);
        let scheduler = is_on.map(|system_jobs_preempt| SchedulerConfiguration {
            system_jobs_preempt,
            ..SchedulerConfiguration::default()
        });
        Arc::make_mut(&mut cluster.region_info).scheduler = scheduler;
        deploy(&mut cluster, Job { priority: 41, ..service("minor", 1, 1000) }, &["n"]);
        deploy(&mut cluster, Job { priority: 90, ..service("major", 1, 3000) }, &["n"]);
        let mut agent = Job { priority, ..system("agent", memory) };
        // The case with 1 MB of memory is missing cores instead.
        agent.groups[0].tasks[0].cores = if memory == 1 { 3 } else { 0 };
        cluster.put_job(agent);
        worst_coverage(cluster).listed_nodes()[0].preemption.clone().unwrap().message
    };
    let on = Some(true);
    let notes = [
        note(Some(false), 51, 1096),
        note(None, 51, 1096),
        note(on, 51, 1096),
        note(on, 50, 1096),
        note(on, 51, 1097),
        note(on, 50, 4097),
        note(on, 51, 1),
    ];
    insta::assert_snapshot!(notes.join("\n"), @r"
    Preemption is off for system jobs. Turning it on would free enough capacity.
    Preemption would free enough capacity if it is on. NOMAD_TOKEN cannot read that setting.
    Preemption would free enough capacity at the job's next evaluation, by stopping other allocations.
    Preemption does not help: the job's priority is 50, and it needs at least 51 to preempt anything on this node.
    Preemption does not help: the allocations that it could preempt are too small.
    Preemption does not help: the allocations that it could preempt are too small.
    Preemption does not help: it cannot free cores.
    ");
}
