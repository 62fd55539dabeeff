// Where 200 moves of each kind land, against their stated chances.

import { landings } from "../proofs/landings.ts";
import { percent } from "../support/figures.ts";
import { expect, test } from "../support/fixtures.ts";

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const kind of ["exact", "likely"]) {
    test(`landings: ${kind} moves under ${ALGORITHM}`, async ({ lab }) => {
      const { moves, acceptable, named, fenceNodes, fenceMillis } = await landings(
        lab,
        ALGORITHM,
        kind === "exact",
        200,
      );
      const row = {
        moves,
        "acceptable: stated → actual": percent(acceptable),
        "on the named node": percent(named),
        "median fence": `${fenceNodes} nodes, ${fenceMillis} ms`,
      };
      console.table({ [`${kind}, ${ALGORITHM}`]: row });
      if (kind === "exact") expect.soft(named[1]).toBeGreaterThanOrEqual(0.99);
      else expect.soft(Math.abs(acceptable[1] - acceptable[0])).toBeLessThanOrEqual(0.05);
    });
  }
}
