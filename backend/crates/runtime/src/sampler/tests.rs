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
        let harness = Self { sampler: Arc::default(), region: Region::new(Clock::System, None), log: Arc::default() };
        let log = harness.log.clone();
        let read_probe = move |probe: Probe| {
            let log = log.clone();
            let timed_out = matches!(&probe, Probe::Host(id) if id.as_str().starts_with("frozen"));
            async move {
                {
                    let mut log = log.lock().unwrap();
                    log.requests.push((probe, Instant::now()));
                    log.in_flight += 1;
                    log.max_in_flight = log.max_in_flight.max(log.in_flight);
                }
                sleep(if timed_out { PROBE_TIMEOUT } else { Duration::from_millis(10) }).await;
                log.lock().unwrap().in_flight -= 1;
                let used = Sample::used(MeasuredUsage::default(), None);
                ProbeResult { sample: if timed_out { Sample::Failed("hung".into()) } else { used }, timed_out }
            }
        };
        tokio::spawn(harness.sampler.clone().run(harness.region.clone(), read_probe));
        harness
    }

    /// Simulates open views, each of which requests its probes once a second.
    async fn keep_views_open(&self, views: &[&Probes], seconds: u64) {
        for _ in 0..seconds {
            views.iter().for_each(|probes| self.sampler.request(probes));
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn request_times(&self, probes: &Probes) -> Vec<Instant> {
        let log = self.log.lock().unwrap();
        log.requests.iter().filter(|(probe, _)| probes.contains(probe)).map(|(_, at)| *at).collect()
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
        let harness = Harness::start();
        harness.keep_views_open(&vec![&probes; viewers], 18).await;
        assert_eq!(harness.reading_count(), 5);
        sleep(LEASE_TIMEOUT).await;
        let request_count = harness.request_times(&probes).len();
        sleep(10 * LEASE_TIMEOUT).await;
        assert_eq!((harness.request_times(&probes).len(), harness.reading_count()), (request_count, 0));
        requests.push(request_count);
    }
    assert_eq!(requests, [30, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_large_view_stays_within_the_rate_limit_and_a_small_view_goes_first() {
    let harness = Harness::start();
    let large = host_probes("fleet", 2_000);
    let small = host_probes("node", 8);
    harness.keep_views_open(&[&large], 5).await;
    let opened = Instant::now();
    harness.keep_views_open(&[&large, &small], 25).await;
    assert!(harness.request_times(&small)[7] - opened <= 2 * TICK_INTERVAL);
    assert_eq!((harness.request_times(&large).len(), harness.reading_count()), (2_000, 2_008));
    let all = harness.request_times(&large.union(&small).cloned().collect());
    assert!(all.windows(101).all(|window| window[100] - window[0] >= Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn clients_that_hang_do_not_delay_other_clients() {
    let harness = Harness::start();
    let frozen = host_probes("frozen", 100);
    let healthy = host_probes("node", 1);
    let both = frozen.union(&healthy).cloned().collect();
    harness.keep_views_open(&[&both], 120).await;
    let requests = harness.request_times(&healthy);
    assert!(
        requests.len() > 20 && requests.windows(2).all(|pair| pair[1] - pair[0] <= POLL_INTERVAL + TICK_INTERVAL),
        "{requests:?}"
    );
    assert!(harness.log.lock().unwrap().max_in_flight <= MAX_IN_FLIGHT);
    assert!(harness.request_times(&frozen).len() < 300);
}

#[tokio::test(start_paused = true)]
async fn a_small_view_is_polled_at_once_while_many_clients_hang() {
    let harness = Harness::start();
    let frozen = host_probes("frozen", 500);
    let healthy = host_probes("node", 5);
    harness.keep_views_open(&[&frozen], 1).await;
    let opened = Instant::now();
    harness.keep_views_open(&[&frozen, &healthy], 1).await;
    assert!(harness.request_times(&healthy)[4] - opened <= 2 * TICK_INTERVAL);
}

#[tokio::test(start_paused = true)]
async fn occasional_requests_reuse_earlier_readings() {
    let harness = Harness::start();
    let large = host_probes("fleet", 1_500);
    for _ in 0..2 {
        harness.sampler.request(&large);
        sleep(Duration::from_secs(40)).await;
    }
    assert_eq!(harness.reading_count(), 1_500);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_is_reported_and_retried() {
    let harness = Harness { sampler: Arc::default(), region: Region::new(Clock::System, None), log: Arc::default() };
    let sampler = harness.sampler.clone();
    let log = harness.log.clone();
    harness.region.supervise(plimsoll_engine::state::BackgroundTask::Sampler, move |region| {
        let log = log.clone();
        sampler.clone().run(region, move |probe| {
            let requests = &mut log.lock().unwrap().requests;
            requests.push((probe, Instant::now()));
            let is_first = requests.len() == 1;
            async move {
                assert!(!is_first, "a bug");
                ProbeResult { sample: Sample::used(MeasuredUsage::default(), None), timed_out: false }
            }
        })
    });
    harness.keep_views_open(&[&[Probe::Host("a".into())].into()], 5).await;
    let state = harness.region.state();
    assert_eq!((state.readings.len(), state.failed_tasks.len()), (1, 1));
}
