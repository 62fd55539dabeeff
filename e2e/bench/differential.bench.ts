// Compares the placement check with the schedulers of three Nomad releases, on a new random cluster in each round.

import { FitHarness } from "../differential/harness.ts";
import { Lab, expect, test } from "../support/fixtures.ts";
import { RELEASES, nomadBinary } from "../support/nomad.ts";

const PAIRS = 100_000;

for (const release of RELEASES) {
  test(`Nomad ${release}`, async () => {
    const NOMAD = nomadBinary(release);
    const total = { rounds: 0, pairs: 0, disagreements: 0 };
    while (total.pairs < PAIRS / RELEASES.length) {
      const lab = new Lab();
      const seed = `${process.env.SEED ?? "bench"}/${release}/${total.rounds++}`;
      try {
        const trial = await FitHarness.prepare(lab, seed, { nodes: 50, jobs: 110 }, { NOMAD });
        const { pairs, disagreements } = await trial.compareAll(lab);
        expect.soft(disagreements, `with the seed ${seed}`).toEqual([]);
        total.pairs += pairs;
        total.disagreements += disagreements.length;
      } finally {
        await lab.close();
      }
    }
    console.table({ [release]: total });
  });
}
