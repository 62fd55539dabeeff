// Measures how much of a plan's previewed gain in balance a run achieves. Both are computed from Nomad's own lists.

import type { Plan } from "../support/api-types.ts";
import { type Lab, expect, getJson, waitUntilReady } from "../support/fixtures.ts";
import { startImbalancedCluster } from "../support/large-cluster.ts";
import type { Nomad } from "../support/nomad.ts";
import { runToEnd } from "../support/runs.ts";

const TOLERANCE = 0.1;

interface Amounts {
  Cpu: { CpuShares: number };
  Memory: { MemoryMB: number };
}

interface NodeWithResources {
  ID: string;
  NodePool: string;
  NodeResources: Amounts;
  ReservedResources: Amounts;
}

interface Alloc {
  ID: string;
  NodeID: string;
  DesiredStatus: string;
  AllocatedResources: { Tasks: Record<string, Amounts> };
}

export interface Gain {
  previewed: { stops: number; points: number; outside: string };
  reached: { stops: number; points: number; outside: string };
  pauses: number;
  /** How long nodes were fenced for each stop, summed over the nodes. */
  nodeSeconds: number;
  seconds: number;
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** The percentage points by which nodes are more than 10 from their pool's average, summed over CPU and memory. */
function imbalance(nodeList: NodeWithResources[], allocs: Alloc[]): number {
  const resources = [(it: Amounts) => it.Cpu.CpuShares, (it: Amounts) => it.Memory.MemoryMB];
  const outside = resources.flatMap((amount) => {
    const used = new Map<string, number>();
    for (const { NodeID, AllocatedResources } of allocs)
      used.set(NodeID, (used.get(NodeID) ?? 0) + sum(Object.values(AllocatedResources.Tasks).map(amount)));
    const load = (subset: NodeWithResources[]) =>
      sum(subset.map((node) => used.get(node.ID) ?? 0)) /
      sum(subset.map((node) => amount(node.NodeResources) - amount(node.ReservedResources)));
    return [...new Set(nodeList.map((node) => node.NodePool))].flatMap((pool) => {
      const poolNodes = nodeList.filter((node) => node.NodePool === pool);
      const mean = load(poolNodes);
      return poolNodes.map((node) => Math.max(0, Math.abs(load([node]) - mean) - TOLERANCE));
    });
  });
  return 100 * sum(outside);
}

const listAllocs = (nomad: Nomad) => nomad.api<Alloc[]>("allocations?namespace=*&resources=true&task_states=false");
const running = (all: Alloc[]) => all.filter((alloc) => alloc.DesiredStatus === "run");

export async function measureGain(lab: Lab, nodes: number, moves: number): Promise<Gain> {
  const nomad = await startImbalancedCluster(lab, nodes);
  const { url } = await lab.serve(nomad.env);
  const nodeList = await nomad.api<NodeWithResources[]>("nodes?resources=true");
  const before = await listAllocs(nomad);
  await waitUntilReady(url);
  const plan = await getJson<Plan>(`${url}/api/v1/plan?goal=balance&max_moves=${moves}`);
  const destinations = new Map(plan.moves.map((move) => [move.alloc, move.to_id]));
  const previewedAllocs = running(before).map((it) => ({ ...it, NodeID: destinations.get(it.ID) ?? it.NodeID }));

  const startedAt = performance.now();
  const run = await runToEnd(url, plan, 15_000 * moves);
  const seconds = (performance.now() - startedAt) / 1000;
  const after = await listAllocs(nomad);
  const stillRunning = new Set(running(after).map((it) => it.ID));
  const stopped = running(before).filter((it) => !stillRunning.has(it.ID));
  expect(
    stopped.filter((it) => !destinations.has(it.ID)),
    "stops that nobody approved",
  ).toEqual([]);
  expect(run.summary.outcome).toBe("done");
  expect(await nomad.ineligibleNodes()).toEqual([]);
  const gained = (afterwards: Alloc[]) =>
    Math.round(imbalance(nodeList, running(before)) - imbalance(nodeList, afterwards));
  const outside = (afterwards: number | null | undefined) => `${run.before.out_of_band} → ${afterwards}`;
  const fenced = sum(run.moves.map(({ fence }) => (fence ? (fence.nodes * fence.millis) / 1000 : 0)));
  return {
    previewed: {
      stops: plan.moves.length,
      points: gained(previewedAllocs),
      outside: outside(run.previewed.out_of_band),
    },
    reached: { stops: stopped.length, points: gained(running(after)), outside: outside(run.after?.out_of_band) },
    pauses: run.pauses,
    nodeSeconds: fenced / stopped.length,
    seconds,
  };
}
