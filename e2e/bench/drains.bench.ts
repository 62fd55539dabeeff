// A rolling drain, undone in the browser, on each release of Nomad.

import { rollingDrain } from "../proofs/rolling-drain.ts";
import { test } from "../support/fixtures.ts";
import { RELEASES, binaryOf } from "../support/nomad.ts";

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const release of RELEASES) {
    test(`rolling drain: ${ALGORITHM} on Nomad ${release}`, async ({ lab, page }) => {
      const NOMAD = binaryOf(release);
      const { before, after, stops } = await rollingDrain(lab, page, { ALGORITHM, NOMAD }, "One at a time");
      console.table({ [`${ALGORITHM}, ${release}`]: { before: before.join(" "), after: after.join(" "), stops } });
    });
  }
}
