// Measures how often an unattended run exits with 0.

import { type UnattendedRun, churn, planAndApply } from "../scenarios/unattended.ts";
import { expect, test } from "../support/fixtures.ts";
import { startImbalancedCluster } from "../support/large-cluster.ts";
import { median, repeat } from "../support/stats.ts";

const ROUNDS = 20;

function checkRuns(rounds: UnattendedRun[]): void {
  const sum = (of: (round: UnattendedRun) => number) => rounds.reduce((total, round) => total + of(round), 0);
  const succeeded = sum((round) => Number(round.code === 0 && round.planned > 0));
  rounds.filter((round) => round.failureOutput).forEach((round) => console.log(round.failureOutput));
  console.table({
    "runs that exit with 0": `${succeeded} of ${ROUNDS}`,
    "moves made": `${sum((round) => round.stopped)} of ${sum((round) => round.planned)}`,
    "moves that the pre-flight expected to skip": sum((round) => round.expectedSkips),
    "seconds for a plan and its run, at the median": median(rounds.map((round) => round.seconds)),
  });
  expect(succeeded).toBeGreaterThanOrEqual(ROUNDS - 1);
}

test("unattended: among 1,000 quiet nodes", async ({ lab }) => {
  const nomad = await startImbalancedCluster(lab);
  const rounds = await repeat(ROUNDS, () => planAndApply(lab, nomad));
  checkRuns(rounds);
  expect(rounds.filter((round) => round.expectedSkips > 0)).toEqual([]);
});

test("unattended: among 100 nodes under churn", async ({ lab }) => {
  const nomad = await startImbalancedCluster(lab, 100);
  const stopChurn = new AbortController();
  const changes = churn(nomad, stopChurn.signal);
  const rounds = await repeat(ROUNDS, () => planAndApply(lab, nomad)).finally(() => stopChurn.abort());
  console.log(`${await changes} changes`);
  checkRuns(rounds);
});
