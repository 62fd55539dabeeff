// What Linux counts of a process.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Nomad } from "../support/nomad.ts";

export const serverPid = (nomad: Nomad): number => Number(readFileSync(join(nomad.dir, "server.pid"), "utf8"));

/** In milliseconds, to the nearest ten. */
export function cpuTime(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

/** In MiB. */
export function peakMemory(pid: number): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** In percent of one core. */
export async function cpuShare(pid: number, millis: number): Promise<number> {
  const before = cpuTime(pid);
  await setTimeout(millis);
  return (100 * (cpuTime(pid) - before)) / millis;
}
