// Starts child processes, and finds free ports.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");

export type Env = Record<string, string>;

export interface ProcessResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

export class Child {
  stdout = "";
  stderr = "";
  readonly exited: Promise<ProcessResult>;
  private readonly process: ChildProcess;

  /**
   * Starts a process. It inherits no NOMAD_* or PLIMSOLL_* variables, so it cannot reach a real cluster. If `input` is
   * `null`, standard input stays open for `type`.
   */
  constructor(program: string, args: string[], env: Env = {}, input: string | null = "") {
    const { PATH, HOME, GOGC } = process.env;
    this.process = spawn(program, args, { env: { PATH, HOME, GOGC, ...env } });
    this.process.stdout?.on("data", (data: Buffer) => (this.stdout += data.toString()));
    this.process.stderr?.on("data", (data: Buffer) => (this.stderr += data.toString()));
    this.process.stdin?.on("error", () => undefined);
    if (input !== null) this.process.stdin?.end(input);
    this.exited = once(this.process, "close").then(([code]) => ({
      code: code as number | null,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
  }

  get pid(): number {
    if (this.process.pid === undefined) throw new Error(`${this.process.spawnfile} did not start`);
    return this.process.pid;
  }

  /** The process's resident memory, in MiB. */
  get residentMemory(): number {
    return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.pid}/status`, "utf8"))?.[1]) / 1024;
  }

  /** Waits until the output matches the pattern. Returns the first capture group, or else the full match. */
  waitForOutput(pattern: RegExp): Promise<string> {
    return new Promise((onMatch, onFailure) => {
      const checkOutput = () => {
        const match = pattern.exec(this.stdout + this.stderr);
        if (match) onMatch(match[1] ?? match[0]);
      };
      this.process.stdout?.on("data", checkOutput);
      this.process.stderr?.on("data", checkOutput);
      checkOutput();
      this.exited.then(
        () => onFailure(new Error(`the process exited before printing ${pattern}:\n${this.stdout}${this.stderr}`)),
        onFailure,
      );
    });
  }

  type(text: string): void {
    this.process.stdin?.write(text);
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<ProcessResult> {
    this.process.kill(signal);
    return this.exited;
  }
}

/** How many tests run at once. Most of a test is spent waiting for Nomad. */
export const WORKERS = 3;

/** Each worker has its own range of ports, below the system's ephemeral ports and Nomad's dynamic ports. */
const WORKER = Number(process.env.TEST_PARALLEL_INDEX ?? 0) % WORKERS;
const PORTS_PER_WORKER = Math.floor(4_950 / WORKERS);
const PORTS = { first: 15_000 + PORTS_PER_WORKER * WORKER, last: 15_000 + PORTS_PER_WORKER * (WORKER + 1) - 50 };
let nextPort = PORTS.first + (process.pid % 15) * 100;

/** Finds `count` consecutive free loopback ports, and returns the first. */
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
  return new Promise((done) => {
    const server = createServer().once("error", () => done(false));
    server.listen(port, "127.0.0.1", () => server.close(() => done(true)));
  });
}
