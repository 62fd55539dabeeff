// What a real drain did, held against what the what-if said.

import { writeFileSync } from "node:fs";
import type { WhatIf } from "../../support/contract.ts";
import { expect, test } from "../../support/fixtures.ts";
import type { AllocStub } from "../../support/nomad.ts";
import type { Pool } from "./pools.ts";

/** Each list has the IDs of jobs. */
interface Outcome {
  /** They end with fewer running allocations. */
  lost: string[];
  evicted: string[];
  /** Services whose only running allocation, canaries aside, was stopped. */
  down: string[];
  hung: boolean;
}

/** A pool's allocations before the drain, once that has done all it can, and after its deadline. */
type Stages = { [stage in "before" | "waiting" | "after"]: AllocStub[] };

export interface Drain {
  seed: string;
  pool: Pool;
  record: Stages;
  answer: WhatIf;
  real: Outcome;
}

const runs = (alloc: AllocStub) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running";

export function observe(pool: Pool, { before, waiting, after }: Stages): Outcome {
  // Not by the node's own flag: now and then Nomad fails to notice that a node is empty.
  const isWork = (alloc: AllocStub) => pool.jobs.some(({ ID, Type }) => ID === alloc.JobID && Type !== "system");
  const hung = waiting.some((alloc) => runs(alloc) && isWork(alloc) && pool.drained.includes(alloc.NodeName));
  const outcome: Outcome = { lost: [], evicted: [], down: [], hung };
  for (const { ID, Type } of pool.jobs) {
    const isMeantToEnd = (alloc: AllocStub) => Type === "system" && pool.drained.includes(alloc.NodeName);
    const old = before.filter((alloc) => alloc.JobID === ID && runs(alloc) && !isMeantToEnd(alloc));
    const now = after.filter((alloc) => alloc.JobID === ID);
    const ended = now.filter((alloc) => !runs(alloc) && old.some((was) => was.ID === alloc.ID));
    const serving = old.filter((alloc) => !alloc.DeploymentStatus?.Canary);
    if (now.filter(runs).length < old.length) outcome.lost.push(ID);
    if (ended.some((alloc) => alloc.PreemptedByAllocation)) outcome.evicted.push(ID);
    if (Type === "service" && serving.length === 1 && ended.some((it) => it.ID === serving[0].ID))
      outcome.down.push(ID);
  }
  return outcome;
}

const LOSSES = ["no_node", "not_replaced", "failed_version", "killed"];
const isClean = ({ lost, evicted, hung }: Outcome) => lost.length + evicted.length === 0 && !hung;

function jobs({ allocations }: WhatIf, counts: (row: WhatIf["allocations"][number]) => unknown): string[] {
  return [...new Set(allocations.filter(counts).map((row) => row.job))].sort();
}

/** A line for each thing that happened, and that the answer did not name. */
function surprises({ seed, answer, real }: Drain): string[] {
  // Whether a new version will become healthy is the one thing that the answer may leave open.
  const unproven = jobs(answer, (row) => row.outcome === "unknown" && row.why?.endsWith("or revert the job."));
  const atRisk = [...jobs(answer, (row) => row.at_risk), ...unproven];
  const unnamed = (happened: string[], named: string[]) =>
    happened.filter((job) => ![...named, ...atRisk].includes(job));
  const [lost, evicted] = [jobs(answer, (row) => LOSSES.includes(row.outcome)), jobs(answer, (row) => row.evicted_by)];
  const down = answer.downtime.map((group) => group.job);
  return [
    ...(answer.fits === true && !isClean(real) ? ["a false “fits”"] : []),
    ...(answer.fits === null && !answer.tight && unproven.length === 0 ? ["no answer"] : []),
    ...(real.hung && !answer.hangs && atRisk.length === 0 ? ["the drain hung"] : []),
    ...unnamed(real.lost, lost).map((job) => `${job} lost an allocation`),
    ...unnamed(real.evicted, evicted).map((job) => `${job} was evicted`),
    ...unnamed(real.down, down).map((job) => `${job} went down`),
  ].map((line) => `${seed}: ${line}`);
}

export function expectNoSurprise(drains: Drain[]): void {
  const surprising = drains.filter((drain) => surprises(drain).length > 0);
  if (surprising.length) writeFileSync(test.info().outputPath("surprises.json"), JSON.stringify(surprising));
  expect(surprising.flatMap(surprises), "see surprises.json in the test's output").toEqual([]);
}

export function tally(drains: Drain[]) {
  const count = (counts: (drain: Drain) => boolean) => drains.filter(counts).length;
  const isExact = ({ answer, real }: Drain) =>
    jobs(answer, (row) => LOSSES.includes(row.outcome)).join() === real.lost.toSorted().join();
  return {
    drains: drains.length,
    "said fits": count(({ answer }) => answer.fits === true),
    "false fits": count(({ answer, real }) => answer.fits === true && !isClean(real)),
    "said tight": count(({ answer }) => answer.tight),
    "tight, and lost work": count(({ answer, real }) => answer.tight && real.lost.length > 0),
    "could not tell": count(({ answer }) => answer.fits === null && !answer.tight),
    "said no": count(({ answer }) => answer.fits === false),
    "false alarms": count(({ answer, real }) => answer.fits === false && isClean(real)),
    "lost work": count(({ real }) => real.lost.length > 0),
    "just the jobs named": count((drain) => drain.real.lost.length > 0 && isExact(drain)),
    hung: count(({ real }) => real.hung),
    evicted: count(({ real }) => real.evicted.length > 0),
    surprises: count((drain) => surprises(drain).length > 0),
  };
}
