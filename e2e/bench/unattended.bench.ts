// How often a run that nobody watches exits with 0.

import { type Round, churn, round } from "../proofs/unattended.ts";
import { median, repeated } from "../support/figures.ts";
import { expect, test } from "../support/fixtures.ts";
import { lopsided } from "../support/large.ts";

const ROUNDS = 20;

function judge(rounds: Round[]): void {
  const sum = (of: (round: Round) => number) => rounds.reduce((total, round) => total + of(round), 0);
  const succeeded = sum((round) => Number(round.code === 0 && round.planned > 0));
  rounds.filter((round) => round.why).forEach((round) => console.log(round.why));
  console.table({
    "runs that exit with 0": `${succeeded} of ${ROUNDS}`,
    "moves made": `${sum((round) => round.stopped)} of ${sum((round) => round.planned)}`,
    "moves that the pre-flight expected to skip": sum((round) => round.doubted),
    "seconds for a plan and its run, at the median": median(rounds.map((round) => round.seconds)),
  });
  expect(succeeded).toBeGreaterThanOrEqual(ROUNDS - 1);
}

test("unattended: among 1,000 quiet nodes", async ({ lab }) => {
  const nomad = await lopsided(lab);
  const rounds = await repeated(ROUNDS, () => round(lab, nomad));
  judge(rounds);
  expect(rounds.filter((round) => round.doubted > 0)).toEqual([]);
});

test("unattended: among 100 nodes under churn", async ({ lab }) => {
  const [nomad, over] = [await lopsided(lab, 100), new AbortController()];
  const changes = churn(nomad, over.signal);
  const rounds = await repeated(ROUNDS, () => round(lab, nomad)).finally(() => over.abort());
  console.log(`${await changes} changes`);
  judge(rounds);
});
