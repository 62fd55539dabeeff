//! The messages about runs and maintenances, from a server and from a command.

use plimsoll_cluster::fixtures::eleven_of_twelve;
use plimsoll_engine::maintenance::{Driver, HEARTBEAT_INTERVAL, Maintenance, Pause};
use plimsoll_engine::plan::MoveLimits;
use plimsoll_engine::run::{Ending, Reason, Remark, Run};
use plimsoll_present::fixtures::{options_for_goals, plan};
use plimsoll_shared::domain::{
    Goal, MaintenanceCommand, MaintenanceKind, MaintenanceOptions, MaintenanceRequest, NamedNode, Outcome, Pace,
    RunCommand,
};
use plimsoll_shared::ids::{AllocName, RunId};
use serde_json::json;
use tokio::task::JoinHandle;

use super::*;
use crate::executor::{Executor, SimulatedCluster, StartOptions, Takeover};

impl World {
    /// Two jobs have all their allocations on one node, which is no critical finding.
    fn stacked() -> Self {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        ["shop/api", "web"].iter().for_each(|job| deploy(&mut cluster, service(job, 3, 100), &["a"; 3]));
        Self::of(cluster)
    }

    fn executor(&self, region: &Arc<Region>) -> Arc<Executor> {
        Executor::new(
            SimulatedCluster::new(self.cluster.clone(), 1, self.clock),
            region.clone(),
            self.clock,
            MoveLimits::default(),
        )
    }

    async fn start_run(&self, executor: &Arc<Executor>, pace: Pace) -> (RunId, JoinHandle<Run>) {
        let plan = plan(&self.cluster, &options_for_goals(&[Goal::Stacking])).unwrap();
        executor
            .start(plan, StartOptions { owner: "ada@example.com".into(), pace, ..StartOptions::default() })
            .await
            .unwrap()
    }

    /// Runs the plan as `plimsoll apply` does. The servers see its journal when it ends.
    async fn apply(&self) {
        let region = Region::new(self.clock, None);
        let notifier = self.start_notifier(&region, &Scope::OwnRuns, None);
        let run = self.start_run(&self.executor(&region), Pace::default()).await.1.await.unwrap();
        self.servers.iter().for_each(|server| server.region.put_run(&run));
        notifier.finish(Duration::from_secs(20)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_pause_of_a_run_is_sent_and_its_end() {
    let world = World::stacked().with_servers(1).await;
    let executor = world.executor(&world.servers[0].region);
    let (id, task) = world.start_run(&executor, Pace::default()).await;
    for command in [RunCommand::Pause, RunCommand::Resume, RunCommand::Pause, RunCommand::Resume] {
        executor.send_command(&id, command, "ben").await.unwrap();
        sleep(Duration::from_secs(if command == RunCommand::Pause { 120 } else { 1 })).await;
    }
    task.await.unwrap();
    insta::assert_snapshot!(world.texts_after(600).await.replace(id.as_str(), "ID"));
}

#[tokio::test(start_paused = true)]
async fn a_step_is_not_sent_and_a_shutdown_sends_the_end_of_its_run() {
    let world = World::stacked().with_servers(1).await;
    let executor = world.executor(&world.servers[0].region);
    world.start_run(&executor, Pace { step: true, ..Pace::default() }).await;
    assert_eq!(world.kinds_after(300).await, NONE);
    executor.shut_down().await;
    world.servers[0].notifier.finish(Duration::from_secs(4)).await;
    assert_eq!(world.kinds_after(0).await, ["run_ended"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_after_harm_pages_nobody_again() {
    let world = World::stacked().with_servers(1).await;
    let mut run =
        world.start_run(&world.executor(&Region::new(world.clock, None)), Pace::default()).await.1.await.unwrap();
    run.ending = Some(Ending { outcome: Outcome::Stopped, why: Reason::Requested { clause: "ben asked".into() } });
    run.review.as_mut().unwrap().harms = vec![Remark::StillBlocked { allocs: 1 }];
    world.servers[0].region.put_run(&run);
    assert_eq!(world.messages_after(60).await[0]["event"]["severity"], "warning");
}

#[tokio::test(start_paused = true)]
async fn a_command_sends_its_run_once_with_or_without_a_server_and_leaves_no_lock() {
    for servers in [0, 2] {
        let world = World::stacked().with_servers(servers).await;
        world.apply().await;
        assert_eq!(world.kinds_after(0).await, ["run_ended"]);
        assert_eq!(world.variables.lock().unwrap().lock.is_some(), servers > 0);
        assert_eq!(world.kinds_after(600).await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_sends_without_nomad_and_keeps_what_a_server_has_recorded() {
    let mut world = World::stacked();
    world.stop_nomad();
    world.apply().await;
    assert_eq!(world.kinds_after(0).await, ["run_ended"]);

    world.fail_variables(None);
    world.cluster.put_job(system("too-large", 9_000));
    let mut world = world.with_servers(1).await;
    assert_eq!(world.kinds_after(60).await, ["gap_opened"]);
    world.servers.remove(0).notifier.finish(Duration::ZERO).await;
    world.apply().await;
    assert_eq!(world.with_servers(1).await.kinds_after(600).await, ["run_ended"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ended_before_the_webhook_was_added_is_no_news() {
    let world = World::stacked();
    let run = world.start_run(&world.executor(&Region::new(world.clock, None)), Pace::default()).await.1.await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let world = world.with_servers(1).await;
    world.servers[0].region.put_run(&run);
    assert_eq!(world.kinds_after(600).await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_webhook_for_one_namespace_is_told_why_a_run_has_halted_unless_that_names_another() {
    let mut world = World::stacked();
    world.filter.add("namespace=shop").unwrap();
    let world = world.with_servers(1).await;
    let mut run =
        world.start_run(&world.executor(&Region::new(world.clock, None)), Pace::default()).await.1.await.unwrap();
    for (id, key) in [("1", JobKey::new("shop", "api")), ("2", JobKey::new("default", "web"))] {
        let alloc = AllocName { key: key.clone(), name: format!("{}.main[0]", key.job) };
        let why = Reason::Undone { why: Reason::NoNode { alloc }.into() };
        run.id = id.into();
        run.ending = Some(Ending { outcome: Outcome::Halted, why });
        run.review.as_mut().unwrap().harms =
            vec![Remark::GroupDegraded { job: key, group: "main".into(), working: 2, count: 3, cause: None }];
        world.servers[0].region.put_run(&run);
    }
    let texts = world.texts_after(600).await;
    assert!(!texts.contains("web"), "{texts}");
    insta::assert_snapshot!(texts);
}

fn rolling_request() -> MaintenanceRequest {
    let nodes = ["node-01", "node-02"].map(|name| NamedNode { id: name.into(), name: name.to_owned() });
    let options =
        MaintenanceOptions { kind: MaintenanceKind::Rolling, rebalance: false, ..MaintenanceOptions::default() };
    MaintenanceRequest { region: "global".to_owned(), nodes: nodes.into(), options }
}

#[tokio::test(start_paused = true)]
async fn a_maintenance_sends_its_pause_and_its_end_but_not_its_runs() {
    let mut world = World::of(eleven_of_twelve());
    deploy(&mut world.cluster, service("web", 2, 100), &["node-01", "node-02"]);
    world.filter.add("kind=run,maintenance").unwrap();
    let world = world.with_servers(1).await;
    let region = &world.servers[0].region;
    let executor = world.executor(region);
    let mut request = rolling_request();
    request.options.method = plimsoll_shared::domain::Method::StartFirst;
    let (id, _) = executor.start_maintenance(request, "ada".to_owned(), Takeover::Server).await.unwrap();
    for command in [MaintenanceCommand::Pause, MaintenanceCommand::Stop] {
        sleep(Duration::from_secs(300)).await;
        executor.command_maintenance(id.clone(), command, "ben".to_owned(), Takeover::Server).await.unwrap();
    }
    insta::assert_snapshot!(world.texts_after(600).await.replace(id.as_str(), "ID"));
    assert!(!region.state().runs.is_empty());
}

#[tokio::test(start_paused = true)]
async fn downtime_that_a_maintenance_has_accepted_is_sent_only_if_it_pauses_and_so_is_a_node_that_is_down() {
    let mut world = World::of(eleven_of_twelve());
    deploy(&mut world.cluster, service("db", 1, 10), &["node-01"]);
    world.filter.add("kind=finding,maintenance").unwrap();
    let mut world = world.with_servers(1).await;
    let mut maintenance = Maintenance::new("ID".into(), "ada", rolling_request(), world.clock.now());
    let round = json!({
        "nodes": [], "stage": "handed_over", "began_at": 0, "since": 0, "index": 0, "unmovable": [],
        "degraded_before": [], "waiting_groups": [[JobKey::new("default", "db"), "db"]],
    });
    maintenance.round = Some(serde_json::from_value(round).unwrap());
    world.change(|cluster| {
        cluster.remove_alloc(&"db-0".into());
        cluster.put_node(Node { status: NodeStatus::Down, eligible: false, ..node("node-01") });
    });
    let report = async |maintenance: &mut Maintenance| {
        for _ in 0..30 {
            let seen_at = Some(world.clock.now());
            maintenance.driver = Some(Driver { id: "a".into(), seen_at, is_server: true, has_command: false });
            maintenance.revision += 1;
            world.servers[0].region.put_maintenance(maintenance);
            sleep(HEARTBEAT_INTERVAL).await;
        }
        world.texts_after(0).await
    };
    assert_eq!(report(&mut maintenance).await, "");
    maintenance.pause = Some(Pause::Requested { by: "ben".into() });
    let texts = report(&mut maintenance).await;
    assert!(texts.contains("node-01 is down.") && texts.contains("Critical: db runs 0 of 1"), "{texts}");
}

#[tokio::test(start_paused = true)]
async fn a_maintenance_whose_process_has_gone_is_sent_unless_another_takes_over() {
    let world = World::stacked().with_servers(1).await;
    world.servers[0].region.put_maintenance(&Maintenance::new(
        "ID".into(),
        "ada",
        rolling_request(),
        world.clock.now(),
    ));
    assert_eq!(world.kinds_after(29).await, NONE);
    insta::assert_snapshot!(world.texts_after(600).await);
}
