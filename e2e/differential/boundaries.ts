// Boundary cases. If Plimsoll says "short by n", the group must fit with n less, and must not fit with n - 1 less.

import type { Fit } from "../support/api-types.ts";
import type { Group, RandomJob } from "./jobs.ts";

export const MEASURED_KINDS = ["cpu", "cores", "memory", "disk"];
/** How many boundaries are tested for each job and resource. */
const MAX_BOUNDARIES = 3;

export interface Boundary {
  kind: string;
  /** The expected shortfall of the smaller group: 0 or 1. */
  short: number;
  /** Whether the shortfall is certain. With lifecycle hooks, a smaller task does not always make the group smaller. */
  certain: boolean;
}

export interface Probe {
  group: Group;
  node: string;
  boundary?: Boundary;
}

export function boundaryProbes(job: RandomJob, fit: Fit): Probe[] {
  const shortfalls = job.TaskGroups.flatMap((group) => {
    const nodes = fit.groups.find((each) => each.group === group.Name)?.nodes ?? [];
    return nodes.map(({ id, reasons }) => ({ ...reasons.at(0), group, node: id }));
  });
  const pairs = shortfalls.flatMap(({ group, node, kind, short: shortfall }) => {
    if (kind === undefined || shortfall === undefined) return [];
    const exact = shrinkGroup(group, kind, shortfall);
    const over = shrinkGroup(group, kind, shortfall - 1);
    const certain = kind === "disk" || group.Tasks.length === 1;
    return exact && over
      ? [[exact, over].map((group, short) => ({ group, node, boundary: { kind, short, certain } }))]
      : [];
  });
  const chosen = MEASURED_KINDS.flatMap((kind) =>
    pairs.filter(([{ boundary }]) => boundary.kind === kind).slice(0, MAX_BOUNDARIES),
  );
  return chosen.flat().map((probe, index) => ({ ...probe, group: { ...probe.group, Name: `e${index}` } }));
}

/** Returns the group with less disk or a smaller largest task, or undefined if Nomad would refuse that size. */
function shrinkGroup(original: Group, kind: string, by: number): Group | undefined {
  const group = structuredClone(original);
  if (kind === "disk") {
    group.EphemeralDisk.SizeMB -= by;
    return group.EphemeralDisk.SizeMB >= 300 ? group : undefined;
  }
  const field = kind === "cpu" ? "CPU" : kind === "cores" ? "Cores" : "MemoryMB";
  const [{ Resources }] = group.Tasks.toSorted((a, b) => (b.Resources[field] ?? 0) - (a.Resources[field] ?? 0));
  const amount = (Resources[field] ?? 0) - by;
  Resources[field] = amount;
  const minimum = kind === "cores" ? 1 : 10;
  return amount >= minimum ? group : undefined;
}
