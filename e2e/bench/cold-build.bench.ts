// Compares a first `scripts/run` of the last commit with one of BASELINE. Both start with the crates downloaded.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";
import { printComparison } from "../support/stats.ts";

const BASELINE = process.env.BASELINE ?? "365f744";

/** Returns the seconds until the program has run, and its size in MB. */
async function firstRun(lab: Lab, commit: string): Promise<number[]> {
  const cwd = mkdtempSync(join(lab.dir, "checkout-"));
  execFileSync("tar", ["-x"], {
    cwd,
    input: execFileSync("git", ["archive", commit], { cwd: ROOT, maxBuffer: 2 ** 30 }),
  });
  execFileSync("cargo", ["fetch", "--locked", "--quiet"], { cwd });
  const startedAt = performance.now();
  const [code] = (await once(spawn("scripts/run", ["--version"], { cwd, stdio: "ignore" }), "close")) as [number];
  expect(code, `scripts/run at ${commit}`).toBe(0);
  return [(performance.now() - startedAt) / 1000, statSync(join(cwd, "target/release/plimsoll")).size / 1e6];
}

test("a cold scripts/run", async ({ lab }) => {
  const [before, now] = [await firstRun(lab, BASELINE), await firstRun(lab, "HEAD")];
  printComparison([BASELINE, "HEAD"], { Seconds: [before[0], now[0]], "Program, MB": [before[1], now[1]] });
});
