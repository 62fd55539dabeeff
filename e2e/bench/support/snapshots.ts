// Makes larger snapshots, and ones of other shapes, from that of a real cluster.

import { uuid } from "./replay.ts";

interface OfJob {
  namespace: string;
  job: string;
}

interface Alloc extends OfJob {
  id: string;
  name: string;
  node: string;
  group: string;
}

interface Job extends OfJob {
  kind: string;
  groups: { count: number; network: { ports: { label: string }[] } }[];
}

export interface Snapshot {
  nodes: { id: string; name: string }[];
  jobs: Job[];
  allocations: Alloc[];
  deployments: OfJob[];
}

const path = ({ namespace, job }: OfJob) => `${namespace}/${job}`;

/** Repeats every node and service. A system job stays one job, on more nodes. */
export function repeated(snapshot: Snapshot, times: number): Snapshot {
  const system = snapshot.jobs.filter(({ kind }) => kind === "system");
  const isSystem = new Set(system.map(path));
  const each = <T>(all: T[], rename: (item: T, index: number) => T) =>
    Array.from({ length: times }, (_, index) => all.map((item) => rename(item, index))).flat();
  const ofJob = <T extends OfJob>(item: T, index: number) =>
    isSystem.has(path(item)) ? item : { ...item, job: `${item.job}-${index}` };
  const allocations = each(snapshot.allocations, (alloc, index) => ({
    ...ofJob(alloc, index),
    id: uuid(alloc.id + index),
    node: uuid(alloc.node + index),
  }));
  return {
    ...snapshot,
    nodes: each(snapshot.nodes, (node, index) => ({
      ...node,
      id: uuid(node.id + index),
      name: `${index}-${node.name}`,
    })),
    jobs: [
      ...system,
      ...each(
        snapshot.jobs.filter((job) => !isSystem.has(path(job))),
        ofJob,
      ),
    ],
    // In Nomad's order, so that they lie in memory as a mirror's do.
    allocations: allocations.sort((a, b) => (a.id < b.id ? -1 : 1)),
    deployments: each(snapshot.deployments, ofJob),
  };
}

/** Gives each service port labels of its own, and either a spread over nodes or an affinity for a datacenter. */
export function withPreferences(snapshot: Snapshot): Snapshot {
  const spreads = [{ attribute: "${node.unique.id}", weight: 100, targets: {} }];
  const affinities = [{ rule: { left: "${node.datacenter}", operand: "=", right: "dc1" }, weight: 50 }];
  const jobs = snapshot.jobs.map((job, index) => {
    if (job.kind !== "service") return job;
    const groups = job.groups.map((group) => {
      const ports = group.network.ports.map((port) => ({ ...port, label: `${port.label}_${index}` }));
      return { ...group, network: { ...group.network, ports }, ...(index % 2 ? { spreads } : { affinities }) };
    });
    return { ...job, groups };
  });
  return { ...snapshot, jobs };
}

/** Gives each allocation of a service a job of its own. */
export function withSingleAllocations(snapshot: Snapshot): Snapshot {
  const services = new Map(snapshot.jobs.filter(({ kind }) => kind === "service").map((job) => [path(job), job]));
  const jobs = snapshot.jobs.filter((job) => !services.has(path(job)));
  const allocations = snapshot.allocations.map((alloc) => {
    const service = services.get(path(alloc));
    if (!service) return alloc;
    const job = `${alloc.job}-${jobs.length}`;
    jobs.push({ ...service, job, groups: service.groups.map((group) => ({ ...group, count: 1 })) });
    return { ...alloc, job, name: `${job}.${alloc.group}[0]` };
  });
  return { ...snapshot, jobs, allocations, deployments: [] };
}
