//! Several processes, restarts, and outages of Nomad.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_replica_that_takes_over_repeats_nothing_and_sends_what_was_missed() {
    let mut world = World::new(3).with_servers(2).await;
    world.set_gap(1, true);
    assert_eq!(world.kinds_after(60).await, ["gap_opened"]);
    world.kill_server();
    world.set_gap(2, true);
    let [message] = &world.messages_after(600).await[..] else { panic!("not one message") };
    assert_eq!((&message["event"]["node"], &message["event"]["count"]), (&"n2".into(), &1.into()));
}

#[tokio::test(start_paused = true)]
async fn a_new_server_without_any_file_ends_what_an_old_one_began_and_knows_how_long_it_lasted() {
    let mut world = World::new(3).with_servers(1).await;
    (1..=2).for_each(|number| world.set_gap(number, true));
    assert_eq!(world.kinds_after(600).await, ["gap_opened"]);
    world.kill_server();
    world.set_gap(1, false);
    let mut world = world.with_servers(1).await;
    let while_away = world.texts_after(600).await;
    world.set_gap(2, false);
    insta::assert_snapshot!(format!("{while_away}\n\n{}", world.texts_after(600).await));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_shuts_down_hands_over_at_once() {
    let mut world = World::new(3).with_servers(2).await;
    world.servers.remove(0).notifier.finish(Duration::from_secs(4)).await;
    world.set_gap(1, true);
    assert_eq!(world.kinds_after(12).await, ["gap_opened"]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_nomad_is_sent_once_even_across_a_restart_and_ends_no_problem() {
    let mut world = World::new(3).with_servers(2).await;
    world.set_gap(1, true);
    assert_eq!(world.kinds_after(60).await, ["gap_opened"]);
    for _ in 0..3 {
        world.stop_nomad();
        sleep(Duration::from_secs(15)).await;
        world.fail_variables(None);
        assert_eq!(world.kinds_after(20).await, NONE, "the election of a leader is no outage");
    }
    world.stop_nomad();
    let began = world.texts_after(300).await;
    let data_dir = world.kill_server();
    world.start_server(data_dir).await;
    assert_eq!(world.kinds_after(300).await, NONE);
    world.fail_variables(None);
    insta::assert_snapshot!(format!("{began}\n\n{}", world.texts_after(600).await));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_never_reached_nomad_says_so() {
    let mut world = World::new(3);
    world.stop_nomad();
    assert_eq!(world.with_servers(1).await.kinds_after(600).await, ["nomad_unreachable"]);
}

#[tokio::test(start_paused = true)]
async fn another_region_is_unreachable_only_if_it_has_been_read_and_the_home_region_still_is() {
    for (was_read, is_home_up, messages) in [(true, true, 1), (false, true, 0), (true, false, 0)] {
        let world = World::new(1);
        let [home, other] = [(); 2].map(|()| Region::new(world.clock, None));
        let unreachable = SyncStatus::Unreachable { since: None, cause: "no path".into() };
        home.set_sync_status(if is_home_up { SyncStatus::Streaming } else { unreachable.clone() });
        if was_read {
            other.set_cluster(world.cluster.clone(), SyncStatus::Streaming);
        }
        other.set_sync_status(unreachable);
        world.start_notifier(&other, &Scope::FederatedRegion { name: "eu".into(), home }, None);
        assert_eq!(world.kinds_after(600).await.len(), messages);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cannot_use_the_variables_still_sends_and_its_restart_repeats_nothing() {
    for error in [denied(), Error::Status { status: 500, text: "no key".into() }] {
        let mut world = World::new(3);
        world.fail_variables(Some(error));
        let mut world = world.with_servers(1).await;
        world.set_gap(1, true);
        assert_eq!(world.kinds_after(70).await, ["gap_opened"]);
        let data_dir = world.kill_server();
        world.start_server(data_dir).await;
        assert_eq!(world.kinds_after(600).await, NONE);
        world.fail_variables(None);
        assert_eq!(world.kinds_after(600).await, NONE);
        world.set_gap(1, false);
        assert_eq!(world.kinds_after(12).await, ["gap_closed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn more_gaps_than_a_variable_holds_are_not_repeated_either() {
    let mut world = World::new(100);
    (0..10).for_each(|number| world.cluster.put_job(system(&format!("too-large-{number}"), 9_000)));
    let mut world = world.with_servers(1).await;
    assert_eq!(world.messages_after(30).await.iter().map(|message| &message["event"]["count"]).collect_vec(), [1_000]);
    world.kill_server();
    let mut world = world.with_servers(1).await;
    assert_eq!(world.kinds_after(60).await, NONE);
    world.change(|cluster| cluster.put_job(Job { stopped: true, ..system("too-large-9", 9_000) }));
    assert_eq!(world.messages_after(30).await.iter().map(|message| &message["event"]["count"]).collect_vec(), [100]);
}
