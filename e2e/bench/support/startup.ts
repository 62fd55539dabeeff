// Measures the time from Plimsoll's start until `/readyz` succeeds, compared with curl making the same requests.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, type Server, expect, waitUntilReady } from "../../support/fixtures.ts";
import { Child } from "../../support/process.ts";
import { median, repeat } from "../../support/stats.ts";
import { startRelay } from "./relay.ts";

/** Plimsoll fetches 16 objects at a time, plus the other lists. */
const PARALLEL_REQUESTS = 20;

export async function serveUntilReady(lab: Lab, address: string, ...args: string[]): Promise<Server> {
  const server = await lab.serve({ NOMAD_ADDR: address }, ...args);
  await waitUntilReady(server.url, { intervals: [20], timeout: 300_000 });
  return server;
}

/** Returns the paths that Plimsoll requests at start-up, except blocking queries. */
export async function startupRequests(lab: Lab, address: string): Promise<string[]> {
  const paths: string[] = [];
  await (await serveUntilReady(lab, await startRelay(lab, address, (path) => void paths.push(path)))).child.stop();
  return paths.filter((path) => !/[?&]index=/.test(path));
}

/** Runs curl and Plimsoll alternately, and returns the median milliseconds of each. */
export async function measureStartup(lab: Lab, address: string, paths: string[], count = 5) {
  const list = join(lab.dir, "requests");
  writeFileSync(list, paths.map((path) => `url = "${address}${path}"\noutput = "/dev/null"\n`).join(""));
  const curlFlags = ["-sS", "--compressed", "--noproxy", "*", "--parallel", "--parallel-immediate"];
  const rounds = await repeat(count, async () => {
    const startedAt = performance.now();
    const { code, stderr } = await new Child("curl", [
      ...curlFlags,
      "--parallel-max",
      `${PARALLEL_REQUESTS}`,
      "-K",
      list,
    ]).exited;
    expect(code, stderr).toBe(0);
    const fetched = performance.now();
    const { child } = await serveUntilReady(lab, address);
    const times = [fetched - startedAt, performance.now() - fetched];
    await child.stop();
    return times;
  });
  return { curl: median(rounds.map(([curl]) => curl)), plimsoll: median(rounds.map(([, ours]) => ours)) };
}
