// Tests start-first moves at length, on every Nomad release. `e2e/tests/start-first-proofs.spec.ts` has the short forms.

import { expectOnlyStopFirstIsShort, measureAvailability } from "../scenarios/availability.ts";
import { FAULTS, type TrialResult, injectPinFaults, trialsOf } from "../scenarios/pin-faults.ts";
import { moveAtScale } from "../scenarios/start-first-at-scale.ts";
import { moveUntidyJob } from "../scenarios/untidy-job.ts";
import { test } from "../support/fixtures.ts";
import { RELEASES } from "../support/nomad.ts";
import { median } from "../support/stats.ts";

for (const release of RELEASES) {
  test(`availability: five moves with each method on Nomad ${release}`, async ({ lab }) => {
    const results = await measureAvailability(lab, release, 5);
    console.table(
      results.map(({ seconds, ...row }) => ({ release, ...row, "median seconds": Math.round(median(seconds)) })),
    );
    expectOnlyStopFirstIsShort(results);
  });

  test(`an untidy job ends as it began on Nomad ${release}`, ({ lab }) => moveUntidyJob(lab, release));
}

function printTally(results: TrialResult[]): void {
  const tally: Record<string, number> = {};
  for (const key of results.map(({ fault, outcome, job }) => `${fault}: run ${outcome}, job ${job}`))
    tally[key] = (tally[key] ?? 0) + 1;
  console.table(tally);
}

for (const fault of FAULTS) {
  test(`faults: ${fault} before and after each step`, async ({ lab }) => {
    printTally(await injectPinFaults(lab, [...trialsOf(fault, 1), ...trialsOf(fault, 2)]));
  });
}

for (const release of RELEASES.slice(0, -1)) {
  test(`faults: all but elections on Nomad ${release}`, async ({ lab }) => {
    const trials = FAULTS.filter((fault) => fault !== "election").flatMap((fault) => trialsOf(fault, 2));
    printTally(await injectPinFaults(lab, trials, release));
  });

  test(`faults: elections on Nomad ${release}`, async ({ lab }) => {
    printTally(await injectPinFaults(lab, trialsOf("election", 2), release));
  });
}

for (const algorithm of ["binpack", "spread"]) {
  test(`scale: 200 moves among 1,000 nodes under ${algorithm}`, async ({ lab }) => {
    console.table({ [algorithm]: await moveAtScale(lab, algorithm, 1000, 200) });
  });
}
