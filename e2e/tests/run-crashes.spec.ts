// Interrupts a run at each of its requests to Nomad, and tests that recovery leaves the cluster in a safe state.

import { injectAtEveryStep } from "../scenarios/run-faults.ts";
import { expect, test } from "../support/fixtures.ts";

// One at a time, because each runs 26 processes, and on a busy machine their requests could time out.
test.describe.configure({ mode: "default", timeout: 480_000 });

test("kill -9 at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  expect(await injectAtEveryStep(lab, "kill -9")).toMatchObject({
    "before journal 1": "never started",
    "after fence 2": "interrupted",
    "after stop 1": "interrupted",
    "after unlock 1": "done",
  });
});

test("a lost request or response at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  const outcomes = await injectAtEveryStep(lab, "a lost message");
  const readBack = Object.entries(outcomes).filter(([step]) => step.startsWith("after"));
  expect(readBack.filter(([, outcome]) => outcome !== "done")).toEqual([]);
  expect(outcomes).toMatchObject({ "before stop 1": "halted", "before lift 1": "done" });
});

test("a restart of Nomad at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  expect(await injectAtEveryStep(lab, "a restart of Nomad")).toMatchObject({ "before unlock 1": "done" });
});
