// Reads a process's CPU time and memory from `/proc`.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Nomad } from "../../support/nomad.ts";

export const serverPid = (nomad: Nomad): number => Number(readFileSync(join(nomad.dir, "server.pid"), "utf8"));

/** Returns the CPU time that a process has used, in milliseconds, with a resolution of 10. */
export function cpuTime(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

function mebibytes(pid: number, field: string): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** Returns the peak resident memory of a process, in MiB. */
export const peakMemory = (pid: number): number => mebibytes(pid, "VmHWM");

/** Returns the resident memory without the program's own file, which the kernel can drop and read again, in MiB. */
export const anonymousMemory = (pid: number): number => mebibytes(pid, "RssAnon");

/** Measures a process's CPU use over `millis`, in percent of one core. */
export async function measureCpuPercent(pid: number, millis: number): Promise<number> {
  const before = cpuTime(pid);
  await setTimeout(millis);
  return (100 * (cpuTime(pid) - before)) / millis;
}
