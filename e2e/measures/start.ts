// From Plimsoll's start to `/readyz`, against curl making the same requests.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { median, repeated } from "../support/figures.ts";
import { type Lab, type Server, expect, untilReady } from "../support/fixtures.ts";
import { Child } from "../support/process.ts";
import { relay } from "./relay.ts";

/** Plimsoll fetches 16 details at a time, beside the other lists. */
const AT_A_TIME = 20;

export async function ready(lab: Lab, address: string, ...args: string[]): Promise<Server> {
  const server = await lab.serve({ NOMAD_ADDR: address }, ...args);
  await untilReady(server.url, { intervals: [20], timeout: 300_000 });
  return server;
}

/** Those that a start makes, but for the ones that wait for news. */
export async function requestsOfAStart(lab: Lab, address: string): Promise<string[]> {
  const paths: string[] = [];
  await (await ready(lab, await relay(lab, address, (path) => void paths.push(path)))).child.stop();
  return paths.filter((path) => !/[?&]index=/.test(path));
}

/** The medians of some rounds, taken in turns. */
export async function start(lab: Lab, address: string, paths: string[], count = 5) {
  const list = join(lab.dir, "requests");
  writeFileSync(list, paths.map((path) => `url = "${address}${path}"\noutput = "/dev/null"\n`).join(""));
  const manner = ["-sS", "--compressed", "--noproxy", "*", "--parallel", "--parallel-immediate"];
  const rounds = await repeated(count, async () => {
    const began = performance.now();
    const { code, stderr } = await new Child("curl", [...manner, "--parallel-max", `${AT_A_TIME}`, "-K", list]).ended;
    expect(code, stderr).toBe(0);
    const fetched = performance.now();
    const { child } = await ready(lab, address);
    const times = [fetched - began, performance.now() - fetched];
    await child.stop();
    return times;
  });
  return { curl: median(rounds.map(([curl]) => curl)), plimsoll: median(rounds.map(([, ours]) => ours)) };
}
