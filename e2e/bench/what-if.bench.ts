// Compares the what-if with over 1,000 real drains: three releases, both algorithms, with and without preemption.

import { type Drain, expectNoMismatch, summarize } from "../differential/drains/compare.ts";
import { drainPools } from "../differential/drains/harness.ts";
import { Lab, test } from "../support/fixtures.ts";
import { RELEASES, nomadBinary } from "../support/nomad.ts";

const POOLS = 85;

for (const release of RELEASES) {
  test(`Nomad ${release}`, async () => {
    const drains: Drain[] = [];
    for (const ALGORITHM of ["binpack", "spread"]) {
      for (const preempts of [true, false]) {
        const lab = new Lab();
        const seed = [process.env.SEED ?? "bench", release, ALGORITHM, preempts].join("/");
        try {
          drains.push(...(await drainPools(lab, seed, POOLS, { NOMAD: nomadBinary(release), ALGORITHM }, preempts)));
        } finally {
          await lab.close();
        }
      }
    }
    console.table(summarize(drains));
    expectNoMismatch(drains);
  });
}
