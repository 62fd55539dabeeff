// Where Plimsoll says "short by n": the same group with n less, and with one more than that.

import type { Fit } from "../support/contract.ts";
import type { Group, RandomJob } from "./jobs.ts";

export const MEASURED = ["cpu", "cores", "memory", "disk"];
/** For each job and measured resource. */
const TRIED = 3;

export interface Edge {
  kind: string;
  /** What the smaller group should lack. */
  short: number;
  /** Where tasks have phases, a smaller task need not make a smaller group. */
  certain: boolean;
}

export interface Question {
  group: Group;
  node: string;
  edge?: Edge;
}

export function atEdges(job: RandomJob, fit: Fit): Question[] {
  const shortfalls = job.TaskGroups.flatMap((group) => {
    const nodes = fit.groups.find((each) => each.group === group.Name)?.nodes ?? [];
    return nodes.map(({ id, reasons }) => ({ ...reasons.at(0), group, node: id }));
  });
  const pairs = shortfalls.flatMap(({ group, node, kind, short: lack }) => {
    if (kind === undefined || lack === undefined) return [];
    const [exact, over] = [shrunk(group, kind, lack), shrunk(group, kind, lack - 1)];
    const certain = kind === "disk" || group.Tasks.length === 1;
    return exact && over
      ? [[exact, over].map((group, short) => ({ group, node, edge: { kind, short, certain } }))]
      : [];
  });
  const chosen = MEASURED.flatMap((kind) => pairs.filter(([{ edge }]) => edge.kind === kind).slice(0, TRIED));
  return chosen.flat().map((question, index) => ({ ...question, group: { ...question.group, Name: `e${index}` } }));
}

/** The group with its disk, or its largest task, made smaller. */
function shrunk(original: Group, kind: string, by: number): Group | undefined {
  const group = structuredClone(original);
  if (kind === "disk") return (group.EphemeralDisk.SizeMB -= by) >= 300 ? group : undefined;
  const field = kind === "cpu" ? "CPU" : kind === "cores" ? "Cores" : "MemoryMB";
  const [{ Resources }] = group.Tasks.toSorted((a, b) => (b.Resources[field] ?? 0) - (a.Resources[field] ?? 0));
  return (Resources[field] = (Resources[field] ?? 0) - by) >= (kind === "cores" ? 1 : 10) ? group : undefined;
}
