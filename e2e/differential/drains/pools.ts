// Small, untidy clusters to drain. Each is a node pool of its own, so that one Nomad can hold many.

import { type Job, SECOND } from "../../support/nomad.ts";
import type { Dice } from "../dice.ts";

export interface Pool {
  name: string;
  nodes: { name: string; memory: number; [field: string]: unknown }[];
  jobs: Job[];
  /** Second versions, each with what is then done to its deployment. */
  updates: { job: Job; then?: "pause" | "fail" }[];
  drained: string[];
}

const QUICK = { HealthCheck: "task_states", MinHealthyTime: SECOND / 10 };
const NO_DEPLOYMENT = { MaxParallel: 0 };
/** A replacement that Nomad schedules for later would keep the cluster from settling. */
const NEVER = { Attempts: 0, Unlimited: false };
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

/** What ties a group to some nodes, or keeps its allocations apart. */
function rule(dice: Dice, count: number): object {
  return dice.pick([
    { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] },
    { Constraints: [{ Operand: "distinct_property", LTarget: "${meta.rack}", RTarget: `${Math.ceil(count / 2)}` }] },
    { Volumes: { data: { Name: "data", Type: "host", Source: "data" } } },
    { Networks: [{ ReservedPorts: [{ Label: "http", Value: 8000 + dice.between(0, 1) }] }] },
    { Spreads: [{ Attribute: "${meta.rack}", Weight: 50 }] },
  ]);
}

function addService(dice: Dice, pool: Pool, shape: Shape, isTidy: boolean): void {
  const ID = `${pool.name}-service-${pool.jobs.length}`;
  const Migrate = { ...QUICK, MaxParallel: isTidy ? 1 : dice.pick([1, 1, 1, 1, 1, 1, 2, 2, 0]) };
  const group = {
    ...(dice.chance(isTidy ? 0.35 : 0.55) ? rule(dice, shape.count) : {}),
    Migrate,
    ReschedulePolicy: NEVER,
  };
  const version = (Update: object, changes: Partial<Shape> = {}) =>
    job(ID, pool.name, { ...shape, ...changes, group: { ...group, Update } });
  const resized = { memory: dice.pick(SIZES.filter((size) => size !== shape.memory)) };
  const [rolling, canary] = [0, 1].map((Canary) => ({ ...QUICK, MaxParallel: 4, Canary }));

  switch (
    dice.pick(
      isTidy
        ? ["plain", "plain", "plain", "plain", "canary"]
        : ["plain", "plain", "canary", "canary", "short", "broken", "broken"],
    )
  ) {
    case "canary":
      pool.jobs.push(version(dice.chance(0.85) ? canary : NO_DEPLOYMENT));
      pool.updates.push({ job: version(canary, resized), then: dice.maybe(0.3, () => dice.pick(["pause", "fail"])) });
      break;
    case "short":
      pool.jobs.push(version(NO_DEPLOYMENT, { count: shape.count + 1, meta: { "lab.tasks": "fail-one" } }));
      break;
    case "broken":
      pool.jobs.push(version(rolling));
      pool.updates.push({
        job: version({ ...rolling, MaxParallel: 1 }, { meta: { "lab.tasks": dice.pick(["fail", "stall"]) } }),
        then: dice.maybe(0.6, () => dice.pick(["pause", "fail", "fail"])),
      });
      break;
    default:
      pool.jobs.push(version(dice.pick([rolling, NO_DEPLOYMENT])));
  }
}

export function randomPool(dice: Dice, name: string): Pool {
  const nodes = dice.several(4, 7, (index) => ({
    name: `${name}-node-${index}`,
    pool: name,
    memory: dice.pick([4096, 4096, 6144, 8192]),
    meta: { rack: `r${index % 3}` },
    host_volumes: dice.chance(0.6) ? { data: {} } : {},
  }));
  const drained = nodes.slice(0, nodes.length > 4 && dice.chance(0.3) ? 2 : 1).map((node) => node.name);
  const pool: Pool = { name, nodes, jobs: [], updates: [], drained };
  // In an untidy pool nearly every drain hangs, and "fits" would seldom be put to the test.
  const [isTidy, priorities] = [dice.chance(0.6), dice.chance(0.5) ? [50] : [20, 50, 80]];

  let wanted = dice.pick([0.25, 0.35, 0.45, 0.55, 0.65, 0.75]) * nodes.reduce((sum, node) => sum + node.memory, 0);
  while (wanted > 0) {
    const shape = {
      count: dice.pick([1, 1, 1, 1, 2, 2, 3]),
      memory: dice.pick(SIZES),
      priority: dice.pick(priorities),
    };
    wanted -= shape.count * shape.memory;
    if (isTidy || dice.chance(0.85)) addService(dice, pool, shape, isTidy);
    else pool.jobs.push(job(`${name}-batch-${pool.jobs.length}`, name, { ...shape, type: "batch" }));
  }
  const everywhere = { count: 1, memory: 128, priority: dice.pick(priorities) };
  if (dice.chance(0.3)) pool.jobs.unshift(job(`${name}-system`, name, { ...everywhere, type: "system" }));
  if (!isTidy && dice.chance(0.1))
    pool.jobs.unshift(job(`${name}-sysbatch`, name, { ...everywhere, type: "sysbatch" }));
  return pool;
}
