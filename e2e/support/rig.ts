// A page on Plimsoll, which reads three servers through a load balancer that can be told to misbehave.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Page, test } from "@playwright/test";
import type { Coverage } from "./contract.ts";
import { type Lab, type Server, expect, getJson } from "./fixtures.ts";
import { expectMirrored } from "./mirror.ts";
import { Nomad, policy, service, system } from "./nomad.ts";
import { notices, panel } from "./pages.ts";
import type { Child } from "./process.ts";
import { type Faults, type Stream, proxy } from "./proxy.ts";

/** A `--resync` so long that no recovery can be the work of a periodic list. */
export const NEVER = "1h";
const NODES = ["one", "two"];

export const isAllocationList = (url = ""): boolean => /^\/v1\/allocations\?.*resources=true/.test(url);

export class Rig {
  /** What the balancer does wrong at present. */
  faults: Omit<Faults, "tap" | "agent" | "exit"> = {};
  /** The number of the server that the balancer tries first. */
  favourite = 1;
  /** Every event stream so far. */
  readonly streams: Stream[] = [];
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

  static async start(lab: Lab, page: Page): Promise<Rig> {
    const rig = new Rig(lab, page, await lab.nomad(0, { SERVERS: "3", ACL: "true" }));
    // Nothing runs on simulated nodes, so there are no jobs to wait for.
    lab.atEnd(() => rig.nomad.cluster("kill-server"));
    await rig.joinNodes();
    await rig.nomad.deploy(system("agent", 64), NODES.length);
    await rig.issueToken();
    rig.balancer = await proxy(lab, () => rig.servers, {
      gate: (request) => rig.faults.gate?.(request) ?? true,
      answer: (request, body) => rig.faults.answer?.(request, body),
      rewrite: (body, path) => rig.faults.rewrite?.(body, path) ?? body,
      sever: (request) => rig.faults.sever?.(request) ?? false,
      tap: (stream) => rig.streams.push(stream),
    });
    return rig;
  }

  private get servers(): Nomad[] {
    return [...new Set([this.favourite, 1, 2, 3])].map((number) => this.nomad.server(number));
  }

  get tokenFile(): string {
    return join(this.lab.dir, "token");
  }

  /** Replaces the token in Plimsoll's file. */
  async issueToken(lifetime?: string): Promise<void> {
    writeFileSync(this.tokenFile, await this.nomad.tokenFor(lifetime, policy("view")));
  }

  /** Starts Plimsoll, and opens its overview. */
  async serve(): Promise<void> {
    const env = { NOMAD_ADDR: this.balancer, NOMAD_TOKEN_FILE: this.tokenFile };
    this.plimsoll = await this.lab.serve(env, "--resync", NEVER);
    await this.page.goto(this.plimsoll.url);
    await this.expectWell();
  }

  /** The simulated clients give up with their server, so they are stopped before it and started after. */
  async partNodes(): Promise<void> {
    await this.fleet?.stop();
  }

  async joinNodes(): Promise<void> {
    await expect(async () => (this.fleet = await this.lab.join(this.nomad, ...NODES))).toPass({ timeout: 60_000 });
  }

  /** Adds a job, and purges that of the last change. It tries until some server has a leader. */
  async change(): Promise<void> {
    const [old, next] = [`change-${this.changes}`, `change-${++this.changes}`];
    let tries = 0;
    await expect(async () => {
      const server = this.servers[tries++ % 3];
      await server.register(service(next, 1, 16));
      await server.api(`job/${old}?purge=true`, undefined, "DELETE");
    }).toPass({ timeout: 60_000, intervals: [100] });
  }

  /** Keeps the requests for some URLs waiting, until `mend`. */
  hold(which: (url?: string) => boolean): void {
    this.faults.gate = ({ url }) => !which(url) || new Promise((pass) => this.held.push(() => pass(true)));
  }

  mend(): void {
    this.faults = {};
    this.held.splice(0).forEach((release) => release());
  }

  /** The page gives this cause, and keeps the last picture without vouching for it. */
  async expectStale(cause: RegExp): Promise<void> {
    const { page, plimsoll } = this;
    await expect(notices(page)).toContainText(cause);
    await expect(notices(page)).toContainText(/This picture is .* old\./);
    await expect(panel(page, "System jobs")).toContainText("agent");
    await expect(page.locator(".mark.good")).toHaveCount(0);
    expect((await getJson<Coverage>(`${plimsoll.url}/api/v1/coverage`)).complete).toBe(false);
    expect((await fetch(`${plimsoll.url}/api/v1/plan`)).status).toBe(409);
    await expect(page.getByRole("status")).toHaveText("stale");
  }

  /** The listing is made with the same token, since other rights would show other things. */
  expectMirrored(server = this.plimsoll): Promise<void> {
    const { address, dir } = this.nomad;
    return expectMirrored(this.lab, server, new Nomad(address, dir, readFileSync(this.tokenFile, "utf8")));
  }

  /** The page has no complaint and is green again, and the mirror equals Nomad. */
  async expectWell(): Promise<void> {
    await expect(notices(this.page)).toBeEmpty();
    await this.expectMirrored();
    await expect(this.page.getByRole("status")).toHaveText("live");
    await expect(this.page.locator(".mark.good").first()).toBeVisible();
    expect((await getJson<Coverage>(`${this.plimsoll.url}/api/v1/coverage`)).complete).toBe(true);
  }

  /** One case: `body` brings the fault about and says what must show. Then it is mended, and all must be well. */
  async survives(name: string, body: () => Promise<void>): Promise<void> {
    await test.step(name, async () => {
      try {
        await body();
        this.mend();
        await this.expectWell();
      } catch (error) {
        await test.info().attach("Plimsoll's log", { body: this.plimsoll.child.stderr.slice(-2000) });
        throw error;
      }
    });
  }
}
