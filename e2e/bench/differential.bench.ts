// The evaluator against the schedulers of three releases, with a new random cluster for each round.

import { Trial } from "../differential/trial.ts";
import { Lab, expect, test } from "../support/fixtures.ts";
import { RELEASES, binaryOf } from "../support/nomad.ts";

const PAIRS = 100_000;

for (const release of RELEASES) {
  test(`Nomad ${release}`, async () => {
    const NOMAD = binaryOf(release);
    const total = { rounds: 0, pairs: 0, disagreements: 0 };
    while (total.pairs < PAIRS / RELEASES.length) {
      const [lab, seed] = [new Lab(), `${process.env.SEED ?? "bench"}/${release}/${total.rounds++}`];
      try {
        const trial = await Trial.prepare(lab, seed, { nodes: 50, jobs: 110 }, { NOMAD });
        const { pairs, disagreements } = await trial.judge(lab);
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
