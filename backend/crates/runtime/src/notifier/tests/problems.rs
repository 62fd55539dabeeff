//! Which problems are sent, when, and in what words.

use plimsoll_shared::time::Timestamp;

use super::*;

fn crashed(alloc: &mut Alloc) {
    let fault = TaskEvent { at: Timestamp(0), kind: "Terminated".into(), message: "Exit Code: 1".into() };
    alloc.task_failure =
        Some(TaskFailure { task: "main".into(), has_run: true, last: fault.clone(), fault: Some(fault) }.into());
}

fn recovered(alloc: &mut Alloc) {
    alloc.task_failure = None;
    alloc.status = AllocStatus::Running;
}

fn failed(alloc: &mut Alloc) {
    alloc.status = AllocStatus::Failed;
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_sent_once_with_its_reason_and_so_is_its_end() {
    let mut world = World::new(3).with_servers(1).await;
    assert_eq!(world.kinds_after(600).await, NONE);
    world.set_gap(2, true);
    let opened = world.messages_after(12).await;
    assert_eq!(world.kinds_after(600).await, NONE);
    world.set_gap(2, false);
    let closed = world.messages_after(12).await;
    assert_eq!(world.kinds_after(600).await, NONE);
    assert_eq!(world.variables.lock().unwrap().writes, 3, "nothing is written while nothing changes");
    insta::assert_snapshot!(serde_json::to_string_pretty(&[opened, closed].concat()).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_starting_is_no_gap_until_its_grace_period_is_over() {
    let mut world = World::new(3).with_servers(1).await;
    let submitted_at = Some(world.clock.now());
    world.change(|cluster| deploy(cluster, Job { submitted_at, ..system("new", 64) }, &["n1", "n2"]));
    assert_eq!(world.kinds_after(119).await, NONE);
    assert_eq!(world.kinds_after(13).await, ["gap_opened"]);
}

#[tokio::test(start_paused = true)]
async fn a_rack_that_fails_over_half_a_minute_is_one_message_and_so_is_its_return() {
    let mut world = World::new(50).with_servers(2).await;
    for number in 1..=40 {
        world.edit_node(number, |node| node.status = NodeStatus::Down);
        world.edit_app(number, |alloc| (alloc.status, alloc.desired_run) = (AllocStatus::Lost, false));
        sleep(Duration::from_millis(750)).await;
    }
    let [failure] = &world.messages_after(600).await[..] else { panic!("not one message") };
    assert_eq!((&failure["event"]["kind"], &failure["event"]["count"]), (&"finding_appeared".into(), &80.into()));
    for number in 1..=40 {
        world.edit_node(number, |node| node.status = NodeStatus::Ready);
        world.edit_app(number, |alloc| (alloc.status, alloc.desired_run) = (AllocStatus::Running, true));
        sleep(Duration::from_secs(1)).await;
    }
    insta::assert_snapshot!(format!("{}\n\n{}", failure["text"].as_str().unwrap(), world.texts_after(600).await));
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_fails_on_forty_nodes_is_one_line() {
    let mut world = World::new(40).with_servers(1).await;
    for number in 1..=40 {
        world.set_gap(number, true);
        sleep(Duration::from_millis(750)).await;
    }
    let opened = world.texts_after(600).await;
    (1..=40).for_each(|number| world.set_gap(number, false));
    insta::assert_snapshot!(format!("{opened}\n\n{}", world.texts_after(600).await));
}

#[tokio::test(start_paused = true)]
async fn problems_that_keep_coming_do_not_hold_back_the_first_for_ever() {
    let mut world = World::new(30).with_servers(1).await;
    for number in 1..=19 {
        world.set_gap(number, true);
        sleep(Duration::from_secs(5)).await;
    }
    assert_eq!(world.kinds_after(0).await, ["gap_opened"]);
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_flapping_is_a_few_messages_and_ends_with_the_truth() {
    for (period, messages) in [(4, 2), (30, 4), (150, 6)] {
        let mut world = World::new(3).with_servers(1).await;
        for turn in 0..3_600 / period {
            world.set_gap(2, turn % 2 == 0);
            sleep(Duration::from_secs(period)).await;
        }
        world.set_gap(2, true);
        sleep(Duration::from_secs(30)).await;
        world.set_gap(2, false);
        let expected = ["gap_opened", "gap_closed"].repeat(messages / 2);
        assert_eq!(world.kinds_after(1_000).await, expected, "every {period} s");
    }
}

#[tokio::test(start_paused = true)]
async fn one_restart_of_a_task_is_not_sent_but_a_crash_loop_is() {
    let mut world = World::new(3).with_servers(1).await;
    let mut crash = async |then_runs_for| {
        world.edit_app(1, crashed);
        sleep(Duration::from_secs(18)).await;
        world.edit_app(1, recovered);
        world.kinds_after(then_runs_for).await
    };
    assert_eq!(crash(600).await, NONE);
    let mut kinds = Vec::new();
    for _ in 0..20 {
        kinds.extend(crash(5).await);
    }
    assert_eq!(kinds, ["finding_appeared"]);
    assert_eq!(world.kinds_after(60).await, ["finding_cleared"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_is_resolved_neither_by_the_failure_of_its_node_nor_by_a_restart() {
    let mut world = World::new(3);
    let edit_agent = |world: &mut World, edit| world.change(|cluster| cluster.edit_alloc(&"agent-0".into(), edit));
    let [crash, start]: [fn(&mut Alloc); 2] = [failed, recovered];
    world.filter.add("kind=gap").unwrap();
    let mut world = world.with_servers(1).await;
    edit_agent(&mut world, crash);
    assert_eq!(world.kinds_after(300).await, ["gap_opened"]);

    for status in [NodeStatus::Down, NodeStatus::Ready] {
        edit_agent(&mut world, start);
        sleep(Duration::from_secs(20)).await;
        world.edit_node(1, |node| node.status = status);
        edit_agent(&mut world, crash);
        assert_eq!(world.kinds_after(300).await, NONE, "{status:?}");
    }

    world.kill_server();
    edit_agent(&mut world, start);
    sleep(LOCK_EXPIRY).await;
    let mut world = world.with_servers(1).await;
    sleep(Duration::from_secs(40)).await;
    edit_agent(&mut world, crash);
    assert_eq!(world.kinds_after(300).await, NONE);
    edit_agent(&mut world, start);
    assert_eq!(world.kinds_after(300).await, ["gap_closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_has_recovered_only_when_it_runs_and_one_that_is_stopped_is_not_resolved() {
    let mut world = World::new(3);
    deploy(&mut world.cluster, service("shop/web", 2, 100), &["n1", "n2"]);
    let mut world = world.with_servers(1).await;
    let mut texts = Vec::new();
    let steps = [
        (0, AllocStatus::Failed),
        (1, AllocStatus::Failed),
        (0, AllocStatus::Pending),
        (0, AllocStatus::Running),
        (1, AllocStatus::Running),
    ];
    for (index, status) in steps {
        world.change(|cluster| cluster.edit_alloc(&(&format!("web-{index}")).into(), |alloc| alloc.status = status));
        texts.push(format!("web[{index}] is {status:?}\n{}", world.texts_after(300).await));
    }
    world.edit_app(1, failed);
    assert_eq!(world.kinds_after(60).await, ["finding_appeared"]);
    world.change(|cluster| cluster.put_job(Job { stopped: true, ..service("shop/app1", 1, 512) }));
    texts.push(world.texts_after(60).await);
    insta::assert_snapshot!(texts.join("\n\n"));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_drained_or_has_long_been_down_is_no_news() {
    let mut world = World::new(3);
    sleep(Duration::from_hours(1)).await;
    world.edit_node(1, |node| (node.status, node.eligible) = (NodeStatus::Down, false));
    world.edit_node(2, |node| {
        let message = "Node heartbeat missed".to_owned();
        node.events = vec![NodeEvent { index: 1, at: Timestamp(0), kind: NodeEventKind::Other, message }];
        node.status = NodeStatus::Down;
    });
    let mut world = world.with_servers(1).await;
    assert_eq!(world.kinds_after(600).await, NONE);
    world.edit_node(3, |node| node.status = NodeStatus::Down);
    assert_eq!(world.kinds_after(40).await, ["node_down"]);
    world.change(|cluster| drop(cluster.nodes.remove(&NodeId::from("n3"))));
    assert_eq!(world.kinds_after(600).await, NONE, "a node that was removed has not come back");
}

#[tokio::test(start_paused = true)]
async fn each_setting_of_a_filter_leaves_out_what_it_should() {
    let cases = [
        ("namespace=*", "finding_appeared:2 gap_opened:1 node_down:1 finding_cleared:2 gap_closed:1 node_returned:1"),
        ("kind=gap", "gap_opened:1 gap_closed:1"),
        ("kind=gap_closed,node_down", "node_down:1 gap_closed:1"),
        ("severity=critical", "finding_appeared:2 gap_opened:1 finding_cleared:2 gap_closed:1"),
        ("namespace=shop", "finding_appeared:2 finding_cleared:2"),
        ("namespace=other", "finding_appeared:1 finding_cleared:1"),
    ];
    for (setting, expected) in cases {
        let mut world = World::new(3);
        world.filter.add(setting).unwrap();
        let mut world = world.with_servers(1).await;
        let mut counts = Vec::new();
        for is_broken in [true, false] {
            world.set_gap(1, is_broken);
            world.edit_app(2, if is_broken { failed } else { recovered });
            world.edit_node(3, |node| node.status = if is_broken { NodeStatus::Down } else { NodeStatus::Ready });
            let scheduler = Some(SchedulerConfiguration { paused: is_broken, ..SchedulerConfiguration::default() });
            world.change(|cluster| Arc::make_mut(&mut cluster.region_info).scheduler = scheduler);
            for message in world.messages_after(600).await {
                let events = std::iter::once(&message["event"]).chain(message["event"]["related"].as_array().unwrap());
                let kinds = events.map(|event| event["kind"].as_str().unwrap()).dedup_with_count();
                counts.extend(kinds.map(|(count, kind)| format!("{kind}:{count}")));
            }
        }
        assert_eq!(counts.join(" "), expected, "{setting}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_webhook_for_one_namespace_learns_no_name_from_another() {
    let mut world = World::new(1);
    world.filter.add("namespace=default").unwrap();
    let mut world = world.with_servers(1).await;
    let created_at = Some(world.clock.now());
    world.change(|cluster| {
        cluster.remove_alloc(&"agent-0".into());
        deploy(cluster, service("secret/merger", 1, 3_500), &["n1"]);
        cluster.edit_alloc(&"merger-0".into(), |alloc| alloc.created_at = created_at);
    });
    let message = Value::from(world.messages_after(60).await).to_string();
    assert!(
        message.contains("took 3,500 MB") && !message.contains("merger") && !message.contains("secret"),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn hostile_and_long_names_stay_text_within_the_limits_of_a_message() {
    let name = |number| format!("{number}<!channel>@here[a](https://evil.example){}", "x".repeat(500));
    let mut world = World::new(1).with_servers(1).await;
    world.change(|cluster| {
        for number in 0..200 {
            cluster.put_job(Job { key: JobKey::new("default", &name(number)), ..service("job", 1, 10) });
        }
    });
    let [message] = &world.messages_after(60).await[..] else { panic!("not one message") };
    let (lines, link) = message["text"].as_str().unwrap().rsplit_once('\n').unwrap();
    let outside_code = lines.split('`').step_by(2).join("");
    assert!(!lines.contains('<') && !lines.contains("@here") && !outside_code.contains("evil"), "{lines}");
    assert!(lines.chars().count() < 4_000);
    assert_eq!(link, "<https://ops.example/plimsoll/|See this moment>");
    assert_eq!((&message["event"]["job"], &message["event"]["count"]), (&name(0).into(), &200.into()));
}
