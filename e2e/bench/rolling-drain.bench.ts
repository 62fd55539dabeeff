// Rebalances from the browser after a rolling drain, on each Nomad release.

import { rollingDrain } from "../scenarios/rolling-drain.ts";
import { test } from "../support/fixtures.ts";
import { RELEASES, nomadBinary } from "../support/nomad.ts";

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const release of RELEASES) {
    test(`rolling drain: ${ALGORITHM} on Nomad ${release}`, async ({ lab, page }) => {
      const NOMAD = nomadBinary(release);
      const { before, after, stops } = await rollingDrain(lab, page, { ALGORITHM, NOMAD }, "One at a time");
      console.table({ [`${ALGORITHM}, ${release}`]: { before: before.join(" "), after: after.join(" "), stops } });
    });
  }
}
