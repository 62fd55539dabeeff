// Child processes and ports.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");

export type Env = Record<string, string>;

export interface Outcome {
  code: number | null;
  stdout: string;
  stderr: string;
}

export class Child {
  stdout = "";
  stderr = "";
  readonly ended: Promise<Outcome>;
  private readonly process: ChildProcess;

  /**
   * The child gets none of the caller's NOMAD_* or PLIMSOLL_* variables, so it cannot reach a real cluster.
   * With `null` for its input, that stays open for typing.
   */
  constructor(program: string, args: string[], env: Env = {}, input: string | null = "") {
    const { PATH, HOME, GOGC } = process.env;
    this.process = spawn(program, args, { env: { PATH, HOME, GOGC, ...env } });
    this.process.stdout?.on("data", (data: Buffer) => (this.stdout += data.toString()));
    this.process.stderr?.on("data", (data: Buffer) => (this.stderr += data.toString()));
    this.process.stdin?.on("error", () => undefined);
    if (input !== null) this.process.stdin?.end(input);
    this.ended = once(this.process, "close").then(([code]) => ({
      code: code as number | null,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
  }

  get pid(): number {
    if (this.process.pid === undefined) throw new Error(`${this.process.spawnfile} did not start`);
    return this.process.pid;
  }

  /** Its resident memory, in MiB. */
  get memory(): number {
    return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.pid}/status`, "utf8"))?.[1]) / 1024;
  }

  /** The first group of the pattern, once the child has printed it. */
  printed(pattern: RegExp): Promise<string> {
    return new Promise((found, failed) => {
      const look = () => {
        const match = pattern.exec(this.stdout + this.stderr);
        if (match) found(match[1] ?? match[0]);
      };
      this.process.stdout?.on("data", look);
      this.process.stderr?.on("data", look);
      look();
      this.ended.then(
        () => failed(new Error(`it ended before printing ${pattern}:\n${this.stdout}${this.stderr}`)),
        failed,
      );
    });
  }

  type(text: string): void {
    this.process.stdin?.write(text);
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Outcome> {
    this.process.kill(signal);
    return this.ended;
  }
}

/** How many tests run at once. Most of a test is spent waiting for Nomad. */
export const WORKERS = 3;

/** Each worker has its own, below those that the system hands out and that Nomad gives to tasks. */
const WORKER = Number(process.env.TEST_PARALLEL_INDEX ?? 0) % WORKERS;
const SHARE = Math.floor(4_950 / WORKERS);
const PORTS = { first: 15_000 + SHARE * WORKER, last: 15_000 + SHARE * (WORKER + 1) - 50 };
let nextPort = PORTS.first + (process.pid % 15) * 100;

/** The first of `count` free loopback ports in a row. */
export async function freePorts(count: number): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const first = nextPort + count > PORTS.last ? PORTS.first : nextPort;
    nextPort = first + count;
    const free = await Promise.all(Array.from({ length: count }, (_, offset) => isFree(first + offset)));
    if (free.every(Boolean)) return first;
  }
  throw new Error("there are no free ports");
}

function isFree(port: number): Promise<boolean> {
  return new Promise((answer) => {
    const server = createServer().once("error", () => answer(false));
    server.listen(port, "127.0.0.1", () => server.close(() => answer(true)));
  });
}
