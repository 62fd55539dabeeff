// The short forms of the scenarios in `e2e/bench/start-first.bench.ts`.

import { expectOnlyStopFirstIsShort, measureAvailability } from "../scenarios/availability.ts";
import { type Fault, type TrialResult, injectPinFaults, trialsOf } from "../scenarios/pin-faults.ts";
import { moveAtScale } from "../scenarios/start-first-at-scale.ts";
import { moveUntidyJob } from "../scenarios/untidy-job.ts";
import { expect, test } from "../support/fixtures.ts";

/** The trials of a fault that comes after each step. The steps take turns with groups of one and of two. */
const afterEachStep = (fault: Fault) =>
  trialsOf(fault, 1)
    .filter(({ when }) => when === "after")
    .map((trial, number) => ({ ...trial, count: 1 + (number % 2) }));

const jobsAfter = (results: TrialResult[], fault: Fault) =>
  Object.fromEntries(results.filter((result) => result.fault === fault).map(({ step, job }) => [step, job]));

test("a service keeps answering during a start-first move, and does not during a stop-first move", async ({ lab }) => {
  expectOnlyStopFirstIsShort(await measureAvailability(lab, "1.11.3", 1));
});

test("an untidy job ends as it began, and only the moved allocations are replaced", async ({ lab }) => {
  await moveUntidyJob(lab, "1.11.3");
});

test("moves of many jobs are placed on the previewed nodes, and no node is changed", async ({ lab }) => {
  expect(await moveAtScale(lab, "binpack", 100, 20)).toMatchObject({ onPreviewedNode: 20 });
});

test("after a crash, a lost reply or an owner's change at any step, the job is as its owner left it", async ({
  lab,
}) => {
  test.slow(true, "it starts 90 processes");
  const faults = ["kill -9", "lost message", "deployment", "scale", "job stop"] as const;
  const results = await injectPinFaults(lab, faults.flatMap(afterEachStep));
  expect(jobsAfter(results, "kill -9")).toEqual({
    pin: "not moved",
    wait: "not moved",
    pause: "not moved",
    promote: "moved",
    restore: "moved",
    verify: "moved",
  });
  expect(new Set(Object.values(jobsAfter(results, "lost message")))).toEqual(new Set(["moved"]));
});

test("after a leader election at any step, the job is as its owner left it", async ({ lab }) => {
  const results = await injectPinFaults(lab, afterEachStep("election"));
  expect(jobsAfter(results, "election")).toMatchObject({ promote: "moved", restore: "moved", verify: "moved" });
});
