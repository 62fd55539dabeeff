// How much of a previewed gain in balance a run reaches. Both are worked out here, from Nomad's own lists.

import type { Plan } from "../support/contract.ts";
import { type Lab, expect, getJson, untilReady } from "../support/fixtures.ts";
import { lopsided } from "../support/large.ts";
import type { Nomad } from "../support/nomad.ts";
import { seeThrough } from "../support/runs.ts";

const BAND = 0.1;

interface Amounts {
  Cpu: { CpuShares: number };
  Memory: { MemoryMB: number };
}

interface Host {
  ID: string;
  NodePool: string;
  NodeResources: Amounts;
  ReservedResources: Amounts;
}

interface Tenant {
  ID: string;
  NodeID: string;
  DesiredStatus: string;
  AllocatedResources: { Tasks: Record<string, Amounts> };
}

export interface Gain {
  previewed: { stops: number; points: number; outside: string };
  reached: { stops: number; points: number; outside: string };
  pauses: number;
  /** For each stop. */
  nodeSeconds: number;
  seconds: number;
}

const sum = (figures: number[]) => figures.reduce((total, figure) => total + figure, 0);

/** The points by which nodes lie outside the band round their pool's mean, summed over CPU and memory. */
function excess(hosts: Host[], tenants: Tenant[]): number {
  const resources = [(it: Amounts) => it.Cpu.CpuShares, (it: Amounts) => it.Memory.MemoryMB];
  const outside = resources.flatMap((amount) => {
    const used = new Map<string, number>();
    for (const { NodeID, AllocatedResources } of tenants)
      used.set(NodeID, (used.get(NodeID) ?? 0) + sum(Object.values(AllocatedResources.Tasks).map(amount)));
    const load = (some: Host[]) =>
      sum(some.map((host) => used.get(host.ID) ?? 0)) /
      sum(some.map((host) => amount(host.NodeResources) - amount(host.ReservedResources)));
    return [...new Set(hosts.map((host) => host.NodePool))].flatMap((pool) => {
      const peers = hosts.filter((host) => host.NodePool === pool);
      const mean = load(peers);
      return peers.map((host) => Math.max(0, Math.abs(load([host]) - mean) - BAND));
    });
  });
  return 100 * sum(outside);
}

const tenants = (nomad: Nomad) => nomad.api<Tenant[]>("allocations?namespace=*&resources=true&task_states=false");
const running = (all: Tenant[]) => all.filter((tenant) => tenant.DesiredStatus === "run");

export async function gain(lab: Lab, nodes: number, moves: number): Promise<Gain> {
  const nomad = await lopsided(lab, nodes);
  const [{ url }, hosts, before] = [
    await lab.serve(nomad.env),
    await nomad.api<Host[]>("nodes?resources=true"),
    await tenants(nomad),
  ];
  await untilReady(url);
  const plan = await getJson<Plan>(`${url}/api/v1/plan?goal=balance&max_moves=${moves}`);
  const destinations = new Map(plan.moves.map((move) => [move.alloc, move.to_id]));
  const onPaper = running(before).map((it) => ({ ...it, NodeID: destinations.get(it.ID) ?? it.NodeID }));

  const began = performance.now();
  const run = await seeThrough(url, plan, 15_000 * moves);
  const [seconds, after] = [(performance.now() - began) / 1000, await tenants(nomad)];
  const still = new Set(running(after).map((it) => it.ID));
  const stopped = running(before).filter((it) => !still.has(it.ID));
  expect(
    stopped.filter((it) => !destinations.has(it.ID)),
    "stops that nobody approved",
  ).toEqual([]);
  expect([run.summary.outcome, await nomad.ineligible()]).toEqual(["done", []]);
  const gained = (then: Tenant[]) => Math.round(excess(hosts, running(before)) - excess(hosts, then));
  const outside = (then: number | null | undefined) => `${run.before.out_of_band} → ${then}`;
  const fenced = sum(run.moves.map(({ fence }) => (fence ? (fence.nodes * fence.millis) / 1000 : 0)));
  return {
    previewed: { stops: plan.moves.length, points: gained(onPaper), outside: outside(run.previewed.out_of_band) },
    reached: { stops: stopped.length, points: gained(running(after)), outside: outside(run.after?.out_of_band) },
    pauses: run.pauses,
    nodeSeconds: fenced / stopped.length,
    seconds,
  };
}
