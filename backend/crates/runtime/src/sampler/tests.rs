//! Tests the sampler with paused time, against fake Nomad clients that either answer in 10 ms or hang.

use plimsoll_cluster::usage::readings::Used;

use super::*;
use crate::clock::Clock;

const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Tally {
    asked: Vec<(Probe, Instant)>,
    in_flight: usize,
    most_in_flight: usize,
}

struct Rig {
    sampler: Arc<Sampler>,
    region: Arc<Region>,
    tally: Arc<Mutex<Tally>>,
}

impl Rig {
    /// Starts a sampler. Requests to a node whose name starts with `frozen` time out.
    fn start() -> Self {
        let rig = Self { sampler: Arc::default(), region: Region::new(Clock::System, None), tally: Arc::default() };
        let tally = rig.tally.clone();
        let ask = move |probe: Probe| {
            let (tally, hung) = (tally.clone(), matches!(&probe, Probe::Host(id) if id.as_str().starts_with("frozen")));
            async move {
                {
                    let mut tally = tally.lock().unwrap();
                    tally.asked.push((probe, Instant::now()));
                    tally.in_flight += 1;
                    tally.most_in_flight = tally.most_in_flight.max(tally.in_flight);
                }
                sleep(if hung { TIMEOUT } else { Duration::from_millis(10) }).await;
                tally.lock().unwrap().in_flight -= 1;
                let used = Sample::Used { used: Used::default(), memory_total: None };
                Outcome { sample: if hung { Sample::Failed("hung".into()) } else { used }, hung }
            }
        };
        tokio::spawn(rig.sampler.clone().run(rig.region.clone(), ask));
        rig
    }

    /// Simulates open views, each of which requests its probes once a second.
    async fn look(&self, views: &[&Probes], seconds: u64) {
        for _ in 0..seconds {
            views.iter().for_each(|probes| self.sampler.want(probes));
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn times(&self, probes: &Probes) -> Vec<Instant> {
        self.tally.lock().unwrap().asked.iter().filter(|(probe, _)| probes.contains(probe)).map(|(_, at)| *at).collect()
    }

    fn known(&self) -> usize {
        self.region.situation().readings.len()
    }
}

fn hosts(name: &str, count: usize) -> Probes {
    (0..count).map(|number| Probe::Host((&format!("{name}-{number}")).into())).collect()
}

#[tokio::test(start_paused = true)]
async fn viewers_share_the_requests_and_none_is_made_once_they_have_gone() {
    let (probes, mut requests) = (hosts("node", 5), Vec::new());
    for viewers in [1, 200] {
        let rig = Rig::start();
        rig.look(&vec![&probes; viewers], 18).await;
        assert_eq!(rig.known(), 5);
        sleep(LEASE).await;
        let made = rig.times(&probes).len();
        sleep(10 * LEASE).await;
        assert_eq!((rig.times(&probes).len(), rig.known()), (made, 0));
        requests.push(made);
    }
    assert_eq!(requests, [30, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_large_view_is_polled_within_the_bound_and_a_small_one_goes_first() {
    let (rig, large, small) = (Rig::start(), hosts("fleet", 2_000), hosts("node", 8));
    rig.look(&[&large], 5).await;
    let opened = Instant::now();
    rig.look(&[&large, &small], 25).await;
    assert!(rig.times(&small)[7] - opened <= 2 * TICK);
    assert_eq!((rig.times(&large).len(), rig.known()), (2_000, 2_008));
    let all = rig.times(&large.union(&small).cloned().collect());
    assert!(all.windows(101).all(|run| run[100] - run[0] >= Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn clients_that_hang_delay_no_other() {
    let (rig, frozen, sound) = (Rig::start(), hosts("frozen", 100), hosts("node", 1));
    let both = frozen.union(&sound).cloned().collect();
    rig.look(&[&both], 120).await;
    let asked = rig.times(&sound);
    assert!(asked.len() > 20 && asked.windows(2).all(|pair| pair[1] - pair[0] <= PERIOD + TICK), "{asked:?}");
    assert!(rig.tally.lock().unwrap().most_in_flight <= AT_ONCE);
    assert!(rig.times(&frozen).len() < 300);
}

#[tokio::test(start_paused = true)]
async fn a_page_is_served_at_once_while_a_fleet_freezes() {
    let (rig, frozen, sound) = (Rig::start(), hosts("frozen", 500), hosts("node", 5));
    rig.look(&[&frozen], 1).await;
    let opened = Instant::now();
    rig.look(&[&frozen, &sound], 1).await;
    assert!(rig.times(&sound)[4] - opened <= 2 * TICK);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_comes_now_and_then_builds_on_the_one_before() {
    let (rig, fleet) = (Rig::start(), hosts("fleet", 1_500));
    for _ in 0..2 {
        rig.sampler.want(&fleet);
        sleep(Duration::from_secs(40)).await;
    }
    assert_eq!(rig.known(), 1_500);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_is_reported_and_asked_again() {
    let rig = Rig { sampler: Arc::default(), region: Region::new(Clock::System, None), tally: Arc::default() };
    let (sampler, tally) = (rig.sampler.clone(), rig.tally.clone());
    rig.region.supervise(plimsoll_engine::state::Task::Sampler, move |region| {
        let tally = tally.clone();
        sampler.clone().run(region, move |probe| {
            let asked = &mut tally.lock().unwrap().asked;
            asked.push((probe, Instant::now()));
            let is_first = asked.len() == 1;
            async move {
                assert!(!is_first, "a bug");
                Outcome { sample: Sample::Used { used: Used::default(), memory_total: None }, hung: false }
            }
        })
    });
    rig.look(&[&[Probe::Host("a".into())].into()], 5).await;
    let situation = rig.region.situation();
    assert_eq!((situation.readings.len(), situation.failed_tasks.len()), (1, 1));
}
