//! The rules that no plan may break, checked on random clusters by a reference model that shares no planner code.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Load, PlacementRequest};
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec, eleven_of_twelve};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, GroupFeature, Job, JobKind, Node, OPT_OUT, Spread};
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions, UnmetReason, Validated, propose};
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::{Consent, Goal, Method, Move, Plan};
use plimsoll_shared::ids::JobKey;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::exhaustive::{Comparison, compare_with_exhaustive_search, small_cluster_spec};
use crate::job_builders::with_group;
use crate::reference_model::{ReferenceModel, is_feasible};

/// Builds a cluster, then changes the class of some nodes and gives some jobs a `spread` or the opt-out key.
fn mutated_cluster(spec: ClusterSpec) -> Cluster {
    let mut cluster = spec.build();
    let mut random = fastrand::Rng::with_seed(!spec.seed);
    for node in cluster.nodes.clone().values().filter(|_| random.u8(..5) == 0) {
        cluster.put_node(Node { class: "red".into(), ..Node::clone(node) });
    }
    for mut job in cluster.jobs.clone().values().filter(|job| job.kind == JobKind::Service).map(|job| Job::clone(job)) {
        match random.u8(..12) {
            0 | 1 => {
                let attribute = "${node.datacenter}".into();
                job.groups[0].spreads.push(Spread { attribute, weight: 100, targets: [].into() });
                job.groups[0].features.insert(GroupFeature::Preferences);
                job.constraints.clear();
                job.datacenters = vec!["*".into()];
            }
            2 => job.meta.extend([(OPT_OUT.0.into(), OPT_OUT.1.into())]),
            _ => {}
        }
        cluster.put_job(job);
    }
    cluster
}

/// Gives some services a reason for consent, or one why they cannot start first.
fn with_risks(mut cluster: Cluster, seed: u64, release: &str) -> Cluster {
    Arc::make_mut(&mut cluster.region_info).servers = [release.to_owned()].into();
    let mut random = fastrand::Rng::with_seed(seed.rotate_left(1));
    for mut job in cluster.jobs.clone().values().filter(|job| job.kind == JobKind::Service).map(|job| Job::clone(job)) {
        match random.u8(..12) {
            0 => job.stable = false,
            1 => job.groups[0].update = None,
            2 => _ = job.groups[0].features.insert(GroupFeature::HostPath),
            _ => {}
        }
        match random.u8(..3) {
            0 => split_into_single_allocs(&mut cluster, &job),
            _ => cluster.put_job(job),
        }
    }
    cluster
}

/// Replaces a job with one job for each of its allocations, which leaves every node's load as it is.
fn split_into_single_allocs(cluster: &mut Cluster, job: &Job) {
    cluster.jobs.remove(&job.key);
    for alloc in cluster.allocs_of(&job.key).cloned().collect_vec() {
        let key = JobKey::new(&job.key.namespace, alloc.id.as_str());
        let name = format!("{}.{}[0]", key.job, alloc.group);
        cluster.remove_alloc(&alloc.id);
        cluster.put_job(with_group(Job { key: key.clone(), ..job.clone() }, |group| group.count = 1));
        cluster.put_alloc(Alloc { key, name, ..Alloc::clone(&alloc) });
    }
}

/// The rules about a move's method and consent, each with what it means to break it.
fn method_rules(planned: &Move, job: &Job, plan: &Plan, accept: &BTreeSet<Consent>) -> [(bool, &'static str); 6] {
    let count = job.groups[0].count;
    let starts_first = planned.method == Method::StartFirst;
    let is_chosen = plan.objective.method == Method::StartFirst;
    let risk = if starts_first { Consent::Overlap } else { Consent::Downtime };
    let has_right_fence = match starts_first {
        true => planned.fence.is_empty() && planned.exact,
        false => planned.fence[0] == planned.from && !planned.fence.contains(&planned.to),
    };
    [
        (has_right_fence, "has a wrong fence"),
        (starts_first == planned.pin.is_some() && (is_chosen || !starts_first), "has a wrong pin"),
        (planned.fallback.is_some() == (is_chosen && !starts_first), "does not say why it is stopped first"),
        (planned.consent == Vec::from_iter((count == 1).then_some(risk)), "lists the wrong risks"),
        (count > 1 || accept.contains(&risk), "has no consent"),
        (planned.stays_up == count - usize::from(!starts_first), "misreports how many stay up"),
    ]
}

/// The difference in allocations between the two datacenters, beyond one, summed over the jobs with a `spread`.
fn spread_error(model: &ReferenceModel) -> i64 {
    let spread = model.allocs.iter().filter(|alloc| !alloc.job.groups[0].spreads.is_empty());
    let sides =
        spread.map(|alloc| (&alloc.job.key, if model.nodes[alloc.location].datacenter == "dc0" { 1 } else { -1 }));
    sides.into_grouping_map().sum().into_values().map(|difference: i64| (difference.abs() - 1).max(0)).sum()
}

fn total_imbalance(model: &ReferenceModel, tolerance: f64) -> f64 {
    model.deviations().into_iter().flatten().map(|points| (points.abs() - tolerance).max(0.0)).sum()
}

/// The cluster after the model's moves. Replacements get new IDs, as they would in Nomad.
fn cluster_after_moves(cluster: &Cluster, model: &ReferenceModel) -> Cluster {
    let mut after = cluster.clone();
    for alloc in model.allocs.iter().filter(|alloc| alloc.location != alloc.source) {
        let old = cluster.alloc(&alloc.id.into()).unwrap();
        after.remove_alloc(&old.id);
        let id = (&format!("new-{}", old.id)).into();
        let node = model.nodes[alloc.location].id.clone();
        after.put_alloc(Alloc { id, node, ..Alloc::clone(old) });
    }
    for (index, missing) in ReferenceModel::of(cluster).missing_system_jobs.into_iter().enumerate() {
        for job in missing.into_iter().filter(|job| !model.missing_system_jobs[index].contains(job)) {
            let node = model.nodes[index];
            let group = &job.groups[0];
            let new = PlacementRequest::new(cluster, job, group).new_alloc(node, Load::EMPTY);
            let id = (&format!("new-{}-{index}", job.key)).into();
            after.put_alloc(Alloc { id, status: AllocStatus::Running, ..new });
        }
    }
    after
}

/// Replays a plan on the reference model. The error describes the first rule that the plan breaks.
fn check_invariants<'a>(cluster: &'a Cluster, plan: &Plan) -> Result<ReferenceModel<'a>, String> {
    check_with_consent(cluster, plan, &BTreeSet::new())
}

fn check_with_consent<'a>(
    cluster: &'a Cluster,
    plan: &Plan,
    accept: &BTreeSet<Consent>,
) -> Result<ReferenceModel<'a>, String> {
    let start = ReferenceModel { moves_single_allocs: true, ..ReferenceModel::of(cluster) };
    let has = |goal| plan.objective.goals.contains(&goal);
    let mut model = start.clone();
    for (index, planned) in plan.moves.iter().enumerate() {
        if planned.pin.is_some() && plan.moves[..index].iter().all(|earlier| earlier.pin != planned.pin) {
            let length = plan.moves.iter().filter(|other| other.pin == planned.pin).count();
            model.check_pin(&plan.moves[index..index + length])?;
        }
        let (alloc, to) = model.find(planned);
        let before = model.clone();
        let is_allowed = model.allows(alloc, to);
        model.apply_move(alloc, to);
        let stacks = model.stacked_pairs() > before.stacked_pairs() || spread_error(&model) > spread_error(&before);
        let tolerance = plan.objective.tolerance;
        let unbalances = total_imbalance(&model, tolerance) > total_imbalance(&before, tolerance) + 1e-6;
        let rules = [
            (is_allowed, "is not allowed: it is pinned, moves twice, overfills or breaks a constraint"),
            (
                planned.goal == Goal::Coverage || before.missing_system_jobs[to].is_empty(),
                "takes capacity that a system job needs",
            ),
            (planned.goal == Goal::Coverage || !has(Goal::Stacking) || !stacks, "worsens stacking"),
            (
                planned.goal != Goal::Pack || !has(Goal::Balance) || !unbalances || !all_nodes_are_comparable(&model),
                "worsens balance",
            ),
            (has(planned.goal), "serves no goal that was chosen"),
            (planned.chance >= 0.95, "is unlikely to reach an acceptable node"),
            (planned.fence.len() <= plan.max_fence, "has too large a fence"),
        ];
        let method_rules = method_rules(planned, model.allocs[alloc].job, plan, accept);
        if let Some((_, rule)) = rules.iter().chain(&method_rules).find(|(holds, _)| !holds) {
            return Err(format!("{} {rule}", planned.label()));
        }
    }
    let closed = start.gaps() - model.gaps();
    if (plan.gaps.len(), plan.after.covered) != (closed, plan.before.covered + closed) {
        return Err(format!("the plan closes {closed} gaps, but reports another number"));
    }
    let furthest = plan.after.deviation.filter(|_| all_nodes_are_comparable(&model));
    if furthest.is_some_and(|points| (points - model.max_deviation()).abs() > 0.1) {
        return Err(format!(
            "a node ends {} percentage points from average, but the plan differs",
            model.max_deviation()
        ));
    }
    Ok(model)
}

/// Whether some job could run on every node, which makes all nodes comparable.
fn all_nodes_are_comparable(model: &ReferenceModel) -> bool {
    model.allocs.iter().any(|alloc| model.nodes.iter().all(|node| is_feasible(alloc.job, node)))
}

fn any_cluster_spec() -> impl Strategy<Value = ClusterSpec> {
    (select(&ClusterHistory::ALL), 3..10usize, 4..8usize, 0..3usize, 0.3..0.8, any::<u64>()).prop_map(
        |(history, nodes, allocs_per_node, system_jobs, load, seed)| ClusterSpec {
            history,
            nodes,
            allocs: nodes * allocs_per_node,
            system_jobs,
            load,
            seed,
        },
    )
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(64))]

    #[test]
    fn a_plan_breaks_no_rule_is_approved_and_leaves_nothing_to_replan(
        spec in any_cluster_spec(),
        goals in subsequence(&Goal::SELECTABLE, 1..=5),
        max_fence in select(&[3, 64, 64, 64]),
        exact in prop::bool::weighted(0.1),
    ) {
        let cluster = mutated_cluster(spec);
        let limits = MoveLimits { max_fence, own_job: None };
        let goals = Some(goals.into_iter().collect());
        let options = PlanOptions { goals, max_moves: usize::MAX, exact, limits: limits.clone(), ..PlanOptions::default() };
        let first = plan(&cluster, &options).unwrap();
        let model = check_invariants(&cluster, &first).map_err(TestCaseError::fail)?;
        let again = plan(&cluster_after_moves(&cluster, &model), &options).unwrap();
        // Two allocations may only be able to swap nodes by way of a third node. The plan then says so.
        let moves_twice = again.moves.iter().any(|planned| planned.alloc.as_str().starts_with("new-"));
        prop_assert_eq!(first.notes.iter().any(|note| note.starts_with("A second plan")), moves_twice);
        prop_assert_eq!((again.moves.is_empty(), again.before), (!moves_twice, first.after));
        if !first.moves.is_empty() {
            prop_assert_eq!(Approved::check(first, &Analysis::new(cluster), &limits).err(), None);
        }
    }

    #[test]
    fn a_plan_with_either_method_and_any_consent_breaks_no_rule_and_has_no_blocked_move(
        spec in any_cluster_spec(),
        goals in subsequence(&Goal::SELECTABLE, 1..=5),
        method in select(&[Method::StartFirst, Method::StartFirst, Method::StartFirst, Method::StopFirst]),
        accept in subsequence(&[Consent::Downtime, Consent::Overlap], 0..=2),
        release in select(&["1.9.7", "1.11.3"]),
    ) {
        let cluster = with_risks(mutated_cluster(spec), spec.seed, release);
        let goals = Some(goals.into_iter().collect());
        let accept = accept.into_iter().collect();
        let options = PlanOptions { goals, method, accept, max_moves: usize::MAX, ..PlanOptions::default() };
        let first = plan(&cluster, &options).unwrap();
        check_with_consent(&cluster, &first, &options.accept).map_err(TestCaseError::fail)?;
        if let Some(offer) = &first.offer {
            let options = PlanOptions { method: offer.method, accept: offer.accept.iter().copied().collect(), ..options };
            let offered = plan(&cluster, &options).unwrap();
            check_with_consent(&cluster, &offered, &options.accept).map_err(TestCaseError::fail)?;
            prop_assert_eq!((offered.moves.len(), offered.after), (offer.moves, offer.after));
        }
        if !first.moves.is_empty() {
            let approved = Approved::check(first.clone(), &Analysis::new(cluster), &MoveLimits::default())?;
            for (index, (planned, check)) in approved.moves().enumerate() {
                prop_assert!(check.unwrap().is_ok(), "{}: {check:?}", planned.label());
                if let Some(Ok(Validated::StartFirst(pin))) = check {
                    let sharing = first.moves[index..].iter().filter(|other| other.pin == planned.pin);
                    prop_assert_eq!(&pin.allocs, &sharing.map(|other| other.alloc.clone()).collect_vec());
                }
            }
        }
    }

    #[test]
    fn adding_a_lower_goal_does_not_worsen_a_higher_one(spec in any_cluster_spec()) {
        let cluster = mutated_cluster(spec);
        let [without, with] = [&Goal::SELECTABLE[..3], &Goal::SELECTABLE].map(|goals| {
            let goals = Some(goals.iter().copied().collect());
            let left = plan(&cluster, &PlanOptions { goals, max_moves: usize::MAX, ..PlanOptions::default() }).unwrap().after;
            (left.expected - left.covered, left.stacked + left.off_spread, left.drifted)
        });
        prop_assert!(with <= without, "{with:?} against {without:?}");
    }

    #[test]
    fn a_capped_plan_breaks_no_rule_and_is_the_same_each_time(spec in any_cluster_spec(), max_moves in 0..6usize) {
        let cluster = mutated_cluster(spec);
        let options = PlanOptions { max_moves, ..PlanOptions::default() };
        let first = plan(&cluster, &options).unwrap();
        check_invariants(&cluster, &first).map_err(TestCaseError::fail)?;
        prop_assert!(first.moves.len() <= max_moves);
        prop_assert_eq!(first, plan(&cluster, &options).unwrap());
    }
}

#[test]
fn the_reference_model_catches_a_modified_plan() {
    let cluster = mutated_cluster(ClusterSpec {
        history: ClusterHistory::NodesAdded,
        nodes: 8,
        allocs: 50,
        system_jobs: 0,
        load: 0.6,
        seed: 1,
    });
    let valid = plan(&cluster, &PlanOptions::default()).unwrap();
    assert!(check_invariants(&cluster, &valid).is_ok() && valid.moves.len() > 5);
    let modifications: [fn(&mut Plan); 3] = [
        |plan| plan.moves.push(plan.moves[0].clone()),
        |plan| plan.moves.iter_mut().for_each(|planned| planned.to_id = "n00007".into()),
        |plan| plan.after.covered += 1,
    ];
    for modify in modifications {
        let mut plan = valid.clone();
        modify(&mut plan);
        assert!(check_invariants(&cluster, &plan).is_err());
    }
}

#[test]
fn the_reference_model_catches_a_pin_that_nomad_would_not_follow() {
    let cluster = eleven_of_twelve();
    let valid = plan(&cluster, &PlanOptions { method: Method::StartFirst, ..PlanOptions::default() }).unwrap();
    assert!(check_invariants(&cluster, &valid).is_ok());
    let mut highest_index = valid;
    highest_index.moves[0].alloc = "cache-2".into();
    assert!(check_invariants(&cluster, &highest_index).is_err_and(|why| why.contains("would replace other")));
}

#[test]
fn a_search_that_exhausts_its_budget_still_ends_with_the_fewest_moves() {
    let options = PlanOptions { goals: Some([Goal::Coverage].into()), ..PlanOptions::default() };
    // Exhaustive search takes too long on these to repeat it here.
    for (seed, fewest) in [(1513, 6), (2498, 7)] {
        let plan = plan(&small_cluster_spec(seed).build(), &options).unwrap();
        assert_eq!((plan.moves.len(), plan.after.covered), (fewest, plan.after.expected), "seed {seed}");
    }
}

#[test]
fn a_gap_whose_search_was_cut_short_is_not_called_impossible() {
    // Eight moves would close its gaps.
    let options = PlanOptions { goals: Some([Goal::Coverage].into()), ..PlanOptions::default() };
    let proposal = propose(&Analysis::new(small_cluster_spec(910).build()), &options).unwrap();
    assert_eq!(proposal.unmet.iter().map(|unmet| &unmet.reason).collect_vec(), [&UnmetReason::BudgetExhausted]);
}

#[test]
fn gaps_are_closed_in_as_few_moves_as_exhaustive_search_needs() {
    let results = (0..100).map(|seed| compare_with_exhaustive_search(small_cluster_spec(seed), 3_000)).counts();
    assert_eq!([Comparison::TooLong, Comparison::Missed].map(|failure| results.get(&failure)), [None, None]);
    assert!(results[&Comparison::Minimal] >= 40 && results[&Comparison::Impossible] >= 3, "{results:?}");
}
