// The Playwright fixtures: a lab that starts servers and cleans them up, and pages that fail on console errors.

import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type RequestListener, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type BrowserContext, type Page, test as base, expect } from "@playwright/test";
import { LAB_DIR, Nomad, service, systemJob } from "./nomad.ts";
import { Child, type Env, type ProcessResult, ROOT, freePorts } from "./process.ts";

export { expect };

export const PLIMSOLL = process.env.PLIMSOLL ?? join(ROOT, "target/release/plimsoll");
export const OPERATOR_KEY = "an-operator-key-for-tests";
/** The default NOMAD_ADDR in tests, so that Plimsoll never falls back to a real Nomad on the usual port. */
const UNREACHABLE_NOMAD = { NOMAD_ADDR: "unix:///nonexistent/nomad.sock" };

export interface Server {
  url: string;
  child: Child;
}

/** Starts the processes that one test needs, and stops them when the test ends. */
export class Lab {
  readonly dir = mkdtempSync(join(tmpdir(), "plimsoll-"));
  private readonly cleanups: (() => Promise<unknown>)[] = [];

  onCleanup(cleanup: () => Promise<unknown>): void {
    this.cleanups.push(cleanup);
  }

  stopOnCleanup(child: Child): Child {
    this.onCleanup(() => child.stop());
    return child;
  }

  /** Serves HTTP on loopback until the test ends, and returns the address. */
  async serveHttp(handler: RequestListener): Promise<string> {
    const server = createServer(handler);
    // By default Node closes an idle connection after five seconds, which resets a request sent at that moment.
    server.keepAliveTimeout = 0;
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.onCleanup(() => Promise.resolve(server.close().closeAllConnections()));
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** Starts a Nomad server and `clients` real client agents. `e2e/lab/cluster` lists the settings. */
  async startNomad(clients = 0, settings: Env = {}): Promise<Nomad> {
    const dir = mkdtempSync(join(this.dir, "n"));
    const port = await freePorts(30);
    this.onCleanup(() => new Child(join(LAB_DIR, "cluster"), ["down", dir]).exited);
    const up = await new Child(join(LAB_DIR, "cluster"), ["up", dir, `${clients}`, `${port}`], settings).exited;
    expect(up.code, up.stderr).toBe(0);
    return new Nomad(
      up.stdout.trim(),
      dir,
      settings.ACL === "true" ? readFileSync(join(dir, "token"), "utf8").trim() : "",
      settings.REGION,
    );
  }

  /** Adds simulated clients, by default with 4,000 MHz and 4,096 MB. Returns the process that simulates them. */
  async addNodes(nomad: Nomad, ...nodes: (string | object)[]): Promise<Child> {
    const descriptions = nodes.map((node) => ({
      cpu: 4000,
      memory: 4096,
      ...(typeof node === "string" ? { name: node } : node),
    }));
    const fleet = nomad.startFleet(descriptions);
    // The fleet is stopped last, so that it can report its allocations as stopped and `cluster down` need not wait.
    this.cleanups.unshift(() => fleet.stop());
    await fleet.waitForOutput(/^ready:/m);
    return fleet;
  }

  /** Starts four simulated clients. `shop/cache` fills the node `full`, so the system job `autoscaler` is at 3/4. */
  async startClusterWithGap(settings: Env = {}): Promise<Nomad> {
    const nomad = await this.startNomad(0, settings);
    await this.addNodes(nomad, "full");
    await nomad.deploy(service("shop:cache", 3, 1332), 3);
    await this.addNodes(nomad, "spare-1", "spare-2", "spare-3");
    await nomad.deploy(systemJob("autoscaler", 256), 3);
    return nomad;
  }

  /** Starts the cluster that a file in `e2e/cases` describes. */
  async startCase(file: string): Promise<Nomad> {
    const { algorithm: ALGORITHM = "binpack" } = JSON.parse(readFileSync(file, "utf8")) as { algorithm?: string };
    const stage = this.stopOnCleanup(
      new Child(join(LAB_DIR, "stage"), [file, this.dir, `${await freePorts(3)}`, "--seconds", "600"], { ALGORITHM }),
    );
    return new Nomad(await stage.waitForOutput(/^ready: (\S+)\n/m), this.dir);
  }

  /** Each process gets a data directory of its own, as each replica has, and never the user's. */
  private defaultEnv(): Env {
    return { ...UNREACHABLE_NOMAD, XDG_STATE_HOME: join(this.dir, `state-${crypto.randomUUID()}`) };
  }

  /** Starts Plimsoll, and does not wait for it to exit. */
  start(args: string[], env: Env, input = ""): Child {
    return this.stopOnCleanup(new Child(PLIMSOLL, args, { ...this.defaultEnv(), ...env }, input));
  }

  /** Starts Plimsoll in a pseudo-terminal. Both of its output streams arrive in `stdout`. */
  startAtTerminal(args: string[], env: Env): Child {
    const terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    return this.stopOnCleanup(
      new Child("python3", ["-c", terminal, PLIMSOLL, ...args], { ...this.defaultEnv(), TERM: "xterm", ...env }, null),
    );
  }

  /** Runs Plimsoll until it exits. */
  run(args: string[], env: Env = {}, input = ""): Promise<ProcessResult> {
    return this.start(args, env, input).exited;
  }

  /** Starts Plimsoll's web server on a free port. */
  async serve(env: Env, ...args: string[]): Promise<Server> {
    const child = this.start(args, { PLIMSOLL_LISTEN: "127.0.0.1:0", PLIMSOLL_OPERATOR_KEY: OPERATOR_KEY, ...env });
    return { url: await child.waitForOutput(/Plimsoll is at (\S+)\/\n/), child };
  }

  async close(): Promise<void> {
    for (const cleanup of this.cleanups.reverse()) await cleanup();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** Collects the errors in the browser's console. */
export class BrowserConsole {
  readonly errors: string[] = [];
  private readonly allowed: RegExp[] = [];

  watch(context: BrowserContext): void {
    context.on("console", (message) => message.type() === "error" && this.errors.push(message.text()));
    context.on("weberror", (error) => this.errors.push(String(error.error())));
  }

  /** Allows an error. Chromium logs one for each failed request, even if the test makes it fail on purpose. */
  allow(pattern: RegExp): void {
    this.allowed.push(pattern);
  }

  get unexpected(): string[] {
    return this.errors.filter((error) => !this.allowed.some((pattern) => pattern.test(error)));
  }
}

export const test = base.extend<{ lab: Lab; browserConsole: BrowserConsole; otherUser: Page }>({
  lab: [
    async ({}, use) => {
      const lab = new Lab();
      await use(lab);
      await lab.close();
    },
    { timeout: 120_000 },
  ],
  // This fixture depends on the lab so that the console is checked before the servers stop.
  browserConsole: async ({ lab }, use) => {
    void lab;
    const browserConsole = new BrowserConsole();
    await use(browserConsole);
    expect(browserConsole.unexpected, "errors in the browser's console").toEqual([]);
  },
  context: async ({ context, browserConsole }, use) => {
    browserConsole.watch(context);
    await use(context);
    await Promise.all(context.pages().map((page) => page.close()));
  },
  /** A second user's page, with separate cookies. */
  otherUser: async ({ browser, browserConsole }, use) => {
    const context = await browser.newContext();
    browserConsole.watch(context);
    await use(await context.newPage());
    await context.close();
  },
});

/** Unlike a bare comparison, this shows the process's output when it fails. */
export function expectExitCode({ code, stdout, stderr }: ProcessResult, expected: number): void {
  expect(code, stdout + stderr).toBe(expected);
}

export async function getJson<T>(url: string): Promise<T> {
  const response = await fetch(url);
  expect(response.status, url).toBe(200);
  return (await response.json()) as T;
}

export async function waitUntilReady(
  url: string,
  pollOptions?: { intervals?: number[]; timeout?: number },
): Promise<void> {
  await expect.poll(async () => (await fetch(`${url}/readyz`)).status, pollOptions).toBe(200);
}
