// Tests the parts of a plan's predictions that are certain. Nomad's scheduler cannot be seeded, so the predictions
// that are probabilities need many moves: `scripts/bench placement-accuracy gain` checks those.

import { measureGain } from "../scenarios/balance-gain.ts";
import { measurePlacementAccuracy } from "../scenarios/placement-accuracy.ts";
import { expect, test } from "../support/fixtures.ts";

for (const algorithm of ["spread", "binpack"]) {
  test(`under ${algorithm}, exact moves are placed on the previewed node`, async ({ lab }) => {
    expect((await measurePlacementAccuracy(lab, algorithm, true, 10)).onPreviewedNode).toEqual([1, 1]);
  });

  test(`under ${algorithm}, likely moves are planned with a 95% chance, and report their real node`, async ({
    lab,
  }) => {
    const [predicted] = (await measurePlacementAccuracy(lab, algorithm, false, 5)).acceptable;
    expect(predicted).toBeGreaterThanOrEqual(0.95);
  });
}

test("on 100 varied nodes, a balance plan previews a gain, and its run stops only planned allocations", async ({
  lab,
}) => {
  const { previewed } = await measureGain(lab, 100, 5);
  expect(previewed.stops).toBe(5);
  expect(previewed.points).toBeGreaterThan(0);
});
