// Rebalances from the browser after a rolling drain. `scripts/bench rolling-drain` repeats this on each Nomad release.

import { rollingDrain } from "../scenarios/rolling-drain.ts";
import { expect, test } from "../support/fixtures.ts";
import { saveScreenshots } from "../support/pages.ts";

test("under spread, a rolling drain is rebalanced one move at a time", async ({ lab, page }) => {
  test.setTimeout(420_000);
  const { before, maxGroupsBelowCount } = await rollingDrain(lab, page, { ALGORITHM: "spread" }, "One at a time");
  expect(before[5]).toBe(0);
  expect(maxGroupsBelowCount).toBe(1);
  await saveScreenshots(page, "run-result");
});

test("under binpack, a rolling drain is rebalanced with several jobs in parallel", async ({ lab, page }) => {
  test.setTimeout(420_000);
  const { before, maxGroupsBelowCount } = await rollingDrain(lab, page, { ALGORITHM: "binpack" }, "Parallel");
  expect(before[5]).toBe(0);
  expect(maxGroupsBelowCount).toBeGreaterThan(1);
  expect(maxGroupsBelowCount).toBeLessThanOrEqual(4);
});
