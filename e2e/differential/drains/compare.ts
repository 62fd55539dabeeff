// Compares the outcome of a real drain with the what-if's prediction.

import { writeFileSync } from "node:fs";
import type { WhatIf } from "../../support/api-types.ts";
import { expect, test } from "../../support/fixtures.ts";
import type { AllocStub } from "../../support/nomad.ts";
import type { Pool } from "./pools.ts";

/** What a real drain did. Each list contains job IDs. */
interface DrainOutcome {
  /** Jobs that end with fewer running allocations. */
  lost: string[];
  evicted: string[];
  /** Services whose only running allocation was stopped, not counting canaries. */
  down: string[];
  hung: boolean;
}

/** A pool's allocations before the drain, when the drain has done all it can, and after its deadline. */
type AllocsByStage = { [stage in "before" | "waiting" | "after"]: AllocStub[] };

export interface Drain {
  seed: string;
  pool: Pool;
  allocs: AllocsByStage;
  prediction: WhatIf;
  actual: DrainOutcome;
}

const isRunning = (alloc: AllocStub) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running";

export function observe(pool: Pool, { before, waiting, after }: AllocsByStage): DrainOutcome {
  // The node's drain flag is not reliable here, because Nomad sometimes fails to notice that a node is empty.
  const mustMigrate = (alloc: AllocStub) => pool.jobs.some(({ ID, Type }) => ID === alloc.JobID && Type !== "system");
  const hung = waiting.some((alloc) => isRunning(alloc) && mustMigrate(alloc) && pool.drained.includes(alloc.NodeName));
  const outcome: DrainOutcome = { lost: [], evicted: [], down: [], hung };
  for (const { ID, Type } of pool.jobs) {
    const isMeantToEnd = (alloc: AllocStub) => Type === "system" && pool.drained.includes(alloc.NodeName);
    const old = before.filter((alloc) => alloc.JobID === ID && isRunning(alloc) && !isMeantToEnd(alloc));
    const now = after.filter((alloc) => alloc.JobID === ID);
    const ended = now.filter((alloc) => !isRunning(alloc) && old.some((earlier) => earlier.ID === alloc.ID));
    const serving = old.filter((alloc) => !alloc.DeploymentStatus?.Canary);
    if (now.filter(isRunning).length < old.length) outcome.lost.push(ID);
    if (ended.some((alloc) => alloc.PreemptedByAllocation)) outcome.evicted.push(ID);
    if (Type === "service" && serving.length === 1 && ended.some((it) => it.ID === serving[0].ID))
      outcome.down.push(ID);
  }
  return outcome;
}

const LOSSES = ["no_node", "not_replaced", "failed_version", "killed"];
const isClean = ({ lost, evicted, hung }: DrainOutcome) => lost.length + evicted.length === 0 && !hung;

function jobsWhere({ allocations }: WhatIf, matches: (row: WhatIf["allocations"][number]) => unknown): string[] {
  return [...new Set(allocations.filter(matches).map((row) => row.job))].sort();
}

/** Returns one line for each thing that happened and that the what-if did not predict. */
function mismatches({ seed, prediction, actual }: Drain): string[] {
  // The only thing that the what-if may leave open is whether a new version will become healthy.
  const unproven = jobsWhere(prediction, (row) => row.outcome === "unknown" && row.why?.endsWith("or revert the job."));
  const atRisk = [...jobsWhere(prediction, (row) => row.at_risk), ...unproven];
  const unpredicted = (happened: string[], predicted: string[]) =>
    happened.filter((job) => ![...predicted, ...atRisk].includes(job));
  const lost = jobsWhere(prediction, (row) => LOSSES.includes(row.outcome));
  const evicted = jobsWhere(prediction, (row) => row.evicted_by);
  const down = prediction.downtime.map((group) => group.job);
  return [
    ...(prediction.fits === true && !isClean(actual) ? ["“fits” was wrong"] : []),
    ...(prediction.fits === null && !prediction.tight && unproven.length === 0 ? ["no answer"] : []),
    ...(actual.hung && !prediction.hangs && atRisk.length === 0 ? ["the drain hung"] : []),
    ...unpredicted(actual.lost, lost).map((job) => `${job} lost an allocation`),
    ...unpredicted(actual.evicted, evicted).map((job) => `${job} was evicted`),
    ...unpredicted(actual.down, down).map((job) => `${job} went down`),
  ].map((line) => `${seed}: ${line}`);
}

export function expectNoMismatch(drains: Drain[]): void {
  const mismatched = drains.filter((drain) => mismatches(drain).length > 0);
  if (mismatched.length) writeFileSync(test.info().outputPath("mismatches.json"), JSON.stringify(mismatched));
  expect(mismatched.flatMap(mismatches), "see mismatches.json in the test's output").toEqual([]);
}

export function summarize(drains: Drain[]) {
  const count = (matches: (drain: Drain) => boolean) => drains.filter(matches).length;
  const isExact = ({ prediction, actual }: Drain) =>
    jobsWhere(prediction, (row) => LOSSES.includes(row.outcome)).join() === actual.lost.toSorted().join();
  return {
    drains: drains.length,
    "predicted to fit": count(({ prediction }) => prediction.fits === true),
    "wrongly predicted to fit": count(({ prediction, actual }) => prediction.fits === true && !isClean(actual)),
    "predicted to be tight": count(({ prediction }) => prediction.tight),
    "tight, and lost allocations": count(({ prediction, actual }) => prediction.tight && actual.lost.length > 0),
    "no prediction": count(({ prediction }) => prediction.fits === null && !prediction.tight),
    "predicted not to fit": count(({ prediction }) => prediction.fits === false),
    "false alarms": count(({ prediction, actual }) => prediction.fits === false && isClean(actual)),
    "lost allocations": count(({ actual }) => actual.lost.length > 0),
    "lost exactly the predicted jobs": count((drain) => drain.actual.lost.length > 0 && isExact(drain)),
    hung: count(({ actual }) => actual.hung),
    evicted: count(({ actual }) => actual.evicted.length > 0),
    mismatches: count((drain) => mismatches(drain).length > 0),
  };
}
