// Generates small random clusters to drain. Each is a separate node pool, so that one Nomad can hold many.

import { type Job, SECOND } from "../../support/nomad.ts";
import type { Rng } from "../../support/rng.ts";

export interface Pool {
  name: string;
  nodes: { name: string; memory: number; [field: string]: unknown }[];
  jobs: Job[];
  /** Updated versions of some jobs, each with an optional action on its deployment. */
  updates: { job: Job; then?: "pause" | "fail" }[];
  drained: string[];
}

const FAST_HEALTH = { HealthCheck: "task_states", MinHealthyTime: SECOND / 10 };
const NO_DEPLOYMENT = { MaxParallel: 0 };
/** Rescheduling is off, because a replacement that Nomad schedules for later would keep the cluster from settling. */
const NO_RESCHEDULING = { Attempts: 0, Unlimited: false };
const SIZES = [256, 512, 512, 768, 1024, 1536, 2048, 3072];

interface Shape {
  type?: string;
  count: number;
  memory: number;
  priority: number;
  group?: object;
  meta?: object;
}

function job(ID: string, NodePool: string, { type = "service", count, memory, priority, group, meta }: Shape): Job {
  const task = { Name: "main", Driver: "docker", Config: { image: "app" }, Resources: { CPU: 200, MemoryMB: memory } };
  const TaskGroups = [{ Name: "main", Count: count, Tasks: [task], ...group }];
  return { ID, Type: type, NodePool, Priority: priority, Meta: meta, TaskGroups };
}

/** Picks a rule that limits a group to some nodes, or spreads its allocations. */
function randomPlacementRule(rng: Rng, count: number): object {
  return rng.pick([
    { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] },
    { Constraints: [{ Operand: "distinct_property", LTarget: "${meta.rack}", RTarget: `${Math.ceil(count / 2)}` }] },
    { Volumes: { data: { Name: "data", Type: "host", Source: "data" } } },
    { Networks: [{ ReservedPorts: [{ Label: "http", Value: 8000 + rng.between(0, 1) }] }] },
    { Spreads: [{ Attribute: "${meta.rack}", Weight: 50 }] },
  ]);
}

function addService(rng: Rng, pool: Pool, shape: Shape, isSimple: boolean): void {
  const ID = `${pool.name}-service-${pool.jobs.length}`;
  const Migrate = { ...FAST_HEALTH, MaxParallel: isSimple ? 1 : rng.pick([1, 1, 1, 1, 1, 1, 2, 2, 0]) };
  const group = {
    ...(rng.chance(isSimple ? 0.35 : 0.55) ? randomPlacementRule(rng, shape.count) : {}),
    Migrate,
    ReschedulePolicy: NO_RESCHEDULING,
  };
  const version = (Update: object, changes: Partial<Shape> = {}) =>
    job(ID, pool.name, { ...shape, ...changes, group: { ...group, Update } });
  const resized = { memory: rng.pick(SIZES.filter((size) => size !== shape.memory)) };
  const rolling = { ...FAST_HEALTH, MaxParallel: 4, Canary: 0 };
  const canary = { ...rolling, Canary: 1 };

  switch (
    rng.pick(
      isSimple
        ? ["plain", "plain", "plain", "plain", "canary"]
        : ["plain", "plain", "canary", "canary", "short", "broken", "broken"],
    )
  ) {
    case "canary":
      pool.jobs.push(version(rng.chance(0.85) ? canary : NO_DEPLOYMENT));
      pool.updates.push({ job: version(canary, resized), then: rng.maybe(0.3, () => rng.pick(["pause", "fail"])) });
      break;
    case "short":
      pool.jobs.push(version(NO_DEPLOYMENT, { count: shape.count + 1, meta: { "lab.tasks": "fail-one" } }));
      break;
    case "broken":
      pool.jobs.push(version(rolling));
      pool.updates.push({
        job: version({ ...rolling, MaxParallel: 1 }, { meta: { "lab.tasks": rng.pick(["fail", "stall"]) } }),
        then: rng.maybe(0.6, () => rng.pick(["pause", "fail", "fail"])),
      });
      break;
    default:
      pool.jobs.push(version(rng.pick([rolling, NO_DEPLOYMENT])));
  }
}

export function randomPool(rng: Rng, name: string): Pool {
  const nodes = rng.several(4, 7, (index) => ({
    name: `${name}-node-${index}`,
    pool: name,
    memory: rng.pick([4096, 4096, 6144, 8192]),
    meta: { rack: `r${index % 3}` },
    host_volumes: rng.chance(0.6) ? { data: {} } : {},
  }));
  const drained = nodes.slice(0, nodes.length > 4 && rng.chance(0.3) ? 2 : 1).map((node) => node.name);
  const pool: Pool = { name, nodes, jobs: [], updates: [], drained };
  // Most pools are kept simple. In the others nearly every drain hangs, so the answer "fits" would rarely be tested.
  const isSimple = rng.chance(0.6);
  const priorities = rng.chance(0.5) ? [50] : [20, 50, 80];

  let memoryToFill = rng.pick([0.25, 0.35, 0.45, 0.55, 0.65, 0.75]) * nodes.reduce((sum, node) => sum + node.memory, 0);
  while (memoryToFill > 0) {
    const shape = {
      count: rng.pick([1, 1, 1, 1, 2, 2, 3]),
      memory: rng.pick(SIZES),
      priority: rng.pick(priorities),
    };
    memoryToFill -= shape.count * shape.memory;
    if (isSimple || rng.chance(0.85)) addService(rng, pool, shape, isSimple);
    else pool.jobs.push(job(`${name}-batch-${pool.jobs.length}`, name, { ...shape, type: "batch" }));
  }
  const systemShape = { count: 1, memory: 128, priority: rng.pick(priorities) };
  if (rng.chance(0.3)) pool.jobs.unshift(job(`${name}-system`, name, { ...systemShape, type: "system" }));
  if (!isSimple && rng.chance(0.1))
    pool.jobs.unshift(job(`${name}-sysbatch`, name, { ...systemShape, type: "sysbatch" }));
  return pool;
}
