// Reproduces the causes of imbalance under `spread`: reboots, new nodes and restarts. Each uses its own node pool.

import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type Job, type Nomad, SECOND, service } from "../support/nomad.ts";
import { Child } from "../support/process.ts";

/** Cluster settings with no connection limit, because `nomad job restart` leaves blocking queries open. */
export const RESTART_SETTINGS = { ALGORITHM: "spread", CONNECTIONS: "0" };

const DISTINCT_HOSTS = { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] };
/**
 * Enough stops to empty a node. At least one replacement in three goes elsewhere while other nodes score above zero.
 */
const MAX_STOPS = 90;

export class TestPool {
  readonly nodes: string[] = [];
  private readonly fleets = new Map<string, Child>();
  private readonly jobs = new Map<string, number>();

  constructor(
    private readonly lab: Lab,
    private readonly nomad: Nomad,
    readonly name: string,
    /** The memory of each allocation, in MB. */
    private readonly memory = 400,
  ) {}

  /** Adds nodes. Each is simulated by its own process, so that it can go down alone. */
  async addNodes(count: number): Promise<void> {
    const names = Array.from({ length: count }, (_, index) => `${this.name}-${this.nodes.length + index + 1}`);
    this.nodes.push(...names);
    await Promise.all(names.map((name) => this.boot(name)));
  }

  job(name: string, count: number, group: object = {}): Job {
    const rollout = { MinHealthyTime: SECOND, MaxParallel: count };
    const job = service(`${this.name}-${name}`, count, this.memory, {
      job: { NodePool: this.name },
      group: { Update: rollout, Migrate: rollout, ...group },
    });
    this.jobs.set(job.ID, count);
    return job;
  }

  /** Deploys three services with one allocation on every node. It uses `distinct_hosts`, and then removes that rule. */
  async deployEvenly(group: object = {}): Promise<void> {
    for (const rules of [{ ...group, ...DISTINCT_HOSTS }, group]) {
      const jobs = ["api", "mail", "web"].map((name) => this.job(name, this.nodes.length, rules));
      await Promise.all(jobs.map((job) => this.nomad.deploy(job, this.nodes.length)));
    }
  }

  /** Returns the number of healthy allocations on each node. */
  async allocsPerNode(): Promise<number[]> {
    const hosts = await this.nomad.healthyNodes(...this.jobs.keys());
    return this.nodes.map((node) => hosts.filter((host) => host === node).length);
  }

  async waitUntilHealthy(): Promise<void> {
    const all = async () => (await this.allocsPerNode()).reduce((sum, count) => sum + count);
    await expect.poll(all, { intervals: [200] }).toBe([...this.jobs.values()].reduce((sum, count) => sum + count));
  }

  async rebootEachNode(): Promise<void> {
    for (const [index, name] of this.nodes.entries()) {
      await this.fleets.get(name)?.stop();
      await expect.poll(async () => (await this.allocsPerNode())[index], { timeout: 90_000, intervals: [500] }).toBe(0);
      await this.waitUntilHealthy();
      await this.boot(name);
    }
  }

  /** Runs the `nomad` command, which must succeed. */
  async runCli(...args: string[]): Promise<void> {
    const { code, stdout, stderr } = await this.lab.stopOnCleanup(new Child("nomad", args, this.nomad.env)).exited;
    expect(code, stdout + stderr).toBe(0);
  }

  async restartEveryJob(): Promise<void> {
    for (const job of this.jobs.keys()) {
      await this.runCli("job", "restart", "-reschedule", "-yes", "-batch-size=100%", job);
      await this.waitUntilHealthy();
    }
  }

  /** Stops the allocations on the last node one at a time, until it is empty or `maxStops` have been stopped. */
  async restartOnLastNode(maxStops = MAX_STOPS): Promise<void> {
    const isOnLastNode = (alloc: AllocStub) => alloc.NodeName === this.nodes.at(-1) && alloc.DesiredStatus === "run";
    for (let stops = 0; stops < maxStops; stops++) {
      const alloc = (await this.nomad.api<AllocStub[]>("allocations")).find(isOnLastNode);
      if (!alloc) return;
      await this.nomad.api(`allocation/${alloc.ID}/stop`, {});
      const status = async () => (await this.nomad.api<AllocStub>(`allocation/${alloc.ID}`)).ClientStatus;
      await expect.poll(status, { intervals: [200] }).toBe("complete");
      await this.waitUntilHealthy();
    }
  }

  private async boot(name: string): Promise<void> {
    this.fleets.set(name, await this.lab.addNodes(this.nomad, { name, pool: this.name }));
  }
}
