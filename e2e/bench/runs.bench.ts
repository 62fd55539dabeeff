// The long form of each proof of a run. The faults at every step are whole in the tests already.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { gain } from "../proofs/gain.ts";
import { landings } from "../proofs/landings.ts";
import { rollingDrain } from "../proofs/rolling-drain.ts";
import { expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";
import { plan } from "../support/runs.ts";

const percent = (shares: number[]) => shares.map((share) => `${(100 * share).toFixed(1)}%`).join(" → ");

for (const ALGORITHM of ["spread", "binpack"]) {
  for (const release of ["1.7.7", "1.9.7", "1.11.3"]) {
    test(`rolling drain: ${ALGORITHM} on Nomad ${release}`, async ({ lab, page }) => {
      const NOMAD = join(process.env.PLIMSOLL_TOOLS ?? "", `nomad-${release}/bin/nomad`);
      const { before, after, stops } = await rollingDrain(lab, page, { ALGORITHM, NOMAD }, "One at a time");
      console.table({ [`${ALGORITHM}, ${release}`]: { before: before.join(" "), after: after.join(" "), stops } });
    });
  }

  for (const kind of ["exact", "likely"]) {
    test(`landings: ${kind} moves under ${ALGORITHM}`, async ({ lab }) => {
      const { moves, acceptable, named, fenceNodes, fenceMillis } = await landings(
        lab,
        ALGORITHM,
        kind === "exact",
        200,
      );
      const row = {
        moves,
        "acceptable: stated → actual": percent(acceptable),
        "on the named node": percent(named),
        "median fence": `${fenceNodes} nodes, ${fenceMillis} ms`,
      };
      console.table({ [`${kind}, ${ALGORITHM}`]: row });
      if (kind === "exact") expect.soft(named[1]).toBeGreaterThanOrEqual(0.99);
      else expect.soft(Math.abs(acceptable[1] - acceptable[0])).toBeLessThanOrEqual(0.05);
    });
  }
}

test("gain: 100 moves among 1,000 nodes", async ({ lab }) => {
  test.setTimeout(2_400_000);
  const { previewed, reached, pauses, nodeSeconds, seconds } = await gain(lab, 1000, 100);
  console.table({ previewed, reached });
  console.table({
    run: {
      gain: percent([reached.points / previewed.points]),
      pauses,
      "node-seconds fenced per move": Number(nodeSeconds.toFixed(2)),
      "seconds per move": Number((seconds / reached.stops).toFixed(1)),
    },
  });
  expect(reached.points / previewed.points).toBeGreaterThanOrEqual(0.9);
});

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

test("simulation: 10,000 runs with faults", async () => {
  test.setTimeout(2_400_000);
  const cargo = ["test", "--locked", "--quiet", "--package", "plimsoll", "no_invariant", "--", "--nocapture"];
  const { stdout } = await promisify(execFile)("cargo", cargo, { cwd: ROOT, env: { ...process.env, RUNS: "10000" } });
  expect(stdout).toContain("10000 runs:");
  console.log(/10000 runs:.*/.exec(stdout)?.[0]);
});
