// Benchmarks recovery from crashed runs. `e2e/tests/run-crashes.spec.ts` already injects a fault at every step.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";
import { crashWhileFenced, makePlan } from "../support/runs.ts";

test("recovery: from kill -9 until a live replica has lifted the fence", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  await lab.serve(nomad.env);
  const savedPlan = JSON.stringify(await makePlan(lab, nomad, "--goal", "coverage", "--exact"));
  const seconds: number[] = [];
  while (seconds.length < 5) {
    await crashWhileFenced(lab, nomad, savedPlan);
    const killed = performance.now();
    expect(await nomad.ineligibleNodes()).toHaveLength(3);
    await expect.poll(() => nomad.ineligibleNodes(), { timeout: 120_000, intervals: [100] }).toEqual([]);
    seconds.push(Math.round((performance.now() - killed) / 100) / 10);
  }
  console.log(`Seconds: ${seconds.join(", ")}`);
});

/** Runs the Rust simulation test `name` with `runs` seeds, and prints its summary. */
async function simulate(name: string, runs: number): Promise<void> {
  test.slow();
  const cargo = ["test", "--locked", "--quiet", "--package", "plimsoll-runtime", name, "--", "--nocapture"];
  const { stdout } = await promisify(execFile)("cargo", cargo, { cwd: ROOT, env: { ...process.env, RUNS: `${runs}` } });
  const tally = new RegExp(`${runs} runs:.*`).exec(stdout)?.[0];
  expect(tally).toBeDefined();
  console.log(tally);
}

test("simulation: 10,000 runs with faults", () => simulate("no_invariant", 10_000));

test("simulation: 10,000 runs with both methods", () => simulate("runs_with_both_methods", 10_000));

test("simulation: 5,000 runs among jobs in risky states", () => simulate("jobs_in_risky_states", 5000));
