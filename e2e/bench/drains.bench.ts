// A rolling drain, undone in the browser, on each release of Nomad.

import { join } from "node:path";
import { rollingDrain } from "../proofs/rolling-drain.ts";
import { test } from "../support/fixtures.ts";

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const release of ["1.7.7", "1.9.7", "1.11.3"]) {
    test(`rolling drain: ${ALGORITHM} on Nomad ${release}`, async ({ lab, page }) => {
      const NOMAD = join(process.env.PLIMSOLL_TOOLS ?? "", `nomad-${release}/bin/nomad`);
      const { before, after, stops } = await rollingDrain(lab, page, { ALGORITHM, NOMAD }, "One at a time");
      console.table({ [`${ALGORITHM}, ${release}`]: { before: before.join(" "), after: after.join(" "), stops } });
    });
  }
}
