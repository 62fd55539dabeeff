//! Counts the restarts of a rolling maintenance of 40 nodes, against those of plain drains and a rebalance.

use plimsoll_cluster::model::Algorithm;

use super::*;

const NODES: usize = 40;

/// Services of one to three allocations take nine tenths of the memory that the system job leaves.
fn nine_tenths_full(algorithm: Algorithm) -> Cluster {
    let names = (1..=NODES).map(|number| format!("node-{number:02}")).collect_vec();
    let mut cluster = fixtures::cluster(names.iter().map(|name| node(name)));
    Arc::make_mut(&mut cluster.region_info).scheduler.iter_mut().for_each(|settings| settings.algorithm = algorithm);
    deploy(&mut cluster, system("agent", 96), &names);
    let mut hosts = names.iter().cycle().take(NODES * 5 * 9 / 10);
    for (number, count) in [1, 1, 3, 1, 2, 1].into_iter().cycle().enumerate() {
        let hosts = hosts.by_ref().take(count).collect_vec();
        if hosts.is_empty() {
            break;
        }
        deploy(&mut cluster, service(&format!("job{number}"), hosts.len(), 800), &hosts);
    }
    cluster
}

#[derive(Debug)]
struct Figures {
    restarts_per_alloc: f64,
    /// The difference between the most and the fewest allocations on a node.
    spread: usize,
}

fn figures(harness: &Harness) -> Figures {
    harness.with_nomad(|nomad| {
        let services = nomad.cluster().allocs().filter(|alloc| &*alloc.key.job != "agent");
        let (live, ended): (Vec<_>, Vec<_>) = services.partition(|alloc| alloc.is_live());
        let per_node = nomad.cluster().nodes.keys().map(|id| live.iter().filter(|alloc| alloc.node == *id).count());
        let (fewest, most) = per_node.minmax().into_option().unwrap();
        assert_eq!(live.len(), NODES * 5 * 9 / 10);
        Figures { restarts_per_alloc: ended.len() as f64 / live.len() as f64, spread: most - fewest }
    })
}

async fn plain_drains_and_a_rebalance(algorithm: Algorithm) -> Figures {
    let mut harness = Harness::for_maintenance(nine_tenths_full(algorithm));
    for NamedNode { id, .. } in harness.request(&[], rolling()).nodes {
        harness.with_nomad(|nomad| nomad.drain(&id, None, false));
        harness.wait_until(|nomad| !nomad.cluster().nodes[&id].draining).await;
        sleep(Duration::from_secs(10)).await;
        harness.with_nomad(|nomad| nomad.set_eligible(&id, true));
        sleep(Duration::from_secs(10)).await;
    }
    let options = PlanOptions { accept: [Consent::Overlap].into(), ..starting_first(&[Goal::Stacking, Goal::Balance]) };
    harness.plan = fixtures::plan(&harness.with_nomad(|nomad| nomad.cluster().clone()), &options).unwrap();
    assert_eq!(harness.run_to_end().await.0, Outcome::Done);
    figures(&harness)
}

#[tokio::test(start_paused = true)]
async fn forty_nodes_with_a_tenth_spare_need_fewer_restarts_than_plain_drains() {
    for algorithm in [Algorithm::Binpack, Algorithm::Spread] {
        let plain = plain_drains_and_a_rebalance(algorithm).await;
        for method in [Method::StartFirst, Method::StopFirst] {
            let harness = Harness::for_maintenance(nine_tenths_full(algorithm));
            let (_, task) = harness
                .begin(&[], with_downtime(MaintenanceOptions { method, ..rolling() }), harness.rebooting())
                .await;
            assert_eq!(
                harness.answer(&finish(task).await),
                "The maintenance of 40 nodes is done. Each has returned to service."
            );
            let guided = figures(&harness);
            assert!(guided.restarts_per_alloc <= plain.restarts_per_alloc.min(1.5), "{guided:?} against {plain:?}");
            assert!(guided.spread <= 1, "{guided:?}");
        }
    }
}
