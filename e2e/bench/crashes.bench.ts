// Runs that die. The faults at every step are whole in the tests already.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";
import { plan } from "../support/runs.ts";

test("recovery: from kill -9 until a live replica has lifted the fence", async ({ lab }) => {
  const nomad = await lab.threeOfFour();
  await lab.serve(nomad.env);
  const [saved, seconds] = [JSON.stringify(await plan(lab, nomad, "--goal", "coverage", "--exact")), [] as number[]];
  while (seconds.length < 5) {
    const gate = async ({ url }: { url?: string }) => !url?.includes("/stop") || (await child.stop("SIGKILL"), false);
    const child = lab.start(["apply", "-", "--yes"], { NOMAD_ADDR: await proxy(lab, nomad, { gate }) }, saved);
    await child.ended;
    const killed = performance.now();
    expect(await nomad.ineligible()).toHaveLength(3);
    await expect.poll(() => nomad.ineligible(), { timeout: 120_000, intervals: [100] }).toEqual([]);
    seconds.push(Math.round((performance.now() - killed) / 100) / 10);
  }
  console.log(`Seconds: ${seconds.join(", ")}`);
});

/** Makes `runs` seeded runs with the Rust test `name`, and prints its tally. */
async function simulate(name: string, runs: number): Promise<void> {
  test.slow();
  const cargo = ["test", "--locked", "--quiet", "--package", "plimsoll", name, "--", "--nocapture"];
  const { stdout } = await promisify(execFile)("cargo", cargo, { cwd: ROOT, env: { ...process.env, RUNS: `${runs}` } });
  const tally = new RegExp(`${runs} runs:.*`).exec(stdout)?.[0];
  expect(tally).toBeDefined();
  console.log(tally);
}

test("simulation: 10,000 runs with faults", () => simulate("no_invariant", 10_000));

test("simulation: 5,000 runs among jobs in awkward states", () => simulate("every_awkward_state", 5000));
