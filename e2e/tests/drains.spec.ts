// The what-if against real drains. `scripts/bench what-if` is the long form.

import { drainPools } from "../differential/drains/round.ts";
import { expectNoSurprise, tally } from "../differential/drains/verdict.ts";
import { expect, test } from "../support/fixtures.ts";
import { RELEASES, binaryOf } from "../support/nomad.ts";

for (const [place, release] of RELEASES.entries()) {
  test(`a drain on Nomad ${release} does nothing that the what-if did not name`, async ({ lab }) => {
    const settings = { NOMAD: binaryOf(release), ALGORITHM: place % 2 ? "binpack" : "spread" };
    const drains = await drainPools(lab, `${process.env.SEED ?? "ci"}/${release}`, 20, settings, true);
    const seen = tally(drains);
    console.log(release, seen);
    expectNoSurprise(drains);
    for (const topic of ["said fits", "lost work", "hung"] as const) expect(seen[topic], topic).toBeGreaterThan(0);
    expect(seen["false alarms"]).toBeLessThan(drains.length / 4);
  });
}
