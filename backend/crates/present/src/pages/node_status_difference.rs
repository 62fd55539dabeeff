//! Explains why `nomad node status` shows other allocated amounts than Plimsoll, which counts as the scheduler does.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, LifecyclePhase, Node, Resources};
use plimsoll_shared::text::{self, number, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    /// `None` if the command shows the same, or if the token cannot read all the jobs that the answer depends on.
    pub(super) fn node_status_difference(&self, node: &Node) -> Option<String> {
        let allocs = self.analysis.load(&node.id).allocs().map(|alloc| &**alloc);
        if allocs.clone().any(|alloc| !self.audience.sees(&alloc.key)) {
            return None;
        }
        let (running, others): (Vec<_>, Vec<_>) = allocs.partition(|alloc| alloc.status == AllocStatus::Running);
        let sums = running.iter().map(|alloc| (alloc, self.sum_of_tasks(alloc))).collect_vec();
        let with_phases = sums.iter().filter(|(alloc, sum)| alloc.size != *sum).map(|(alloc, _)| &alloc.key);
        let with_phases = text::list(with_phases.sorted().dedup(), 3);
        let reasons = [
            (!others.is_empty()).then(|| {
                format!(
                    "It leaves out {} that {} not running, but already or still {} resources.",
                    text::alloc_count(others.len()),
                    singular_or_plural(others.len(), "is", "are"),
                    singular_or_plural(others.len(), "holds", "hold")
                )
            }),
            (!with_phases.is_empty()).then(|| {
                format!("It adds up all tasks of {with_phases}, also the prestart and poststop tasks, which do not run at the same time as the main ones.")
            }),
        ];
        let reasons = reasons.into_iter().flatten().join(" ");
        let Resources { cpu, memory, .. } = sums.into_iter().map(|(_, sum)| sum).sum();
        (!reasons.is_empty()).then(|| {
            format!(
                "nomad node status shows {} MB and {} MHz allocated. {reasons} Plimsoll counts as the scheduler does.",
                number(memory),
                number(cpu)
            )
        })
    }

    /// The size of an allocation if every task counted at once.
    fn sum_of_tasks(&self, alloc: &Alloc) -> Resources {
        let group = self.cluster().group_of(alloc);
        let Some(group) = group.filter(|group| group.tasks.iter().any(|task| task.phase != LifecyclePhase::Main))
        else {
            return alloc.size;
        };
        let tasks = group.tasks.iter().map(|task| Resources { cpu: task.cpu, memory: task.memory, disk: 0 });
        let Resources { cpu, memory, .. } = tasks.sum();
        // The MHz of reserved cores depend on the node, so only the allocation has them.
        Resources { cpu: cpu.max(alloc.size.cpu), memory: memory.max(alloc.size.memory), ..alloc.size }
    }
}
