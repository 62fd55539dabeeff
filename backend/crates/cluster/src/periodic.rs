//! Keeps fences away from the launches of periodic sysbatch jobs.
//!
//! A launch runs on the nodes that are eligible at that instant. Nomad never runs it later on a node that was fenced.

use std::time::Duration;

use croner::Cron;
use croner::parser::CronParser;
use itertools::Itertools;
use jiff::tz::TimeZone;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use crate::fit::{PlacementRequest, Reason};
use crate::model::{Cluster, Job, Node, Periodic};

/// No fence is set within this time before a launch. It is twice the time that a fence waits for the scheduler.
pub const MAX_MARGIN_BEFORE_LAUNCH: Duration = Duration::from_secs(10);
/// No fence is set within this time after a launch, because its evaluation may still be queued.
const MAX_MARGIN_AFTER_LAUNCH: Duration = Duration::from_secs(2);
/// Frequent launches get smaller margins, but the margin before a launch is at least a fence's usual duration.
const MIN_MARGIN_BEFORE_LAUNCH: Duration = Duration::from_secs(1);

/// A launch that is too close for a fence to be set, and how long to wait.
#[derive(Debug, PartialEq, Eq)]
pub struct BlockingLaunch {
    pub job: JobKey,
    pub wait: Duration,
}

pub fn periodic_jobs(cluster: &Cluster) -> impl Iterator<Item = (&Job, &Periodic)> {
    cluster.jobs.values().filter(|job| !job.stopped).filter_map(|job| Some((&**job, job.periodic.as_ref()?)))
}

/// Whether any group of the job may run on the node, ignoring capacity.
pub fn can_run_on(cluster: &Cluster, job: &Job, node: &Node) -> bool {
    job.groups
        .iter()
        .any(|group| PlacementRequest::new(cluster, job, group).filter_reasons(node).iter().all(Reason::is_unknown))
}

/// Returns the launch that delays a fence on these nodes the longest, if any does.
pub fn blocking_launch(cluster: &Cluster, nodes: &[&Node], now: Timestamp) -> Option<BlockingLaunch> {
    let jobs = periodic_jobs(cluster).filter(|(job, _)| nodes.iter().any(|node| can_run_on(cluster, job, node)));
    let launches = jobs.filter_map(|(job, periodic)| {
        Some(BlockingLaunch { job: job.key.clone(), wait: CronSchedule::parse(periodic)?.wait_before_fence(now)? })
    });
    launches.max_by_key(|launch| launch.wait)
}

pub struct CronSchedule {
    crons: Vec<Cron>,
    zone: TimeZone,
}

impl CronSchedule {
    pub fn parse(Periodic { crons, time_zone }: &Periodic) -> Option<Self> {
        let parser = CronParser::builder().sloppy_ranges(true).build();
        // With six fields, Nomad reads the extra one as the year. The parser would read it as the second.
        let parse = |cron: &String| match cron.split_whitespace().count() {
            6 => parser.parse(&format!("0 {cron}")).ok(),
            _ => parser.parse(cron).ok(),
        };
        let zone = if time_zone.is_empty() { TimeZone::UTC } else { TimeZone::get(time_zone).ok()? };
        Some(Self { crons: crons.iter().map(parse).collect::<Option<_>>()?, zone })
    }

    /// Returns how long to wait before a fence can be set, or `None` if it can be set now.
    fn wait_before_fence(&self, now: Timestamp) -> Option<Duration> {
        let start = jiff::Timestamp::from_second(now.0 / 1_000 - MAX_MARGIN_AFTER_LAUNCH.as_secs() as i64 - 1).ok()?;
        let by_cron = self.crons.iter().map(|cron| cron.iter_after(start.to_zoned_datetime(self.zone.clone())));
        let launches =
            by_cron.map(|times| times.map(|time| Timestamp(time.timestamp().as_millisecond()))).kmerge().dedup();
        // Pair each launch with the one after it, if there is one. The time between them scales the margins.
        let with_next = launches.map(Some).chain([None]).tuple_windows().map_while(|(at, next)| Some((at?, next)));
        with_next.take_while(|(at, _)| *at <= now + MAX_MARGIN_BEFORE_LAUNCH).find_map(|(at, next)| {
            let period = next.map_or(Duration::MAX, |next: Timestamp| next.since(at));
            let before = (period / 2).clamp(MIN_MARGIN_BEFORE_LAUNCH, MAX_MARGIN_BEFORE_LAUNCH);
            let after = (period / 4).min(MAX_MARGIN_AFTER_LAUNCH);
            (at <= now + before && now < at + after).then(|| (at + after).since(now))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the wait in milliseconds, at `seconds` after 2026-07-01 00:00 UTC.
    fn wait_millis(cron: &str, time_zone: &str, seconds: i64) -> Option<u128> {
        let schedule =
            CronSchedule::parse(&Periodic { crons: vec![cron.into()], time_zone: time_zone.into() }).unwrap();
        schedule.wait_before_fence(Timestamp((1_782_864_000 + seconds) * 1_000)).map(|wait| wait.as_millis())
    }

    #[test]
    fn a_fence_waits_for_a_launch_in_every_cron_syntax() {
        let around =
            |cron, zone, launch: i64| [-11, -10, 0, 1, 2].map(|offset| wait_millis(cron, zone, launch + offset));
        let expected = [None, Some(12_000), Some(2_000), Some(1_000), None];
        assert_eq!(around("0 4 * * *", "", 4 * 3_600), expected);
        assert_eq!(around("@hourly", "UTC", 3_600), expected);
        assert_eq!(around("30 5 * * * 2026", "", 5 * 3_600 + 1_800), expected);
        assert_eq!(around("0 4 * * wed", "Europe/Berlin", 2 * 3_600), expected);
        assert_eq!(around("30 0/5 * * * * *", "", 330), expected);
        assert_eq!(wait_millis("0 4 * * * 2020", "", 4 * 3_600), None);
    }

    #[test]
    fn frequent_launches_leave_time_for_a_fence_and_invalid_schedules_are_rejected() {
        assert_eq!(
            [0, 1, 2, 3, 4].map(|at| wait_millis("*/8 * * * * * *", "", at).is_none()),
            [false, false, true, true, false]
        );
        assert!(CronSchedule::parse(&Periodic { crons: vec!["soon".into()], time_zone: String::new() }).is_none());
        assert!(
            CronSchedule::parse(&Periodic { crons: vec!["@daily".into()], time_zone: "Mars/Tharsis".into() }).is_none()
        );
    }
}
