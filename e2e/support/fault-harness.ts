// The set-up for fault tests: a browser page, Plimsoll, a load balancer that injects faults, and three Nomad servers.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Page, test } from "@playwright/test";
import type { Coverage } from "./api-types.ts";
import { type Lab, type Server, expect, getJson } from "./fixtures.ts";
import { expectMirrored } from "./mirror.ts";
import { Nomad, readPolicy, service, systemJob } from "./nomad.ts";
import { notices, panel } from "./pages.ts";
import type { Child } from "./process.ts";
import { type EventStream, type Faults, startProxy } from "./proxy.ts";

/** A `--resync` interval so long that a periodic resync cannot be the reason for a recovery. */
export const NO_RESYNC = "1h";
const NODES = ["one", "two"];

export const isAllocationList = (url = ""): boolean => /^\/v1\/allocations\?.*resources=true/.test(url);

export class FaultHarness {
  /** The faults that the load balancer is injecting now. */
  faults: Omit<Faults, "tap" | "agent" | "exit"> = {};
  /** The number of the server that the balancer tries first. */
  preferredServer = 1;
  /** All event streams that have been opened so far. */
  readonly streams: EventStream[] = [];
  plimsoll!: Server;
  private balancer = "";
  private fleet?: Child;
  private held: (() => void)[] = [];
  private changes = 0;

  private constructor(
    private readonly lab: Lab,
    readonly page: Page,
    readonly nomad: Nomad,
  ) {}

  static async start(lab: Lab, page: Page): Promise<FaultHarness> {
    const harness = new FaultHarness(lab, page, await lab.startNomad(0, { SERVERS: "3", ACL: "true" }));
    // Simulated nodes run no real tasks, so clean-up need not wait for jobs to stop.
    lab.onCleanup(() => harness.nomad.cluster("kill-server"));
    await harness.startNodes();
    await harness.nomad.deploy(systemJob("agent", 64), NODES.length);
    await harness.renewToken();
    harness.balancer = await startProxy(lab, () => harness.servers, {
      beforeRequest: (request) => harness.faults.beforeRequest?.(request) ?? true,
      respond: (request, body) => harness.faults.respond?.(request, body),
      rewrite: (body, path) => harness.faults.rewrite?.(body, path) ?? body,
      truncate: (request) => harness.faults.truncate?.(request) ?? false,
      onStream: (stream) => harness.streams.push(stream),
    });
    return harness;
  }

  private get servers(): Nomad[] {
    return [...new Set([this.preferredServer, 1, 2, 3])].map((number) => this.nomad.server(number));
  }

  get tokenFile(): string {
    return join(this.lab.dir, "token");
  }

  /** Replaces the token in Plimsoll's file. */
  async renewToken(lifetime?: string): Promise<void> {
    writeFileSync(this.tokenFile, await this.nomad.createExpiringToken(lifetime, readPolicy("view")));
  }

  /** Starts Plimsoll, and opens its overview. */
  async serve(): Promise<void> {
    const env = { NOMAD_ADDR: this.balancer, NOMAD_TOKEN_FILE: this.tokenFile };
    this.plimsoll = await this.lab.serve(env, "--resync", NO_RESYNC);
    await this.page.goto(this.plimsoll.url);
    await this.expectHealthy();
  }

  /** Stops the simulated clients. They exit when their server does, so stop them first and start them again after. */
  async stopNodes(): Promise<void> {
    await this.fleet?.stop();
  }

  async startNodes(): Promise<void> {
    await expect(async () => (this.fleet = await this.lab.addNodes(this.nomad, ...NODES))).toPass({ timeout: 60_000 });
  }

  /** Changes the cluster: adds a job, and purges the previous one. Retries each server until there is a leader. */
  async changeCluster(): Promise<void> {
    const old = `change-${this.changes}`;
    this.changes += 1;
    const next = `change-${this.changes}`;
    let tries = 0;
    await expect(async () => {
      const server = this.servers[tries++ % 3];
      await server.register(service(next, 1, 16));
      await server.api(`job/${old}?purge=true`, undefined, "DELETE");
    }).toPass({ timeout: 60_000, intervals: [100] });
  }

  /** Holds back the requests whose URL matches, until `clearFaults` is called. */
  holdRequests(matches: (url?: string) => boolean): void {
    this.faults.beforeRequest = ({ url }) => !matches(url) || new Promise((pass) => this.held.push(() => pass(true)));
  }

  clearFaults(): void {
    this.faults = {};
    this.held.splice(0).forEach((release) => release());
  }

  /** Expects the page to name this cause, and to keep showing the last data, marked as stale. */
  async expectStale(cause: RegExp): Promise<void> {
    const { page, plimsoll } = this;
    await expect(notices(page)).toContainText(cause);
    await expect(notices(page)).toContainText(/This data is .* old\./);
    await expect(panel(page, "System jobs")).toContainText("agent");
    await expect(page.locator(".mark.good")).toHaveCount(0);
    expect((await getJson<Coverage>(`${plimsoll.url}/api/v1/coverage`)).complete).toBe(false);
    expect((await fetch(`${plimsoll.url}/api/v1/plan`)).status).toBe(409);
    await expect(page.getByRole("status")).toHaveText("stale");
  }

  /** Expects the mirror to equal Nomad. Both are read with the same token, since another token would see other data. */
  expectMirrored(server = this.plimsoll): Promise<void> {
    const { address, dir } = this.nomad;
    return expectMirrored(this.lab, server, new Nomad(address, dir, readFileSync(this.tokenFile, "utf8")));
  }

  /** Expects the page to be live with no notices, and the mirror to equal Nomad. */
  async expectHealthy(): Promise<void> {
    await expect(notices(this.page)).toBeEmpty();
    await this.expectMirrored();
    await expect(this.page.getByRole("status")).toHaveText("live");
    await expect(this.page.locator(".mark.good").first()).toBeVisible();
    expect((await getJson<Coverage>(`${this.plimsoll.url}/api/v1/coverage`)).complete).toBe(true);
  }

  /**
   * Runs one fault as a test step. `body` injects the fault and checks the page. Then the faults are cleared, and
   * Plimsoll must recover.
   */
  async recoversFrom(name: string, body: () => Promise<void>): Promise<void> {
    await test.step(name, async () => {
      try {
        await body();
        this.clearFaults();
        await this.expectHealthy();
      } catch (error) {
        await test.info().attach("Plimsoll's log", { body: this.plimsoll.child.stderr.slice(-2000) });
        throw error;
      }
    });
  }
}
