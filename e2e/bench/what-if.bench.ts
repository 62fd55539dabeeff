// The what-if against more than 1,000 real drains, on three releases, under both algorithms, with preemption and without.

import { drainPools } from "../differential/drains/round.ts";
import { type Drain, expectNoSurprise, tally } from "../differential/drains/verdict.ts";
import { Lab, test } from "../support/fixtures.ts";
import { RELEASES, binaryOf } from "../support/nomad.ts";

const POOLS = 85;

for (const release of RELEASES) {
  test(`Nomad ${release}`, async () => {
    const drains: Drain[] = [];
    for (const ALGORITHM of ["binpack", "spread"]) {
      for (const preempts of [true, false]) {
        const [lab, seed] = [new Lab(), [process.env.SEED ?? "bench", release, ALGORITHM, preempts].join("/")];
        try {
          drains.push(...(await drainPools(lab, seed, POOLS, { NOMAD: binaryOf(release), ALGORITHM }, preempts)));
        } finally {
          await lab.close();
        }
      }
    }
    console.table(tally(drains));
    expectNoSurprise(drains);
  });
}
