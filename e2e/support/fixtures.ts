// What every test gets: a lab that cleans up after itself, and pages whose console errors fail it.

import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type RequestListener, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type BrowserContext, type Page, test as base, expect } from "@playwright/test";
import { LAB, Nomad, service, system } from "./nomad.ts";
import { Child, type Env, type Outcome, ROOT, freePorts } from "./process.ts";

export { expect };

export const PLIMSOLL = process.env.PLIMSOLL ?? join(ROOT, "target/release/plimsoll");
export const KEY = "an-operator-key-for-tests";
/** Stands in for NOMAD_ADDR where a test gives none, so that nothing falls back to Nomad's usual port. */
const NOWHERE = { NOMAD_ADDR: "unix:///nonexistent/nomad.sock" };

export interface Server {
  url: string;
  child: Child;
}

export class Lab {
  readonly dir = mkdtempSync(join(tmpdir(), "plimsoll-"));
  private readonly undo: (() => Promise<unknown>)[] = [];

  atEnd(undo: () => Promise<unknown>): void {
    this.undo.push(undo);
  }

  own(child: Child): Child {
    this.atEnd(() => child.stop());
    return child;
  }

  /** Serves HTTP on loopback until the test ends, and gives the address. */
  async host(answer: RequestListener): Promise<string> {
    const server = createServer(answer);
    // Node would close an idle connection after five seconds, and reset a request that was just setting out on it.
    server.keepAliveTimeout = 0;
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.atEnd(() => Promise.resolve(server.close().closeAllConnections()));
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** A server with real client agents. The settings are those of the lab's `cluster`. */
  async nomad(clients = 0, settings: Env = {}): Promise<Nomad> {
    const [dir, port] = [mkdtempSync(join(this.dir, "n")), await freePorts(30)];
    this.atEnd(() => new Child(join(LAB, "cluster"), ["down", dir]).ended);
    const up = await new Child(join(LAB, "cluster"), ["up", dir, `${clients}`, `${port}`], settings).ended;
    expect(up.code, up.stderr).toBe(0);
    return new Nomad(
      up.stdout.trim(),
      dir,
      settings.ACL === "true" ? readFileSync(join(dir, "token"), "utf8").trim() : "",
      settings.REGION,
    );
  }

  /** Adds simulated clients of 4,000 MHz and 4,096 MB. */
  async join(nomad: Nomad, ...nodes: (string | object)[]): Promise<Child> {
    const described = nodes.map((node) => ({
      cpu: 4000,
      memory: 4096,
      ...(typeof node === "string" ? { name: node } : node),
    }));
    const fleet = nomad.fleet(described);
    // Stopped last, so that `cluster down` finds its allocations stopping and need not wait.
    this.undo.unshift(() => fleet.stop());
    await fleet.printed(/^ready:/m);
    return fleet;
  }

  /** Four simulated clients. `shop/cache` fills `full`, and `autoscaler` runs on the other three. */
  async threeOfFour(settings: Env = {}): Promise<Nomad> {
    const nomad = await this.nomad(0, settings);
    await this.join(nomad, "full");
    await nomad.deploy(service("shop:cache", 3, 1332), 3);
    await this.join(nomad, "spare-1", "spare-2", "spare-3");
    await nomad.deploy(system("autoscaler", 256), 3);
    return nomad;
  }

  /** Stages a file of `e2e/cases`. */
  async stage(file: string): Promise<Nomad> {
    const { algorithm: ALGORITHM = "binpack" } = JSON.parse(readFileSync(file, "utf8")) as { algorithm?: string };
    const stage = this.own(
      new Child(join(LAB, "stage"), [file, this.dir, `${await freePorts(3)}`, "--seconds", "600"], { ALGORITHM }),
    );
    return new Nomad(await stage.printed(/^ready: (\S+)\n/m), this.dir);
  }

  start(args: string[], env: Env, input = ""): Child {
    return this.own(new Child(PLIMSOLL, args, { ...NOWHERE, ...env }, input));
  }

  /** At a terminal. All that it shows there is in `stdout`. */
  startAtTerminal(args: string[], env: Env): Child {
    const terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    return this.own(
      new Child("python3", ["-c", terminal, PLIMSOLL, ...args], { ...NOWHERE, TERM: "xterm", ...env }, null),
    );
  }

  run(args: string[], env: Env = {}, input = ""): Promise<Outcome> {
    return this.start(args, env, input).ended;
  }

  async serve(env: Env, ...args: string[]): Promise<Server> {
    const child = this.start(args, { PLIMSOLL_LISTEN: "127.0.0.1:0", PLIMSOLL_OPERATOR_KEY: KEY, ...env });
    return { url: await child.printed(/Plimsoll is at (\S+)\/\n/), child };
  }

  async close(): Promise<void> {
    for (const undo of this.undo.reverse()) await undo();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

export class Console {
  readonly errors: string[] = [];
  private readonly allowed: RegExp[] = [];

  watch(context: BrowserContext): void {
    context.on("console", (message) => message.type() === "error" && this.errors.push(message.text()));
    context.on("weberror", (error) => this.errors.push(String(error.error())));
  }

  /** For a test that makes a request fail on purpose, which Chromium reports as an error. */
  allow(pattern: RegExp): void {
    this.allowed.push(pattern);
  }

  get unexpected(): string[] {
    return this.errors.filter((error) => !this.allowed.some((pattern) => pattern.test(error)));
  }
}

export const test = base.extend<{ lab: Lab; log: Console; visitor: Page }>({
  lab: [
    async ({}, use) => {
      const lab = new Lab();
      await use(lab);
      await lab.close();
    },
    { timeout: 120_000 },
  ],
  // It depends on the lab so that it is checked before the servers go away.
  log: async ({ lab }, use) => {
    void lab;
    const log = new Console();
    await use(log);
    expect(log.unexpected, "errors in the browser's console").toEqual([]);
  },
  context: async ({ context, log }, use) => {
    log.watch(context);
    await use(context);
    await Promise.all(context.pages().map((page) => page.close()));
  },
  /** Somebody else, in a browser of their own. */
  visitor: async ({ browser, log }, use) => {
    const context = await browser.newContext();
    log.watch(context);
    await use(await context.newPage());
    await context.close();
  },
});

export async function getJson<T>(url: string): Promise<T> {
  const response = await fetch(url);
  expect(response.status, url).toBe(200);
  return (await response.json()) as T;
}

export async function untilReady(url: string, patience?: { intervals?: number[]; timeout?: number }): Promise<void> {
  await expect.poll(async () => (await fetch(`${url}/readyz`)).status, patience).toBe(200);
}
