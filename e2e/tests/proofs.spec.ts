// The short form of each proof of a run. `e2e/bench/runs.bench.ts` has the long ones.

import { atEveryStep } from "../proofs/faults.ts";
import { gain } from "../proofs/gain.ts";
import { landings } from "../proofs/landings.ts";
import { rollingDrain } from "../proofs/rolling-drain.ts";
import { expect, test } from "../support/fixtures.ts";
import { screenshots } from "../support/pages.ts";

test("under spread, a rolling drain is undone one move at a time", async ({ lab, page }) => {
  test.setTimeout(420_000);
  const { before, overlap } = await rollingDrain(lab, page, { ALGORITHM: "spread" }, "One at a time");
  expect([before[5], overlap]).toEqual([0, 1]);
  await screenshots(page, "run-result");
});

test("under binpack, a rolling drain is undone with jobs side by side", async ({ lab, page }) => {
  test.setTimeout(420_000);
  const { before, overlap } = await rollingDrain(lab, page, { ALGORITHM: "binpack" }, "Side by side");
  expect([before[5], overlap > 1, overlap <= 4]).toEqual([0, true, true]);
});

for (const algorithm of ["spread", "binpack"]) {
  test(`under ${algorithm}, exact moves land on the previewed node`, async ({ lab }) => {
    expect((await landings(lab, algorithm, true, 10)).named).toEqual([1, 1]);
  });

  test(`under ${algorithm}, likely moves land on acceptable nodes`, async ({ lab }) => {
    const [stated, actual] = (await landings(lab, algorithm, false, 20)).acceptable;
    expect(stated).toBeGreaterThanOrEqual(0.95);
    // At 95%, eight misses in twenty come up in three tries of a million.
    expect(actual).toBeGreaterThan(0.6);
  });
}

test("on a hundred varied nodes, a run reaches most of the previewed gain", async ({ lab }) => {
  const { previewed, reached } = await gain(lab, 100, 15);
  expect([previewed.stops, previewed.points > 0]).toEqual([15, true]);
  expect(reached.points).toBeGreaterThan(0.5 * previewed.points);
});

test("kill -9 at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  expect(await atEveryStep(lab, "kill -9")).toMatchObject({
    "before journal 1": "never began",
    "after fence 2": "interrupted",
    "after stop 1": "interrupted",
    "after unlock 1": "done",
  });
});

test("a lost request or reply at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  const outcomes = await atEveryStep(lab, "a lost message");
  const readBack = Object.entries(outcomes).filter(([step]) => step.startsWith("after"));
  expect(readBack.filter(([, outcome]) => outcome !== "done")).toEqual([]);
  expect(outcomes).toMatchObject({ "before stop 1": "halted", "before lift 1": "done" });
});

test("a restart of Nomad at any step leaves no fence, and nothing is stopped twice", async ({ lab }) => {
  expect(await atEveryStep(lab, "a restart of Nomad")).toMatchObject({ "before unlock 1": "done" });
});
