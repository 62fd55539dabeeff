// Asks Nomad's scheduler whether one group fits on one node, with a job plan that is never applied.

import type { Nomad } from "../support/nomad.ts";
import { makeConstraint } from "./constraints.ts";
import type { Group, RandomJob } from "./jobs.ts";

export const FITS = "fits";
export const NOT_CONSIDERED = "not considered";

interface Plan {
  FailedTGAllocs: Record<string, { ConstraintFiltered: object | null; DimensionExhausted: object | null }> | null;
  Annotations: { DesiredTGUpdates: Record<string, { Place: number }> | null } | null;
}

/** Returns `FITS`, `NOT_CONSIDERED`, `filtered: KEY` or `exhausted: KEY`. At priority 1 nothing is preempted. */
export async function askScheduler(
  nomad: Nomad,
  job: RandomJob,
  group: Group,
  node: string,
  Priority = 1,
): Promise<string> {
  // As the first constraint, this turns off Nomad's cache of node classes, and keeps other nodes' reasons out.
  const pin = makeConstraint("${node.unique.id}", "=", node);
  const Constraints = [pin, ...(job.Constraints ?? [])];
  const Job = { ...job, ID: "probe", Name: "probe", Priority, Constraints, TaskGroups: [group] };
  const response = await fetch(`${nomad.address}/v1/job/probe/plan`, { method: "PUT", body: JSON.stringify({ Job }) });
  if (!response.ok) throw new Error(`${job.ID} cannot be planned: ${await response.text()}`);
  const plan = (await response.json()) as Plan;

  const failure = plan.FailedTGAllocs?.[group.Name];
  const filtered = Object.keys(failure?.ConstraintFiltered ?? {}).filter((key) => key !== Object.values(pin).join(" "));
  const keys = [
    ...filtered.map((key) => `filtered: ${key}`),
    ...Object.keys(failure?.DimensionExhausted ?? {}).map((key) => `exhausted: ${key}`),
  ];
  const placed = !failure && plan.Annotations?.DesiredTGUpdates?.[group.Name]?.Place === 1;
  return keys.join("; ") || (placed ? FITS : NOT_CONSIDERED);
}
