// Stages one of the workloads in `e2e/cases/workloads`, and checks which of its allocations can move.

import { join } from "node:path";
import type { Plan } from "../support/api-types.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import type { AllocStub, Nomad } from "../support/nomad.ts";
import { ROOT } from "../support/process.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

export const WORKLOADS = ["homelab", "mesh-company", "student-society", "university", "volume-heavy-project"];
export const EVERY_RISK = ["--method", "start-first", "--accept", "overlap,downtime,static_port,volume"];

/** A plan, with the fields about consent. */
export type ConsentPlan = Omit<Plan, "moves" | "pinned" | "before" | "after"> & {
  moves: (Plan["moves"][number] & { method: string; accepted_by_owner?: string[]; fallback?: string })[];
  pinned: { job: string; group: string; copies: number; why: string }[];
  offer?: { summary: string; flags: string; moves: number };
  before: { out_of_band: number };
  after: { out_of_band: number };
};

interface Group {
  Name: string;
  EphemeralDisk: { Sticky: boolean };
  Volumes: Record<string, { ReadOnly: boolean }> | null;
  Tasks: { Config: { volumes?: string[]; mount?: { type: string }[] } }[];
}

interface Size {
  Cpu: { CpuShares: number };
  Memory: { MemoryMB: number };
}

interface SizedNode {
  Name: string;
  NodeResources: Size;
}

interface Alloc extends AllocStub {
  TaskGroup: string;
  AllocatedResources: { Tasks: Record<string, Size>; Shared: { Ports: unknown[] | null } };
}

export interface WorkloadResult {
  allocations: number;
  /** The allocations that can move with no consent, and with all that a whole plan can have. */
  movable: [number, number];
  /** The movable allocations for which no other node has the capacity at the start. */
  fitNowhere: number;
  nodes: number;
  /** The nodes in range at the start, after the default plan, and after the plan with consent has been applied. */
  inRange: number[];
  moves: number;
  offer?: string;
}

export const planWithConsent = async (lab: Lab, nomad: Nomad, ...flags: string[]): Promise<ConsentPlan> =>
  (await makePlan(lab, nomad, ...flags)) as unknown as ConsentPlan;

/** Judges a group from Nomad's JSON alone. It knows only the kinds of mount that the workloads have, and no device. */
function hasDataOnHost({ EphemeralDisk, Volumes, Tasks }: Group): boolean {
  const mountsData = ({ Config: { volumes = [], mount = [] } }: Group["Tasks"][number]) =>
    volumes.some((volume) => !volume.startsWith("local/") && !volume.endsWith(":ro")) ||
    mount.some(({ type }) => type !== "tmpfs");
  return (
    EphemeralDisk.Sticky || Object.values(Volumes ?? {}).some(({ ReadOnly }) => !ReadOnly) || Tasks.some(mountsData)
  );
}

const groupOf = (alloc: Alloc) => `${alloc.JobID}.${alloc.TaskGroup}`;

async function runningAllocs(nomad: Nomad): Promise<Alloc[]> {
  const allocs = await nomad.api<Alloc[]>("allocations?resources=true&task_states=false");
  return allocs.filter((alloc) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running");
}

/** The groups with data on their host, each as `job.group`. */
async function groupsWithData(nomad: Nomad): Promise<Set<string>> {
  const groups = new Set<string>();
  for (const { ID } of await nomad.api<{ ID: string }[]>("jobs")) {
    const { TaskGroups } = await nomad.api<{ TaskGroups: Group[] }>(`job/${ID}`);
    for (const group of TaskGroups.filter(hasDataOnHost)) groups.add(`${ID}.${group.Name}`);
  }
  return groups;
}

/** Whether another node has the CPU and memory for the allocation. Only its own group can hold its static port. */
function fitsElsewhere(alloc: Alloc, allocs: Alloc[], nodes: SizedNode[]): boolean {
  const size = ({ AllocatedResources }: Alloc) => Object.values(AllocatedResources.Tasks);
  const hasStaticPort = (alloc.AllocatedResources.Shared.Ports ?? []).length > 0;
  return nodes.some(({ Name, NodeResources }) => {
    const there = allocs.filter(({ NodeName }) => NodeName === Name);
    const total = (amount: (task: Size) => number) =>
      [alloc, ...there].flatMap(size).reduce((sum, task) => sum + amount(task), 0);
    return (
      Name !== alloc.NodeName &&
      total(({ Cpu }) => Cpu.CpuShares) <= NodeResources.Cpu.CpuShares &&
      total(({ Memory }) => Memory.MemoryMB) <= NodeResources.Memory.MemoryMB &&
      !(hasStaticPort && there.some((other) => groupOf(other) === groupOf(alloc)))
    );
  });
}

/** Checks that exactly the allocations without data on their host can move, and then applies the plan. */
export async function rebalanceWorkload(lab: Lab, name: string): Promise<WorkloadResult> {
  const nomad = await lab.startCase(join(ROOT, "e2e/cases/workloads", `${name}.json`));
  const statuses = async () => new Set((await nomad.api<{ Status: string }[]>("deployments")).map((it) => it.Status));
  await expect.poll(statuses).toEqual(new Set(["successful"]));
  const allocs = await runningAllocs(nomad);
  const withData = await groupsWithData(nomad);
  const nodes = await nomad.api<SizedNode[]>("nodes?resources=true");
  const mustStay = allocs.filter((alloc) => withData.has(groupOf(alloc)));

  const byDefault = await planWithConsent(lab, nomad);
  const plan = await planWithConsent(lab, nomad, ...EVERY_RISK, "--max-moves", "100");
  const pinned = ({ pinned }: ConsentPlan) =>
    pinned.flatMap((it) => Array<string>(it.copies).fill(`${it.job}.${it.group}`));
  expect(pinned(plan).sort()).toEqual(mustStay.map(groupOf).sort());

  // Not being pinned is not enough: a move must also be found, if the allocation fits anywhere.
  const fitNowhere = allocs.filter((alloc) => !mustStay.includes(alloc) && !fitsElsewhere(alloc, allocs, nodes));
  const snapshot = (await lab.run(["snapshot"], nomad.env)).stdout;
  for (const alloc of allocs) {
    const move = await lab.run(
      ["move", alloc.ID, ...EVERY_RISK, "--dry-run", "--json", "--snapshot", "-"],
      {},
      snapshot,
    );
    const planned = (JSON.parse(move.stdout) as { plan: ConsentPlan | null }).plan?.moves[0];
    const isMovable = planned !== undefined && !planned.consent?.includes("local_mounts");
    expect(isMovable, alloc.Name).toBe(!mustStay.includes(alloc) && !fitNowhere.includes(alloc));
    if (isMovable && planned.method !== "start-first") expect(planned.fallback).toContain("lowest index");
  }

  if (plan.moves.length > 0) {
    const applied = await applyPlan(lab, nomad, plan, ...EVERY_RISK, "--parallel", "4");
    expect(applied.code, applied.stdout + applied.stderr).toBe(0);
  }
  const after = await runningAllocs(nomad);
  const replaced = allocs.filter(({ ID }) => !after.some((alloc) => alloc.ID === ID));
  expect(replaced.map(({ ID }) => ID).sort()).toEqual(plan.moves.map(({ alloc }) => alloc).sort());
  expect(after).toHaveLength(allocs.length);
  const outside = (await planWithConsent(lab, nomad)).before.out_of_band;
  expect(outside).toBe(plan.after.out_of_band);

  return {
    allocations: allocs.length,
    movable: [allocs.length - pinned(byDefault).length, allocs.length - pinned(plan).length],
    fitNowhere: fitNowhere.length,
    nodes: nodes.length,
    inRange: [plan.before.out_of_band, byDefault.after.out_of_band, outside].map((count) => nodes.length - count),
    moves: plan.moves.length,
    offer: byDefault.offer && `${byDefault.offer.summary} (${byDefault.offer.flags})`,
  };
}
