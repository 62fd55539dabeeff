// Compares where 200 exact and 200 likely moves are placed with the probabilities in their plans.

import { measurePlacementAccuracy } from "../scenarios/placement-accuracy.ts";
import { expect, test } from "../support/fixtures.ts";
import { formatPercents } from "../support/stats.ts";

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const kind of ["exact", "likely"]) {
    test(`placement accuracy: ${kind} moves under ${ALGORITHM}`, async ({ lab }) => {
      const { moves, acceptable, onPreviewedNode, fenceNodes, fenceMillis } = await measurePlacementAccuracy(
        lab,
        ALGORITHM,
        kind === "exact",
        200,
      );
      const row = {
        moves,
        "acceptable: predicted → actual": formatPercents(acceptable),
        "on the previewed node": formatPercents(onPreviewedNode),
        "median fence": `${fenceNodes} nodes, ${fenceMillis} ms`,
      };
      console.table({ [`${kind}, ${ALGORITHM}`]: row });
      if (kind === "exact") expect.soft(onPreviewedNode[1]).toBeGreaterThanOrEqual(0.99);
      else expect.soft(Math.abs(acceptable[1] - acceptable[0])).toBeLessThanOrEqual(0.05);
    });
  }
}
