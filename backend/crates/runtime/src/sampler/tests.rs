//! Tests the sampler with paused time, against fake Nomad clients that either answer in 10 ms or hang.

use plimsoll_cluster::usage::readings::MeasuredUsage;

use super::*;
use crate::clock::Clock;

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct RequestLog {
    requests: Vec<(Probe, Instant)>,
    in_flight: usize,
    max_in_flight: usize,
}

struct Harness {
    sampler: Arc<Sampler>,
    region: Arc<Region>,
    log: Arc<Mutex<RequestLog>>,
}

impl Harness {
    /// Starts a sampler. Requests to a node whose name starts with `frozen` time out.
    fn start() -> Self {
        let rig = Self { sampler: Arc::default(), region: Region::new(Clock::System, None), log: Arc::default() };
        let tally = rig.log.clone();
        let ask = move |probe: Probe| {
            let tally = tally.clone();
            let timed_out = matches!(&probe, Probe::Host(id) if id.as_str().starts_with("frozen"));
            async move {
                {
                    let mut tally = tally.lock().unwrap();
                    tally.requests.push((probe, Instant::now()));
                    tally.in_flight += 1;
                    tally.max_in_flight = tally.max_in_flight.max(tally.in_flight);
                }
                sleep(if timed_out { PROBE_TIMEOUT } else { Duration::from_millis(10) }).await;
                tally.lock().unwrap().in_flight -= 1;
                let used = Sample::Used { used: MeasuredUsage::default(), memory_total: None };
                ProbeResult { sample: if timed_out { Sample::Failed("hung".into()) } else { used }, timed_out }
            }
        };
        tokio::spawn(rig.sampler.clone().run(rig.region.clone(), ask));
        rig
    }

    /// Simulates open views, each of which requests its probes once a second.
    async fn keep_views_open(&self, views: &[&Probes], seconds: u64) {
        for _ in 0..seconds {
            views.iter().for_each(|probes| self.sampler.request(probes));
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn request_times(&self, probes: &Probes) -> Vec<Instant> {
        self.log
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|(probe, _)| probes.contains(probe))
            .map(|(_, at)| *at)
            .collect()
    }

    fn reading_count(&self) -> usize {
        self.region.state().readings.len()
    }
}

fn host_probes(name: &str, count: usize) -> Probes {
    (0..count).map(|number| Probe::Host((&format!("{name}-{number}")).into())).collect()
}

#[tokio::test(start_paused = true)]
async fn viewers_share_requests_and_polling_stops_when_they_leave() {
    let probes = host_probes("node", 5);
    let mut requests = Vec::new();
    for viewers in [1, 200] {
        let rig = Harness::start();
        rig.keep_views_open(&vec![&probes; viewers], 18).await;
        assert_eq!(rig.reading_count(), 5);
        sleep(LEASE_TIMEOUT).await;
        let made = rig.request_times(&probes).len();
        sleep(10 * LEASE_TIMEOUT).await;
        assert_eq!((rig.request_times(&probes).len(), rig.reading_count()), (made, 0));
        requests.push(made);
    }
    assert_eq!(requests, [30, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_large_view_stays_within_the_rate_limit_and_a_small_view_goes_first() {
    let rig = Harness::start();
    let large = host_probes("fleet", 2_000);
    let small = host_probes("node", 8);
    rig.keep_views_open(&[&large], 5).await;
    let opened = Instant::now();
    rig.keep_views_open(&[&large, &small], 25).await;
    assert!(rig.request_times(&small)[7] - opened <= 2 * TICK_INTERVAL);
    assert_eq!((rig.request_times(&large).len(), rig.reading_count()), (2_000, 2_008));
    let all = rig.request_times(&large.union(&small).cloned().collect());
    assert!(all.windows(101).all(|run| run[100] - run[0] >= Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn clients_that_hang_do_not_delay_other_clients() {
    let rig = Harness::start();
    let frozen = host_probes("frozen", 100);
    let sound = host_probes("node", 1);
    let both = frozen.union(&sound).cloned().collect();
    rig.keep_views_open(&[&both], 120).await;
    let asked = rig.request_times(&sound);
    assert!(
        asked.len() > 20 && asked.windows(2).all(|pair| pair[1] - pair[0] <= POLL_INTERVAL + TICK_INTERVAL),
        "{asked:?}"
    );
    assert!(rig.log.lock().unwrap().max_in_flight <= MAX_IN_FLIGHT);
    assert!(rig.request_times(&frozen).len() < 300);
}

#[tokio::test(start_paused = true)]
async fn a_small_view_is_polled_at_once_while_many_clients_hang() {
    let rig = Harness::start();
    let frozen = host_probes("frozen", 500);
    let sound = host_probes("node", 5);
    rig.keep_views_open(&[&frozen], 1).await;
    let opened = Instant::now();
    rig.keep_views_open(&[&frozen, &sound], 1).await;
    assert!(rig.request_times(&sound)[4] - opened <= 2 * TICK_INTERVAL);
}

#[tokio::test(start_paused = true)]
async fn occasional_requests_reuse_earlier_readings() {
    let rig = Harness::start();
    let fleet = host_probes("fleet", 1_500);
    for _ in 0..2 {
        rig.sampler.request(&fleet);
        sleep(Duration::from_secs(40)).await;
    }
    assert_eq!(rig.reading_count(), 1_500);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_is_reported_and_retried() {
    let rig = Harness { sampler: Arc::default(), region: Region::new(Clock::System, None), log: Arc::default() };
    let sampler = rig.sampler.clone();
    let tally = rig.log.clone();
    rig.region.supervise(plimsoll_engine::state::BackgroundTask::Sampler, move |region| {
        let tally = tally.clone();
        sampler.clone().run(region, move |probe| {
            let asked = &mut tally.lock().unwrap().requests;
            asked.push((probe, Instant::now()));
            let is_first = asked.len() == 1;
            async move {
                assert!(!is_first, "a bug");
                ProbeResult {
                    sample: Sample::Used { used: MeasuredUsage::default(), memory_total: None },
                    timed_out: false,
                }
            }
        })
    });
    rig.keep_views_open(&[&[Probe::Host("a".into())].into()], 5).await;
    let situation = rig.region.state();
    assert_eq!((situation.readings.len(), situation.failed_tasks.len()), (1, 1));
}
